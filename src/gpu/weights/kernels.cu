// The product of a few rows by a matrix of weights, each of which is read once. A block of threads takes a few tiles of
// columns over all of K, so it adds up their slices itself, in a fixed order, and runs the post-ops.
#include "gpu/weights/launch.hpp"

#include "gpu/device/post_ops.hpp"
#include "gpu/weights/portable_multiplier.hpp"
#ifdef PRIMLET_HAS_TENSOR_CORES
#include "gpu/weights/tensor_multiplier.hpp"
#endif

namespace primlet::gpu {
namespace {

template <class Multiplier>
struct few_rows_kernel {
    static constexpr int most_threads = weights_tuning::block_threads;
    static constexpr int least_blocks = Multiplier::least_blocks;
    static constexpr int shared_bytes = Multiplier::shared_bytes;
    static constexpr bool waits_itself = true;

    using octet_cursor = run_cursor<int, int>;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const few_rows_plan& plan = args.plan;
        // Neighbouring blocks take the same columns, whose weights they then share in L2.
        const division rows = divide(block, args.blocks.count);
        const division columns = divide(rows.quotient, plan.column_blocks);
        const row_block own = row_block_at(columns.quotient, rows.remainder);
        if (own.rows == 0)
            return;
        const int team = thread_index() / Multiplier::team_threads;
        const int own_tile = team >> count_ones(plan.slices - 1);
        const std::int64_t first_tile = columns.remainder * plan.tiles;
        const int lines = own.rows * plan.terms;
        const bool is_idle = own_tile >= plan.tiles || (first_tile + own_tile) * tile_columns >= args.weights.n;
        Multiplier multiplier{args,
                              {own.matrix, first_tile + own_tile, team & (plan.slices - 1), lines, is_idle,
                               args.blocks.list != nullptr || rows.remainder == 0}};
        const octet_cursor first_octet{thread_index(), plan.piece / octet_length, block_threads()};

        await_earlier_kernels();
        multiplier.start();
        for (std::int64_t first = 0; first < args.weights.k; first += plan.piece) {
            if (plan.src_in_octets && args.src.elements.type == Multiplier::staged_type)
                copy_octets(own, first, first_octet);
            else if (plan.src_in_octets)
                stage_octets(multiplier, own, first, first_octet);
            else
                stage_elements(multiplier, own, first, first_octet);
            barrier();
            multiplier.multiply(first);
            barrier();
        }
        auto* const sums = reinterpret_cast<float*>(shared_memory());
        multiplier.store_sums(sums + team * lines * tile_columns);
        barrier();
        add_slices(sums, own, first_tile * tile_columns);
    }

    [[nodiscard]] PRIMLET_DEVICE row_block row_block_at(std::int64_t matrix, std::int64_t index) const {
        const row_blocks& blocks = args.blocks;
        if (blocks.list != nullptr) {
            await_earlier_kernels();
            return blocks.list[index];
        }
        const std::int64_t first = index * blocks.rows;
        return {matrix, first, static_cast<int>(smaller<std::int64_t>(blocks.m - first, blocks.rows))};
    }

    [[nodiscard]] PRIMLET_DEVICE matrix_place place_in_src(const row_block& own, std::int64_t first,
                                                           const octet_cursor& at) const {
        const std::int64_t row = own.first + at.run;
        return {own.matrix, args.blocks.src_rows != nullptr ? args.blocks.src_rows[row] : row,
                first + at.in_run * octet_length};
    }

    PRIMLET_DEVICE void stage(const Multiplier& multiplier, const octet_cursor& at, const float_octet& x) const {
        multiplier.stage(shared_memory() + at.run * args.plan.terms * args.plan.line_bytes, at.in_run, x);
    }

    /// For a src that needs no conversion. Like the other two ways to stage it, this gives zeros beyond K.
    PRIMLET_DEVICE void copy_octets(const row_block& own, std::int64_t first, octet_cursor at) const {
        constexpr int bytes = Multiplier::staged_type == PRIMLET_F32 ? 4 : 2;
        PRIMLET_NO_UNROLL
        for (; at.run < own.rows; at.advance()) {
            const matrix_place place = place_in_src(own, first, at);
            const bool exists = place.column < args.weights.k;
            const std::byte* const from = args.src.elements.data + (exists ? offset_in(args.src, place) * bytes : 0);
            std::byte* const to = shared_memory() + at.run * args.plan.line_bytes + at.in_run * octet_length * bytes;
            for_each_of<octet_length * bytes / vector_bytes>(
                [&](int vector) { copy_to_shared(to + vector * vector_bytes, from + vector * vector_bytes, exists); });
        }
        commit_copies();
        await_copies<0>();
    }

