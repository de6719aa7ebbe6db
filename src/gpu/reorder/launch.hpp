#pragma once

#include "core/fp8.hpp"
#include "gpu/reorder/boxes.hpp"

namespace primlet::gpu {

constexpr int reorder_tile_elements = 4096;
constexpr int reorder_pack = 4;

struct reorder_axis {
    std::int64_t stride;
    std::int64_t group; ///< How many elements share a value.
};

struct reorder_elements {
    std::byte* data; ///< Null if the tensor is absent.
    primlet_type type;
    int bytes;
    core::fp8_format fp8;
    bool saturate;
};

/// src, dst, or scales or zero points.
struct reorder_tensor {
    reorder_elements elements;
    bool aligned; ///< Packs can be moved whole.
    reorder_axis along[PRIMLET_MAX_RANK + 2];
};

/// Tiles span the last two axes. Their columns run along src, and if it transposes, their rows along dst.
struct reorder_args {
    reorder_tensor tensors[6]; ///< As core::reorder_problem::role orders them.
    int rank;
    std::int64_t sizes[PRIMLET_MAX_RANK + 2];
    int column_bits; ///< A tile has 2 to this power columns.
    bool transposes;
    bool converts;
};

/// Without scales or zero points.
struct reorder_box_args {
    reorder_elements tensors[2];
    boxes all;
};

constexpr int byte_tile_rows = 256;
constexpr int byte_tile_columns = 64;

/// Rows are dense in src, and columns in dst.
struct byte_transpose_args {
    const std::uint8_t* src;
    std::uint8_t* dst;
    axes<2> matrices;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t src_stride; ///< Between rows.
    std::int64_t dst_stride; ///< Between columns.
    int overlap;             ///< Rows that a tile shares with the one above: 0 if dst's columns begin sectors.
    std::int64_t tiles_down;
    std::int64_t tiles_across;
};

/// `wide` is for elements of 8 bytes, and for arithmetic in f64.
void launch_reorder(native_stream queue, const reorder_args& args, bool wide, std::int64_t blocks);
void launch_reorder(native_stream queue, const reorder_box_args& args, bool wide);
void launch_reorder(native_stream queue, const byte_transpose_args& args, std::int64_t blocks);

} // namespace primlet::gpu
