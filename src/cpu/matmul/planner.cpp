// Chooses the kernels, the grid and the blocks of a gemm_plan, and bounds the scratch that they take.
#include "cpu/matmul/plan.hpp"

#include "cpu/matmul/cost.hpp"
#include "cpu/runtime/executor.hpp"

#include <limits>
#include <numeric>

namespace primlet::cpu {
namespace {

using core::ceil_div;
using core::round_up;
using std::int64_t;

// Whatever the caches, a task's scratch stays under 4 MiB, and under 2 MiB in f32.
constexpr int64_t max_kc_words = 1024;
constexpr int64_t max_src_block_words = 160 << 10;
constexpr int64_t max_matrix_src_block_words = 2 * max_src_block_words;
constexpr int64_t max_sums_words = 128 << 10;
constexpr int64_t max_mc = 768;
constexpr int64_t max_nc_with_terms = 4096;
constexpr int64_t max_runs = 256;
constexpr int64_t max_strip_width = 64;
constexpr int64_t max_shallow_weights_words = 32 << 10;

/// Tiles that go along the rows of dst need a run that a prefetcher can follow.
constexpr int64_t least_shallow_columns = 512;

/// Where src stays in L1 under AMX, each block loads it anew. Blocks of 128 columns lose an eighth to that.
constexpr int64_t least_columns_past_src = 1024;

/// No shorter K has more than one stretch.
constexpr int64_t least_stretched_depth = 1024;

/// More rows share a widened copy of the weights, although nothing is multiplied while that is made.
constexpr int64_t most_rows_widened_in_registers = 32;

constexpr double least_unit_ns = 4000; ///< A shorter unit of work costs too much to hand out.

double real(int64_t count) { return static_cast<double>(count); }

class planner {
public:
    planner(const gemm_shape& shape, const topology& machine, const gemm_cost& cost, gemm_plan& plan)
        : shape_(shape), method_(shape.method), weights_(shape.weights), machine_(machine), cost_(cost), plan_(plan),
          sizes_(plan.sizes), per_word_(word_bytes / method_.src_bytes()) {}

    void choose_kernels() {
        // Integer sums are the same on either unit, so a few rows can take the vector kernels, which start sooner.
        const int64_t vector_rows = !method_.is_integer() ? 0 : method_.is_exact() ? 2 : most_rows_widened_in_registers;
        const int64_t vector_depth = method_.is_exact() ? 32 : 0; // So can a few steps along K.
        sizes_.on_matrix_unit = method_.matrix != nullptr && shape_.m > vector_rows && weights_.k > vector_depth;
        const product_kernels& kernels = method_.kernels;
        sizes_.expand_weights =
            kernels.expand != nullptr && (kernels.direct == nullptr || shape_.m > most_rows_widened_in_registers);
        const tile_family& family = sizes_.expand_weights ? *kernels.expanded : *kernels.direct;
        plan_.strip_width = sizes_.on_matrix_unit ? weights_.panel_width : method_.strip_width;
        plan_.tile_rows =
            sizes_.on_matrix_unit ? 2 * register_rows : family.tallest[method_.strip_width / method_.lanes];
        sizes_.copy_src = must_copy_src();
        sizes_.copy_weights = must_copy_weights();
        sizes_.packs_whole_rows = should_pack_whole_rows();
        sizes_.packing_prefetches = sizes_.packs_whole_rows && plain_weights_come_from_afar();
        sizes_.follows_weight_rows = should_follow_weight_rows();
        sizes_.prefetches_scales = is_one_tile() && shape_.packed && !sizes_.expand_weights;
        sizes_.stretch = choose_stretch();
        plan_.stretches = weights_.k <= sizes_.stretch ? 1 : ceil_div(weights_.k, sizes_.stretch);
        plan_.series = longest_series();
    }

    /// The largest blocks that the caches hold.
    void fit_caches(int threads) {
        const int64_t l2_words = l2_words_for(threads);
        sizes_.kc = std::max<int64_t>(choose_kc(l2_words), 1);
        sizes_.along_rows = is_shallow();
        const int64_t src_words = sizes_.on_matrix_unit ? std::min(l2_words / 2, max_matrix_src_block_words)
                                                        : std::min(l2_words * 3 / 8, max_src_block_words);
        sizes_.mc =
            std::clamp<int64_t>(src_words / row_words(sizes_.kc) / plan_.tile_rows, 1, max_mc / plan_.tile_rows) *
            plan_.tile_rows;
        const int64_t l1_bytes = machine_.l1_bytes / machine_.threads_per_core(threads);
        sizes_.steps_in_l1 = std::clamp<int64_t>(l1_bytes * 2 / 3 / (plan_.tile_rows * register_row_bytes), 8, 32);
    }

