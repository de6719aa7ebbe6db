#pragma once

#include <array>
#include <cstdint>

namespace primlet::cpu {

/// The part of a machine that the process may use. The cache sizes here are the ones assumed when none is reported.
struct topology {
    int cores = 1;
    int hardware_threads = 1;
    std::int64_t l1_bytes = std::int64_t{32} << 10;  ///< Data cache of a core.
    std::int64_t l2_bytes = std::int64_t{512} << 10; ///< A core's share.
    std::int64_t l3_bytes = std::int64_t{8} << 20;   ///< Of one group.
    int l3_groups = 1;
    int numa_nodes = 1;

    /// How many of `threads` running threads share a core, and so its L1 and L2.
    [[nodiscard]] int threads_per_core(int threads) const {
        const int running = threads < hardware_threads ? threads : hardware_threads;
        return (running + cores - 1) / cores;
    }

    /// Data beyond this size will not stay in cache from one call to the next. A very large L3 counts only in part,
    /// since it serves many more cores, and often other tenants.
    [[nodiscard]] std::int64_t lasting_cache_bytes(int threads) const {
        const std::int64_t share = std::int64_t{threads > 8 ? threads : 8} << 22;
        return (l3_bytes * l3_groups < share ? l3_bytes * l3_groups : share) / 4 * 3;
    }
};

/// A bit for each CPU, as Linux takes an affinity mask.
using cpu_mask = std::array<unsigned long, 128>;

/// The CPUs that any thread of the process may now use, or among which its OpenMP binds threads. The caller holds the
/// fork lock.
cpu_mask usable_cpus();

/// Describes this machine, within those CPUs. The caller holds the fork lock.
topology detect_topology(const cpu_mask& usable);

/// A machine in hwloc's synthetic syntax, such as "pack:2 l3:1 l2:20 core:1 pu:2", within a list of CPUs such as
/// "0-15" (null for all).
topology synthetic_topology(const char* description, const char* allowed_cpus = nullptr);

} // namespace primlet::cpu
