#include "cpu/runtime/executor.hpp"

#include "core/error.hpp"
#include "cpu/runtime/float_mode.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace primlet::cpu {
namespace {

int checked_threads(const primlet_stream_desc& desc, int default_threads) {
    if (desc.executor == PRIMLET_EXECUTOR_NATIVE || desc.native != nullptr)
        core::invalid("a native stream is given, expected one only on a GPU");
    if (desc.executor < PRIMLET_EXECUTOR_TBB || desc.executor > PRIMLET_EXECUTOR_CALLBACK)
        core::invalid("executor is ", desc.executor, ", expected a primlet_executor");
    if ((desc.executor == PRIMLET_EXECUTOR_CALLBACK) != (desc.parallel_for != nullptr))
        core::invalid("parallel_for is ", desc.parallel_for != nullptr ? "set" : "null",
                      ", expected one with the callback executor and only then");
    const int most = desc.executor == PRIMLET_EXECUTOR_SERIAL ? 1 : PRIMLET_MAX_THREADS;
    if (desc.threads < 0 || desc.threads > most)
        core::invalid("threads is ", desc.threads, ", expected 0 (the default) to ", most);
    return desc.threads > 0 ? desc.threads : std::min(default_threads, most);
}

} // namespace

struct executor::job {
    const void* body;
    unit_function call;
    int tasks;
    share* shares; ///< Null if each task has one unit.

    static void run_task(void* context, std::int32_t task) {
        const job self = *static_cast<const job*>(context);
        const default_float_mode mode;
        if (self.shares == nullptr) {
            self.call(self.body, {task, task, -1});
            return;
        }
        std::int64_t previous = -1;
        for (int turn = 0, owner = task; turn < self.tasks; ++turn, owner = owner + 1 < self.tasks ? owner + 1 : 0) {
            share& work = self.shares[owner];
            // Looking first keeps the line of a finished share from bouncing between cores.
            while (work.next.load(std::memory_order_relaxed) < work.end)
                if (const std::int64_t unit = work.next.fetch_add(1, std::memory_order_relaxed); unit < work.end)
                    self.call(self.body, {task, unit, std::exchange(previous, unit)});
        }
    }
};

executor::executor(const primlet_stream_desc& desc, const thread_budget& budget)
    : threads_(checked_threads(desc, budget.threads)), callback_(desc.parallel_for), callback_context_(desc.context),
      shares_(threads_) {
    if (desc.executor == PRIMLET_EXECUTOR_TBB && threads_ > 1)
        tbb_.emplace(desc.threads, budget);
}

void executor::run(int tasks, std::int64_t units, const void* body, unit_function call) {
    tasks = static_cast<int>(std::min<std::int64_t>(tasks, units));
    if (tasks <= 1) {
        for (std::int64_t unit = 0; unit < units; ++unit)
            call(body, {0, unit, unit - 1});
        return;
    }

    job shared{body, call, tasks, units > tasks ? shares_.data() : nullptr};
    for (int task = 0; task < tasks && shared.shares != nullptr; ++task) {
        const core::range part = core::even_part(units, tasks, task);
        shares_[task].next.store(part.begin, std::memory_order_relaxed);
        shares_[task].end = part.end;
    }
    if (tbb_)
        tbb_->run(tasks, job::run_task, &shared);
    else
        callback_(callback_context_, tasks, job::run_task, &shared);
}

int useful_threads(double work_ns, int available) {
    // Fork and join cost about this much a thread, so work / t + t * cost is least at t = sqrt(work / cost).
    constexpr double fork_ns_per_thread = 120;
    // The first helper costs far more, and most on a large chip, where a cache line has further to travel.
    if (work_ns < 3500 + 200 * std::min(available, 16))
        return 1;
    return static_cast<int>(std::clamp(std::sqrt(work_ns / fork_ns_per_thread), 1.0, static_cast<double>(available)));
}

work_split::work_split(double work_ns, std::int64_t piece_count, int available)
    : pieces(piece_count), tasks(static_cast<int>(std::min<std::int64_t>(useful_threads(work_ns, available), pieces))) {
    constexpr double least_unit_ns = 8000;
    // So short a share stays in L2 from one call to the next. Helpers would miss all that they took, and so would the
    // owner in the next call, who would then need help again. That costs up to 40%.
    const bool stays_in_cache = work_ns / tasks < 70'000;
    const auto per_task =
        stays_in_cache ? 1 : static_cast<std::int64_t>(std::clamp(work_ns / tasks / least_unit_ns, 1.0, 32.0));
    units = tasks == 1 ? 1 : std::min(pieces, tasks * per_task);
}

} // namespace primlet::cpu
