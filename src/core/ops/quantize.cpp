#include "core/ops/quantize.hpp"

#include "core/broadcast.hpp"
#include "core/ops/registry.hpp"

namespace primlet::core {
namespace {

constexpr primlet_slot dst = PRIMLET_ARG_DST;
constexpr primlet_slot scales = PRIMLET_ARG_SCALES + dst;
constexpr primlet_slot zero_points = PRIMLET_ARG_ZERO_POINTS + dst;

} // namespace

quantize::quantize(request& wanted)
    : operation(PRIMLET_OP_QUANTIZE),
      recipe_(static_cast<primlet_recipe>(
          wanted.take_integer(PRIMLET_OPTION_ALGORITHM, PRIMLET_RECIPE_RANGE, 1, PRIMLET_RECIPE_LEAST_ERROR))) {
    const tensor_desc src = wanted.take_input(PRIMLET_ARG_SRC);
    if (src.rank() < 2)
        invalid("src has shape ", src.shape, ", expected [..., K, N]");
    if (!src.type.is_float() || src.type == PRIMLET_F64)
        unsupported("src is ", src.type, ", expected f32, bf16 or f16");
    add_parameter({.id = PRIMLET_ARG_SRC, .desc = src});
    const requested_output codes = wanted.take_output(dst, {PRIMLET_S8});
    if (!codes.type.is_code())
        invalid("dst is ", codes.type, ", expected s8, u8, s4 or u4");
    add_output(dst, codes);

    dst_ = {wanted, dst, src.rank()};
    for (const parameter& values : dst_.parameters())
        add_parameter({.id = values.id, .desc = values.desc, .mode = access::write});
    if (find(parameters(), scales) == nullptr)
        invalid("dst's scales are missing, expected their type and shape");
    if (const tensor_desc* points = find(parameters(), zero_points); points == nullptr) {
        if (codes.type.is_unsigned_code())
            invalid("dst is ", codes.type, ", expected zero points with it, or a signed type");
    } else if (points->type != PRIMLET_S32 && (points->type.bits() < codes.type.bits() ||
                                               points->type.is_unsigned_code() != codes.type.is_unsigned_code())) {
        invalid("dst's zero points are ", points->type, ", expected a type that holds any ", codes.type);
    }
    check_values(parameters());
}

std::int64_t quantize::sharing(shape_source tensors, int axis) const {
    const dims& shape = tensors[PRIMLET_ARG_SRC].shape;
    const dims& values = tensors[scales].shape;
    const int own_axis = axis - (shape.size() - values.size());
    return own_axis < 0 || values[own_axis] == 1 ? shape[axis] : dst_.group(axis);
}

void quantize::check_values(shape_source tensors) const {
    const dims& shape = tensors[PRIMLET_ARG_SRC].shape;
    dst_.check(tensors, shape);
    if (const tensor_desc* points = tensors.find(zero_points);
        points != nullptr && !may_equal(points->shape, tensors[scales].shape))
        invalid("dst's zero points have shape ", points->shape, ", expected the scales' ", tensors[scales].shape);
    const auto shares = [&](int axis) { return sharing(tensors, axis) > 1; };
    const int rank = shape.size();
    bool has_other_groups = shares(rank - 2) && shares(rank - 1);
    for (int axis = 0; axis < rank - 2; ++axis)
        has_other_groups |= shares(axis);
    if (has_other_groups)
        unsupported("dst's scales have shape ", tensors[scales].shape, " for src's ", shape,
                    ", expected elements to share a scale along only one of the last two axes");
}

dims quantize::infer(shape_source inputs, primlet_slot output) const {
    return inputs[output == dst ? PRIMLET_ARG_SRC : output].shape;
}

quantize_problem quantize::problem(const arguments& args) const {
    check_output(args, dst);
    check_values(args);
    const dims& shape = args[dst].shape;
    const int rank = shape.size();
    quantize_problem problem{shape[rank - 2],
                             shape[rank - 1],
                             sharing(args, rank - 2),
                             batch_of(shape),
                             stack_of(args[PRIMLET_ARG_SRC], shape),
                             stack_of(args[dst], shape),
                             stack_of(args[scales], shape),
                             args.find(zero_points) != nullptr ? stack_of(args[zero_points], shape) : matrix_stack{},
                             recipe_};
    if (const std::int64_t along_rows = sharing(args, rank - 1); along_rows > 1 || problem.columns == 0) {
        problem.group = along_rows;
        std::swap(problem.rows, problem.columns);
        for (matrix_stack* stack : {&problem.src, &problem.dst, &problem.scales, &problem.zero_points})
            std::swap(stack->row_stride, stack->column_stride);
    }
    if (problem.rows == 0 && !args[scales].empty())
        invalid("src has shape ", shape, ", expected elements for each scale");
    return problem;
}

std::unique_ptr<operation> take_quantize(request& wanted) { return std::make_unique<quantize>(wanted); }

} // namespace primlet::core
