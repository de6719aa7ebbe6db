// The contract between tile_mover and a tier's kernels. Strides count elements.
#pragma once

#include "cpu/runtime/tiers.hpp"

#include <primlet/primlet.h>

#include <cstddef>

namespace primlet::cpu {

enum class arithmetic : std::uint8_t { subtract, multiply, divide, add };

} // namespace primlet::cpu

namespace primlet::cpu::convert {

/// The source and the target of a move, which are matrices of one shape.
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

/// The arguments for transposing a batch of matrices, whose rows in `from` and whose columns in `to` start wherever a
/// table says. An element may be any number of bytes. Offsets and strides count bytes.
struct permute_args {
    const std::byte* from;
    std::byte* to;
    std::int64_t element_bytes;
    std::int64_t rows;
    const std::int64_t* row_starts;
    std::int64_t to_row_stride;
    std::int64_t columns;
    const std::int64_t* column_starts;
    std::int64_t from_column_stride;
    std::int64_t batch;
    std::int64_t from_batch_stride;
    std::int64_t to_batch_stride;
};

struct byte_copy {
    const std::byte* from;
    std::byte* to;
    std::int64_t bytes;
};

/// Converts dense rows. It may work in place if it narrows. `type` and `saturate` matter to the FP8 types.
using convert_kernel = void (*)(const move_args&, primlet_type type, bool saturate);

constexpr int convertible_types = PRIMLET_S32 + 1;

/// The conversions from and to f32, or from and to f64. The index is the other type, and an entry is null where there
/// is no such conversion.
struct real_conversions {
    convert_kernel from[convertible_types];
    convert_kernel to[convertible_types];

    /// Computes to = to (operation) from, on rows that are padded to whole vectors. from's column stride is 0 or 1.
    void (*combine)(const move_args&, arithmetic operation);
};

struct kernel_table {
    int vector_bytes;
    real_conversions reals[2];

    /// These copy between any strides, for elements of 1, 2, 4 and 8 bytes.
    void (*rearrange[4])(const move_args&);
    void (*permute)(const permute_args&);

    /// These convert between 4-bit integers of any strides and dense rows of bytes. `first` is 1 if the first integer
    /// is a high nibble. Packing saturates, and keeps the other half of a byte that it shares.
    void (*unpack_nibbles)(const move_args&, int first, bool is_signed);
    void (*pack_nibbles)(const move_args&, int first, bool is_signed);

    /// Copies dense rows of bytes with non-temporal stores. Other threads may not see them until finish_streaming.
    void (*stream_rows)(const move_args&);
    void (*finish_streaming)();
};

PRIMLET_DECLARE_PER_TIER(kernel_table, conversions)
PRIMLET_DECLARE_IN_TIER(avx512_bf16, kernel_table, conversions)
PRIMLET_DECLARE_IN_TIER(neon_bf16, kernel_table, conversions)

/// Two tiers have an instruction that rounds to bf16.
inline const kernel_table& best_conversions(const isa& set) {
    return first_usable({avx512_bf16::conversions_if_usable(set), neon_bf16::conversions_if_usable(set)},
                        conversions_for(set));
}

} // namespace primlet::cpu::convert
