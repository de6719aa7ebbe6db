// matmul, as a client of GEMM.
#include "cpu/primitive.hpp"

#include "cpu/gemm/packer.hpp"
#include "cpu/matmul/types.hpp"

namespace primlet::cpu::matmul {
namespace {

class primitive final : public core::primitive_for<core::matmul> {
public:
    primitive(operation_ptr described, const machine& host)
        : primitive_for(std::move(described)), gemm_(checked_types(op()), host),
          packer_(gemm_, op().weights(), host.instructions) {
        const core::tensor_desc& weights = *core::find(op().parameters(), PRIMLET_ARG_WEIGHTS);
        check_exactness(op(), gemm_.how());
        check_depth(gemm_.how(), core::find(op().parameters(), PRIMLET_ARG_SRC)->shape.back());
        check_depth(gemm_.how(), weights.shape[weights.rank() - 2]);
    }

    [[nodiscard]] std::string implementation() const override {
        const core::dims& weights = core::find(op().parameters(), PRIMLET_ARG_WEIGHTS)->shape;
        const auto at_most = [](std::int64_t size) { return size == core::dynamic ? INT64_MAX : size; };
        return gemm_.name(at_most(weights[weights.size() - 2]), at_most(weights.back()));
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const core::dims& src = core::find(largest, PRIMLET_ARG_SRC)->shape;
        const core::dims& weights = core::find(largest, PRIMLET_ARG_WEIGHTS)->shape;
        // Where the weights repeat along a batch axis, it joins the rows, even if only the weights have it.
        const auto size_of = [](const core::dims& shape, int from_end) {
            return from_end <= shape.size() ? std::min<std::int64_t>(shape[shape.size() - from_end], INT32_MAX) : 1;
        };
        std::int64_t rows = size_of(src, 2);
        for (int from_end = 3; from_end <= PRIMLET_MAX_RANK; ++from_end)
            rows =
                std::min<std::int64_t>(rows * std::max(size_of(src, from_end), size_of(weights, from_end)), INT32_MAX);
        return gemm_.scratch_bound({rows, weights.back(), src.back()}) * threads;
    }

    void execute(const core::call& current) const override {
        core::matmul_problem problem = op().problem(current.args);
        packer_.bind(current.args, current.args[PRIMLET_ARG_DST].shape, problem);
        problem.fold_batches();
        check_depth(gemm_.how(), problem.k);
        if (problem.batch_count == 0 || problem.m == 0 || problem.n == 0)
            return;
        if (gemm_.prefers_transposed(problem))
            problem.transpose();

        executor& workers = stream::workers_of(current.on);
        const gemm::strided_rows src{problem.src, problem.batch, problem.k};
        const gemm::plan plan = gemm_.make_plan(problem, src, op().schedule(), workers.threads());
        std::byte* const scratch = current.scratch(plan.scratch_bytes());
        if (current.plan != nullptr)
            *current.plan = plan.describe();
        gemm::run(plan, workers, scratch);
    }

    [[nodiscard]] std::size_t packed_size(const core::packed_weights& packed) const override {
        return packer_.packed_size(packed);
    }

    void pack(core::stream& on, const core::arguments& args, core::packed_weights& packed) const override {
        packer_.pack(stream::workers_of(on), args, packed);
    }

    void unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const override {
        packer_.unpack(stream::workers_of(on), packed, args);
    }

private:
    gemm::multiplier gemm_;
    gemm::packer packer_;
};

} // namespace
} // namespace primlet::cpu::matmul

std::unique_ptr<primlet::core::primitive> primlet::cpu::make_matmul(operation_ptr op, const machine& host) {
    return std::make_unique<matmul::primitive>(std::move(op), host);
}
