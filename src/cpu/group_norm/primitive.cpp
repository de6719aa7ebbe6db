// The group_norm driver. It gives each task whole slabs, or else shares the chunks of a few slabs at a time.
#include "cpu/primitive.hpp"

#include "cpu/group_norm/slab.hpp"

namespace primlet::cpu::group_norm {
namespace {

/// What share_pieces takes.
struct whole_slabs {
    [[nodiscard]] std::int64_t pieces() const { return planned.slabs(); }
    [[nodiscard]] std::int64_t state_bytes() const { return slab::state_bytes(planned.slab_groups, planned.chunks); }
    [[nodiscard]] std::int64_t workspace_bytes() const {
        return state_bytes() + slab::workspace_bytes(planned.columns());
    }
    [[nodiscard]] std::string describe() const { return planned.describe(); }

    void run(core::range own, std::byte* memory) const {
        for (std::int64_t index = own.begin; index < own.end; ++index) {
            const slab each{planned, set, index, memory, memory + state_bytes()};
            each.begin();
            for (int measurements = 0; measurements == 0 || !each.finish(measurements); ++measurements)
                each.measure({0, planned.chunks});
            each.write({0, planned.chunks});
        }
    }

    const plan& planned;
    const isa& set;
};

void share_chunks(const plan& planned, const isa& set, const core::call& current) {
    executor& workers = stream::workers_of(current.on);
    const double slab_ns = planned.work_ns / static_cast<double>(planned.slabs());
    const auto split_for = [&](std::int64_t slabs) {
        return work_split{slab_ns * static_cast<double>(slabs), slabs * planned.chunks, workers.threads()};
    };
    const int tasks = split_for(planned.round_slabs).tasks;
    const std::int64_t task_bytes = slab::workspace_bytes(planned.columns());
    const std::int64_t state_bytes = slab::state_bytes(planned.slab_groups, planned.chunks);
    std::byte* const workspaces = current.scratch(tasks * task_bytes + planned.round_slabs * state_bytes);
    if (current.plan != nullptr)
        *current.plan = core::text("tasks=", tasks, ' ', planned.describe());

    for (std::int64_t first = 0; first < planned.slabs(); first += planned.round_slabs) {
        const std::int64_t count = std::min(planned.round_slabs, planned.slabs() - first);
        const auto slab_at = [&](std::int64_t index, int task) {
            return slab{planned, set, first + index, workspaces + tasks * task_bytes + index * state_bytes,
                        workspaces + task * task_bytes};
        };
        // Each pass deals the chunks alike, so a task finds its own in its cache.
        const auto run = [&, split = split_for(count)](void (slab::*pass)(core::range) const) {
            workers.for_each(split.tasks, split.units, [&](const work_item& item) {
                const core::range own = split.part(item);
                for (std::int64_t index = own.begin / planned.chunks; index * planned.chunks < own.end; ++index)
                    (slab_at(index, item.task).*pass)({std::max<std::int64_t>(own.begin - index * planned.chunks, 0),
                                                       std::min(own.end - index * planned.chunks, planned.chunks)});
            });
        };
        for (std::int64_t index = 0; index < count; ++index)
            slab_at(index, 0).begin();
        for (int measurements = 1, left = 1; left > 0; ++measurements) {
            run(&slab::measure);
            left = 0;
            for (std::int64_t index = 0; index < count; ++index)
                left += slab_at(index, 0).finish(measurements) ? 0 : 1;
        }
        run(&slab::write);
    }
}

class primitive final : public core::primitive_for<core::group_norm> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("slabs:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const core::tensor_desc& src = largest.front().desc;
        if (src.elements() == 0)
            return 0;
        const std::int64_t channels = src.shape[1];
        const std::int64_t groups = std::min(op().groups(), channels);
        const std::int64_t chunks = core::ceil_div(src.elements() / src.shape[0] / channels, plan::least_chunk);
        // A round's states are largest if each of its sums has a slab to itself.
        const std::int64_t round = std::min(src.shape[0] * groups * chunks, plan::most_sums) * slab::state_bytes(1, 1);
        const std::int64_t state =
            slab::state_bytes(groups, std::clamp<std::int64_t>(plan::most_sums / groups, 1, chunks));
        return round + threads * (state + slab::workspace_bytes(std::max(channels, plan::widest_folded_row)));
    }

    void execute(const core::call& current) const override {
        const core::group_norm_problem problem = op().problem(current.args);
        if (problem.src.empty())
            return;
        const plan planned{problem, host_, current.on.threads()};
        if (planned.round_slabs == 0)
            share_pieces(whole_slabs{planned, host_.instructions}, planned.work_ns, current);
        else
            share_chunks(planned, host_.instructions, current);
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::group_norm

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_group_norm(operation_ptr op, const machine& host) {
    return std::make_unique<group_norm::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
