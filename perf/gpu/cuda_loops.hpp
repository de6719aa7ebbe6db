// What primlet-perf compiles with nvcc. These throw if CUDA fails.
#pragma once

#include <primlet/primlet.h>

#include <cstddef>
#include <cstdint>

namespace primlet::perf {

/// Of whole, aligned 16-byte vectors.
void copy_with_kernel(void* to, const void* from, std::size_t bytes, void* native_stream);

/// As in CUB, a call with null `bytes` only sets `size`.
struct cub_workspace {
    void* bytes;
    std::size_t size;
    void* native_stream;
};

/// DeviceReduce, from f32, f16 or bf16.
void cub_sum(cub_workspace& workspace, const void* from, primlet_type type, std::int64_t count, float* sum);

/// DeviceSelect::Flagged.
void cub_select(cub_workspace& workspace, const std::uint32_t* from, const std::uint8_t* mask, std::int64_t count,
                std::uint32_t* to, std::int64_t* selected);

} // namespace primlet::perf
