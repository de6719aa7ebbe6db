// A strategy is a way to cut a product into blocks, and a loop nest that computes one of them.
#pragma once

#include "cpu/gemm/partition.hpp"

namespace primlet::cpu::gemm {

class block;

/// What a strategy decides for a call.
struct blocking {
    partition parts;
    std::int64_t chunk_length;       ///< See split_k.hpp.
    std::int64_t kc;                 ///< One pass over a block covers this piece of a chunk.
    bool copies_src;                 ///< Otherwise the kernel reads it in place.
    bool packs_weights;              ///< Plain weights are packed on the way.
    bool stages_whole_block = false; ///< Weights are packed or widened for all strips of a block at once.
    std::int64_t strategy_bytes = 0; ///< The strategy's own part of the workspace.
};

struct strategy {
    const char* name;
    bool (*fits)(const job&);
    blocking (*plan)(const job&);

    /// Passes over a block once, for its present piece of K.
    void (*multiply)(block&);
};

/// Each has a file in this folder, and plan.cpp has their order.
namespace strategies {
extern const strategy matrix_few_rows, matrix_terms, matrix_small_k, matrix_unit, dots, tiny_batch, few_rows, streamed,
    small_k, blocked;
}

} // namespace primlet::cpu::gemm
