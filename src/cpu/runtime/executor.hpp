#pragma once

#include "core/arithmetic.hpp"
#include "cpu/runtime/tbb_pool.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

namespace primlet::cpu {

struct work_item {
    int task;
    std::int64_t unit;
    std::int64_t previous_unit; ///< What this task ran last, or -1.
};

/// Runs units of work on oneTBB, on the caller's pool, or serially.
class executor {
public:
    executor(const primlet_stream_desc& desc, const thread_budget& budget);

    [[nodiscard]] int threads() const { return tbb_ ? tbb_->threads() : threads_; }

    /// Calls body(work) once for each unit in [0, units), from `tasks` tasks (at most threads()), in the default
    /// floating-point mode. Task t starts on the t-th even share of the units, in order, and then helps the others,
    /// so that a slow or late thread holds nobody up. No two calls with the same task run at once.
    template <class Body>
    void for_each(int tasks, std::int64_t units, const Body& body) {
        run(tasks, units, &body,
            [](const void* erased, const work_item& work) { (*static_cast<const Body*>(erased))(work); });
    }

private:
    using unit_function = void (*)(const void* body, const work_item& work);
    struct job;

    struct alignas(128) share { // Two lines, since they are prefetched in pairs.
        std::atomic<std::int64_t> next;
        std::int64_t end;
    };

    void run(int tasks, std::int64_t units, const void* body, unit_function call);

    int threads_;
    std::optional<tbb_pool> tbb_;
    primlet_parallel_for callback_;
    void* callback_context_;
    std::vector<share> shares_;
};

/// How many threads finish `work_ns` of single-threaded work soonest, given what forking and joining them costs.
int useful_threads(double work_ns, int available);

/// The size of a piece of `total` items: `most`, or as far down as `least` if tasks would get uneven shares.
inline std::int64_t even_piece(std::int64_t total, int tasks, std::int64_t least, std::int64_t most) {
    return tasks == 1 ? most : std::clamp(total / (std::int64_t{8} * tasks), std::min(least, most), most);
}

/// Deals pieces of equal cost to units: enough for tasks to even out, and few enough that handing them out is free.
struct work_split {
    work_split(double work_ns, std::int64_t piece_count, int available);

    [[nodiscard]] core::range part(const work_item& work) const { return core::even_part(pieces, units, work.unit); }

    std::int64_t pieces;
    int tasks;
    std::int64_t units;
};

} // namespace primlet::cpu
