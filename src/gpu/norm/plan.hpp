// How the rows of a norm are spread over threads.
#pragma once

#include "core/arithmetic.hpp"
#include "gpu/addressing.hpp"
#include "gpu/norm/launch.hpp"
#include "gpu/norm/tuning.hpp"

namespace primlet::gpu {

/// The packs and the members decide the order of a row's sums, so they follow from its length and types alone.
struct norm_plan {
    /// `widest_bytes` is the largest element of src, the residual and dst.
    norm_plan(std::int64_t length, int widest_bytes, const machine& device)
        : pack(widest_bytes == 2 && length % 8 == 0 ? 8
               : length % 4 == 0                    ? 4
                                                    : 1) {
        const std::int64_t wanted = core::ceil_div(length, pack * norm_turns(pack));
        if (wanted <= norm_most_threads) {
            members = wanted <= device.lanes ? power_of_two_for(wanted, device.lanes)
                                             : static_cast<int>(core::round_up(wanted, device.lanes));
            return;
        }
        pack = std::min(pack, 4);
        members = norm_tuning::piece_members;
        pieces = core::ceil_div(length, members * pack * norm_turns(pack));
    }

    /// For aligned rows. See norm_args::split.
    [[nodiscard]] int split_for(std::int64_t rows, const machine& device) const {
        if (pack == 1 || pieces > 1 || 2 * members > norm_most_threads_for_few ||
            rows > std::int64_t{device.units} * norm_tuning::few_rows_per_unit)
            return 1;
        return 4 * members <= norm_tuning::most_threads_with_one_pack ? 4 : 2;
    }

    /// Rows may adjoin if their elements do not. Neighbouring threads then take as many of them as a block has room
    /// for.
    [[nodiscard]] grouping shape_for(std::int64_t stride, int split, const machine& device) const {
        const int room = static_cast<int>(std::bit_floor(static_cast<unsigned>(norm_most_threads / members)));
        const int across = power_of_two_for(std::abs(stride), std::min(room, 32));
        const int span = members * split * across;
        return {members * split, across, span <= device.lanes ? norm_tuning::least_threads : span};
    }

    int pack; ///< Neighbouring elements that a thread holds.
    int members = 1;
    std::int64_t pieces = 1; ///< Of each row, each for a group of its own.
};

} // namespace primlet::gpu