    /// Threads share K if that beats every grid over dst alone, and their scratch holds the sums of all stretches.
    void share_work(int threads) {
        const grid over_dst = best_grid(threads);
        use_grid(over_dst.rows, over_dst.columns, threads);
        if (plan_.stretches == 1 || method_.run != 0)
            return;
        const grid each = best_grid(static_cast<int>(ceil_div(threads, plan_.stretches)));
        const int64_t cells = each.rows * each.columns * plan_.stretches;
        const int tasks = static_cast<int>(std::min<int64_t>(threads, cells));
        constexpr double second_fork_ns = 4000;
        const double ns = each.ns * real(sizes_.stretch * ceil_div(cells, tasks)) / real(weights_.k) +
                          cost_.join_ns() / tasks + second_fork_ns;
        if (ns < over_dst.ns && plan_.stretch_floats() <= tasks * max_sums_words / plan_.stretches) {
            sizes_.shares_depth = true;
            use_grid(each.rows, each.columns, threads);
        }
    }

    void use_grid(int64_t rows, int64_t columns, int threads) {
        plan_.grid_rows = static_cast<int>(std::min(rows, row_tiles()));
        plan_.grid_columns = static_cast<int>(std::min(columns, plan_.strips()));
        plan_.tasks =
            static_cast<int>(std::min(int64_t{threads}, plan_.depth_slices() * plan_.grid_rows * plan_.grid_columns));
    }

    void choose_blocks() {
        // Here blocks must stay wide, so it takes several of rows to even out the tasks.
        if (sizes_.on_matrix_unit && weights_.k > sizes_.kc && plan_.tasks > 1 && sizes_.reads_weights_in_place())
            sizes_.mc = std::min(sizes_.mc, round_up(std::max<int64_t>(slice_rows() / 8, 128), plan_.tile_rows));

        // The next block of it is fetched meanwhile, and a task's first one is not.
        if (streams_src())
            sizes_.mc =
                std::min(sizes_.mc, round_up(std::max<int64_t>((64 << 10) / (weights_.k * method_.src_bytes()), 64),
                                             plan_.tile_rows));

        // These blocks stay wide too, so tasks even out by rows. A copy of the weights must serve enough of them.
        if (sizes_.along_rows && plan_.tasks > 1) {
            const int64_t least_tiles = !sizes_.reads_weights_in_place() ? 32 : sizes_.on_matrix_unit ? 1 : 4;
            const double tile_ns = cost_.compute_ns(plan_.tile_rows, ceil_div(weights_.n, plan_.grid_columns));
            const int64_t tiles = std::max(
                {slice_rows() / 16 / plan_.tile_rows, least_tiles, static_cast<int64_t>(least_unit_ns / tile_ns)});
            sizes_.mc = std::min(sizes_.mc, tiles * plan_.tile_rows);
        }

        // Enough row blocks to give each slice the same number.
        plan_.row_blocks = ceil_div(shape_.m, sizes_.mc);
        if (shape_.batch * plan_.row_blocks < int64_t{8} * plan_.grid_rows && !repacking_outweighs_idling())
            plan_.row_blocks =
                round_up(plan_.row_blocks, plan_.grid_rows / std::gcd<int64_t>(shape_.batch, plan_.grid_rows));
        plan_.row_blocks = std::min(plan_.row_blocks, ceil_div(shape_.m, plan_.tile_rows));
        sizes_.mc =
            std::min(shape_.m, plan_.row_step() * ceil_div(ceil_div(shape_.m, plan_.row_step()), plan_.row_blocks));

        const int64_t slice_strips = ceil_div(plan_.strips(), plan_.grid_columns);
        const int64_t slice_row_blocks = ceil_div(shape_.batch * plan_.row_blocks, plan_.grid_rows);
        if (!sizes_.on_matrix_unit && should_copy_src(slice_row_blocks, slice_strips * plan_.strip_width))
            sizes_.copy_src = true;
        plan_.column_blocks = ceil_div(slice_strips, strips_in_block(slice_strips, slice_row_blocks));
        sizes_.nc = std::min(ceil_div(slice_strips, plan_.column_blocks) * plan_.strip_width, weights_.n);
        if (plan_.row_blocks * plan_.column_blocks * plan_.grid_columns > 1 || weights_.k > sizes_.kc ||
            sizes_.copy_src)
            plan_.series = 1;
        plan_.steps =
            plan_.series > 1 ? ceil_div(slice_row_blocks, plan_.series) : slice_row_blocks * plan_.column_blocks;
        if (sizes_.on_matrix_unit)
            feed_matrix_unit(slice_strips * plan_.strip_width);
        sizes_.fetch = choose_fetch(slice_strips * plan_.strip_width);
    }

private:
    struct grid {
        int64_t rows;
        int64_t columns;
        double ns;
    };

