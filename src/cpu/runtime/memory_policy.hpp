// The one policy for non-temporal stores, and for prefetching data that is read in order. It changes no result, and a
// driver may decline what its layout does not allow. What no hardware prefetcher can foresee, such as the next tile or
// the data under a mask, kernels prefetch without asking.
#pragma once

#include "cpu/runtime/machine.hpp"

#include <string>

namespace primlet::cpu {

/// What a call asks of memory.
struct memory_use {
    std::int64_t bytes;            ///< The size of all the tensors that it reads or writes.
    bool in_place = false;         ///< The output is also an input, so its lines are in cache when they are written.
    bool scatters_writes = false;  ///< It writes short pieces that lie far apart, which are slow to fetch even from L3.
    bool is_compute_heavy = false; ///< Its loads come in bursts, between long stretches of arithmetic.
};

/// Where the data of a call is likely to be when the call starts.
enum class cache_level : std::uint8_t { l2, l3, memory };

struct memory_policy {
    /// The policy for data in L2, which needs no help.
    memory_policy() = default;
    memory_policy(const machine& host, int threads, const memory_use& use);

    /// The words that a trace shows in the call's plan.
    [[nodiscard]] std::string describe() const;

    cache_level level = cache_level::l2;

    /// Whether stores bypass the cache, which spares reading each line before it is overwritten. A task must then call
    /// finish_streaming before it ends.
    bool non_temporal = false;

    prefetching prefetch = prefetching::by_hardware;
};

} // namespace primlet::cpu
