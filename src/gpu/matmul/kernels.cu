// Our tiled GEMM, and the kernel that finishes f32 sums: the slices of a split K, or the vendor's blocks.
#include "gpu/matmul/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/device/post_ops.hpp"
#include "gpu/matmul/fma_tile.hpp"
#include "gpu/matmul/tensor_tile.hpp"

namespace primlet::gpu {
namespace {

struct finish_kernel {
    static constexpr int most_threads = 256;
    [[maybe_unused]] static constexpr int least_blocks = 6;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const std::int64_t first = (block * most_threads + thread_index()) * finished_columns;
        const division in_row = divide(first, args.pitch);
        const division in_matrix =
            args.matrices == 1 ? division{0, in_row.quotient} : divide(in_row.quotient, args.rows);
        if (first >= slice_floats)
            return;
        auto x = load_pack<finished_columns>(args.sums + first);
        for (std::int64_t slice = 1; slice < args.slices; ++slice) {
            const auto more = load_pack<finished_columns>(args.sums + slice * slice_floats + first);
            for_each_of<finished_columns>([&](int index) { x[index] += more[index]; });
        }
        finish(args.ending, {in_matrix.quotient, in_matrix.remainder, in_row.remainder},
               static_cast<int>(smaller<std::int64_t>(args.columns - in_row.remainder, finished_columns)), x);
    }

    finish_args args;
    std::int64_t slice_floats;
};

/// A block computes one tile of dst over one slice of K. `Tile` has the inputs in a ring of `stages` in shared memory:
///   step(sums, stage, next_stage, next_depth)   adds the products of a stage, unless it is negative, and fills another
///   share(sums, pass, rows)                     writes `pass_rows` of the sums, `sums_pitch` apart
template <class Tile>
struct tile_kernel {
    static constexpr int most_threads = Tile::threads;
    static constexpr int least_blocks = Tile::blocks_per_unit;
    static constexpr int shared_bytes = Tile::shared_bytes;
    static_assert(Tile::pass_rows * Tile::sums_pitch * 4 <= shared_bytes);

    using sums = typename Tile::sums;
    static constexpr int held = sizeof(sums) / sizeof(float);

    /// Sums start again after this much of K, so that a longer one neither stalls nor drifts any further.
    static constexpr int summed_depth = 4096;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const division in_matrix = divide(block, tiles_down * tiles_across);
        const division in_band = divide(in_matrix.remainder, matmul_tuning::band_tiles * tiles_across);
        const std::int64_t band = in_band.quotient * matmul_tuning::band_tiles;
        const division tile =
            divide(in_band.remainder, smaller<std::int64_t>(tiles_down - band, matmul_tuning::band_tiles));
        const matrix_place corner{in_matrix.quotient, (band + tile.remainder) * Tile::side, tile.quotient * Tile::side};
        write(corner, multiply(corner));
    }

    [[nodiscard]] PRIMLET_DEVICE sums multiply(const matrix_place& corner) const {
        const division slice = divide(corner.matrix, args.matrices);
        const std::int64_t first_k = slice.quotient * args.slice_depth;
        Tile tile{args, {slice.remainder, corner.row, first_k}, {slice.remainder, corner.column, first_k}};

        auto own = sums::of(0);
        // These are seldom used, so they must not take registers. The rolled loop is what keeps them in memory.
        float earlier[held];
        const bool is_long = args.slice_depth > summed_depth;
        PRIMLET_NO_UNROLL
        for (int index = 0; is_long && index < held; ++index)
            earlier[index] = 0;

        constexpr int lead = Tile::stages - 1;
        int stage = -lead; // The first steps only fill the ring.
        PRIMLET_NO_UNROLL
        for (std::int64_t unread = smaller(args.k - first_k, args.slice_depth); unread > -lead * Tile::depth;
             unread -= Tile::depth) {
            if (is_long && (unread & (summed_depth - 1)) < Tile::depth) {
                for_each_of<held>([&](int index) { earlier[index] += own[index]; });
                own = sums::of(0);
            }
            tile.step(own, stage, stage > 0 ? stage - 1 : stage + lead,
                      static_cast<int>(smaller<std::int64_t>(unread, Tile::depth)));
            stage = stage == lead ? 0 : stage + 1;
        }
        if (is_long)
            for_each_of<held>([&](int index) { own[index] += earlier[index]; });
        return own;
    }

    /// The sums pass through shared memory, so that a loop with one copy of the post-ops can write whole rows.
    PRIMLET_DEVICE void write(const matrix_place& corner, const sums& own) const {
        constexpr int threads_across = Tile::side / finished_columns;
        auto* const shared = reinterpret_cast<float*>(shared_memory());
        const int column = thread_index() % threads_across * finished_columns;
        const auto count =
            static_cast<int>(smaller<std::int64_t>(args.weights.lines - corner.column, Tile::side)) - column;
        const auto rows = static_cast<int>(smaller<std::int64_t>(args.src.lines - corner.row, Tile::side));
        PRIMLET_NO_UNROLL
        for (int first = 0; first < Tile::side && first < rows; first += Tile::pass_rows) {
            barrier();
            Tile::share(own, first / Tile::pass_rows, shared);
            barrier();
            PRIMLET_NO_UNROLL
            for (int row = thread_index() / threads_across; count > 0 && row < smaller(rows - first, Tile::pass_rows);
                 row += most_threads / threads_across)
                finish(args.ending, {corner.matrix, corner.row + first + row, corner.column + column}, count,
                       load_pack<finished_columns>(&shared[row * Tile::sums_pitch + column]));
        }
    }

    tile_args args;
    std::int64_t tiles_down;
    std::int64_t tiles_across;
};

template <class Tile>
void launch_as(native_stream queue, const tile_args& args) {
    const std::int64_t down = core::ceil_div(args.src.lines, Tile::side);
    const std::int64_t across = core::ceil_div(args.weights.lines, Tile::side);
    launch(queue, tile_kernel<Tile>{args, down, across}, args.slices * args.matrices * down * across);
}

} // namespace

void launch_finish(native_stream queue, const finish_args& args) {
    const std::int64_t slice_floats = args.matrices * args.rows * args.pitch;
    launch(queue, finish_kernel{args, slice_floats},
           core::ceil_div(slice_floats / finished_columns, finish_kernel::most_threads));
}

void launch_tiles(native_stream queue, const tile_args& args, bool are_large) {
#ifdef PRIMLET_HAS_TENSOR_CORES
    if (args.fragment_type != PRIMLET_F32)
        return are_large ? launch_as<tensor_tile<true>>(queue, args) : launch_as<tensor_tile<false>>(queue, args);
#endif
    return are_large ? launch_as<fma_tile<true>>(queue, args) : launch_as<fma_tile<false>>(queue, args);
}

} // namespace primlet::gpu
