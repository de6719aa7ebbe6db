#pragma once

#include "cpu/runtime/topology.hpp"

#include <primlet/primlet.h>

namespace primlet::cpu {

/// What an engine found that the process may use.
struct thread_budget {
    int threads; ///< A stream's default.
    cpu_mask cpus;
};

/// Runs tasks on oneTBB's workers. It starts none until it is first used.
class tbb_pool {
public:
    /// A count of 0 takes the whole budget, or as much of it as the host allows oneTBB.
    tbb_pool(int threads, const thread_budget& budget);
    tbb_pool(const tbb_pool&) = delete;
    tbb_pool& operator=(const tbb_pool&) = delete;
    ~tbb_pool();

    /// It is 1 in a forked child that cannot use oneTBB.
    [[nodiscard]] int threads() const;

    void run(int count, primlet_task task, void* context);

private:
    struct arena;

    static arena* idle_arenas;

    int threads_ = 1;
    arena* arena_ = nullptr;
};

} // namespace primlet::cpu
