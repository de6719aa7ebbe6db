// Deals the work of sequences of any lengths to tasks, the longest units first, so that all tasks end together.
#pragma once

#include "core/fixed_vector.hpp"
#include "cpu/runtime/executor.hpp"

#include <cmath>

namespace primlet::cpu::attention {

struct sequence_work {
    std::int64_t units = 0;
    double unit_ns = 0;
    bool is_uneven = false; ///< Its units differ much, and get shorter as they go.
};

class schedule {
public:
    /// A larger batch takes several forks, so that its schedule needs no memory.
    static constexpr int most_sequences = 256;

    /// measure(sequence) gives a sequence_work. run(task, for_each_unit) is called several times for each task, and
    /// for_each_unit(visit) calls visit(sequence, unit) for some of the units.
    template <class Measure, class Run>
    static void deal(executor& workers, int tasks, std::int64_t batch, Measure measure, Run run) {
        for (std::int64_t first = 0; first < batch; first += most_sequences) {
            schedule own;
            for (std::int64_t index = first; index < std::min(first + most_sequences, batch); ++index)
                own.add(index, measure(index));
            own.run_on(workers, tasks, run);
        }
    }

private:
    struct entry {
        std::int64_t sequence;
        double unit_ns;
        std::int64_t units;
        std::int64_t end; ///< Of its units, among all.
    };

    void add(std::int64_t index, const sequence_work& work) {
        if (work.units == 0)
            return;
        is_uneven_ = is_uneven_ || work.is_uneven || (!entries_.empty() && work.unit_ns != entries_.back().unit_ns);
        entries_.push_back({index, work.unit_ns, work.units, 0});
        work_ns_ += static_cast<double>(work.units) * work.unit_ns;
    }

    template <class Run>
    void run_on(executor& workers, int tasks, Run& run) {
        // Even work stays in order, so that each task finds its share in its own cache.
        const bool longest_first = is_uneven_ && tasks > 1;
        if (longest_first)
            std::ranges::sort(entries_, std::greater{}, &entry::unit_ns);
        std::int64_t units = 0;
        for (entry& each : entries_)
            each.end = units += each.units;

        // Setting up the products takes a fifth of the time of a short unit, so a turn takes several of those.
        constexpr double least_turn_ns = 8000;
        const auto turns = static_cast<std::int64_t>(
            std::min(static_cast<double>(units), tasks * std::ceil((work_ns_ + 1) / tasks / least_turn_ns)));
        std::atomic<std::int64_t> dealt{0};
        workers.for_each(tasks, turns, [&](const work_item& item) {
            run(item.task, [&](auto visit) {
                for (auto [own, end] = core::even_part(units, turns, item.unit); own < end; ++own) {
                    const std::int64_t unit = longest_first ? dealt.fetch_add(1, std::memory_order_relaxed) : own;
                    const entry& owner = *std::ranges::upper_bound(entries_, unit, {}, &entry::end);
                    visit(owner.sequence, unit - (owner.end - owner.units));
                }
            });
        });
    }

    core::fixed_vector<entry, most_sequences> entries_;
    double work_ns_ = 0;
    bool is_uneven_ = false;
};

} // namespace primlet::cpu::attention
