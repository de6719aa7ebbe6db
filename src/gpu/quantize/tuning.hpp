// The tuning values of quantize.
#pragma once

namespace primlet::gpu::quantize_tuning {

constexpr int least_threads = 128;
constexpr int most_threads = 512;

/// The neighbouring elements of a group that a thread holds. The usual group then needs no exchange between threads.
constexpr int held = 32;

/// The most neighbouring groups that a set of lanes takes, where src or dst is dense across the groups.
constexpr int most_across = 32;

} // namespace primlet::gpu::quantize_tuning