    [[nodiscard]] grid best_grid(int threads) const {
        grid best{1, 1, std::numeric_limits<double>::infinity()};
        const int64_t most_columns = std::min<int64_t>(threads, plan_.strips());
        for (int columns = 1; columns <= most_columns; ++columns) {
            const int rows = static_cast<int>(std::min<int64_t>(threads / columns, row_tiles()));
            if (const double ns = cost_.cell_ns(rows, columns); ns < best.ns)
                best = {rows, columns, ns};
        }
        return best;
    }

    /// This sets the order of a sum, so under packed weights it follows K and N alone. Short stretches let threads
    /// share K where sharing N is slow: if it is narrow, or would cut up the rows of weights that are only streamed.
    [[nodiscard]] int64_t choose_stretch() const {
        if (method_.is_exact())
            return weights_.k;
        if (method_.run != 0 || weights_.k < least_stretched_depth)
            return longest_stretch;
        const auto even = [&](int64_t most) {
            return round_up(ceil_div(weights_.k, round_up(ceil_div(weights_.k, most), 2)), 64);
        };
        if (weights_.n > 128)
            return is_one_tile() && method_.types.is_plain_f32 && !shape_.packed && !sizes_.copy_weights
                       ? even(std::clamp<int64_t>(ceil_div(weights_.k, 16), 256, longest_stretch))
                       : longest_stretch;
        const int64_t most = method_.matrix != nullptr ? 4096 : 1024;
        return weights_.k > 2 * most ? even(most) : longest_stretch;
    }

    /// As many matrices as stay in L1 while one strip after another passes through them all. Under many strips, that
    /// order would defeat the prefetcher.
    [[nodiscard]] int64_t longest_series() const {
        if (!shape_.has_series || !method_.types.is_plain_f32 || sizes_.copy_src || weights_.k == 0 ||
            plan_.strips() > 2)
            return 1;
        return std::max<int64_t>(static_cast<int64_t>(real(machine_.l1_bytes / 4) / shape_.matrix_bytes()), 1);
    }

    [[nodiscard]] weights_fetch choose_fetch(int64_t slice_columns) const {
        if (streams_plain_weights() && !sizes_.copy_weights && hardware_follows_rows() &&
            (is_one_tile() ? all_weights_bytes() <= real(machine_.lasting_cache_bytes(plan_.tasks))
                           : std::abs(shape_.weights_row_stride) >= page_bytes / word_bytes))
            return weights_fetch::by_hardware; // Fetching far ahead in each row would overflow L1.
        if (!is_one_tile() || !shape_.packed || sizes_.expand_weights)
            return weights_fetch::ahead;
        if (machine_.prefetcher_crosses_pages)
            return machine_.prefetching_slows_streams ? weights_fetch::by_hardware : weights_fetch::ahead;
        // Four streams gain up to 45% from memory and lose a third from L2. A model's other layers would not leave
        // half of L2 to a matrix as large as four of them.
        const double l2_bytes = real(l2_words_for(plan_.tasks) * word_bytes);
        const bool is_large = shape_.weights_bytes(weights_.n) >= 4 * l2_bytes;
        return shape_.weights_bytes(slice_columns) >= (is_large ? l2_bytes / 2 : l2_bytes) ? weights_fetch::four_streams
                                                                                           : weights_fetch::ahead;
    }

