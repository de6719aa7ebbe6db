#include "cpu/primitive.hpp"

#include "cpu/attention/checks.hpp"
#include "cpu/attention/drivers.hpp"
#include "cpu/attention/padding.hpp"

namespace primlet::cpu::attention {
namespace {

class primitive final : public core::primitive_for<core::attention> {
public:
    primitive(operation_ptr described, const machine& host)
        : primitive_for(std::move(described)), host_(host), tools_(host, op()) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("fused:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const core::dims& query = core::find(largest, PRIMLET_ARG_QUERY)->shape;
        // Unless the key heads are fixed, one of them may serve all heads.
        const std::int64_t key_heads = core::find(op().parameters(), PRIMLET_ARG_KEY)->shape[1];
        const head_sizes sizes{query[1] / std::max<std::int64_t>(key_heads, 1), query.back(),
                               core::find(largest, PRIMLET_ARG_VALUE)->shape.back()};
        core::check_head_sizes(sizes.size, sizes.value_size);
        // A task keeps fewer than key_block copies of each row, so the sums below cannot overflow if this does not.
        core::check_size({PRIMLET_ARG_SCRATCH},
                         {{PRIMLET_F32}, {threads, sizes.rows, key_block, sizes.size + sizes.value_size + key_block}});
        return std::max(many_queries::most_floats(tools_, sizes, threads), few_queries::most_floats(sizes, threads)) *
                   sizeof(float) +
               (core::find(largest, PRIMLET_ARG_MASK) != nullptr ? mask_map::most_bytes : 0);
    }

    void execute(const core::call& current) const override {
        const core::attention_problem problem = op().problem(current.args);
        check_ranges(problem);
        if (current.args[problem.log_sum_exp ? PRIMLET_ARG_LOG_SUM_EXP : PRIMLET_ARG_DST].empty())
            return;

        executor& workers = stream::workers_of(current.on);
        mask_map mask{problem};
        const job work{problem, tools_, mask};
        const many_queries many{work, host_.layout.l2_bytes, workers.threads()};
        const few_queries few{work, host_, workers.threads()};
        const std::int64_t floats =
            std::max(many.has_work() ? many.scratch_floats() : 0, few.has_work() ? few.scratch_floats() : 0);
        std::byte* const scratch = current.scratch(mask.bytes() + floats * sizeof(float));
        if (current.plan != nullptr)
            *current.plan = many.has_work() ? many.describe() : few.describe();
        clear_padding(problem, tools_, workers);
        mask.fill(workers, scratch);
        auto* const workspaces = reinterpret_cast<float*>(scratch + mask.bytes());
        if (many.has_work())
            many.run(workers, workspaces);
        if (few.has_work())
            few.run(workers, workspaces);
    }

private:
    machine host_;
    toolkit tools_;
};

} // namespace
} // namespace primlet::cpu::attention

std::unique_ptr<primlet::core::primitive> primlet::cpu::make_attention(operation_ptr op, const machine& host) {
    return std::make_unique<attention::primitive>(std::move(op), host);
}
