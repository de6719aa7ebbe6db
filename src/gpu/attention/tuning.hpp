// These suit an H100.
#pragma once

#include <cstdint>

namespace primlet::gpu::attention::tuning {

/// A sequence counts as decoding if it has one query, or at most so many queries and so many rows for each key head.
constexpr int most_few_queries = 16;
constexpr int most_few_rows = 64;

/// The shortest piece has 2^shift tiles. One of a single tile would spend more on its partial result than it gains.
constexpr int decoding_piece_shift = 1;

/// A prompt has pieces only so that its sums do not drift.
constexpr int prompt_piece_shift = 6;

/// It limits piece_rule::bits, since the merge takes the pieces one after another.
constexpr int most_piece_bits = 5;

/// A decoding block is dear to start, so there are no more than run at once. But one has at most so many keys of the
/// room, so that a long sequence among short ones is shared.
constexpr int blocks_per_unit = 3;
constexpr int most_block_keys = 2048;

/// About as many as can be resident while the kernel ahead of them ends.
constexpr int early_blocks_per_unit = 3;

/// Sequences whose partial results need more than this take turns.
constexpr std::int64_t partial_bytes = std::int64_t{64} << 20;

/// Every turn over packed tokens must visit all sequences, so there may be only a few.
constexpr int most_turns_by_token = 8;

/// The pieces that a thread of the merge has in flight.
constexpr int merged_at_once = 16;

/// Of a prompt's block, on tensor cores, and how many such blocks a unit should hold.
constexpr int prompt_warps = 8;
constexpr int prompt_blocks_held(int head_size) { return head_size <= 64 ? 2 : 1; }
constexpr int decoding_blocks_held(int head_size) { return head_size <= 64 ? 4 : head_size <= 128 ? 3 : 2; }

} // namespace primlet::gpu::attention::tuning
