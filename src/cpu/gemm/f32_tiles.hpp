// For the clients that run their own loops over the f32 micro-kernels.
#pragma once

#include "cpu/gemm/microkernel.hpp"

namespace primlet::cpu::gemm {

/// A product with one dense panel, whose sums are stored as densely. The caller adds the rows of src and of dst.
inline tile_args f32_tile_args(const float* panel, std::int64_t width, std::int64_t depth) {
    tile_args args{};
    args.b = {reinterpret_cast<const std::byte*>(panel), width * word_bytes, 0};
    args.depth = depth;
    args.columns = static_cast<int>(width);
    args.c_stride = width;
    args.own_weights = prefetching::one_stream;
    return args;
}

} // namespace primlet::cpu::gemm