    [[nodiscard]] bool fits_l2(int64_t slice_columns) const {
        const double sums_bytes = real(slice_rows()) * real(slice_columns * word_bytes);
        return shape_.src_bytes(slice_rows()) + shape_.weights_bytes(slice_columns) + sums_bytes <=
               real(l2_words_for(plan_.tasks) * word_bytes);
    }

    [[nodiscard]] int64_t least_block_columns(int64_t slice_columns) const {
        if (src_may_stay() && !is_one_tile() && fits_l2(slice_columns))
            return least_columns_past_src;
        return sizes_.along_rows && !sizes_.on_matrix_unit ? least_shallow_columns : 0;
    }

    /// Chooses which operand stays in L1, whether src is copied, and what is prefetched.
    void feed_matrix_unit(int64_t slice_columns) {
        const double outputs = real(slice_rows()) * real(slice_columns);
        const double l2_bytes = real(l2_words_for(plan_.tasks) * word_bytes);
        const bool leaves_l2 = !fits_l2(slice_columns);
        sizes_.src_stays =
            src_may_stay() && (is_one_tile() || (!leaves_l2 && sizes_.nc >= std::min<int64_t>(sizes_.mc, 128)));

        // A copy's rows each start a line, and spread over the sets of L1. Rows that pass through L1 gain from that
        // too. It must serve enough columns.
        const bool crowds =
            shape_.src_row_stride * method_.src_bytes() % (page_bytes / 2) == 0 && shape_.m > register_rows;
        const int64_t served = weights_.k > sizes_.kc ? sizes_.nc : slice_columns;
        sizes_.copy_src |= served >= 128 && (!shape_.src_in_whole_lines || crowds ||
                                             (!sizes_.src_stays && !sizes_.along_rows && served >= 256));

        // A shallow kernel shapes its registers for rows of under one step, so whole words need no padding.
        const int64_t row_bytes = weights_.k * method_.src_bytes();
        const bool is_one_step = sizes_.along_rows && row_bytes < register_row_bytes;
        sizes_.copy_src_tail = row_bytes % (is_one_step ? word_bytes : register_row_bytes) != 0 && method_.run == 0;

        sizes_.prefetches_src = streams_src();
        sizes_.prefetches_weights =
            leaves_l2 && (!is_one_tile() || !shape_.packed) && !sizes_.along_rows && !sizes_.packs_whole_rows;
        // A shallow kernel has little to hide the prefetches behind, so it waits until dst alone has left L2.
        sizes_.prefetches_dst = sizes_.along_rows ? outputs * real(shape_.dst_bytes) > l2_bytes : leaves_l2;
    }

    /// Whether AMX mostly waits for src, since the weights are so few that they stay in L2.
    [[nodiscard]] bool streams_src() const {
        const double l2_bytes = real(l2_words_for(plan_.tasks) * word_bytes);
        return sizes_.on_matrix_unit && shape_.packed && shape_.src_dense_along_k && shape_.src_in_whole_lines &&
               weights_.n <= 128 && shape_.weights_bytes(weights_.n) < l2_bytes / 4 &&
               shape_.src_bytes(slice_rows()) > l2_bytes / 2;
    }

    /// A single tile of rows stays at any length, since no panel is read twice.
    [[nodiscard]] bool src_may_stay() const {
        const int64_t row_bytes = weights_.k * method_.src_bytes();
        return sizes_.on_matrix_unit && shape_.packed && !sizes_.expand_weights &&
               row_bytes % register_row_bytes == 0 &&
               (is_one_tile() || row_bytes <= sizes_.steps_in_l1 * register_row_bytes);
    }

    /// Whether writing dst takes longer than the products. Going down a strip writes a line or two of each row, which
    /// no prefetcher follows, so tiles then go along the rows.
    [[nodiscard]] bool is_shallow() const {
        if (method_.run != 0 || weights_.k == 0 || weights_.k > sizes_.kc)
            return false;
        if (sizes_.on_matrix_unit) // Under so few panels, it is src that is best kept in L1.
            return weights_.k * method_.src_bytes() <= (weights_.n <= 2 * plan_.strip_width ? 1024 : 256);
        return !sizes_.packs_whole_rows && weights_.n > plan_.strip_width &&
               weights_.k <= std::clamp<int64_t>(weights_.n / 4, 128, 256);
    }

