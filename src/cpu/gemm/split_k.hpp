// Split-K, which wraps any strategy. Floats are summed in chunks of K, whose totals are then added in order. One task
// can take all the chunks of a block, or tasks can share them and a second pass add them up. The bits are the same.
#pragma once

#include "cpu/gemm/even_parts.hpp"
#include "cpu/gemm/job.hpp"

namespace primlet::cpu {
class executor;
}

namespace primlet::cpu::gemm {

class block;
struct plan;

/// No chunk of floats is longer, so that a sum does not grow until it absorbs its terms.
constexpr std::int64_t longest_chunk = 16384;

/// No shorter K has more than one chunk.
constexpr std::int64_t least_split_depth = 1024;

/// On a matrix unit, a block of many rows splits up to so much of K at once.
constexpr std::int64_t split_piece_length = 1024;

/// The length of an even number of nearly equal chunks, of about `most` or less.
inline std::int64_t even_chunks(std::int64_t k, std::int64_t most) {
    return length_of_parts(k, core::round_up(core::ceil_div(k, most), 2), 64);
}

/// This sets the order of a sum, so it follows from the types, K and N alone. A narrow N has short chunks, since
/// threads cannot share its columns.
inline std::int64_t usual_chunk_length(const job& work) {
    if (work.how.is_exact())
        return work.k;
    // Tasks that share a few columns would each split all of src. Sharing K instead is up to twice as fast.
    if (work.how.splits() && work.how.prefers_matrix_unit() && work.how.types.weights_group == 0 && work.n <= 2048 &&
        work.k > split_piece_length)
        return even_chunks(work.k, split_piece_length);
    const std::int64_t most = work.how.prefers_matrix_unit() ? 4096 : 1024;
    return work.how.group == 0 && work.n <= 128 && work.k > 2 * most ? even_chunks(work.k, most) : longest_chunk;
}

/// The sums of one chunk that tasks share, as [batch][M][padded N].
inline std::int64_t chunk_floats(const job& work) {
    return work.problem.batch_count * work.m * work.how.in_whole_vectors(work.n);
}

/// Computes a block of dst from all chunks. If `sums` is given, they go there and not to the epilogue.
void multiply_all_chunks(block& own, dense_rows<float> sums = {});

/// Sums one chunk for a block, into its place among the shared sums.
void multiply_chunk(block& own, std::int64_t chunk, float* shared);

/// Computes dst from the shared sums of all chunks.
void reduce_chunks(const plan& planned, executor& workers, std::byte* scratch, const float* shared);

} // namespace primlet::cpu::gemm