    /// Each thread has several loads in flight.
    PRIMLET_DEVICE void stage_octets(const Multiplier& multiplier, const row_block& own, std::int64_t first,
                                     octet_cursor at) const {
        constexpr int count = Multiplier::staged_at_once;
        while (at.run < own.rows) {
            pack<const std::byte*, count> addresses;
            octet_cursor ahead = at;
            for_each_of<count>([&](int turn) {
                const bool exists = ahead.run < own.rows && first + ahead.in_run * octet_length < args.weights.k;
                addresses[turn] = exists
                                      ? args.src.elements.data + offset_in(args.src, place_in_src(own, first, ahead)) *
                                                                     (args.src.elements.type == PRIMLET_F32 ? 4 : 2)
                                      : nullptr;
                ahead.advance();
            });
            pack<float_octet, count> x;
            with_narrow_format(args.src.elements.type, [&](auto format) {
                using stored = stored_of<decltype(format)>;
                using words = pack<std::uint32_t, octet_length * sizeof(stored) / 4>;
                pack<words, count> loaded{};
                for_each_of<count>([&](int turn) {
                    if (addresses[turn] != nullptr)
                        loaded[turn] = load_pack<sizeof(words) / 4>(
                            settled(reinterpret_cast<const std::uint32_t*>(addresses[turn])));
                });
                for_each_of<count>([&](int turn) {
                    const auto bits = bits_as<pack<stored, octet_length>>(loaded[turn]);
                    for_each_of<octet_length>([&](int index) { x[turn][index] = format.decode(bits[index]); });
                });
            });
            for_each_of<count>([&](int turn) {
                if (at.run < own.rows)
                    stage(multiplier, at, x[turn]);
                at.advance();
            });
        }
    }

    PRIMLET_DEVICE void stage_elements(const Multiplier& multiplier, const row_block& own, std::int64_t first,
                                       octet_cursor at) const {
        PRIMLET_NO_UNROLL
        for (; at.run < own.rows; at.advance()) {
            const matrix_place place = place_in_src(own, first, at);
            const auto count = static_cast<int>(smaller<std::int64_t>(args.weights.k - place.column, octet_length));
            stage(multiplier, at, load_columns<octet_length>(args.src, place, count));
        }
    }

    /// `sums` is [tile][slice][line][column].
    PRIMLET_DEVICE void add_slices(const float* sums, const row_block& own, std::int64_t first_column) const {
        const few_rows_plan& plan = args.plan;
        const int team_sums = own.rows * plan.terms * tile_columns;
        PRIMLET_NO_UNROLL
        for (int index = thread_index(); index < own.rows * plan.tiles * tile_columns; index += block_threads()) {
            const int row = index / (plan.tiles * tile_columns);
            const int column = index - row * plan.tiles * tile_columns;
            if (first_column + column >= args.weights.n)
                continue;
            const float* const first = sums + column / tile_columns * plan.slices * team_sums +
                                       row * plan.terms * tile_columns + column % tile_columns;
            pack<float, 3> terms{};
            for (int slice = 0; slice < plan.slices; ++slice)
                for_each_of<3>([&](int term) {
                    terms[term] += term < plan.terms ? first[slice * team_sums + term * tile_columns] : 0;
                });
            // Where the first term meets an infinity, the others meet it too, but as NaN.
            const float rest = std::fma(terms[2], 1 / third_term_scale, terms[1]);
            const float total =
                std::fabs(terms[0]) < infinity() ? std::fma(rest, 1 / second_term_scale, terms[0]) : terms[0];
            finish<1>(args.ending, {own.matrix, own.first + row, first_column + column}, 1, {{total}});
        }
    }

    few_rows_args args;
};

template <class Multiplier>
void launch_with(native_stream queue, const few_rows_args& args) {
    launch(queue, few_rows_kernel<Multiplier>{args}, args.blocks.matrices * args.plan.column_blocks * args.blocks.count,
           args.plan.threads);
}

#ifdef PRIMLET_HAS_TENSOR_CORES
template <class Reader>
using wide_multiplier = tensor_multiplier<Reader, weights_tuning::wide_sets>;

template <int Bits>
void launch_on_codes(native_stream queue, const few_rows_args& args) {
    if (args.plan.is_narrow)
        launch_with<tensor_multiplier<code_reader<Bits, false>, 1>>(queue, args);
    else
        launch_with<wide_multiplier<code_reader<Bits, true>>>(queue, args);
}
#endif

} // namespace

void launch_few_rows(native_stream queue, const few_rows_args& args) {
#ifdef PRIMLET_HAS_TENSOR_CORES
    if (args.plan.uses_tensor_cores)
        switch (args.weights.codes.elements.type) {
        case PRIMLET_BF16: return launch_with<wide_multiplier<float_reader<PRIMLET_BF16>>>(queue, args);
        case PRIMLET_F16: return launch_with<wide_multiplier<float_reader<PRIMLET_F16>>>(queue, args);
        case PRIMLET_S4:
        case PRIMLET_U4: return launch_on_codes<4>(queue, args);
        default: return launch_on_codes<8>(queue, args);
        }
#endif
    launch_with<portable_multiplier>(queue, args);
}

} // namespace primlet::gpu