    /// Whether a slice does better with one matrix more than with parts of several, each of which packs all its
    /// weights.
    [[nodiscard]] bool repacking_outweighs_idling() const {
        constexpr int64_t tiles_in_one_packing = 4;
        const int64_t matrices = shape_.batch / plan_.grid_rows;
        return !sizes_.reads_weights_in_place() && shape_.m < matrices * tiles_in_one_packing * plan_.tile_rows;
    }

    [[nodiscard]] int64_t row_tiles() const { return shape_.batch * ceil_div(shape_.m, plan_.tile_rows); }
    [[nodiscard]] int64_t slice_rows() const { return ceil_div(shape_.batch * shape_.m, plan_.grid_rows); }
    [[nodiscard]] double all_weights_bytes() const { return shape_.weights_bytes(shape_.batch * weights_.n); }
    [[nodiscard]] bool is_one_tile() const { return shape_.m <= plan_.tile_rows; }
    [[nodiscard]] int64_t l2_words_for(int threads) const {
        return machine_.l2_bytes / machine_.threads_per_core(threads) / word_bytes;
    }

    /// What a row of a block takes in the workspace.
    [[nodiscard]] int64_t row_words(int64_t kc) const {
        return kc / per_word_ + 32 + (method_.is_integer() && method_.run != 0 ? 2 * ceil_div(kc, method_.run) : 0);
    }

    [[nodiscard]] bool must_copy_src() const {
        const int64_t whole = !sizes_.on_matrix_unit ? (method_.takes_unpadded(weights_.k) ? 1 : weights_.interleave)
                              : method_.run != 0     ? method_.matrix_step_bytes()
                                                     : 1;
        return !shape_.src_dense_along_k || !method_.takes_src() || weights_.k % whole != 0;
    }

    /// Whether enough columns share the cost of a copy that is faster to read.
    [[nodiscard]] bool should_copy_src(int64_t slice_row_blocks, int64_t slice_columns) const {
        // There are too few blocks here for rotation to keep the tasks off the same lines.
        return machine_.shared_lines_are_slow && plan_.tasks > 1 && slice_row_blocks < plan_.grid_columns &&
               shape_.m > 2 * plan_.tile_rows && weights_.k <= sizes_.kc && slice_columns >= 384;
    }

    /// Whether plain weights are best read as they lie, a few whole rows at a time. A few tiles can share short rows.
    [[nodiscard]] bool streams_plain_weights() const {
        const bool shares_rows = shape_.m <= 4 * plan_.tile_rows && std::abs(shape_.weights_row_stride) <= 256;
        return !shape_.packed && (shape_.m <= (hardware_follows_rows() ? 3 : 1) * plan_.tile_rows || shares_rows);
    }

    [[nodiscard]] bool hardware_follows_rows() const { return machine_.prefetcher_follows_many && method_.lanes == 16; }

    [[nodiscard]] bool plain_weights_come_from_afar() const {
        return !sizes_.on_matrix_unit && all_weights_bytes() > real(2 * machine_.l2_bytes);
    }

    /// A few rows mostly wait for the weights, and no prefetcher follows a panel down them.
    [[nodiscard]] bool should_pack_whole_rows() const {
        const int64_t least_columns = is_one_tile() && plain_weights_come_from_afar() ? plan_.strip_width : 256;
        return !shape_.packed && shape_.weights_column_stride == 1 && weights_.interleave > 1 && method_.run == 0 &&
               !sizes_.expand_weights && weights_.n >= least_columns &&
               shape_.m <= (sizes_.on_matrix_unit ? 2 * plan_.tile_rows : 12);
    }

    /// A narrow strip takes a line from each row, and a few tiles do not hide those misses if they go to memory.
    [[nodiscard]] bool should_follow_weight_rows() const {
        return sizes_.copy_weights && !sizes_.packs_whole_rows && shape_.weights_column_stride == 1 &&
               method_.lanes <= 8 && method_.run == 0 && !is_one_tile() && shape_.m <= 16 * plan_.tile_rows &&
               weights_.n >= 256 &&
               shape_.weights_bytes(weights_.n) > real(machine_.lasting_cache_bytes(machine_.cores));
    }

