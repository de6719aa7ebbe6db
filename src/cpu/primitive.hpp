// What the CPU's primitives are made from.
#pragma once

#include "core/backend.hpp"
#include "cpu/runtime/executor.hpp"
#include "cpu/runtime/machine.hpp"

#include <primlet/names.hpp>

#include <cstring>

namespace primlet::cpu {

class stream final : public core::stream {
public:
    stream(std::shared_ptr<const core::engine> owner, const primlet_stream_desc& desc, const thread_budget& budget)
        : core::stream(std::move(owner)), workers_(desc, budget) {}

    [[nodiscard]] int threads() const override { return workers_.threads(); }
    void wait() override {}
    void copy(void* to, const void* from, std::size_t bytes) override { std::memmove(to, from, bytes); }

    /// The API layer has checked that the stream is a CPU's.
    static executor& workers_of(core::stream& on) { return static_cast<stream&>(on).workers_; }

private:
    executor workers_;
};

/// Shares work.pieces() between tasks, which call work.run(some of them, work.workspace_bytes() of their own).
template <class Work>
void share_pieces(const Work& work, double work_ns, const core::call& current) {
    executor& workers = stream::workers_of(current.on);
    const work_split split{work_ns, work.pieces(), workers.threads()};
    const std::int64_t task_bytes = work.workspace_bytes();
    std::byte* const scratch = current.scratch(task_bytes * split.tasks);
    if (current.plan != nullptr)
        *current.plan = core::text("tasks=", split.tasks, ' ', work.describe());
    workers.for_each(split.tasks, split.units,
                     [&](const work_item& item) { work.run(split.part(item), scratch + item.task * task_bytes); });
}

using operation_ptr = std::unique_ptr<const core::operation>;

/// Refuses types that the CPU does not support.
std::unique_ptr<core::primitive> make_primitive(operation_ptr op, const machine& host);

// Each family of operations defines its function, such as make_rope, in its folder beside this file.
#define PRIMLET_DECLARE(constant, name, family)                                                                        \
    std::unique_ptr<core::primitive> make_##family(operation_ptr op, const machine& host);
PRIMLET_FOR_EACH_OP(PRIMLET_DECLARE)
#undef PRIMLET_DECLARE

} // namespace primlet::cpu
