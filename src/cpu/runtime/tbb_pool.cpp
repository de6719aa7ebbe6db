#include "cpu/runtime/tbb_pool.hpp"

#include "cpu/runtime/fork_lock.hpp"
#include "cpu/runtime/tbb_liveness.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_scheduler_observer.h>
#include <oneapi/tbb/version.h>

#include <algorithm>
#include <optional>
#include <sched.h>
#include <utility>
#include <vector>

namespace primlet::cpu {
namespace {

int allowed_threads() {
    return static_cast<int>(tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
}

/// oneTBB takes the main thread's mask for that of the process. So if the host has bound that thread, oneTBB allows too
/// few workers. This raises its limit, unless the host has set a lower one. The caller holds the fork lock.
void allow_at_least(int threads) {
    static tbb::global_control* limit = nullptr;
    static int raised_to = 0;
    if (threads <= std::max(allowed_threads(), raised_to))
        return;
    delete std::exchange(limit, new tbb::global_control{tbb::global_control::max_allowed_parallelism,
                                                        static_cast<std::size_t>(threads)});
    raised_to = threads;
}

/// Those workers also start with the bound thread's mask. This gives them the whole process's.
class worker_release final : public tbb::task_scheduler_observer {
public:
    worker_release(tbb::task_arena& arena, const cpu_mask& cpus) : task_scheduler_observer(arena), cpus_(cpus) {}

    void on_scheduler_entry(bool is_worker) override {
        thread_local bool is_released = false;
        if (is_worker && !std::exchange(is_released, true))
            sched_setaffinity(0, sizeof cpus_, reinterpret_cast<const cpu_set_t*>(cpus_.data()));
    }

private:
    cpu_mask cpus_;
};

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

/// oneTBB frees an arena only when a worker next leaves it, which in a busy process may be never. So none is destroyed:
/// a pool hands its arena on to the next pool of the same size.
struct tbb_pool::arena : tbb::task_arena {
    arena(int threads, int usable_threads) : tasks(threads), width(usable_threads) {}

    std::vector<forked_task> tasks;
    int width;
    std::optional<worker_release> release;
    arena* next_idle = nullptr;
};

tbb_pool::arena* tbb_pool::idle_arenas = nullptr;

tbb_pool::tbb_pool(int threads, const thread_budget& budget) {
    if (!may_call_tbb())
        return;
    const std::scoped_lock held{fork_lock()};
    const bool sees_too_few = tbb::info::default_concurrency() < budget.threads;
    if (sees_too_few)
        allow_at_least(budget.threads);
    // oneTBB prints a warning when an arena asks for more threads than the host allows.
    const int width = std::min(threads > 0 ? threads : budget.threads, allowed_threads());
    threads_ = threads > 0 ? threads : width;

    arena** idle = &idle_arenas;
    while (*idle != nullptr && (std::ssize((*idle)->tasks) != threads_ || (*idle)->width != width ||
                                (*idle)->release.has_value() != sees_too_few))
        idle = &(*idle)->next_idle;
    if (*idle != nullptr) {
        arena_ = std::exchange(*idle, (*idle)->next_idle);
        return;
    }
    arena_ = new arena{threads_, width};
    if (sees_too_few)
        arena_->release.emplace(*arena_, budget.cpus);
}

tbb_pool::~tbb_pool() {
    if (arena_ == nullptr)
        return;
    const std::scoped_lock held{fork_lock()};
    arena_->next_idle = std::exchange(idle_arenas, arena_);
}

int tbb_pool::threads() const { return tbb_workers_are_lost() ? 1 : threads_; }

void tbb_pool::run(int count, primlet_task task, void* context) {
    if (!may_call_tbb()) {
        for (int index = 0; index < count; ++index)
            task(context, index);
        return;
    }
    note_tbb_use();

    // The caller's arena is the cheapest to enter, and shares workers with the caller's own tasks. Isolation keeps
    // this thread from starting one of those, which might use the same stream, while it waits.
    if (!arena_->release && tbb::this_task_arena::max_concurrency() <= threads_) {
        tbb::this_task_arena::isolate([&] { fork_and_join(count, task, context, arena_->tasks.data()); });
        return;
    }
    // A wider arena would wake all its workers, and their spinning would use up a CPU quota.
    if (!arena_->is_active()) {
        arena_->initialize(arena_->width);
        if (arena_->release)
            arena_->release->observe();
    }
    arena_->execute([&] { fork_and_join(count, task, context, arena_->tasks.data()); });
}

} // namespace primlet::cpu
