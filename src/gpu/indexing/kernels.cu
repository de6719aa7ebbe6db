// A row is cut into vectors and those into pieces, each for a group of threads. Every thread reads its row's index
// itself, so that a call is two round trips to memory for gather, and one for scatter.
#include "gpu/indexing/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/device/scales.hpp"
#include "gpu/indexing/last_rows.hpp"
#include "gpu/indexing/movers.hpp"

namespace primlet::gpu {
namespace {

using role = indexing_args::role;

/// A thread's packs of one row, which have `Columns` each.
template <int Columns>
struct row_share {
    PRIMLET_DEVICE row_share(const indexing_args& given, std::int64_t block)
        : args(given), in_row(thread_index() & (given.pick_threads - 1)), member(in_row & (given.members - 1)) {
        const auto [rows, part] = divide(block, args.blocks_per_pick);
        row = (rows * indexing_threads + thread_index()) >> count_ones(args.pick_threads - 1);
        const auto [vector, piece] =
            divide((part * args.pick_threads + in_row) >> count_ones(args.members - 1), args.pieces);
        has_row = row < args.pick_count;
        has_vector = has_row && vector < args.vector_count;
        column = piece * piece_columns() + member * Columns;
        at_pick = offsets_of(args.picks, args.first_pick + row);
        at_vector = offsets_of(args.vectors, vector);
    }

    [[nodiscard]] PRIMLET_DEVICE int piece_columns() const { return args.members * Columns * indexing_turns; }

    /// In a tensor whose row starts at `offset`, and so many columns further on.
    [[nodiscard]] PRIMLET_DEVICE run_place place_in(role tensor, std::int64_t offset, bool exists = true,
                                                    std::int64_t further = 0) const {
        const std::int64_t stride = Columns > 1 ? 1 : args.strides[tensor];
        const auto left = static_cast<int>(smaller<std::int64_t>(args.columns - column - further, 1 << 30));
        return {offset + at_vector[tensor] + (column + further) * stride, stride, args.members * Columns,
                has_vector && exists ? left : 0, true};
    }

    PRIMLET_DEVICE void prefetch_slot() const {
        if (has_row && in_row == 0)
            prefetch_index(args.indices, at_pick[0]);
    }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t slot() const {
        return has_row ? load_index(args.indices, at_pick[0]) : -1;
    }

    const indexing_args& args;
    int in_row; ///< Among the block's threads for the row.
    int member;
    std::int64_t row;
    std::int64_t column;
    bool has_row;
    bool has_vector;
    pack<std::int64_t, 2> at_pick;
    pack<std::int64_t, 3> at_vector;
};

template <class Mover>
struct gather_kernel {
    static constexpr int most_threads = indexing_threads;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const row_share<Mover::columns> own{args, block};
        if (block < args.early_blocks)
            own.prefetch_slot();
        await_earlier_kernels();
        const std::int64_t slot = own.slot();
        const bool exists = has_slot(args, slot);
        const Mover mover{args};
        const auto held = mover.fetch(own.place_in(role::from, exists ? slot * args.slots.strides[0][0] : 0, exists));
        mover.store(held, own.place_in(role::to, own.at_pick[1]));
        if (!exists && own.has_row && own.in_row == 0)
            report(args.bad_index);
    }

    indexing_args args;
};

template <class Mover>
struct scatter_kernel {
    static constexpr int most_threads = indexing_threads;
    static constexpr bool waits_itself = true;
    using share = row_share<Mover::columns>;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const share own{args, block};
        const Mover mover{args};
        const run_place from = own.place_in(role::from, own.at_pick[1]);
        if (block < args.early_blocks) {
            own.prefetch_slot();
            mover.prefetch_from(from);
        }
        await_earlier_kernels();
        const auto held = mover.fetch(from);
        const std::int64_t slot = own.slot();
        const bool exists = has_slot(args, slot);
        const bool writes = is_last_row(args, static_cast<std::int32_t>(own.row), slot, own.in_row) && exists;
        const auto at_slot = exists ? offsets_of(args.slots, slot) : pack<std::int64_t, 2>::of(0);
        if constexpr (std::is_same_v<Mover, quantizer<Mover::columns>>)
            quantize(own, held, at_slot, writes && own.has_vector);
        else
            mover.store(held, own.place_in(role::to, at_slot[0], writes));
        if (!exists && slot != -1 && own.in_row == 0)
            report(args.bad_index);
    }

