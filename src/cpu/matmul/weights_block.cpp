#include "cpu/matmul/weights_block.hpp"

namespace primlet::cpu {

weights_block::weights_block(const block_setup& setup, const gemm_operands& operands, const block_place& block)
    : setup_(setup), layout_(setup.layout), operands_(operands), block_(block) {
    if (operands.packed == nullptr && setup.method.needs_column_sums()) {
        own_sums_ = block.at<std::int32_t>(setup.places.column_terms);
        std::fill_n(own_sums_, layout_.padded(block.columns.size()), 0);
    }
}

const std::int32_t* weights_block::column_sums() const {
    if (operands_.packed == nullptr || !setup_.method.needs_column_sums())
        return own_sums_;
    return reinterpret_cast<const std::int32_t*>(operands_.packed + layout_.sums_offset()) + block_.columns.begin;
}

void weights_block::bind(const weights_strip& strip, tile_args& args) const {
    const gemm_method& method = setup_.method;
    args.depth = layout_.rows_for(strip.depth.size()) * layout_.interleave;
    if (operands_.packed != nullptr)
        args.b = layout_.piece(operands_.packed + strip.matrix_offset, strip.depth.begin, strip.column);
    else
        args.b = method.types.weights == PRIMLET_F32 ? plain_floats(strip) : packed_on_the_way(strip);
    if (args.depth == 0) {
        args.runs = {};
        return;
    }
    if (method.run != 0)
        bind_runs(strip, args.runs);
    if (setup_.sizes.expand_weights) {
        std::byte* const copy = room_in(setup_.places.expanded_weights, strip, args.depth * method.src_bytes());
        method.kernels.expand(
            {args.b, method.types.weights.id, args.depth, strip.width, method.run != 0 ? &args.runs : nullptr, copy});
        args.b = {copy, strip.width * word_bytes, 0};
        if (method.types.has_odd_weights_groups())
            dequantize(strip, tile::of(reinterpret_cast<float*>(copy), strip.width));
    }
}

void weights_block::dequantize(const weights_strip& strip, const tile& expanded) const {
    const core::range columns{strip.column, std::min(strip.column + strip.width, layout_.n)};
    operands_.weights_zero_points.apply(setup_.mover, arithmetic::subtract, strip.depth, columns, expanded);
    operands_.weights_scales.apply(setup_.mover, arithmetic::multiply, strip.depth, columns, expanded);
}

std::int64_t weights_block::bind_several(weights_strip strip, std::int64_t count, tile_args& args) const {
    bind(strip, args);
    const weights_piece first = args.b;
    const bool in_place = setup_.sizes.reads_weights_in_place();
    std::int64_t step = 0;
    for (std::int64_t index = 1; index < count && (index == 1 || !in_place); ++index) {
        const std::byte* const before = args.b.data;
        strip.column += strip.width;
        bind(strip, args);
        step = args.b.data - before;
    }
    args.b = first;
    return step;
}

weights_piece weights_block::plain_floats(const weights_strip& strip) const {
    tile from = operands_.weights.from(strip.depth.begin, strip.column);
    from.data += strip.matrix_offset;
    const bool in_place = !setup_.sizes.copy_weights;
    auto* const copy = reinterpret_cast<float*>(room_in(setup_.places.plain_weights, strip, layout_.column_bytes()));
    if (layout_.as_dots && in_place)
        return {from.data, from.column_stride * word_bytes, 0};
    const bool is_masked = strip.width == layout_.lanes && setup_.method.kernels.direct->masks_one_vector;
    if (!layout_.as_dots && in_place && (strip.column + strip.width <= layout_.n || is_masked))
        return {from.data, from.row_stride * word_bytes, layout_.panel_width * word_bytes};

    const std::int64_t stride = layout_.as_dots ? layout_.padded(setup_.sizes.kc) : strip.width;
    if (layout_.as_dots)
        setup_.method.helpers->copy(as_floats(from.transposed()), layout_.n, strip.depth.size(), copy, stride);
    else
        setup_.method.helpers->copy(as_floats(from), strip.depth.size(),
                                    std::min(strip.width, layout_.n - strip.column), copy, stride);
    return {reinterpret_cast<const std::byte*>(copy), stride * word_bytes, 0};
}

weights_piece weights_block::packed_on_the_way(const weights_strip& strip) const {
    const core::range columns = setup_.sizes.packs_whole_rows
                                    ? block_.columns
                                    : core::range{strip.column, std::min(strip.column + strip.width, layout_.n)};
    weights_layout part = layout_;
    part.k = strip.depth.size();
    part.n = columns.size();
    std::byte* const copy = room_in(setup_.places.plain_weights, strip, layout_.column_bytes());
    if (strip.column == columns.begin) {
        const tile from = operands_.weights.from(strip.depth.begin, strip.column);
        std::int32_t* const sums = own_sums_ != nullptr ? own_sums_ + (strip.column - block_.columns.begin) : nullptr;
        pack_panels(setup_.method, setup_.mover, part, from, {0, part.panels()}, copy, sums,
                    setup_.sizes.packing_prefetches);
    }
    return part.piece(copy, 0, strip.column - columns.begin);
}

std::int64_t weights_block::gather_runs(const value_grid& values, const weights_strip& strip, float absent,
                                        float* to) const {
    const std::int64_t run = setup_.method.run;
    const bool is_given = values && !setup_.method.types.has_odd_weights_groups();
    const bool varies = is_given && values.values.row_stride != 0;
    const std::int64_t runs = varies ? core::ceil_div(strip.depth.size(), run) : 1;
    const std::int64_t columns = std::min(strip.width, layout_.n - strip.column);
    if (!is_given || columns < strip.width)
        std::fill_n(to, runs * strip.width, absent);
    if (is_given)
        values.gather(setup_.mover, {strip.depth.begin, runs, run}, {strip.column, columns}, tile::of(to, strip.width));
    return varies ? strip.width : 0;
}

prefetch_walk weights_block::scales_after(const weights_strip& strip) const {
    const value_grid& grid = operands_.weights_scales;
    const std::int64_t column = strip.column + strip.width;
    if (grid.values.column_stride != 1 || grid.group_columns != 1 || column >= layout_.n)
        return {};
    const std::int64_t bytes = grid.values.type.bytes();
    return {reinterpret_cast<std::uintptr_t>(grid.values.from(strip.depth.begin / grid.group_rows, column).data),
            grid.values.row_stride * bytes / (grid.group_rows / setup_.method.run),
            core::ceil_div(strip.width * bytes, 64)};
}

void weights_block::bind_runs(const weights_strip& strip, run_terms& runs) const {
    const gemm_method& method = setup_.method;
    auto* const scales = block_.at<float>(setup_.places.column_run_terms);
    auto* const zero_points = block_.at<float>(setup_.places.column_run_terms + setup_.places.column_run_pitch);
    runs.length = method.run;
    runs.scales = scales;
    runs.scales_step = gather_runs(operands_.weights_scales, strip, 1, scales);
    runs.next_scales = setup_.sizes.prefetches_scales && runs.scales_step != 0 ? scales_after(strip) : prefetch_walk{};
    runs.zero_points = zero_points;
    runs.zero_points_step = gather_runs(operands_.weights_zero_points, strip, 0, zero_points);

    const auto change = static_cast<float>(method.kernels.weights_offset - method.weights_shift());
    if (change != 0) {
        const std::int64_t rows = runs.zero_points_step != 0 ? core::ceil_div(strip.depth.size(), method.run) : 1;
        setup_.mover.combine(tile::of(zero_points, 0), arithmetic::add, tile::repeating(change),
                             {1, rows * strip.width});
    }
}

std::pair<std::int64_t, std::int64_t> weights_block::k_and_column_after(const weights_strip& strip) const {
    const std::int64_t column = strip.column + strip.width;
    if (column < block_.columns.end)
        return {strip.depth.begin, column};
    return strip.depth.end < layout_.k ? std::pair{strip.depth.end, block_.columns.begin}
                                       : std::pair{std::int64_t{0}, column};
}

prefetch_region weights_block::region_after(const weights_strip& strip) const {
    // Unless src stays, the panels pass one at a time, and the fetch runs one ahead.
    const bool one_ahead = !setup_.sizes.src_stays && strip.width > layout_.panel_width;
    const auto [k, column] =
        one_ahead ? std::pair{strip.depth.begin, strip.column + layout_.panel_width} : k_and_column_after(strip);
    if (column >= layout_.n || !setup_.sizes.prefetches_weights)
        return {};
    const std::int64_t depth = std::min(setup_.sizes.kc, layout_.k - k);
    if (operands_.packed == nullptr) {
        const tile next = operands_.weights.from(k, column);
        const tile_size size = next.column_stride == 1 ? tile_size{depth, strip.width}
                                                       : tile_size{next.row_stride == 1 ? strip.width : 0, depth};
        const std::int64_t stride = next.column_stride == 1 ? next.row_stride : next.column_stride;
        return {reinterpret_cast<std::uintptr_t>(next.data), stride * next.type.bits() / 8, size.rows,
                size.columns * next.type.bits() / 8};
    }
    const weights_piece next = layout_.piece(operands_.packed, k, column);
    return {reinterpret_cast<std::uintptr_t>(next.data), next.panel_stride,
            core::ceil_div(std::min(strip.width, layout_.n - column), layout_.panel_width),
            layout_.rows_for(depth) * next.stride};
}

prefetch_plan weights_block::plan_prefetch(const weights_strip& strip, std::int64_t tiles, std::int64_t k_step) const {
    constexpr std::int64_t line = 64;
    const auto [next_k, next_column] = k_and_column_after(strip);
    if (next_column >= layout_.n)
        return {};
    if (operands_.packed == nullptr) {
        const tile& plain = operands_.weights;
        if (plain.column_stride != 1 || setup_.sizes.packs_whole_rows)
            return {};
        const std::byte* const next = plain.from(next_k, next_column).data;
        const std::int64_t bits = plain.type.bits();
        const std::int64_t bytes = std::min(strip.width, setup_.method.strip_width) * bits / 8;
        // A row may start anywhere in a line. Then this strip has read the next one's first line, but not its last.
        const std::int64_t lead = setup_.sizes.follows_weight_rows ? 2 * line : (bytes - 1) & (line - 1);
        return {{reinterpret_cast<std::uintptr_t>(next) + lead, plain.row_stride * bits / 8, k_step},
                line,
                core::ceil_div(bytes, line)};
    }
    const std::int64_t turns = strip.depth.size() / k_step;
    if (tiles == 1 || turns == 0) // A single tile streams.
        return {};
    const weights_piece next = layout_.piece(operands_.packed, next_k, next_column);
    const std::int64_t panels = strip.width > layout_.panel_width ? 2 : 1;
    const std::int64_t lines =
        core::ceil_div(layout_.rows_for(strip.depth.size()) * layout_.panel_width * layout_.cell_bytes, line);
    const std::int64_t count = core::ceil_div(lines, tiles / panels * turns);
    return {{reinterpret_cast<std::uintptr_t>(next.data), line, count},
            turns * count * line,
            core::ceil_div(lines, turns * count) * panels,
            panels == 2 ? next.panel_stride : 0};
}

} // namespace primlet::cpu
