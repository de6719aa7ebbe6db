// The values in softmax's plan that were chosen by timing an H100. Those that kernels need are in launch.hpp.
#pragma once

#include <cstdint>

namespace primlet::gpu::softmax_tuning {

/// Short rows share a block of this size.
constexpr int least_threads = 128;

/// A thread holds 8 elements up to the short span, then 16 up to the middle one, and 32 beyond. More of them save
/// shuffles and keep more loads in flight. Single elements need more members first, so that a load covers whole
/// sectors.
constexpr int short_span_in_packs = 8;
constexpr int short_span_across = 8;
constexpr int short_span_of_singles = 128;
constexpr int short_span_of_singles_backward = 256;
constexpr int middle_span_with_packs = 128;
constexpr int middle_span_of_singles = 512;

/// Pieces of a dense row are small, so that even one row fills the device.
constexpr int dense_piece_threads = 256;

/// Pieces of strided rows have two turns, which halves the scratch for their statistics.
constexpr int strided_piece_turns = 2;

/// In 16 bits, what a block does besides its elements counts for more. Rows from this length on double their turns.
constexpr std::int64_t long_16_bit_row = 1 << 18;

/// Up to so many pieces, each merges its row's statistics itself. Those of strided rows lie far apart.
constexpr int most_dense_pieces_merged = 256;
constexpr int most_strided_pieces_merged = 8;

/// Single elements prefetch dearly, so only one in so many of the early blocks does.
constexpr int early_blocks_per_prefetcher = 2;

/// Short rows go through shared memory if the output's matrices have at most so many columns, and if the rows are
/// longer than both limits.
constexpr int most_staged_columns = 32;
constexpr int longest_unstaged_row = 4;
constexpr int most_unstaged_row_bytes = 10;

/// Dense rows cost little to find, which does not pay for leaving over a third of a large room idle.
constexpr int large_room = 8;
constexpr bool leaves_room_idle(std::int64_t length, int room) { return room >= large_room && 3 * length < 2 * room; }

} // namespace primlet::gpu::softmax_tuning
