#pragma once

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
};

/// This machine, within the process's present affinity mask.
topology detect_topology();

/// A machine in hwloc's synthetic syntax, such as "pack:2 l3:1 l2:20 core:1 pu:2", within a list of CPUs such as
/// "0-15" (null for all).
topology synthetic_topology(const char* description, const char* allowed_cpus = nullptr);

} // namespace primlet::cpu