    [[nodiscard]] bool must_copy_weights() const {
        if (shape_.packed || method_.types.weights != PRIMLET_F32)
            return !shape_.packed;
        if (weights_.as_dots)
            return shape_.weights_row_stride != 1;
        // Rows that lie far apart crowd a few cache sets, so they are read in place only if they are read once, or if
        // there are few of them and few tiles to repay a copy.
        const bool is_small = weights_.k <= 32 && shape_.m <= 8 * plan_.tile_rows;
        const bool rows_close = std::abs(shape_.weights_row_stride) <= 2 * weights_.panel_width;
        return shape_.weights_column_stride != 1 || !(rows_close || streams_plain_weights() || is_small);
    }

    /// How much of K one pass over a block covers.
    [[nodiscard]] int64_t choose_kc(int64_t l2_words) const {
        const int64_t depth = std::min(weights_.k, sizes_.stretch);
        if (weights_.as_dots)
            return std::min(depth, max_kc_words); // Fixed, since it sets the order of the sum.

        // This piece of a strip and the next one share a quarter of L2. Pieces that fit L1 are slower, because a whole
        // block of sums is then stored and loaded far more often.
        int64_t kc = std::clamp<int64_t>(l2_words / 8 / plan_.strip_width, 64, max_kc_words) * per_word_;
        int64_t longest = max_kc_words * per_word_;
        const int64_t stride = std::max<int64_t>(std::abs(shape_.weights_row_stride), 1);
        if (is_one_tile() && shape_.packed && !sizes_.expand_weights) {
            // No weight is read twice, so the panels stream from end to end.
            kc = longest = std::min(longest_stretch, max_src_block_words * 4 / 5 / plan_.tile_rows * per_word_);
        } else if (sizes_.packs_whole_rows) {
            kc = (sizes_.on_matrix_unit ? 64 : 32) * weights_.interleave;
        } else if (sizes_.follows_weight_rows) {
            kc = 128;
        } else if (sizes_.copy_weights) {
            // Rows a power of two apart share a few sets of L2, which must hold the next piece.
            kc = std::min(kc, std::max<int64_t>(l2_words * per_word_ / (stride & -stride), 256));
        } else if (streams_plain_weights()) {
            // A few rows at a time, along their length, as the prefetcher expects.
            kc = std::clamp<int64_t>((is_one_tile() ? 32768 : 16384) / stride, hardware_follows_rows() ? 64 : 16, kc);
        }
        // Each block of rows packs or widens the weights anew, so a small L2 must have room for a tall one.
        if (!sizes_.reads_weights_in_place() && !sizes_.on_matrix_unit)
            kc = std::min(kc, std::max<int64_t>(l2_words * 3 / 8 / std::min<int64_t>(shape_.m, 128), 192) * per_word_);
        if (method_.run != 0)
            longest = std::min(longest, max_runs * method_.run);

        // Even pieces of whole words, runs and groups. One that is a little too long costs less than a second pass
        // over the sums.
        const int64_t whole =
            method_.types.is_plain_f32 ? 4 : std::max({register_row_bytes, method_.run, method_.types.quantize_src});
        kc = std::min(kc, longest);
        const int64_t pieces = std::max({(depth + kc / 2 - 1) / kc, ceil_div(depth, longest), int64_t{1}});
        return std::min(depth, round_up(ceil_div(depth, pieces), whole));
    }

