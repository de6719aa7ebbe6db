#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

/// The neighbouring elements that a thread decodes.
constexpr int dequantize_run = 8;

/// Turns blocks into floats. With indices, each adds so many rows to a run's offset in src.
struct dequantize_args {
    enum role : std::uint8_t { src, dst, indices, roles };

    typed_pointer tensors[roles];
    int block_bits; ///< A block has 2 to this power elements.
    int block_bytes;
    std::int64_t dst_stride; ///< Within a run.
    bool aligned;            ///< Whether runs can be stored whole.
    std::int64_t rows;
    std::int64_t row_stride;
    fault bad_index;
    std::int64_t runs;
    axes<roles> places; ///< Of the runs.
};

void launch_dequantize(native_stream queue, const dequantize_args& args);

} // namespace primlet::gpu
