#include "cpu/matmul/plan.hpp"

#include "cpu/runtime/executor.hpp"

#include <limits>
#include <numeric>

namespace primlet::cpu {
namespace {

using core::ceil_div;
using core::round_up;
using std::int64_t;

constexpr int64_t float_bytes = sizeof(float);
constexpr int64_t page_bytes = 4096;

// Whatever the caches, a task's scratch stays under 2 MiB.
constexpr int64_t max_kc = 1024;
constexpr int64_t max_src_block_floats = 160 << 10;
constexpr int64_t max_sums_floats = 128 << 10;
constexpr int64_t max_panel_width = 64;

// The cost model, in nanoseconds on one core. Only the ratios matter much.
constexpr double vector_multiply_add_ns = 0.3;
constexpr double l3_byte_ns = 0.02;
constexpr double copy_byte_ns = 0.05;
constexpr double memory_byte_ns = 0.08;
constexpr double least_unit_ns = 4000; ///< A shorter unit of work costs too much to hand out.

double compute_ns(const gemm_shape& shape, int64_t rows, int64_t columns) {
    const weights_layout& weights = shape.weights;
    const int64_t vectors = weights.as_dots ? weights.n * ceil_div(weights.k, weights.lanes)
                                            : ceil_div(columns, weights.lanes) * (weights.k + 4);
    return static_cast<double>(rows) * static_cast<double>(vectors) * vector_multiply_add_ns;
}

double bytes_of(int64_t rows, int64_t columns) {
    return static_cast<double>(rows) * static_cast<double>(columns) * float_bytes;
}

double single_thread_ns(const gemm_shape& shape) {
    const int64_t n = shape.weights.n;
    const double bytes = bytes_of(shape.m + n, shape.weights.k) + bytes_of(shape.m, n);
    return static_cast<double>(shape.batch) * std::max(compute_ns(shape, shape.m, n), bytes * l3_byte_ns);
}

int64_t row_tiles(const gemm_shape& shape) { return shape.batch * ceil_div(shape.m, shape.tile_rows); }

/// The time that the largest cell of a grid takes.
double cell_ns(const gemm_shape& shape, const topology& machine, int grid_rows, int grid_columns, int64_t mc) {
    const int64_t k = shape.weights.k;
    const int64_t rows = ceil_div(shape.batch * shape.m, grid_rows);
    const int64_t columns =
        std::min(ceil_div(shape.weights.panels(), grid_columns) * shape.weights.panel_width, shape.weights.n);
    const int tasks = grid_rows * grid_columns;

    // Threads are not pinned, so cells land in L3 groups at random. A slice comes from memory, often another node's,
    // once for each group that uses it; its other users in that group find it in L3.
    const double memory_ns = memory_byte_ns * (2.0 - 1.0 / machine.numa_nodes);
    const auto first_read_ns = [&](int sharers) {
        const double from_memory = static_cast<double>(std::min(sharers, machine.l3_groups)) / sharers;
        return from_memory * memory_ns + (1 - from_memory) * l3_byte_ns;
    };

    // The weights are read again for each row block: from L3, as far as a group's slices of them fit there.
    const double weights_bytes = bytes_of(k, columns);
    const auto slices_in_group =
        static_cast<double>(std::min<int64_t>(grid_columns, ceil_div(tasks, machine.l3_groups)));
    const double kept =
        std::min(1.0, static_cast<double>(machine.l3_bytes) / 2 / (weights_bytes * slices_in_group + 1));
    const double reread_ns = kept * l3_byte_ns + (1 - kept) * memory_ns;
    const auto matrices = static_cast<double>(ceil_div(shape.batch, grid_rows));
    const double rereads = std::max(0.0, static_cast<double>(ceil_div(rows, mc)) - matrices);

    return compute_ns(shape, rows, columns) + bytes_of(rows, k) * first_read_ns(grid_columns) +
           (shape.packed ? 0 : weights_bytes * (matrices + rereads) * copy_byte_ns) +
           weights_bytes * (matrices * first_read_ns(shape.batch == 1 ? grid_rows : 1) + rereads * reread_ns);
}

void choose_grid(gemm_plan& plan, const topology& machine, int threads, int64_t mc) {
    double best_ns = std::numeric_limits<double>::infinity();
    const int64_t most_columns = std::min<int64_t>(threads, plan.shape.weights.panels());
    for (int columns = 1; columns <= most_columns; ++columns) {
        const int rows = static_cast<int>(std::min<int64_t>(threads / columns, row_tiles(plan.shape)));
        if (const double ns = cell_ns(plan.shape, machine, rows, columns, mc); ns < best_ns) {
            best_ns = ns;
            plan.grid_rows = rows;
            plan.grid_columns = columns;
        }
    }
}

/// How much of K one pass over a block covers.
int64_t choose_kc(const gemm_shape& shape, const blocking& sizes, int64_t l2_floats) {
    const weights_layout& weights = shape.weights;
    if (weights.as_dots)
        return std::min(weights.k, max_kc); // Fixed, since it sets the order of the sum.

    // This piece of a panel and the next one share a quarter of L2. Pieces that fit L1 are slower, because the sums
    // are then stored and loaded far more often.
    int64_t kc = std::clamp<int64_t>(l2_floats / 8 / weights.panel_width, 64, max_kc);
    const int64_t stride = std::max<int64_t>(std::abs(shape.weights_row_stride), 1);
    const bool one_tile = shape.m <= shape.tile_rows;
    if (sizes.copy_weights) // Rows a power of two apart share a few sets of L2, which must hold the next piece.
        kc = std::min(kc, std::max<int64_t>(l2_floats / (stride & -stride), 256));
    else if (one_tile && !shape.packed) // A few rows at a time, along their length, as the prefetcher expects.
        kc = std::clamp<int64_t>(32768 / stride, 16, kc);
    else if (one_tile && !sizes.copy_src) // Nothing is read twice, so the panels stream from end to end.
        kc = summation_run;

    // Even pieces. One that is a little too long costs less than a second pass over the sums.
    const int64_t pieces = std::max<int64_t>((weights.k + kc / 2 - 1) / kc, 1);
    return std::min({weights.k, round_up(ceil_div(weights.k, pieces), k_group), std::max(kc, max_kc)});
}

bool must_copy_weights(const gemm_shape& shape) {
    if (shape.packed)
        return false;
    if (shape.weights.as_dots)
        return shape.weights_row_stride != 1;
    // Rows that lie far apart crowd a few cache sets, so they are read in place only if they are read once.
    const bool rows_close = std::abs(shape.weights_row_stride) <= 2 * shape.weights.panel_width;
    return shape.weights_column_stride != 1 || !(rows_close || shape.m <= shape.tile_rows);
}

/// The largest blocks that the caches hold.
blocking cache_blocking(const gemm_shape& shape, const topology& machine, int threads) {
    const int64_t l2_floats = machine.l2_bytes / machine.threads_per_core(threads) / float_bytes;
    blocking sizes{};
    sizes.copy_src = !shape.src_dense_along_k;
    sizes.copy_weights = must_copy_weights(shape);
    sizes.kc = std::max<int64_t>(choose_kc(shape, sizes, l2_floats), 1);

    const int64_t src_floats = std::min(l2_floats * 3 / 8, max_src_block_floats);
    sizes.mc = std::clamp<int64_t>(src_floats / (sizes.kc + 32) / shape.tile_rows, 1, 128) * shape.tile_rows;
    return sizes;
}

void choose_blocks(gemm_plan& plan, const topology& machine) {
    const gemm_shape& shape = plan.shape;
    const weights_layout& weights = shape.weights;
    blocking& sizes = plan.sizes;

    // Enough row blocks to give each slice the same number.
    plan.row_blocks = ceil_div(shape.m, sizes.mc);
    if (shape.batch * plan.row_blocks < int64_t{8} * plan.grid_rows)
        plan.row_blocks = round_up(plan.row_blocks, plan.grid_rows / std::gcd<int64_t>(shape.batch, plan.grid_rows));
    plan.row_blocks = std::min(plan.row_blocks, ceil_div(shape.m, shape.tile_rows));
    sizes.mc = ceil_div(shape.m, plan.row_blocks);

    const int64_t slice_panels = ceil_div(weights.panels(), plan.grid_columns);
    const int64_t slice_row_blocks = ceil_div(shape.batch * plan.row_blocks, plan.grid_rows);
    // Two Intel cores that keep reading the same lines lose a tenth of their speed. Where there are too few blocks for
    // rotation to keep them apart, each takes a copy, if enough columns share its cost.
    if (plan.tasks > 1 && slice_row_blocks < plan.grid_columns && shape.m > 2 * shape.tile_rows &&
        weights.k <= sizes.kc && slice_panels * weights.panel_width >= 384)
        sizes.copy_src = true;

    int64_t panels = slice_panels;
    if (weights.k > sizes.kc) { // The unfinished sums wait in L2.
        const int64_t l2_floats = machine.l2_bytes / machine.threads_per_core(plan.tasks) / float_bytes;
        const int64_t sums_floats = std::min(l2_floats * 2 / 8, max_sums_floats);
        panels = std::clamp<int64_t>(sums_floats / (sizes.mc * weights.panel_width), 1, panels);
    }
    // Narrower blocks let a task that finishes early take over more exactly, but each reads its rows of src anew.
    if (plan.tasks > 1 && !(sizes.copy_src && weights.k > sizes.kc) &&
        (shape.packed || sizes.copy_weights || shape.m > shape.tile_rows)) {
        const double panel_ns = std::max(compute_ns(shape, sizes.mc, weights.panel_width),
                                         bytes_of(weights.k, weights.panel_width) * l3_byte_ns);
        const int64_t fewest =
            std::max<int64_t>(static_cast<int64_t>(least_unit_ns / panel_ns) + 1, sizes.mc <= 2 ? 4 / sizes.mc : 1);
        const int64_t for_balance = slice_panels * slice_row_blocks / 32;
        panels = std::min(panels, std::max(fewest, for_balance));
    }
    plan.column_blocks = ceil_div(slice_panels, panels);
    sizes.nc = std::min(ceil_div(slice_panels, plan.column_blocks) * weights.panel_width, weights.n);
    plan.steps = slice_row_blocks * plan.column_blocks;
}

} // namespace

gemm_plan plan_gemm(const gemm_shape& shape, const core::matmul_schedule& schedule, const topology& machine,
                    int threads) {
    const bool forced = schedule.grid_rows != 0;
    if (!forced && threads > 1)
        threads = useful_threads(single_thread_ns(shape), threads);

    gemm_plan plan{.shape = shape,
                   .tasks = 1,
                   .grid_rows = 1,
                   .grid_columns = 1,
                   .rotate = schedule.rotate,
                   .sizes = cache_blocking(shape, machine, threads),
                   .row_blocks = 1,
                   .column_blocks = 1,
                   .steps = 1};
    if (forced) {
        plan.grid_rows = static_cast<int>(std::min<int64_t>(schedule.grid_rows, row_tiles(shape)));
        plan.grid_columns = static_cast<int>(std::min<int64_t>(schedule.grid_columns, shape.weights.panels()));
    } else if (threads > 1) {
        choose_grid(plan, machine, threads, plan.sizes.mc);
    }
    plan.tasks = std::min(threads, plan.grid_rows * plan.grid_columns);
    choose_blocks(plan, machine);
    return plan;
}

gemm_block gemm_plan::block(int64_t unit) const {
    const int64_t cell = unit / steps;
    const int64_t step = unit % steps;
    const int64_t column_slice = cell % grid_columns;
    const core::range own_row_blocks = core::even_part(shape.batch * row_blocks, grid_rows, cell / grid_columns);
    const core::range own_panels = core::even_part(shape.weights.panels(), grid_columns, column_slice);

    int64_t turn = step / column_blocks;
    if (turn >= own_row_blocks.size())
        return {};
    // The cells of a grid row read the same rows of src. Starting each on another block keeps them from all waiting
    // for the same cache lines at once, and lets one's miss fetch a block for the next.
    if (rotate)
        turn = (turn + column_slice) % own_row_blocks.size();
    const int64_t row_block = own_row_blocks.begin + turn;

    const core::range panels = core::even_part(own_panels.size(), column_blocks, step % column_blocks);
    const auto column_of = [&](int64_t panel) {
        return std::min((own_panels.begin + panel) * shape.weights.panel_width, shape.weights.n);
    };
    return {row_block / row_blocks,
            core::even_part(shape.m, row_blocks, row_block % row_blocks),
            {column_of(panels.begin), column_of(panels.end)}};
}

std::size_t gemm_plan::scratch_per_task() const {
    // A page between tasks, or one's prefetches would take lines that the next is writing.
    const std::size_t bytes = block_workspace{shape.weights, sizes, !shape.packed}.bytes();
    return bytes == 0 ? 0 : bytes + page_bytes;
}

std::string gemm_plan::describe() const {
    return core::text(
        "tasks=", tasks, " grid=", grid_rows, 'x', grid_columns, " rotate=", rotate ? "true" : "false",
        " mc=", sizes.mc, " nc=", sizes.nc, " kc=", sizes.kc,
        " tile=", shape.weights.as_dots ? "dots" : core::text(shape.tile_rows, 'x', shape.weights.panel_width),
        " copy=", sizes.copy_src ? (sizes.copy_weights ? "both" : "src") : (sizes.copy_weights ? "weights" : "none"),
        " scratch=", scratch_per_task() * tasks);
}

std::size_t gemm_scratch_bound(int64_t rows, int64_t columns, int64_t depth) {
    rows = std::min(rows, max_sums_floats);
    columns = round_up(std::min(columns, max_sums_floats), 16);
    const int64_t src_stride = std::min(depth, max_kc) + 32;
    const int64_t sums = std::min(rows * columns, max_sums_floats) * (depth > summation_run ? 2 : 1);
    return (std::min(rows * src_stride, max_src_block_floats) + src_stride * std::min(columns, max_panel_width) +
            sums) *
               float_bytes +
           page_bytes;
}

} // namespace primlet::cpu
