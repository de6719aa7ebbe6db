#include "cpu/gemm/strategy/prefetch.hpp"

namespace primlet::cpu::gemm {
namespace {

using core::ceil_div;
using std::int64_t;

constexpr int64_t line = 64;

std::uintptr_t address(const std::byte* data) { return reinterpret_cast<std::uintptr_t>(data); }

} // namespace

shared_prefetch next_strip(const block& own, int64_t column, int64_t width, int64_t tiles) {
    const job& work = own.place.work;
    const auto [next_k, next_column] = own.weights_after(column + width);
    if (next_column >= work.n || own.place.planned.sizes.stages_whole_block)
        return {};
    const int64_t k_unroll = work.micro.tiles->k_unroll;
    const int64_t bits = work.layout.format->bits;
    if (!work.is_packed()) { // Each tile takes one line from each row.
        const tile next = own.weights.plain().from(next_k, next_column);
        if (next.column_stride != 1)
            return {};
        const int64_t bytes = std::min<int64_t>(width, work.micro.nr) * bits / 8;
        // A row may start anywhere in a line. Then this strip has read the next one's first line, but not its last.
        return {{address(next.data) + (bytes - 1) % line, next.row_stride * bits / 8, k_unroll},
                line,
                ceil_div(bytes, line)};
    }
    if (tiles == 1 || own.depth().size() < k_unroll) // A single tile streams its weights.
        return {};
    const int64_t iterations = own.depth().size() / k_unroll;
    const panel_view next = work.layout.view(own.weights.packed(), next_k, next_column);
    const int64_t panels = width > work.layout.panel_width ? 2 : 1;
    const int64_t lines = ceil_div(own.depth().size() * work.layout.panel_width * bits / 8, line);
    const int64_t count = ceil_div(lines, tiles / panels * iterations);
    return {{address(next.data), line, count},
            iterations * count * line,
            ceil_div(lines, iterations * count) * panels,
            panels == 2 ? next.panel_stride : 0};
}

prefetch_walk next_scales(const block& own, int64_t column, int64_t width) {
    const job& work = own.place.work;
    if (work.how.types.weights_group == 0 || work.k == 0)
        return {};
    if (work.is_packed() && work.layout.value_bytes != 0) {
        // A piece of K has its values in several places, so it fetches them all. Only a kernel that reads them as it
        // goes gains by that.
        if ((own.depth().size() != work.k && !work.micro.is_stationary) || column + width >= work.n)
            return {};
        const int64_t groups = ceil_div(own.depth().size(), work.how.group);
        const int64_t lines = ceil_div(width * work.layout.value_bytes, groups * line);
        return {address(work.layout.values_of(own.weights.packed(), column + width)), lines * line, lines};
    }
    const scale_grid& grid = own.weights.quantization().scales;
    if (grid.values.column_stride != 1 || grid.group_columns != 1 || column + width >= work.n)
        return {};
    const int64_t bytes = grid.values.type.bytes();
    return {address(grid.values.from(own.depth().begin / grid.group_rows, column + width).data),
            grid.values.row_stride * bytes / (grid.group_rows / work.how.group), ceil_div(width * bytes, line)};
}

prefetch_region next_panels(const block& own, int64_t column, int64_t width, bool src_stays) {
    const job& work = own.place.work;
    const int64_t panel_width = work.layout.panel_width;
    // Unless src stays, the panels pass one at a time, and the prefetch runs one ahead.
    const auto [k, next_column] = own.weights_after(column + (src_stays ? width : std::min(width, panel_width)));
    if (next_column >= work.n)
        return {};
    const int64_t depth = std::min(own.place.planned.sizes.kc, work.k - k);
    const int64_t bits = work.layout.format->bits;
    if (work.is_packed()) {
        const panel_view next = work.layout.view(own.weights.packed(), k, next_column);
        return {address(next.data), next.panel_stride, ceil_div(std::min(width, work.n - next_column), panel_width),
                work.layout.padded_depth(depth) * work.layout.width_at(next_column) * bits / 8};
    }
    const tile next = own.weights.plain().from(k, next_column);
    if (next.column_stride == 1)
        return {address(next.data), next.row_stride * bits / 8, depth, width * bits / 8};
    return {address(next.data), next.type.bytes_of(next.column_stride), next.row_stride == 1 ? width : 0,
            next.type.bytes_of(depth)};
}

prefetching single_tile_prefetch(const block& own) {
    const job& work = own.place.work;
    if (work.host.tuned.weights_prefetch != prefetching::four_streams)
        return work.host.tuned.weights_prefetch;
    // Four streams gain up to 45% from memory and lose a third from L2. A model's other layers would not leave half of
    // L2 to a matrix as large as four of them.
    const bool is_large = work.weights_bytes(work.n) >= 4 * work.l2_bytes();
    const double own_bytes = work.weights_bytes(own.place.planned.sizes.parts.grid.cell_strips * work.micro.nr);
    return own_bytes >= work.l2_bytes() / (is_large ? 2 : 1) ? prefetching::four_streams : prefetching::one_stream;
}

} // namespace primlet::cpu::gemm
