#pragma once

#include "gpu/epilogue.hpp"
#include "gpu/weights/layout.hpp"

namespace primlet::gpu {

/// Rows that meet one matrix of the weights.
struct row_block {
    std::int64_t matrix;
    std::int64_t first;
    int rows; ///< 0 for an entry of a list that is not used.
};

/// Which rows meet which matrices.
struct row_blocks {
    int rows;              ///< At most, in a block.
    std::int64_t count;    ///< For each of `matrices`, or in the list.
    std::int64_t matrices; ///< 1 with a list.
    std::int64_t m;        ///< The rows of each matrix, without a list.
    const row_block* list;
    const std::int32_t* src_rows; ///< Optional: the row of src for each row of dst.
};

/// A block of threads has a team for each slice of K in each of its tiles. It stages its rows of src in shared memory,
/// a piece of K at a time, as a line for each of their terms.
struct few_rows_plan {
    bool uses_tensor_cores;
    bool is_narrow; ///< That kernel takes up to 8 lines by integer weights without offsets, in half the registers.
    int terms;
    int tiles;
    int slices; ///< A power of two.
    int threads;
    int piece;
    int line_bytes;
    int prefetched_steps;
    std::int64_t column_blocks;
    std::uint32_t last_part;
    std::uint32_t sign_bits;        ///< Of each code in a word, if they are signed.
    std::uint32_t group_multiplier; ///< A part's number times this, over 2^31, is its group.
    bool has_offsets;               ///< Or zero points that may need them.
    bool src_in_octets;             ///< Each octet of src is whole, dense and aligned.
};

struct few_rows_args {
    few_rows_plan plan;
    row_blocks blocks;
    strided_matrices src;
    weights_view weights;
    epilogue ending;
};

void launch_few_rows(native_stream queue, const few_rows_args& args);

/// Copies elements of one type bit for bit.
struct copy_args {
    stored_matrices from;
    stored_matrices to;
    std::int64_t matrices;
    std::int64_t rows;
    std::int64_t columns;
};

void launch_copy(native_stream queue, const copy_args& args);

/// Writes some columns of the first matrix as floats, each dense and padded to whole parts.
struct widen_args {
    weights_view weights;
    std::int64_t first_column;
    std::int64_t columns;
    typed_pointer to;
    std::int64_t pitch;
};

void launch_widen(native_stream queue, const widen_args& args);

/// Copies rows into another float type. They may stay in place.
struct convert_args {
    strided_matrices from;
    strided_matrices to;
    std::int64_t rows;
    std::int64_t k;
    std::int64_t quantize_src; ///< As in matmul. The copy then has the values that the codes of int8 would mean.
};

void launch_convert(native_stream queue, const convert_args& args);

} // namespace primlet::gpu
