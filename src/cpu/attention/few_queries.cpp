// A task takes a whole group of heads, unless that is so much of the work that several must share its blocks.
#include "cpu/attention/few_rows.hpp"
#include "cpu/runtime/memory_policy.hpp"

namespace primlet::cpu::attention {
namespace {

using core::ceil_div;
using std::int64_t;

/// A group is shared if it has more than a task's work divided by this. So fewer groups than this for each task are.
constexpr int64_t least_groups_per_task = 4;

/// Shared groups go in rounds, each of which keeps the results of so many blocks for each task. That bounds the
/// scratch.
constexpr int64_t round_blocks_per_task = 64;

/// It leads the results of a shared group, on a cache line of its own.
struct shared_group {
    int64_t sequence;
    int64_t key_head;
    core::range blocks;
    std::atomic<int64_t> blocks_done; ///< In this round. The task that finishes the last one merges them.
};

constexpr int64_t header_floats = 16;
static_assert(sizeof(shared_group) <= header_floats * sizeof(float));

} // namespace

double few_queries::group_ns(const sequence& own) const {
    if (own.queries() == 0 || own.has_many_queries())
        return 0;
    // Each element is read from beyond L2, and takes a multiply-add for each row.
    return static_cast<double>(own.keys_seen().size() + 8) *
           static_cast<double>(work_.problem.key.size + work_.problem.value.size + 8) *
           (0.08 + 0.04 * static_cast<double>(own.rows()));
}

bool few_queries::is_shared(const sequence& own) const {
    return tasks_ > 1 && group_ns(own) * static_cast<double>(least_groups_per_task * tasks_) > work_ns_ * 1.001 &&
           blocks_of(own.keys_seen()).size() > 1;
}

few_queries::few_queries(const job& work, const machine& host, int threads) : work_(work) {
    const core::attention_problem& problem = work.problem;
    double keys = 0;
    for (int64_t index = 0; index < problem.batch; ++index)
        if (const sequence own{problem, index}; !own.has_many_queries()) {
            most_rows_ = std::max(most_rows_, own.rows());
            work_ns_ += static_cast<double>(problem.key_heads) * group_ns(own);
            keys += static_cast<double>(problem.key_heads) * static_cast<double>(own.keys_seen().size());
        }
    if (!has_work())
        return;
    tasks_ = useful_threads(work_ns_, threads);
    const double bytes = keys * static_cast<double>(problem.key.rows.type.bytes_of(problem.key.size) +
                                                    problem.value.rows.type.bytes_of(problem.value.size));
    const memory_use use{.bytes = static_cast<int64_t>(std::min(bytes, 0x1p56)), .is_compute_heavy = most_rows_ > 2};
    prefetches_ = memory_policy{host, tasks_, use}.prefetch != prefetching::by_hardware;
    for (int64_t index = 0; tasks_ > 1 && index < problem.batch; ++index)
        if (const sequence own{problem, index}; is_shared(own)) {
            const int64_t blocks = blocks_of(own.keys_seen()).size();
            shared_groups_ += problem.key_heads;
            shared_blocks_ += problem.key_heads * blocks;
            most_shared_blocks_ = std::max(most_shared_blocks_, blocks);
        }
}

int64_t few_queries::round_blocks() const {
    return shared_groups_ > 0 ? std::min(most_shared_blocks_, round_blocks_per_task * tasks_ / shared_groups_) : 0;
}

int64_t few_queries::most_floats(const head_sizes& largest, int threads) {
    const few_rows::layout places{{std::max(largest.rows, most_few_rows), largest.size, largest.value_size}};
    return threads * (places.task_floats() + least_groups_per_task * (header_floats + places.result_floats) +
                      round_blocks_per_task * places.result_floats);
}

int64_t few_queries::scratch_floats() const {
    const few_rows::layout places{sizes()};
    return tasks_ * places.task_floats() +
           shared_groups_ * (header_floats + (1 + round_blocks()) * places.result_floats);
}

std::string few_queries::describe() const {
    return core::text("few_queries_tasks=", tasks_, " shares_keys=", shared_groups_ > 0 ? "true" : "false");
}

void few_queries::run_shared(executor& workers, float* scratch) const {
    const core::attention_problem& problem = work_.problem;
    const few_rows::layout places{sizes()};
    const int64_t round = round_blocks();
    const auto memory_of = [&](int64_t group) {
        return scratch + tasks_ * places.task_floats() + group * (header_floats + (1 + round) * places.result_floats);
    };
    for (int64_t index = 0, group = 0; index < problem.batch; ++index)
        if (const sequence own{problem, index}; is_shared(own))
            for (int64_t head = 0; head < problem.key_heads; ++head)
                new (memory_of(group++)) shared_group{index, head, blocks_of(own.keys_seen()), {0}};

    const int64_t part_blocks = std::clamp<int64_t>(shared_blocks_ / (8 * int64_t{tasks_}), 1, 4);
    const int64_t parts = ceil_div(round, part_blocks);
    for (int64_t done = 0; done < most_shared_blocks_; done += round)
        workers.for_each(tasks_, shared_groups_ * parts, [&](const work_item& item) {
            float* const memory = memory_of(item.unit / parts);
            shared_group& group = *std::launder(reinterpret_cast<shared_group*>(memory));
            const int64_t first = group.blocks.begin + done;
            const int64_t skipped = item.unit % parts * part_blocks;
            const core::range blocks = overlap(group.blocks, {first, first + round});
            const core::range own = overlap(blocks, {first + skipped, first + skipped + part_blocks});
            if (own.size() == 0)
                return;
            const head_group heads{{problem, group.sequence}, group.key_head};
            const few_rows rows{work_, heads, places, scratch + item.task * places.task_floats(), prefetches_};
            float* const total = memory + header_floats;
            float* const results = total + places.result_floats;
            rows.attend(own, results + skipped * places.result_floats);
            if (group.blocks_done.fetch_add(own.size(), std::memory_order_acq_rel) + own.size() < blocks.size())
                return;
            group.blocks_done.store(0, std::memory_order_relaxed);
            rows.merge(blocks, results, total, done == 0);
            if (blocks.end == group.blocks.end)
                rows.finish(total);
        });
}

void few_queries::run(executor& workers, float* scratch) const {
    const core::attention_problem& problem = work_.problem;
    if (shared_groups_ > 0)
        run_shared(workers, scratch);
    const few_rows::layout places{sizes()};
    schedule::deal(
        workers, tasks_, problem.batch,
        [&](int64_t index) {
            const sequence own{problem, index};
            const double time = group_ns(own);
            return time > 0 && !is_shared(own) ? sequence_work{problem.key_heads, time} : sequence_work{};
        },
        [&](int task, auto for_each_unit) {
            for_each_unit([&](int64_t index, int64_t key_head) {
                const head_group heads{{problem, index}, key_head};
                few_rows{work_, heads, places, scratch + task * places.task_floats(), prefetches_}.run();
            });
        });
}

} // namespace primlet::cpu::attention
