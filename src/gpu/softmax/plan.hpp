// How a row is spread over threads. That decides the order of its sum, so it follows from the axis alone.
#pragma once

#include "core/arithmetic.hpp"
#include "core/ops/softmax.hpp"
#include "gpu/addressing.hpp"
#include "gpu/softmax/launch.hpp"
#include "gpu/softmax/tuning.hpp"

namespace primlet::gpu {

/// Whether the output is dense matrices, with the rows as their columns, and such that each store of neighbouring
/// threads would cover small parts of many sectors.
inline bool writes_narrow_matrices(const softmax_args& args, int element_bytes) {
    constexpr int output = core::softmax_problem::output;
    const std::int64_t columns = args.rows.rank == 1 ? 1 : args.rows.sizes[1];
    return columns <= softmax_tuning::most_staged_columns && args.length > softmax_tuning::longest_unstaged_row &&
           args.length * element_bytes > softmax_tuning::most_unstaged_row_bytes && args.strides[output] == columns &&
           args.rows.strides[0][output] == args.length * columns &&
           (args.rows.rank == 1 || args.rows.strides[1][output] == 1);
}

struct softmax_plan {
    /// `element_bytes` and `stride` are the input's.
    softmax_plan(std::int64_t length, std::int64_t stride, int element_bytes, bool backward, const machine& device) {
        const int widest = vector_bytes / element_bytes;
        pack = stride == 1 && length % widest == 0 ? widest : 1;
        const int across = power_of_two_for(std::abs(stride), 32); // Rows may adjoin if their elements do not.

        const std::int64_t span = length * across;
        const std::int64_t short_span = pack > 1     ? softmax_tuning::short_span_in_packs * pack
                                        : across > 1 ? softmax_tuning::short_span_across
                                        : backward   ? softmax_tuning::short_span_of_singles_backward
                                                     : softmax_tuning::short_span_of_singles;
        const std::int64_t middle_span =
            pack > 1 ? softmax_tuning::middle_span_with_packs : softmax_tuning::middle_span_of_singles;
        held = std::min(most_held(element_bytes, backward), span <= short_span ? 8 : span <= middle_span ? 16 : 32);
        const std::int64_t members = core::ceil_div(length, held);
        if (members * across > most_threads) {
            const int threads = across == 1 ? softmax_tuning::dense_piece_threads : softmax_piece_threads;
            if (across > 1)
                turns = softmax_tuning::strided_piece_turns;
            else if (element_bytes == 2)
                turns = (backward ? 2 : 1) * (length >= softmax_tuning::long_16_bit_row ? 2 : 1);
            shape = {threads / across, across, threads};
        } else {
            const int threads = members * across <= device.lanes
                                    ? power_of_two_for(members, device.lanes) * across
                                    : static_cast<int>(core::round_up(members * across, device.lanes));
            shape = {threads / across, across, threads * std::max(softmax_tuning::least_threads / threads, 1)};
            // The members were rounded up, so each may need to hold less.
            held = std::min(held, static_cast<int>(core::round_up(core::ceil_div(length, shape.members), 8)));
            rows_ahead = threads > most_threads / 2 && element_bytes == 2 ? device.units : 0;
        }
        pieces = core::ceil_div(length, std::int64_t{shape.members} * held * turns);
        early_blocks =
            device.early_blocks(shape.threads) / (pack == 1 ? softmax_tuning::early_blocks_per_prefetcher : 1);
    }

    static constexpr int most_threads = 1024;

    /// Whether a launch of its own merges the pieces' statistics.
    [[nodiscard]] bool merges_apart() const {
        return pieces > (shape.across == 1 ? softmax_tuning::most_dense_pieces_merged
                                           : softmax_tuning::most_strided_pieces_merged);
    }

    /// The one choice that depends on the other axes too. It leaves the order of the sums as it is.
    [[nodiscard]] short_row_shape short_rows(const softmax_args& args, int element_bytes, const machine& device) const {
        if (args.length > 16 || args.rows.rank > 2 || args.row_count <= device.resident_blocks(1) || pack > 1 ||
            !args.has_one_type || element_bytes > 4)
            return {};
        const int room = std::max(2, power_of_two_for(args.length, 16));
        if (args.aligned && args.rows.rank == 1 && softmax_tuning::leaves_room_idle(args.length, room))
            return {};
        const bool stages = writes_narrow_matrices(args, element_bytes);
        return {stages || room <= 8 ? room : 0, stages};
    }

    int pack;      ///< Neighbouring elements that a thread holds.
    int held;      ///< Elements that a thread holds at once.
    int turns = 1; ///< How often it does so, in a piece.
    grouping shape;
    std::int64_t pieces; ///< Of each row, each for a group of its own.
    std::int64_t early_blocks;

    /// A block that has a unit to itself would leave memory idle while it computes, so it prefetches this later row.
    /// That gains up to a fifth in 16 bits, and costs up to a third in f32.
    int rows_ahead = 0;
};

} // namespace primlet::gpu
