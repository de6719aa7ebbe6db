#include "cpu/runtime/tbb_pool.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/version.h>

#include <algorithm>
#include <atomic>
#include <pthread.h>
#include <vector>

namespace primlet::cpu {
namespace {

// A forked child has oneTBB's state but not its threads, one of which may have held a lock. If the parent had used
// oneTBB through us, the child leaves it alone.
std::atomic<bool> workers_lost{false};

void watch_for_fork() {
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { workers_lost = true; });
}

#if TBB_INTERFACE_VERSION / 1000 == 12

// parallel_for halves its range, and allocates a task and a node of a tree for each half. These are the calls that it
// is made of, which every oneTBB with this major interface keeps. A tree of four branches, in place, takes 1.4 µs less.
namespace scheduler = tbb::detail::d1;

class forked_task final : public scheduler::task {
public:
    struct fork {
        primlet_task body;
        void* context;
        int count;
        int spawned;    ///< Those beyond `count` do nothing.
        int first_slot; ///< Task i goes to the same thread each time, whose cache may still hold its data.
        int slots;
        forked_task* tasks;
        tbb::task_group_context& group;
        alignas(128) scheduler::wait_context unfinished;
    };

    forked_task() = default;
    forked_task(fork& shared, int index, int unanswered) : shared_(&shared), index_(index), unanswered_(unanswered) {}

    void run() {
        constexpr int branches = 4;
        for (int child = index_ * branches + 1; child <= (index_ + 1) * branches && child < shared_->spawned; ++child)
            spawn(child);
        if (index_ < shared_->count)
            shared_->body(shared_->context, index_);
    }

private:
    /// Binding a task leaves a note that only a thread in that slot frees, and a busy process may never send one.
    static constexpr int most_unanswered = 64;

    [[nodiscard]] scheduler::slot_id slot_of(int index) const { return (shared_->first_slot + index) % shared_->slots; }

    void spawn(int child) {
        forked_task* const place = shared_->tasks + child;
        const int unanswered = place->unanswered_;
        if (unanswered < most_unanswered)
            scheduler::spawn(*new (place) forked_task{*shared_, child, unanswered + 1}, shared_->group, slot_of(child));
        else
            scheduler::spawn(*new (place) forked_task{*shared_, child, unanswered}, shared_->group);
    }

    task* execute(scheduler::execution_data& data) override {
        if (scheduler::execution_slot(data) == slot_of(index_))
            unanswered_ = 0;
        run();
        shared_->unfinished.release();
        return nullptr;
    }

    task* cancel(scheduler::execution_data& data) override { return execute(data); }

    fork* shared_ = nullptr;
    int index_ = 0;
    int unanswered_ = 0; ///< Forks since this task last ran in its slot.
};

void fork_and_join(int count, primlet_task task, void* context, forked_task* tasks) {
    // Isolated, so that cancelling the caller's own task group cannot drop part of a result.
    tbb::task_group_context group{tbb::task_group_context::isolated};
    // A thread without a task steals another's, whose data is in the other's cache. On 16 cores, giving each a task
    // speeds short calls up by a tenth or more.
    const int slots = tbb::this_task_arena::max_concurrency();
    const int spawned = 4 * count >= slots ? std::max(count, slots) : count;
    forked_task::fork shared{task,
                             context,
                             count,
                             spawned,
                             std::max(tbb::this_task_arena::current_thread_index(), 0),
                             slots,
                             tasks,
                             group,
                             scheduler::wait_context{static_cast<std::uint32_t>(spawned - 1)}};
    forked_task{shared, 0, 0}.run();
    scheduler::wait(shared.unfinished, group);
}

#else

struct forked_task {};

void fork_and_join(int count, primlet_task task, void* context, forked_task* /*tasks*/) {
    tbb::task_group_context group{tbb::task_group_context::isolated};
    tbb::parallel_for(0, count, [=](int index) { task(context, index); }, tbb::static_partitioner{}, group);
}

#endif

} // namespace

struct tbb_pool::arena : tbb::task_arena {
    explicit arena(int threads) : tasks(threads) {}

    std::vector<forked_task> tasks;
};

tbb_pool::tbb_pool(int threads) : threads_(threads), arena_(std::make_unique<arena>(threads)) {}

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
        tbb::this_task_arena::isolate([&] { fork_and_join(count, task, context, arena_->tasks.data()); });
        return;
    }
    // A wider arena would wake all its workers, and their spinning would use up a CPU quota.
    if (!arena_->is_active()) {
        // oneTBB prints a warning when asked for more threads than the host allows.
        const std::size_t allowed = tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
        arena_->initialize(static_cast<int>(std::min<std::size_t>(threads_, allowed)));
    }
    arena_->execute([&] { fork_and_join(count, task, context, arena_->tasks.data()); });
}

} // namespace primlet::cpu
