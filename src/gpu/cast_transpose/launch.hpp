#pragma once

#include "core/fp8.hpp"
#include "gpu/arguments.hpp"

namespace primlet::gpu {

/// In src's coordinates. Null if it was left out.
struct cast_matrix {
    std::byte* data;
    std::int64_t row_stride;
    std::int64_t column_stride;
};

struct cast_args {
    primlet_type type;
    cast_matrix src;
    cast_matrix straight;
    cast_matrix crossed;
    std::int64_t rows;
    std::int64_t columns;
    const float* scale;
    float* amax;
    float* scale_inverse;
    core::fp8_format fp8;
    bool saturate;
};

/// The aligned kernels need dense rows of src and of the straight copy that come in packs of this many elements,
constexpr int cast_row_pack = 8;

/// and dense columns of the crossed copy that come in packs of this many.
constexpr int cast_column_pack = 16;

void launch_cast(native_stream queue, const cast_args& args, bool aligned, int side, std::int64_t blocks);

constexpr int narrow_threads = 256;
constexpr int narrow_turns = 16;

/// A turn costs as much when it is idle, and a side a little over narrow_turns would leave nearly half of them so.
constexpr int most_narrow_turns = 24;

constexpr int narrow_shared_bytes(int turns) { return turns * narrow_threads * 3 / 2; }

/// Up to narrow_threads, for dividends under narrow_turns times as much. A GPU divides in software.
struct small_divisor {
    static small_divisor of(int value) { return {value, ((1U << 20) + value - 1) / value}; }

    int value;
    std::uint32_t reciprocal; ///< 2^20 / value, rounded up.
};

/// The threads of a block cover a patch of a tile, an element each, and the patch moves on with each turn.
struct cast_patch {
    small_divisor width; ///< Threads along memory.
    small_divisor height;
    bool moves_along; ///< Along memory, rather than to the next lines.
};

/// Each spans the narrow side of the matrix.
struct narrow_tiles {
    int rows;
    int columns;
    int pitch;           ///< In shared memory.
    cast_patch straight; ///< Along the rows.
    cast_patch crossed;  ///< Down the columns.
    std::int64_t count;
    int turns; ///< Of the kernel.
};

void launch_cast(native_stream queue, const cast_args& args, const narrow_tiles& tiles);

} // namespace primlet::gpu
