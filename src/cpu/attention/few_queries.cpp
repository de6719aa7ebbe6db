// A task takes a whole bunch of key heads, unless that is so much of the work that several must share its blocks.
#include "cpu/attention/few_rows.hpp"
#include "cpu/runtime/memory_policy.hpp"

#include <span>

namespace primlet::cpu::attention {
namespace {

using core::ceil_div;
using std::int64_t;

/// A bunch is shared if it has more than a task's work divided by this. So fewer bunches than this for each task are.
constexpr int64_t least_bunches_per_task = 4;

/// Shared bunches go in rounds, each of which keeps the results of so many blocks for each task. That bounds the
/// scratch.
constexpr int64_t round_blocks_per_task = 32;

/// A bunch is some neighbouring key heads of one sequence. Its rows are limited since the scratch grows with them.
constexpr int64_t most_bunch_heads = 8;
constexpr int64_t most_bunch_rows = 32;

/// It fills a cache line. These follow the workspaces in scratch, and their results follow them.
struct shared_bunch {
    int64_t sequence;
    int64_t index;
    core::range blocks;
    core::range parts;               ///< In this round, among those of all bunches.
    std::atomic<int64_t> parts_left; ///< The task that finishes the last one merges their results.
    int64_t padding;
};

constexpr int64_t header_floats = sizeof(shared_bunch) / sizeof(float);

/// No hardware prefetcher follows one head's rows through such a cache.
bool is_scattered(const core::attention_problem& problem) {
    return problem.page_table != nullptr || problem.key.rows.row_stride != problem.key.size ||
           problem.value.rows.row_stride != problem.value.size;
}

} // namespace

double few_queries::head_ns(const sequence& own) const {
    if (own.queries() == 0 || own.has_many_queries())
        return 0;
    // Each element is read from beyond L2, and takes a multiply-add for each row.
    return static_cast<double>(own.keys_seen().size() + 8) *
           static_cast<double>(work_.problem.key.size + work_.problem.value.size + 8) *
           (0.08 + 0.04 * static_cast<double>(own.rows()));
}

bool few_queries::is_shared(const sequence& own) const {
    // The margin keeps rounding from sharing more bunches than the scratch has room for.
    return tasks_ > 1 && blocks_of(own.keys_seen()).size() > 1 &&
           head_ns(own) * static_cast<double>(bunch_heads_ * least_bunches_per_task * tasks_) > work_ns_ * 1.001;
}

few_queries::few_queries(const job& work, const machine& host, int threads) : work_(work) {
    const core::attention_problem& problem = work.problem;
    double keys = 0;
    for (int64_t index = 0; index < problem.batch; ++index)
        if (const sequence own{problem, index}; !own.has_many_queries()) {
            most_rows_ = std::max(most_rows_, own.rows());
            work_ns_ += static_cast<double>(problem.key_heads) * head_ns(own);
            keys += static_cast<double>(problem.key_heads) * static_cast<double>(own.keys_seen().size());
        }
    if (!has_work())
        return;
    tasks_ = useful_threads(work_ns_, threads);

    const int64_t key_bytes =
        problem.key.rows.type.bytes_of(problem.key.size) + problem.value.rows.type.bytes_of(problem.value.size);
    const memory_use use{.bytes = static_cast<int64_t>(std::min(keys * static_cast<double>(key_bytes), 0x1p56)),
                         .is_compute_heavy = most_rows_ > 2};
    prefetches_ = is_scattered(problem) || memory_policy{host, tasks_, use}.prefetch != prefetching::by_hardware;

    // Neighbouring heads lie together in a page, so a bunch reads longer runs. One block of it must stay in L2, and
    // there must be enough blocks to even out the tasks.
    const auto suits = [&](int64_t heads) {
        return problem.key_heads % heads == 0 && heads * most_rows_ <= most_bunch_rows &&
               heads * key_block * key_bytes <= host.layout.l2_bytes / 2 &&
               (tasks_ == 1 || keys >= static_cast<double>(heads * key_block * 8 * tasks_));
    };
    if (is_scattered(problem) && problem.mask.head_stride == 0)
        for (bunch_heads_ = most_bunch_heads; bunch_heads_ > 1 && !suits(bunch_heads_);)
            --bunch_heads_;

    for (int64_t index = 0; tasks_ > 1 && index < problem.batch; ++index)
        if (const sequence own{problem, index}; is_shared(own)) {
            const int64_t blocks = blocks_of(own.keys_seen()).size();
            shared_bunches_ += bunches();
            shared_blocks_ += bunches() * blocks;
            most_shared_blocks_ = std::max(most_shared_blocks_, blocks);
        }
}

int64_t few_queries::round_blocks() const {
    return shared_bunches_ > 0 ? std::min(most_shared_blocks_, round_blocks_per_task * tasks_ / shared_bunches_) : 0;
}

int64_t few_queries::most_floats(const head_sizes& largest, int threads) {
    int64_t most = 0;
    for (int64_t heads = 1; heads <= most_bunch_heads; ++heads) {
        const int64_t rows = std::max(heads == 1 ? largest.rows : 0, most_bunch_rows / heads);
        const few_rows::layout places{{rows, largest.size, largest.value_size}, heads};
        most = std::max(most, places.task_floats() + least_bunches_per_task * (header_floats + places.result_floats) +
                                  round_blocks_per_task * places.result_floats);
    }
    return threads * most;
}

int64_t few_queries::scratch_floats() const {
    const few_rows::layout places{sizes(), bunch_heads_};
    return tasks_ * places.task_floats() +
           shared_bunches_ * (header_floats + (1 + round_blocks()) * places.result_floats);
}

std::string few_queries::describe() const {
    return core::text("few_queries_tasks=", tasks_, " shares_keys=", shared_bunches_ > 0 ? "true" : "false",
                      " key_heads_together=", bunch_heads_);
}

template <class Prelude>
void few_queries::run_shared(executor& workers, float* scratch, Prelude prelude) const {
    const core::attention_problem& problem = work_.problem;
    const few_rows::layout places{sizes(), bunch_heads_};
    const int64_t round = round_blocks();
    const std::span all{reinterpret_cast<shared_bunch*>(scratch + tasks_ * places.task_floats()),
                        static_cast<std::size_t>(shared_bunches_)};
    float* const all_results = reinterpret_cast<float*>(all.data()) + shared_bunches_ * header_floats;
    for (int64_t index = 0, made = 0; index < problem.batch; ++index)
        if (const sequence own{problem, index}; is_shared(own))
            for (int64_t bunch = 0; bunch < bunches(); ++bunch)
                new (&all[made++]) shared_bunch{index, bunch, blocks_of(own.keys_seen()), {}, {0}, 0};

    // Each task gets many parts, so that they even out. A longer part reads its queries less often.
    const int64_t part_blocks = std::clamp<int64_t>(shared_blocks_ / (24 * int64_t{tasks_}), 1, 4);
    for (int64_t done = 0; done < most_shared_blocks_; done += round) {
        const auto blocks_in_round = [&](const shared_bunch& bunch) {
            return overlap(bunch.blocks, {bunch.blocks.begin + done, bunch.blocks.begin + done + round});
        };
        int64_t parts = 0;
        for (shared_bunch& bunch : all) {
            bunch.parts = {parts, parts + ceil_div(blocks_in_round(bunch).size(), part_blocks)};
            bunch.parts_left.store(bunch.parts.size(), std::memory_order_relaxed);
            parts = bunch.parts.end;
        }
        workers.for_each(tasks_, parts, [&](const work_item& item) {
            float* const workspace = scratch + item.task * places.task_floats();
            if (done == 0 && item.previous_unit < 0)
                prelude(workspace);
            shared_bunch& bunch =
                *std::ranges::upper_bound(all, item.unit, {}, [](const shared_bunch& each) { return each.parts.end; });
            const few_rows rows{work_,      {problem, bunch.sequence}, heads_of(bunch.index), places, workspace,
                                prefetches_};
            float* const total = all_results + (&bunch - all.data()) * (1 + round) * places.result_floats;
            float* const results = total + places.result_floats;
            const core::range blocks = blocks_in_round(bunch);
            const int64_t skipped = (item.unit - bunch.parts.begin) * part_blocks;
            rows.attend(overlap(blocks, {blocks.begin + skipped, blocks.begin + skipped + part_blocks}),
                        results + skipped * places.result_floats);
            if (bunch.parts_left.fetch_sub(1, std::memory_order_acq_rel) > 1)
                return;
            rows.merge(blocks, results, total, done == 0);
            if (blocks.end == bunch.blocks.end)
                rows.finish(total);
        });
    }
}

void few_queries::run(executor& workers, float* scratch) const {
    const core::attention_problem& problem = work_.problem;
    const few_rows::layout places{sizes(), bunch_heads_};
    const auto measure = [&](int64_t index) {
        const sequence own{problem, index};
        const double time = head_ns(own) * static_cast<double>(bunch_heads_);
        return time > 0 && !is_shared(own) ? sequence_work{bunches(), time} : sequence_work{};
    };
    const auto whole_bunches_in = [&](float* workspace) {
        return [&, workspace](int64_t index, int64_t bunch) {
            few_rows{work_, {problem, index}, heads_of(bunch), places, workspace, prefetches_}.run();
        };
    };
    schedule::for_each_part(problem.batch, tasks_, measure, [&](schedule& part, bool is_last) {
        // The whole bunches go first in the same fork, and the shared ones then even the tasks out.
        if (is_last && shared_bunches_ > 0)
            run_shared(workers, scratch, [&](float* workspace) { part.drain(whole_bunches_in(workspace)); });
        else
            part.run_on(workers, [&](int task, auto for_each_unit) {
                for_each_unit(whole_bunches_in(scratch + task * places.task_floats()));
            });
    });
}

} // namespace primlet::cpu::attention
