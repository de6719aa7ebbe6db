#include "core/ops/quantization.hpp"

#include "core/arithmetic.hpp"
#include "core/broadcast.hpp"
#include "core/error.hpp"

namespace primlet::core {

quantization::quantization(request& wanted, primlet_slot owner, int rank, bool of_product_weights)
    : groups_(wanted.take_list(PRIMLET_OPTION_GROUPS + owner)) {
    for (const primlet_slot kind : std::span{value_kinds}.first(of_product_weights ? 3 : 2)) {
        const std::optional<tensor_desc> values = wanted.take_optional_input(kind + owner);
        if (!values)
            continue;
        const bool are_integers = kind == PRIMLET_ARG_ZERO_POINTS;
        if (are_integers ? values->type != PRIMLET_S32 && !values->type.is_code() : !values->type.computes_in_f32())
            unsupported(slot{kind + owner}, " are ", values->type, ", expected ",
                        are_integers ? "s32, s8, u8, s4 or u4" : "f32, bf16 or f16");
        parameters_.push_back(
            {.id = kind + owner, .desc = *values, .packable = of_product_weights, .follows_dst = true});
    }
    if (groups_.empty())
        groups_ = dims(rank, 1);
    else if (parameters_.empty())
        invalid(slot{owner}, " has groups, expected scales or zero points with them");
    if (groups_.size() != rank ||
        std::ranges::any_of(groups_, [](std::int64_t size) { return size < 1 || size > max_size; }))
        invalid(slot{owner}, "'s groups are ", groups_, ", expected a size of 1 or more for each of ", rank, " axes");
}

void quantization::check(shape_source inputs, const dims& shape) const {
    dims grid = shape;
    for (int axis = 0; axis < shape.size(); ++axis)
        if (shape[axis] != dynamic)
            grid[axis] = ceil_div(shape[axis], groups_[axis]);
    for (const parameter& each : parameters_)
        if (!broadcasts_to(inputs[each.id].shape, grid))
            invalid(slot{each.id}, " have shape ", inputs[each.id].shape, ", expected one that broadcasts to ", grid,
                    grid == shape ? "" : text(", the groups of ", groups_, " in ", shape));
}

void quantization::refuse_groups(int axes) const {
    for (int axis = 0; axis < axes; ++axis)
        if (groups_[axis] != 1)
            unsupported(slot{parameters_[0].id}, " have groups along axis ", axis,
                        ", expected groups only along the last two axes of src or the weights");
}

bool quantization::may_vary(int axis) const {
    return std::ranges::any_of(parameters_, [&](const parameter& each) {
        const int own_axis = axis - (groups_.size() - each.desc.rank());
        return own_axis >= 0 && each.desc.shape[own_axis] != 1;
    });
}

} // namespace primlet::core
