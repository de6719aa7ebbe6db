#include "functions.hpp"

#include "call.hpp"
#include "names.hpp"
#include "primitive_cache.hpp"
#include "streams.hpp"

#include <algorithm>

namespace primlet::python {
namespace {

primlet_type type_of(const call::argument* given) {
    return given != nullptr ? given->tensor.view.desc.type : primlet_type{PRIMLET_UNDEFINED};
}

bool is_wide_float(primlet_type type) { return type == PRIMLET_F32 || type == PRIMLET_BF16 || type == PRIMLET_F16; }

bool is_integer(primlet_type type) { return type >= PRIMLET_S8 && type <= PRIMLET_U4; }

/// Two kinds of float give f32, whichever comes first. Undefined leaves the choice to the library.
primlet_type promoted(const call::argument* first, const call::argument* second) {
    if (!is_wide_float(type_of(first)) || !is_wide_float(type_of(second)))
        return PRIMLET_UNDEFINED;
    if (first->is_number || second->is_number)
        return type_of(first->is_number ? second : first);
    return type_of(first) == type_of(second) ? type_of(first) : primlet_type{PRIMLET_F32};
}

primlet_type natural_result(primlet_op op, call& current) {
    const call::argument* src = current.find(PRIMLET_ARG_SRC);
    if (op == PRIMLET_OP_BINARY || op == PRIMLET_OP_GATED_ACTIVATION)
        return promoted(src, current.find(op == PRIMLET_OP_BINARY ? PRIMLET_ARG_OPERAND : PRIMLET_ARG_GATE));
    if (op != PRIMLET_OP_MATMUL && op != PRIMLET_OP_GROUPED_MATMUL && op != PRIMLET_OP_CONVOLUTION &&
        op != PRIMLET_OP_TRANSPOSED_CONVOLUTION)
        return PRIMLET_UNDEFINED;
    const call::argument* weights = current.find(PRIMLET_ARG_WEIGHTS);
    const call::argument* bias = current.find(PRIMLET_ARG_BIAS);
    if (is_integer(type_of(src)) && is_integer(type_of(weights)) && (bias == nullptr || is_integer(type_of(bias))))
        return PRIMLET_S32;
    return promoted(src, weights);
}

/// The outputs that a primitive must be told of: those that the inputs do not settle, and those that are optional.
std::vector<primlet_operand> described_outputs(primlet_op op, const nb::dict& outputs) {
    if (op == PRIMLET_OP_SCATTER)
        return operands_from(outputs);
    if (op == PRIMLET_OP_ATTENTION && outputs.size() > 1)
        return {{PRIMLET_ARG_LOG_SUM_EXP, {PRIMLET_F32, PRIMLET_INFERRED_RANK, {}}}};
    return {};
}

std::shared_ptr<const primitive> primitive_for(primlet_op op, call& current, const nb::dict& options, nb::handle dtype,
                                               const std::vector<primlet_operand>& outputs = {}) {
    std::vector<primlet_option> chosen = options_from(op, options);
    std::vector<primlet_operand> operands = current.described_inputs(chosen);
    operands.insert(operands.end(), outputs.begin(), outputs.end());
    if (op == PRIMLET_OP_CAST_TRANSPOSE) // Its scale needs no description.
        std::erase_if(operands, [](const primlet_operand& each) { return each.slot == PRIMLET_ARG_SCALE; });
    const primlet_type type = dtype.is_none() ? natural_result(op, current) : type_from(dtype);
    if (type != PRIMLET_UNDEFINED)
        operands.push_back({op == PRIMLET_OP_SOFTMAX_BACKWARD ? PRIMLET_ARG_DIFF_SRC : PRIMLET_ARG_DST,
                            {type, PRIMLET_INFERRED_RANK, {}}});
    return cached_primitive(shared_engine(current.model().engine), op, operands, chosen);
}

/// Inserts an axis of size 1, with this many axes after it.
void insert_axis(primlet_view& view, int after) {
    if (view.desc.rank < after)
        return;
    check_rank(view.desc.rank + 1, "the product");
    const int axis = view.desc.rank++ - after;
    for (std::int64_t* values : {view.desc.dims, view.strides}) {
        std::shift_right(values + axis, values + view.desc.rank, 1);
        values[axis] = 1;
    }
}

/// Makes a vector a matrix, and says whether it was one.
bool widen_vector(call::argument* given, int after) {
    const bool is_vector = given != nullptr && given->tensor.view.desc.rank == 1;
    if (is_vector)
        insert_axis(given->tensor.view, after);
    return is_vector;
}

} // namespace

nb::object run(nb::handle op, const nb::dict& inputs, const nb::dict& options, const nb::dict& outputs,
               nb::handle dtype) {
    call current{inputs};
    const primlet_op id = op_named(op);
    const auto what = primitive_for(id, current, options, dtype, described_outputs(id, outputs));
    current.add_outputs(*what, outputs, {});
    current.execute(*what, nullptr);
    return current.results();
}

nb::object matmul(const nb::dict& inputs, const nb::dict& options, nb::handle out, nb::handle dtype) {
    call current{inputs};
    // As in NumPy, a vector is a row on the left and a column on the right, and the result lacks that axis.
    const bool lacks_rows = widen_vector(current.find(PRIMLET_ARG_SRC), 1);
    const bool lacks_columns = widen_vector(current.find(PRIMLET_ARG_WEIGHTS), 0);
    const auto restore_axes = [&](primlet_view& like_result) {
        if (lacks_columns)
            insert_axis(like_result, 0);
        if (lacks_rows)
            insert_axis(like_result, 1);
    };
    if (call::argument* bias = current.find(PRIMLET_ARG_BIAS))
        restore_axes(bias->tensor.view);

    const auto what = primitive_for(PRIMLET_OP_MATMUL, current, options, dtype);
    primlet_tensor_desc result = what->tensor(PRIMLET_ARG_DST, {});
    if (lacks_rows) {
        --result.rank;
        result.dims[result.rank - 1] = result.dims[result.rank];
    }
    result.rank -= lacks_columns ? 1 : 0;
    restore_axes(current.add_output("dst", out, result).view);
    current.execute(*what, nullptr);
    return current.results();
}

nb::object masked_select(const nb::dict& inputs) {
    call current{inputs};
    const auto what = primitive_for(PRIMLET_OP_MASKED_SELECT, current, {}, nb::none());
    const array& counted = current.add_output("count", nb::none(), {PRIMLET_S64, 0, {}});
    current.execute(*what, nullptr);
    const std::int64_t count = counted.engine == "cpu" ? *static_cast<const std::int64_t*>(counted.view.data)
                                                       : nb::cast<std::int64_t>(counted.object.attr("item")());
    const primlet_type type = type_of(current.find(PRIMLET_ARG_SRC));
    nb::object selected = current.add_output("dst", nb::none(), {type, 1, {count}}).object;
    current.execute(*what, nullptr);
    return selected;
}

} // namespace primlet::python
