// Narrows rows down to their best k, which are not sorted, except that equal ones stay in the order of their indices. A
// block takes a part of a row. Each launch counts one digit of the keys, from which the next learns that digit of the
// k-th best key, and the last writes the elements that reach it.
#pragma once

#include "gpu/device/group.hpp"
#include "gpu/platform/counters.hpp"
#include "gpu/top_k/candidates.hpp"

namespace primlet::gpu {

template <bool Writes>
struct radix_kernel {
    static constexpr int most_threads = top_k_threads;
    static constexpr int least_blocks = 3;
    static_assert(most_threads == top_k_digits);

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const division place = divide(block, parts.count);
        const top_k_row row{args, place.quotient};
        const std::int64_t begin = place.remainder * parts.length;
        const std::int64_t end = smaller(begin + parts.length, args.length);
        const top_k_search known = digits == 0 ? top_k_search{0, args.k, 0, 0} : learn_digit(block, place.remainder);
        if constexpr (Writes)
            write(row, begin, end, known);
        else
            counts_of(digits, block)[thread_index()] = count_digit(row, begin, end, known);
    }

    /// From the counts that the launch before has left for all the parts of this row.
    [[nodiscard]] PRIMLET_DEVICE top_k_search learn_digit(std::int64_t block, std::int64_t part) const {
        const top_k_search before = digits == 1 ? top_k_search{0, args.k, 0, 0} : parts.searches[block];
        const int digit = top_k_digits - 1 - thread_index(); // So the threads before this one have the better digits.
        const std::uint32_t* const counts = counts_of(digits - 1, block - part) + digit;
        std::int64_t in_row = 0;
        std::int64_t in_earlier_parts = 0;
        for (int other = 0; other < parts.count; ++other) {
            const std::uint32_t count = counts[other * top_k_digits];
            in_row += count;
            in_earlier_parts += other < part ? count : 0;
        }
        const std::int64_t better_in_row = scan_block<most_threads>(in_row).before;
        const std::int64_t better_earlier = scan_block<most_threads>(in_earlier_parts).before;
        PRIMLET_SHARED top_k_search found;
        if (better_in_row < before.wanted && before.wanted <= better_in_row + in_row)
            parts.searches[block] = found = {before.prefix << top_k_digit_bits | digit, before.wanted - better_in_row,
                                             before.better_earlier + better_earlier, in_earlier_parts};
        barrier();
        return found;
    }

    /// Of the elements whose digits so far are the known ones. Each thread returns the count of its own digit.
    [[nodiscard]] PRIMLET_DEVICE std::uint32_t count_digit(const top_k_row& row, std::int64_t begin, std::int64_t end,
                                                           const top_k_search& known) const {
        PRIMLET_SHARED std::uint32_t histogram[top_k_digits];
        histogram[thread_index()] = 0;
        barrier();
        for (; begin < end; begin += top_k_largest_tile) {
            const int count = tile_length(begin, end);
            const auto held = row.load<top_k_tile_held>(begin, count, thread_index(), most_threads, false);
            for_each_of<top_k_tile_held>([&](int turn) {
                const std::uint32_t first = first_digits(held[turn], digits + 1);
                if (held[turn] != 0 && first >> top_k_digit_bits == known.prefix)
                    increment(histogram + first % top_k_digits);
            });
        }
        barrier();
        return histogram[thread_index()];
    }

    /// The elements above the k-th best key go first, and then as many with that key as are wanted.
    PRIMLET_DEVICE void write(const top_k_row& row, std::int64_t begin, std::int64_t end, top_k_search known) const {
        constexpr int one_equal = 1 << 16; // One scan counts both kinds.
        for (; begin < end; begin += top_k_largest_tile) {
            // A thread takes neighbours, so that the scan keeps their order.
            const int skipped = thread_index() * top_k_tile_held;
            const int count = tile_length(begin, end) - skipped;
            const auto held = row.load<top_k_tile_held>(begin + skipped, count, 0, 1, false);
            std::uint32_t are_better = 0;
            std::uint32_t are_equal = 0;
            for_each_of<top_k_tile_held>([&](int turn) {
                are_better |= first_digits(held[turn], digits) > known.prefix ? 1U << turn : 0;
                are_equal |= first_digits(held[turn], digits) == known.prefix ? 1U << turn : 0;
            });
            const running_sum<int> places =
                scan_block<most_threads>(count_ones(are_better) + count_ones(are_equal) * one_equal);
            const auto write_each = [&](std::uint32_t chosen, std::int64_t rank) {
                for (; chosen != 0 && rank < args.k; chosen &= chosen - 1, ++rank)
                    row.write_result(rank, begin + skipped + count_ones(~chosen & (chosen - 1)));
            };
            write_each(are_better, known.better_earlier + places.before % one_equal);
            write_each(are_equal, args.k - known.wanted + known.equal_earlier + places.before / one_equal);
            known.better_earlier += places.total % one_equal;
            known.equal_earlier += places.total / one_equal;
        }
    }

    /// A launch reads one set of counts, and writes the other.
    [[nodiscard]] PRIMLET_DEVICE std::uint32_t* counts_of(int digit, std::int64_t block) const {
        return parts.counts + (digit % 2 * args.row_count * parts.count + block) * top_k_digits;
    }

    PRIMLET_DEVICE static std::uint32_t first_digits(std::uint32_t key, int count) {
        return key >> (32 - count * top_k_digit_bits);
    }

    PRIMLET_DEVICE static int tile_length(std::int64_t begin, std::int64_t end) {
        return static_cast<int>(smaller<std::int64_t>(end - begin, top_k_largest_tile));
    }

    top_k_args args;
    top_k_parts parts;
    int digits; ///< That earlier launches have counted.
};

} // namespace primlet::gpu
