#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

constexpr int reduction_threads = 256;

/// Packs that a thread loads before it uses any.
constexpr int reduction_batch = 4;

/// One pass. Outputs are numbered along `kept`, with `columns` innermost.
struct reduction_args {
    typed_pointer src;
    axes<1> reduced;
    std::int64_t length;
    axes<2> kept; ///< Strides of src and dst.
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t column_strides[2];

    grouping shape;
    int groups;                ///< In a block.
    int staged_rows;           ///< For each block, if they are short and adjoin. Otherwise 0.
    std::int64_t early_blocks; ///< See machine::early_blocks.
    std::int64_t leaf_length;
    std::int64_t leaves;
    bool aligned;      ///< Packs can be loaded whole.
    bool writes_packs; ///< So can the results of neighbouring columns be stored.
    primlet_reduction algorithm;
    bool takes_partials; ///< This is the second pass.
    std::int64_t mean_count;

    /// Written if there is one leaf. Otherwise the partials are, along leaves for rows and along outputs for columns.
    typed_pointer dst;
    void* partial_values;
    std::int64_t* partial_indices; ///< A product keeps its exponents here.
    void* rescaled_values;         ///< See leaf_repair.
    bool repairs;                  ///< These are sums that may leave the range of their type.
};

void launch_reduction(native_stream queue, const reduction_args& args, bool down_columns, bool sums_in_f64,
                      std::int64_t blocks);

} // namespace primlet::gpu
