#include "cpu/gemm/weights_block.hpp"

#include <bit>
#include <cmath>
#include <span>

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

/// The layout of a widened copy, by the bytes of an element. Nothing else packs or unpacks one.
const packed_format& widened_format(int64_t element_bytes) {
    static constexpr auto of_bits = [](int bits) {
        return packed_format{"widened", nullptr, bits, 32 / bits, 32 / bits, false, nullptr, nullptr};
    };
    static constexpr std::array by_bytes{of_bits(8), of_bits(16), of_bits(32)};
    return by_bytes[element_bytes / 2];
}

dense_rows<const float> as_floats(const stored_values& expanded) {
    return {reinterpret_cast<const float*>(expanded.data), expanded.stride};
}

} // namespace

weights_block::weights_block(const block_place& place)
    : place_(place), work_(place.work), given_(work_.problem.weights_values, work_.problem.batch, place.matrix),
      in_panels_(work_.how.types, work_.problem.packed.in_panels, work_.k) {
    if (!work_.is_packed() && work_.how.needs_column_sums()) {
        own_sums_ = place.at<std::int32_t>(place.planned.places.column_terms.sums);
        std::fill_n(own_sums_, work_.layout.padded(place.columns.size()), 0);
    }
    if (work_.layout.format == &formats::table4)
        std::ranges::transform(
            std::span{blocks::format_of(work_.how.types.blocks.id).table, table_.size()}, table_.begin(),
            [&](int entry) { return static_cast<std::uint8_t>(entry + work_.micro.weights_offset); });
}

const std::int32_t* weights_block::column_sums() const {
    if (!work_.is_packed() || !work_.how.needs_column_sums())
        return own_sums_;
    return reinterpret_cast<const std::int32_t*>(packed() + work_.layout.sums_offset()) + place_.columns.begin;
}

void weights_block::stage(core::range depth, core::range columns, bool prefetches) {
    depth_ = depth;
    if (work_.is_packed())
        staged_ = {work_.layout, packed(), depth.begin, 0};
    else if (place_.planned.sizes.packs_weights)
        staged_ = pack(columns, prefetches);
    if (!work_.is_packed() && work_.how.types.blocks.has_blocks()) // Their values were packed for this piece alone.
        in_panels_ = {work_.how.types, {}, depth.size()};
    if (depth.size() > 0 && work_.how.group != 0)
        gather_groups(columns);
    if (depth.size() > 0 && work_.micro.widen != nullptr)
        staged_ = widen(columns);
}

void weights_block::bind(int64_t column, int64_t width, tile_args& args) const {
    // A widened copy may have more elements in a word than the pack.
    args.depth = (work_.micro.widen != nullptr ? staged_.layout : work_.layout)
                     .padded_depth(work_.layout.padded_depth(depth_.size()));
    args.columns = static_cast<int>(std::min(width, work_.n - column));
    args.groups.length = work_.how.group;
    args.groups.scales = as_floats(values_.scales);
    args.groups.zero_points = as_floats(values_.zero_points);
    args.groups.mins = as_floats(values_.mins);
    args.groups.stored = &values_;
    args.groups.table = table_.data();
    args.groups.has_zero_points = work_.has_zero_points();
    args.groups.has_mins = work_.how.adds_offsets();
    if (work_.is_packed() || place_.planned.sizes.packs_weights) {
        args.b = staged_.at(column);
    } else if (args.columns == width ||
               (width == work_.how.lanes && work_.micro.tiles != nullptr && work_.micro.tiles->masks_one_vector)) {
        const tile from = plain().from(depth_.begin, column);
        args.b = {from.data, from.row_stride * word_bytes, work_.layout.panel_width * from.column_stride * word_bytes};
    } else {
        args.b = pack({column, work_.n}, false).at(column);
    }
}

weights_block::panels weights_block::pack(core::range columns, bool prefetches) const {
    const packed_layout part{work_.how, work_.micro, depth_.size(), columns.size()};
    auto* const copy = place_.at<std::byte>(place_.planned.places.packed_weights);
    std::int32_t* const sums = own_sums_ != nullptr ? own_sums_ + (columns.begin - place_.columns.begin) : nullptr;
    if (part.k > 0)
        part.format->pack(
            {work_.how, part, plain().from(depth_.begin, columns.begin), {0, part.n}, copy, sums, prefetches});
    return {part, copy, 0, columns.begin};
}

weights_block::panels weights_block::widen(core::range columns) const {
    const method& how = work_.how;
    const int64_t depth = work_.layout.padded_depth(depth_.size());
    auto* const copy = place_.at<std::byte>(place_.planned.places.widened_weights);
    const stored_values& points = values_.zero_points;
    const panels widened{
        {widened_format(how.src_bytes()), work_.micro.nr, how.lanes, depth, columns.size()}, copy, 0, columns.begin};
    for (int64_t column = columns.begin; column < columns.end; column += work_.layout.panel_width) {
        const panel_view from = staged_.at(column);
        const panel_view to = widened.at(column);
        // Where no zero point is read, its address is still formed.
        const float* const zero_points = reinterpret_cast<const float*>(points.data != nullptr ? points.data : copy);
        work_.micro.widen({{from.data, from.stride},
                           how.types.weights.id,
                           depth,
                           std::min(work_.layout.panel_width, how.in_whole_vectors(columns.end - column)),
                           how.group != 0 ? std::max<int64_t>(how.group, work_.layout.format->kr) : depth,
                           {zero_points + (column - columns.begin), points.stride},
                           table_.data(),
                           {const_cast<std::byte*>(to.data), to.stride}});
    }
    if (how.types.has_odd_weights_groups()) {
        const tile reals = tile::of(reinterpret_cast<float*>(copy), how.in_whole_vectors(columns.size()));
        given_.zero_points.apply(how.mover, arithmetic::subtract, depth_, columns, reals);
        given_.scales.apply(how.mover, arithmetic::multiply, depth_, columns, reals);
        given_.offsets.apply(how.mover, arithmetic::add, depth_, columns, reals);
    }
    return widened;
}

