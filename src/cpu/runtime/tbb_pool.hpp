#pragma once

#include <primlet/primlet.h>

#include <memory>

namespace primlet::cpu {

/// Runs tasks on oneTBB's workers, with at most `threads` threads at work. It starts none until it is first used.
class tbb_pool {
public:
    explicit tbb_pool(int threads);
    tbb_pool(const tbb_pool&) = delete;
    tbb_pool& operator=(const tbb_pool&) = delete;
    ~tbb_pool();

    void run(int count, primlet_task task, void* context);

private:
    struct arena;

    int threads_;
    std::unique_ptr<arena> arena_;
};

} // namespace primlet::cpu
