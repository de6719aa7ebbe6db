#include "packed.hpp"

#include "arrays.hpp"
#include "gil.hpp"

#include <primlet/matmul.hpp>
#include <primlet/memory.hpp>
#include <primlet/names.hpp>

namespace primlet::python {
namespace {

nb::tuple values_of(const packed_weights& packed, primlet_option_key key) {
    nb::list values;
    for (const primlet_option& option : packed.options)
        if (option.key == key)
            values.append(option.value.integer);
    return nb::tuple{values};
}

/// It is None if the tensor is absent. Blocks run along K.
array allocate_for(const tensor_desc& wanted) {
    if (!wanted)
        return {{}, nb::none(), {}, {}, {}};
    primlet_tensor_desc desc = wanted.raw();
    if (block_elements(wanted.type()) == 0)
        return allocate_like({}, desc);
    std::swap(desc.dims[desc.rank - 2], desc.dims[desc.rank - 1]);
    return borrow(allocate_like({}, desc).object.attr("T"), "weights", access::write);
}

/// Lets an engine write a new NumPy array. A GPU writes a copy of it, which `finish` brings back.
class staged_output {
public:
    staged_output(stream& on, const tensor_desc& wanted) : host_(allocate_for(wanted)) {
        if (!wanted || on.engine().name() == "cpu")
            return;
        copy_.emplace(on.engine(), tensor_desc{u8, {nb::cast<std::int64_t>(host_.storage.attr("nbytes"))}});
        copy_->write(on, host_.view.data, copy_->size_bytes()); // Half of a last byte may stay as it is.
    }

    [[nodiscard]] mutable_view view() const {
        const primlet_view& raw = host_.view;
        return {copy_ ? copy_->data() : raw.data, raw.desc, std::span{raw.strides}.first(raw.desc.rank)};
    }

    nb::object finish(stream& on) const {
        if (copy_)
            copy_->read(on, host_.view.data, copy_->size_bytes());
        return host_.object;
    }

private:
    array host_;
    std::optional<memory> copy_;
};

} // namespace

void packed_weights::describe_as(primlet_slot owner, std::vector<primlet_operand>& operands,
                                 std::vector<primlet_option>& groups) const {
    operands.push_back({owner, desc().raw()});
    const std::size_t without_values = operands.size();
    for (const names::entry& kind : names::slot_suffixes)
        if (const auto* values = primlet_packed_weights_tensor(raw(), kind.value + PRIMLET_ARG_WEIGHTS))
            operands.push_back({kind.value + owner, *values});
    for (const primlet_option& option : options)
        if (option.key == PRIMLET_OPTION_GROUPS + slot && operands.size() > without_values)
            groups.push_back({PRIMLET_OPTION_GROUPS + owner, option.value});
}

nb::tuple unpack(const packed_weights& packed) {
    const quantization held = packed.held();
    stream on{packed.where};
    const staged_output weights{on, packed.desc()};
    const staged_output scales{on, held.scales};
    const staged_output zero_points{on, held.zero_points};
    const staged_output offsets{on, held.offsets};
    {
        const gil_release others_may_run;
        packed.unpack(on, weights.view(), {scales.view(), zero_points.view(), offsets.view()});
    }
    const bool has_values = held.scales || held.zero_points || held.offsets;
    const nb::tuple groups = has_values ? values_of(packed, PRIMLET_OPTION_GROUPS + packed.slot) : nb::tuple{};
    const nb::object quantization_type = nb::module_::import_("primlet._types").attr("Quantization");
    return nb::make_tuple(weights.finish(on),
                          quantization_type(scales.finish(on), zero_points.finish(on), groups, offsets.finish(on)));
}

packed_weights pack_bytes(const engine& where, nb::handle description, const nb::bytes& plain) {
    const tensor_desc weights = describe(description, "weights");
    stream on{where};
    memory copy{where, weights};
    copy.write(on, plain.data(), plain.size());
    // The layout follows from the weights alone, and f32 multiplies any of them.
    const matmul product{where, {.src = {f32, {dynamic, dynamic}}, .weights = weights}};
    return {product.pack_weights(on, copy.view()), where, PRIMLET_OP_MATMUL, {}};
}

nb::tuple layer_of(const packed_weights& packed) {
    nb::dict options;
    const nb::tuple groups = values_of(packed, PRIMLET_OPTION_CHANNEL_GROUPS);
    options["groups"] = groups.empty() ? nb::cast(1) : nb::borrow(groups[0]);
    if (packed.op == PRIMLET_OP_TRANSPOSED_CONVOLUTION) {
        options["stride"] = values_of(packed, PRIMLET_OPTION_STRIDE);
        options["dilation"] = values_of(packed, PRIMLET_OPTION_DILATION);
    }
    return nb::make_tuple(std::string{names::find(names::operations, packed.op)->name}.c_str(), options);
}

} // namespace primlet::python
