// The tuning values of rope, as measured on an H100.
#pragma once

namespace primlet::gpu::rope_tuning {

constexpr int threads = 128;
constexpr int least_blocks = 8;
constexpr int pack = 4;

/// The rows that share a thread's cosines and sines, which cost more than rotating a 16-bit row does.
constexpr int turns_for_16_bit = 4;
constexpr int turns_for_f32 = 2;

/// A call with no more threads than this for each unit ends soonest if each thread takes one row.
constexpr int few_threads_per_unit = 256;

} // namespace primlet::gpu::rope_tuning
