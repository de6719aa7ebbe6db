#include "gpu/map/plan.hpp"

#include "core/arithmetic.hpp"
#include "gpu/addressing.hpp"
#include "gpu/map/tuning.hpp"

#include <cstdlib>

namespace primlet::gpu {
namespace {

/// A launch's positions and offsets stay below this.
constexpr std::int64_t index_limit = 1 << 30;

int bytes_of(typed_pointer tensor) { return core::data_type{tensor.type}.bytes(); }

constant_divisor divisor_for(std::int64_t value) {
    const int shift = std::bit_width(static_cast<std::uint64_t>(value - 1));
    return {static_cast<std::uint32_t>(value),
            static_cast<std::uint32_t>(core::ceil_div(std::int64_t{1} << (31 + shift), value)), shift};
}

/// The same axis, in steps of so many elements.
map_part::axis in_steps_of(std::int64_t step, map_part::axis along) {
    along.size /= step;
    for (std::int64_t& stride : along.strides)
        stride *= step;
    return along;
}

} // namespace

map_part::map_part(const std::array<const core::tensor*, map_args::roles>& tensors,
                   const core::shared_axes<map_args::roles>& axes) {
    std::ranges::transform(tensors, tensors_.begin(), pointer_to);
    for (int index = axes.size() - 1; index >= 0; --index)
        axes_.push_back(axes[index]);
    if (axes_.empty())
        axes_.push_back({});
    if (tensors[map_args::y] == nullptr)
        for (axis& each : axes_)
            each.strides[map_args::y] = 0;
}

std::int64_t map_part::elements() const {
    std::int64_t product = 1;
    for (const axis& each : axes_)
        product *= each.size;
    return product;
}

/// Whether each row of each tensor either repeats one element, or is dense and aligned for such packs.
bool map_part::starts_packs(int pack) const {
    for (int role = 0; role < map_args::roles; ++role) {
        const int bytes = bytes_of(tensors_[role]);
        const auto keeps_alignment = [&](const axis& outer) { return outer.strides[role] % pack == 0; };
        const bool is_dense = axes_[0].strides[role] == 1 && is_aligned(tensors_[role].data, bytes, pack) &&
                              std::all_of(axes_.begin() + 1, axes_.end(), keeps_alignment);
        if (bytes * pack > vector_bytes || !(is_dense || axes_[0].strides[role] == 0))
            return false;
    }
    return true;
}

int map_part::widest_pack() const {
    for (const int pack : {map_tuning::only_16_bit.pack, map_tuning::any_types.pack})
        if (axes_[0].size % pack == 0 && starts_packs(pack))
            return pack;
    return 1;
}

/// The axis along which an input is dense, if dst's rows cut across that, and are long enough for strips.
std::optional<int> map_part::transposed_axis() const {
    if (axes_[0].size > map_tuning::strip_elements && axes_.size() < PRIMLET_MAX_RANK)
        for (const int role : {map_args::x, map_args::y})
            for (int index = 1; index < axes_.size(); ++index)
                if (axes_[0].strides[role] != 0 && axes_[index].outwardness(role) < axes_[0].outwardness(role))
                    return index;
    return {};
}

/// Halves the axis that spans the most, if the part needs more than 32 bits.
std::optional<map_part::cut> map_part::cut_to_fit() const {
    const auto span_of = [](const axis& along) {
        return (along.size - 1) *
               std::abs(std::ranges::max(along.strides, {}, [](auto step) { return std::abs(step); }));
    };
    std::int64_t span = 0;
    for (const axis& each : axes_)
        span += span_of(each);
    if (span < index_limit) // No two elements of dst share an offset, so this bounds the positions too.
        return {};
    const auto widest = static_cast<int>(std::ranges::max_element(axes_, {}, span_of) - axes_.begin());
    const auto size = static_cast<std::uint64_t>(axes_[widest].size);
    return cut{widest, static_cast<std::int64_t>(std::bit_floor(size - 1))}; // A power of two keeps packs aligned.
}

std::optional<map_part::cut> map_part::next_cut() const {
    if (const std::optional<cut> halves = cut_to_fit())
        return halves;
    const std::int64_t length = axes_[0].size;
    const std::int64_t step = transposed_axis()                            ? map_tuning::strip_elements
                              : starts_packs(map_tuning::only_16_bit.pack) ? map_tuning::only_16_bit.pack
                              : starts_packs(map_tuning::any_types.pack)   ? map_tuning::any_types.pack
                                                                           : 1;
    if (length > step && length % step != 0 && widest_pack() == 1 && elements() >= map_tuning::least_peeled_elements)
        return cut{0, length - length % step};
    return {};
}

map_part map_part::slice(int along, std::int64_t first, std::int64_t count) const {
    map_part part = *this;
    for (int role = 0; role < map_args::roles; ++role)
        part.tensors_[role].data += first * axes_[along].strides[role] * bytes_of(tensors_[role]);
    part.axes_[along].size = count;
    return part;
}

/// Walking down narrow strips of dst lets a set of lanes use whole sectors of a transposed input too.
map_part map_part::in_strips() const {
    const std::optional<int> down = transposed_axis();
    if (!down || axes_[0].size % map_tuning::strip_elements != 0)
        return *this;
    map_part strips = *this;
    strips.axes_ = {};
    strips.axes_.push_back({map_tuning::strip_elements, axes_[0].strides});
    strips.axes_.push_back(axes_[*down]);
    strips.axes_.push_back(in_steps_of(map_tuning::strip_elements, axes_[0]));
    for (int index = 1; index < axes_.size(); ++index)
        if (index != *down)
            strips.axes_.push_back(axes_[index]);
    return strips;
}

map_shape map_part::shape_on(const machine& device) const {
    const int widest = widest_pack();
    if (widest == 1)
        return map_tuning::any_strides;
    if (elements() <= device.early_blocks(map_tuning::threads) * map_tuning::threads * map_tuning::small.pack)
        return map_tuning::small;
    return widest == map_tuning::only_16_bit.pack ? map_tuning::only_16_bit : map_tuning::any_types;
}

map_launch map_part::launch_on(const machine& device) const {
    const map_shape shape = shape_on(device);
    map_args args{};
    std::ranges::copy(tensors_, args.tensors);
    for (const int role : {map_args::x, map_args::y}) {
        args.repeats[role] = axes_[0].strides[role] == 0;
        // Prefetches of one line from many threads queue up, which can double the time of a call.
        const auto broadcasts = [&](const axis& along) { return along.strides[role] == 0; };
        if (shape.pack > 1 && std::ranges::none_of(axes_, broadcasts))
            args.early_blocks[role] = static_cast<int>(device.early_blocks(map_tuning::threads));
    }
    args.packs = static_cast<int>(elements() / shape.pack);
    args.rank = axes_.size();
    for (int index = 0; index < axes_.size(); ++index) {
        const axis along = in_steps_of(index == 0 ? shape.pack : 1, axes_[index]);
        args.axes[index].size = divisor_for(along.size);
        for (int role = 0; role < map_args::roles; ++role) // A slice of one element may have any stride.
            args.axes[index].strides[role] = along.size > 1 ? static_cast<std::int32_t>(along.strides[role]) : 0;
    }
    return {args, shape, static_cast<int>(core::ceil_div(args.packs, std::int64_t{map_tuning::threads} * shape.turns))};
}

} // namespace primlet::gpu
