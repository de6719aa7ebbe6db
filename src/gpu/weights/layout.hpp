// Where the weights of a product lie, with their scales, zero points and offsets.
//
// Kernels take the weights in tiles of 16 columns. Along K, a part is 32 weights of a column, and an octet is 8.
#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

constexpr int tile_columns = 16;
constexpr int part_length = 32;
constexpr int octet_length = 8;

/// What 32 lanes load at once.
constexpr int slab_bytes = 32 * vector_bytes;

/// How many parts a lane loads at once for the tensor cores, for weights of so many bits. For codes that is two slabs.
template <int Bits>
constexpr int parts_in_step = Bits == 4 ? 4 : 2;

/// The tensor cores take no longer K, so that their kernel can count in 32 bits.
constexpr std::int64_t most_tensor_k = 1 << 20;

enum class arrangement : std::uint8_t {
    strided,

    /// The 16 columns of a tile are neighbours, and the column stride goes from tile to tile.
    tiles,

    /// The column stride goes from tile to tile too, and a tile is a run of slabs along K. For each part of a slab, the
    /// vector of lane 4g + t has octet t of column 2g and then of column 2g + 1, which is what that lane gives to the
    /// tensor cores. An octet of nibbles has its even ones first, so that one mask picks two neighbours.
    fragments
};

/// Matrices along one batch axis. Offsets and strides count elements, which may be nibbles.
struct stored_matrices {
    typed_pointer elements; ///< Its data is null if the tensor is absent.
    int bits;
    arrangement order;
    std::int64_t first;
    std::int64_t batch_stride;
    std::int64_t row_stride;
    std::int64_t column_stride;

    [[nodiscard]] bool exists() const { return elements.data != nullptr; }
};

/// Each weight is scale * (code - zero point) + offset. Float weights are their own codes.
struct weights_view {
    stored_matrices codes;
    stored_matrices scales;
    stored_matrices zero_points;
    stored_matrices offsets;
    std::int64_t k;
    std::int64_t n;
    std::int64_t group_rows; ///< At least k if no value varies along K.
    std::int64_t group_columns;
    bool in_octets; ///< Each octet of codes is dense and aligned.

    [[nodiscard]] bool has_values() const { return scales.exists() || zero_points.exists() || offsets.exists(); }

    /// Zero points of another type may lie beyond the range of the codes.
    [[nodiscard]] bool has_foreign_zero_points() const {
        return zero_points.exists() && zero_points.elements.type != codes.elements.type;
    }
};

} // namespace primlet::gpu
