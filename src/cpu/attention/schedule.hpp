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
    /// Calls visit(schedule, whether it is the last) for each part of a batch. A part is so small that its schedule
    /// needs no memory. measure(sequence) gives a sequence_work.
    template <class Measure, class Visit>
    static void for_each_part(std::int64_t batch, int tasks, Measure measure, Visit visit) {
        for (std::int64_t first = 0; first < batch; first += most_sequences) {
            schedule own{{first, std::min(first + most_sequences, batch)}, tasks, measure};
            visit(own, first + most_sequences >= batch);
        }
    }

    /// run(task, for_each_unit) is called several times for each task, and for_each_unit(visit) calls
    /// visit(sequence, unit) for some of the units.
    template <class Run>
    void run_on(executor& workers, Run run) {
        // Setting up the products takes a fifth of the time of a short unit, so a turn takes several of those.
        constexpr double least_turn_ns = 8000;
        const auto turns = static_cast<std::int64_t>(
            std::min(static_cast<double>(units_), tasks_ * std::ceil((work_ns_ + 1) / tasks_ / least_turn_ns)));
        workers.for_each(tasks_, turns, [&](const work_item& item) {
            run(item.task, [&](auto visit) {
                for (auto [own, end] = core::even_part(units_, turns, item.unit); own < end; ++own)
                    visit_unit(longest_first_ ? deal() : own, visit);
            });
        });
    }

    /// In place of run_on, the tasks of another fork may each take units until none is left.
    template <class Visit>
    void drain(Visit visit) {
        for (std::int64_t unit = 0; units_ > 0 && (unit = deal()) < units_;)
            visit_unit(unit, visit);
    }

private:
    static constexpr int most_sequences = 256;

    struct entry {
        std::int64_t sequence;
        double unit_ns;
        std::int64_t units;
        std::int64_t end; ///< Of its units, among all.
    };

    template <class Measure>
    schedule(core::range sequences, int tasks, Measure& measure) : tasks_(tasks) {
        bool is_uneven = false;
        for (std::int64_t index = sequences.begin; index < sequences.end; ++index)
            if (const sequence_work work = measure(index); work.units > 0) {
                entries_.push_back({index, work.unit_ns, work.units, 0});
                is_uneven = is_uneven || work.is_uneven || work.unit_ns != entries_[0].unit_ns;
                work_ns_ += static_cast<double>(work.units) * work.unit_ns;
            }
        // Even work stays in order, so that each task finds its share in its own cache.
        longest_first_ = is_uneven && tasks > 1;
        if (longest_first_)
            std::ranges::sort(entries_, std::greater{}, &entry::unit_ns);
        for (entry& each : entries_)
            each.end = units_ += each.units;
    }

    std::int64_t deal() { return dealt_.fetch_add(1, std::memory_order_relaxed); }

    template <class Visit>
    void visit_unit(std::int64_t unit, Visit& visit) const {
        const entry& owner = *std::ranges::upper_bound(entries_, unit, {}, &entry::end);
        visit(owner.sequence, unit - (owner.end - owner.units));
    }

    int tasks_;
    bool longest_first_ = false;
    double work_ns_ = 0;
    std::int64_t units_ = 0;
    core::fixed_vector<entry, most_sequences> entries_;
    std::atomic<std::int64_t> dealt_{0};
};

} // namespace primlet::cpu::attention