    [[nodiscard]] int64_t strips_in_block(int64_t slice_strips, int64_t slice_row_blocks) const {
        int64_t strips =
            method_.types.is_plain_f32 ? slice_strips : std::min(slice_strips, max_nc_with_terms / plan_.strip_width);
        if (weights_.k > sizes_.kc) { // The unfinished sums wait in L2.
            const int64_t sums_words = std::min(l2_words_for(plan_.tasks) / 4, max_sums_words);
            strips = std::clamp<int64_t>(sums_words / (sizes_.mc * plan_.strip_width), 1, strips);
        }
        if (sizes_.along_rows || sizes_.packs_whole_rows) { // The block's weights stay in L2.
            const int64_t words = std::min(l2_words_for(plan_.tasks) / 4, max_shallow_weights_words);
            const int64_t depth = round_up(sizes_.kc, weights_.interleave > 1 ? 64 : 16) /
                                  (sizes_.expand_weights ? per_word_ : weights_.interleave);
            strips = std::clamp<int64_t>(words / (depth * plan_.strip_width), 1, strips);
            if (slice_row_blocks >= 4 || (sizes_.on_matrix_unit ? plan_.grid_columns == 1 : sizes_.packs_whole_rows))
                return strips;
        }
        // Narrower blocks let a task that finishes early take over more exactly, but each reads its rows of src anew.
        const bool rereading_is_dear =
            weights_.k > sizes_.kc && (sizes_.copy_src || sizes_.on_matrix_unit || sizes_.follows_weight_rows);
        if (plan_.tasks > 1 && !rereading_is_dear && !sizes_.shares_depth &&
            (shape_.packed || sizes_.copy_weights || !is_one_tile())) {
            const double strip_ns = cost_.block_ns(sizes_.mc, plan_.strip_width);
            // One or two rows run faster over several strips, unless that leaves too few units to even out.
            const bool spans_strips = sizes_.mc <= 2 && !sizes_.on_matrix_unit && slice_strips >= 16;
            const int64_t widest_tile = spans_strips ? 4 / sizes_.mc : 1;
            const int64_t shortest_run = least_block_columns(slice_strips * plan_.strip_width) / plan_.strip_width;
            const int64_t fewest =
                std::max(round_up(static_cast<int64_t>(least_unit_ns / strip_ns) + 1, widest_tile), shortest_run);
            const int64_t units_per_task = sizes_.on_matrix_unit && !is_one_tile() ? 8 : 32;
            strips = std::min(strips, std::max(fewest, slice_strips * slice_row_blocks / units_per_task));
        }
        return strips;
    }

    const gemm_shape& shape_;
    const gemm_method& method_;
    const weights_layout& weights_;
    const topology& machine_;
    const gemm_cost& cost_;
    gemm_plan& plan_;
    blocking& sizes_;
    int64_t per_word_; ///< Elements of src, as the kernels read it.
};

} // namespace

gemm_plan plan_gemm(const gemm_shape& shape, const core::matmul_schedule& schedule, const topology& machine,
                    int threads) {
    gemm_plan plan{.shape = shape, .rotate = schedule.rotate};
    const gemm_cost cost{plan, machine};
    planner steps{shape, machine, cost, plan};
    steps.choose_kernels();
    const bool forced = schedule.grid_rows != 0;
    if (!forced && threads > 1)
        threads = useful_threads(cost.single_thread_ns(), threads);
    steps.fit_caches(threads);
    if (forced)
        steps.use_grid(schedule.grid_rows, schedule.grid_columns, threads);
    else if (threads > 1)
        steps.share_work(threads);
    steps.choose_blocks();
    plan.places = {shape.method, shape.weights, plan.sizes, !shape.packed};
    return plan;
}

std::size_t gemm_scratch_bound(const gemm_method& method, int64_t rows, int64_t columns, int64_t depth) {
    columns = round_up(std::min(columns, max_sums_words), 16);
    // A task has either its own totals, or a part of the sums of all stretches.
    const int64_t stretches = depth >= least_stretched_depth ? std::min(depth / 128, max_sums_words) : 0;
    const int64_t totals_words = std::min(std::min(rows, max_sums_words) * columns * stretches, max_sums_words);
    rows = std::min(rows, max_mc);
    depth = std::min(depth, longest_stretch);
    const bool has_terms = !method.types.is_plain_f32;

    // A piece may be rounded up to a whole group, and a block to whole tiles.
    const int64_t piece_depth = std::min(depth, max_kc_words) + 64;
    const int64_t strip_words = std::max(piece_depth * std::min(columns, max_strip_width),
                                         std::min(piece_depth * columns, max_shallow_weights_words));
    const int64_t rounding_words = has_terms ? max_src_block_words / 8 : 0;
    const int64_t block_words = method.matrix != nullptr ? max_matrix_src_block_words : max_src_block_words;
    const int64_t src_words = std::min(rows * (depth + 96), block_words + rounding_words);
    const int64_t sums_words = std::min(rows * columns, max_sums_words) + totals_words;
    const int64_t runs = method.run == 0 ? 0 : std::min(ceil_div(depth, method.run), max_runs);
    const int64_t terms_words =
        4 * (rows + std::min(columns, max_nc_with_terms)) + 2 * runs * std::min<int64_t>(columns, 128) + 512;
    const int64_t panel_words = method.matrix != nullptr ? rows * 2 * register_rows : 0;
    return (src_words + sums_words + panel_words + strip_words + (has_terms ? strip_words + terms_words : 0)) *
               word_bytes +
           page_bytes;
}

} // namespace primlet::cpu
