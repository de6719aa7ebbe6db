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

mutable_view view_of(const array& target) {
    const primlet_view& raw = target.view;
    return {raw.data, raw.desc, std::span{raw.strides}.first(raw.desc.rank)};
}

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
    const array weights = allocate_for(packed.desc());
    const array scales = allocate_for(held.scales);
    const array zero_points = allocate_for(held.zero_points);
    const array offsets = allocate_for(held.offsets);
    {
        const gil_release others_may_run;
        stream on{packed.where};
        if (packed.where.name() == "cpu") {
            packed.unpack(on, view_of(weights), {view_of(scales), view_of(zero_points), view_of(offsets)});
        } else { // A pack on a GPU holds only its weights.
            memory plain{packed.where, packed.desc()};
            packed.unpack(on, plain.view());
            plain.read(on, weights.view.data, plain.size_bytes());
        }
    }
    const bool has_values = held.scales || held.zero_points || held.offsets;
    const nb::tuple groups = has_values ? values_of(packed, PRIMLET_OPTION_GROUPS + packed.slot) : nb::tuple{};
    const nb::object quantization_type = nb::module_::import_("primlet._types").attr("Quantization");
    return nb::make_tuple(weights.object, quantization_type(scales.object, zero_points.object, groups, offsets.object));
}

packed_weights pack_bytes(const engine& where, nb::handle description, const nb::bytes& plain) {
    const tensor_desc weights = describe(description, "weights");
    stream on{where};
    memory copy{where, weights};
    copy.write(on, plain.data(), plain.size());
    // The layout follows from the weights alone, so any src that this engine multiplies by them will do.
    const data_type src = where.name() == "cpu" ? f32 : bits_of(weights.type()) == 8 ? f8_e4m3 : weights.type();
    const matmul product{where, {.src = {src, {dynamic, dynamic}}, .weights = weights}};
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
