#include "cpu/runtime/tbb_pool.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <pthread.h>

namespace primlet::cpu {
namespace {

// A forked child has oneTBB's state but not its threads, one of which may have held a lock. If the parent had used
// oneTBB through us, the child leaves it alone.
std::atomic<bool> workers_lost{false};

void watch_for_fork() {
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { workers_lost = true; });
}

void fork_and_join(int count, primlet_task task, void* context) {
    // Isolated, so that cancelling the caller's own task group cannot drop part of a result.
    tbb::task_group_context group{tbb::task_group_context::isolated};
    // The static partitioner gives an index to the same thread each time, whose cache may still hold its data.
    tbb::parallel_for(0, count, [=](int index) { task(context, index); }, tbb::static_partitioner{}, group);
}

} // namespace

struct tbb_pool::arena : tbb::task_arena {
    using task_arena::task_arena;
};

tbb_pool::tbb_pool(int threads) : threads_(threads), arena_(std::make_unique<arena>()) {}

tbb_pool::~tbb_pool() {
    if (workers_lost) [[maybe_unused]]
        const arena* abandoned = arena_.release();
}

void tbb_pool::run(int count, primlet_task task, void* context) {
    if (workers_lost.load(std::memory_order_relaxed)) {
        for (int index = 0; index < count; ++index)
            task(context, index);
        return;
    }
    watch_for_fork();

    // The caller's arena is the cheapest to enter, and shares workers with the caller's own tasks. Isolation keeps
    // this thread from starting one of those, which might use the same stream, while it waits.
    if (tbb::this_task_arena::max_concurrency() <= threads_) {
        tbb::this_task_arena::isolate([&] { fork_and_join(count, task, context); });
        return;
    }
    // A wider arena would wake all its workers, and their spinning would use up a CPU quota.
    if (!arena_->is_active()) {
        // oneTBB prints a warning when asked for more threads than the host allows.
        const std::size_t allowed = tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
        arena_->initialize(static_cast<int>(std::min<std::size_t>(threads_, allowed)));
    }
    arena_->execute([&] { fork_and_join(count, task, context); });
}

} // namespace primlet::cpu
