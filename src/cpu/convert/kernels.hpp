// The contract between tile_mover and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/runtime/tiers.hpp"

#include <primlet/primlet.h>

#include <cstddef>

namespace primlet::cpu {

/// In bytes. Where stores are parts of lines, and those crowd a cache set, a transpose writes only a few columns at a
/// time and visits such rows again. That is 1.4 to 2 times as fast as a buffer.
constexpr std::int64_t longest_revisited_row = 128;

/// A stride that is within this many bytes of a large power of two crowds the cache as if it were one.
constexpr std::int64_t crowding_margin = 8;

/// Two matrices of one shape.
struct move_args {
    const std::byte* from;
    std::int64_t from_row_stride;
    std::int64_t from_column_stride;
    std::byte* to;
    std::int64_t to_row_stride;
    std::int64_t to_column_stride;
    std::int64_t rows;
    std::int64_t columns;
};

/// Transposes a stack of matrices, whose rows in `from` and whose columns in `to` start wherever a table says. A cell
/// is a run of bytes that stays together. Everything here counts bytes.
struct permute_args {
    const std::byte* from;
    std::byte* to;
    std::int64_t cell_bytes;
    std::int64_t rows;
    const std::int64_t* row_starts;
    std::int64_t to_step; ///< From one row to the next.
    std::int64_t columns;
    const std::int64_t* column_starts;
    std::int64_t from_step; ///< From one column to the next.
    std::int64_t layers;
    std::int64_t from_layer_stride;
    std::int64_t to_layer_stride;
};

struct byte_run {
    const std::byte* from;
    std::byte* to;
    std::int64_t bytes;
};

/// For dense rows. It may work in place if it narrows. `type` and `saturate` matter to the FP8 types.
using convert_kernel = void (*)(const move_args&, primlet_type type, bool saturate);

enum class arithmetic : std::uint8_t { subtract, multiply, divide, add };

constexpr int convertible_types = PRIMLET_S32 + 1;

/// For f32 or for f64. The tables are by the other type, and null where there is no such conversion.
struct real_conversions {
    convert_kernel from[convertible_types];
    convert_kernel to[convertible_types];

    /// to = to (operation) from, on rows that are padded to whole vectors. from's column stride is 0 or 1.
    void (*combine)(const move_args&, arithmetic operation);
};

struct convert_kernels {
    real_conversions reals[2];

    /// Any strides, for elements of 1, 2, 4 and 8 bytes.
    void (*rearrange[4])(const move_args&);
    void (*permute)(const permute_args&);

    /// Between 4-bit integers of any strides and dense rows of bytes. `first` is 1 if the first one is a high nibble.
    /// Packing saturates, and keeps the other half of a byte that it shares.
    void (*unpack_nibbles)(const move_args&, int first, bool is_signed);
    void (*pack_nibbles)(const move_args&, int first, bool is_signed);

    /// Copies dense rows of bytes past the cache. Other threads may not see them until finish_streaming.
    void (*stream_rows)(const move_args&);
    void (*finish_streaming)();
};

PRIMLET_DECLARE_PER_TIER(convert_kernels, conversions)
PRIMLET_DECLARE_IN_TIER(avx512_bf16, convert_kernels, conversions)

inline const convert_kernels& best_conversions(const isa& set) {
#ifdef __x86_64__
    if (set.has(feature::avx512_bf16))
        return avx512_bf16::conversions;
#endif
    return conversions_for(set);
}

} // namespace primlet::cpu
