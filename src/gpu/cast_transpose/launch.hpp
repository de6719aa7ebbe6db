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

} // namespace primlet::gpu
