#include "core/ops/quantization.hpp"

#include "core/arithmetic.hpp"
#include "core/broadcast.hpp"
#include "core/error.hpp"

namespace primlet::core {

quantization::quantization(request& wanted, primlet_slot owner, int rank)
    : groups_(wanted.take_list(PRIMLET_OPTION_GROUPS + owner)) {
    if (const auto scales = wanted.take_optional_input(PRIMLET_ARG_SCALES + owner)) {
        if (!scales->type.is_float() || scales->type == PRIMLET_F64)
            unsupported(slot{owner}, "'s scales are ", scales->type, ", expected f32, bf16 or f16");
        parameters_.push_back({.id = PRIMLET_ARG_SCALES + owner, .desc = *scales, .follows_dst = true});
    }
    if (const auto points = wanted.take_optional_input(PRIMLET_ARG_ZERO_POINTS + owner)) {
        if (points->type != PRIMLET_S32 && !points->type.is_code())
            unsupported(slot{owner}, "'s zero points are ", points->type, ", expected s32, s8, u8, s4 or u4");
        parameters_.push_back({.id = PRIMLET_ARG_ZERO_POINTS + owner, .desc = *points, .follows_dst = true});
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

bool quantization::may_vary(int axis) const {
    return std::ranges::any_of(parameters_, [&](const parameter& each) {
        const int own_axis = axis - (groups_.size() - each.desc.rank());
        return own_axis >= 0 && each.desc.shape[own_axis] != 1;
    });
}

} // namespace primlet::core
