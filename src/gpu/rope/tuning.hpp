// The tuning values of rope, as measured on an H100.
#pragma once

namespace primlet::gpu::rope_tuning {

constexpr int threads = 128;
constexpr int pack = 4;

/// The rows that share a thread's cosines and sines, which cost more than rotating a 16-bit row does.
constexpr int turns = 4;

} // namespace primlet::gpu::rope_tuning