void weights_block::gather_groups(core::range columns) {
    const method& how = work_.how;
    const workspace_layout& places = place_.planned.places;
    values_.scales = gather({given_.scales, in_panels_.scales, in_panels_.scale_factors, 1}, columns,
                            place_.at<float>(places.column_group_scales));
    if (how.adds_offsets())
        values_.mins = gather({.grid = given_.offsets,
                               .in_panels = in_panels_.offsets,
                               .factors = in_panels_.offset_factors,
                               .multiplier = -1},
                              columns, place_.at<float>(places.column_group_mins));
    // A float kernel that can subtract zero points always does.
    if (how.is_integer() ? !work_.has_zero_points() : work_.micro.symmetric_only)
        return;
    auto* const zero_points = place_.at<float>(places.column_group_zero_points);
    values_.zero_points = gather({.grid = given_.zero_points,
                                  .in_panels = in_panels_.zero_points,
                                  .addend = static_cast<float>(work_.code_zero_point())},
                                 columns, zero_points);
    if (!how.splits() || how.types.zero_points_fit_weights || work_.micro.split.dequantizes)
        return;
    // The splitters take only zero points within the codes' range. A scale of NaN has any other column redone.
    const int64_t width = how.in_whole_vectors(columns.size());
    const int64_t count = width * (values_.zero_points.stride != 0 ? core::ceil_div(depth_.size(), how.group) : 1);
    const auto half_range = static_cast<float>(1 << (how.types.weights.bits() - 1));
    const auto is_outside = [&](float point) {
        return std::abs(point - static_cast<float>(work_.micro.weights_offset)) > half_range;
    };
    if (std::count_if(zero_points, zero_points + count, is_outside) > 0)
        for (int64_t index = 0; index < count; ++index)
            if (is_outside(zero_points[index]))
                place_.at<float>(places.column_group_scales)[index % width] = NAN;
}

stored_values weights_block::gather(const value_source& from, core::range columns, float* to) const {
    const method& how = work_.how;
    const bool is_given = from.grid && !how.types.has_odd_weights_groups();
    const bool varies = from.in_panels || (is_given && from.grid.values.row_stride != 0);
    const int64_t groups = varies ? core::ceil_div(depth_.size(), how.group) : 1;
    const int64_t width = how.in_whole_vectors(columns.size());
    const stored_values floats{.data = reinterpret_cast<std::byte*>(to),
                               .stride = varies ? width : 0,
                               .panel_stride = work_.layout.panel_width * word_bytes,
                               .group = how.group};
    if (from.in_panels) {
        if (work_.micro.is_stationary && std::has_single_bit(static_cast<std::uint64_t>(from.in_panels.group)))
            return in_panel(from, columns.begin);
        for (int64_t column = columns.begin, count = 0; column < columns.end; column += count) {
            count = std::min(work_.layout.panel_width - (column - staged_.first_column) % work_.layout.panel_width,
                             columns.end - column);
            how.helpers.expand_values(
                {in_panel(from, column), count, how.group, groups, {to + (column - columns.begin), width}});
        }
        return floats;
    }
    if (!is_given && work_.micro.is_stationary)
        return {.addend = from.absent + from.addend};
    if (!is_given || columns.size() < width)
        std::fill_n(to, groups * width, from.absent);
    if (is_given)
        from.grid.gather(how.mover, {depth_.begin, groups, how.group}, {columns.begin, columns.size()},
                         tile::of(to, width));
    if (from.multiplier != 1)
        how.mover.combine(tile::of(to, 0), arithmetic::multiply, tile::repeating(from.multiplier), {1, groups * width});
    if (from.addend != 0)
        how.mover.combine(tile::of(to, 0), arithmetic::add, tile::repeating(from.addend), {1, groups * width});
    return floats;
}

stored_values weights_block::in_panel(const value_source& from, int64_t column) const {
    const packed_layout& layout = staged_.layout;
    const int64_t within = (column - staged_.first_column) & (layout.panel_width - 1);
    const int64_t panel_start = column - staged_.first_column - within;
    const int64_t width = layout.width_at(panel_start);
    const auto place_of = [&](const value_array& array) {
        return array ? array.in(layout.values_of(staged_.data, panel_start), width).from(0, within).data : nullptr;
    };
    return {.data = place_of(from.in_panels),
            .factors = place_of(from.factors),
            .type = from.in_panels.type.id,
            .stride = width,
            .panel_stride = layout.panel_width * layout.value_bytes,
            .group = from.in_panels.group,
            .first_k = staged_.first_k,
            .multiplier = from.multiplier,
            .addend = from.addend};
}

} // namespace primlet::cpu::gemm