    /// If it finds scales, the group has a whole vector, of which `held` is the start.
    PRIMLET_DEVICE void quantize(const share& own, typename Mover::fetched held, pack<std::int64_t, 2> at_slot,
                                 bool writes) const {
        const Mover mover{args};
        const typed_pointer scales = args.tensors[role::scales];
        const std::int64_t at_scale = at_slot[1] + own.at_vector[role::scales];
        const auto fetch = [&](std::int64_t further) {
            return mover.fetch(own.place_in(role::from, own.at_pick[1], writes, further));
        };
        const std::int64_t end = args.finds_scales ? args.columns : 0;
        float scale = 1;
        if (args.finds_scales) {
            std::int32_t largest = mover.largest_size(held, 0);
            PRIMLET_NO_UNROLL
            for (std::int64_t further = own.piece_columns(); further < end; further += own.piece_columns())
                largest = mover.largest_size(fetch(further), largest);
            largest = group<most_threads>{{args.members, 1, most_threads}}.reduce(
                largest, [](std::int32_t a, std::int32_t b) { return a > b ? a : b; });
            scale = covering_scale(bits_as<float>(largest), args.extent, scales.type);
            if (writes && own.member == 0)
                store_real(scales, at_scale, scale);
        } else if (writes && scales.data != nullptr) {
            scale = load_float(scales, at_scale);
        }
        PRIMLET_NO_UNROLL
        for (std::int64_t further = 0;; held = fetch(further)) {
            mover.store(held, own.place_in(role::to, at_slot[0], writes, further), scale);
            further += own.piece_columns();
            if (further >= end)
                return;
        }
    }

    indexing_args args;
};

template <class Kernel>
void launch_rows(native_stream queue, const indexing_args& args) {
    launch(queue, Kernel{args},
           core::ceil_div(args.pick_count, indexing_threads / args.pick_threads) * args.blocks_per_pick);
}

/// For every change but quantisation.
template <template <class> class Kernel>
void launch_moving(native_stream queue, const indexing_args& args) {
    if (args.change == row_change::convert_f64)
        return launch_rows<Kernel<f64_converter>>(queue, args);
    if (args.change == row_change::convert)
        return args.pack == 1 ? launch_rows<Kernel<converter<1>>>(queue, args)
                              : launch_rows<Kernel<converter<converted_pack>>>(queue, args);
    switch (args.word_bytes) {
    case 1: return launch_rows<Kernel<word_copier<1>>>(queue, args);
    case 2: return launch_rows<Kernel<word_copier<2>>>(queue, args);
    case 4: return launch_rows<Kernel<word_copier<4>>>(queue, args);
    case 8: return launch_rows<Kernel<word_copier<8>>>(queue, args);
    default: return launch_rows<Kernel<word_copier<16>>>(queue, args);
    }
}

} // namespace

void launch_gather(native_stream queue, const indexing_args& args) { launch_moving<gather_kernel>(queue, args); }

void launch_scatter(native_stream queue, const indexing_args& args) {
    if (args.last_rows != nullptr) {
        const int entries = 1 << args.hash_bits;
        launch(queue, clear_rows_kernel{args.last_rows, entries},
               core::ceil_div(entries, indexing_threads * clear_rows_kernel::width));
        launch(queue, enter_rows_kernel{args}, core::ceil_div(args.pick_count, indexing_threads));
    }
    if (args.change != row_change::quantize)
        launch_moving<scatter_kernel>(queue, args);
    else if (args.pack == 1)
        launch_rows<scatter_kernel<quantizer<1>>>(queue, args);
    else
        launch_rows<scatter_kernel<quantizer<converted_pack>>>(queue, args);
}

} // namespace primlet::gpu
