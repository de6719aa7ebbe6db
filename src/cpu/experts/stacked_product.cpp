#include "cpu/experts/stacked_product.hpp"

#include "cpu/gemm/types.hpp"

namespace primlet::cpu::experts {

stacked_product::stacked_product(const gemm::operand_types& types, const core::weights_operand& weights,
                                 const machine& host)
    : weights_(weights), gemm_(types, host), packer_(gemm_, weights, host.instructions) {
    check_depth(how(), weights.tensor().desc.shape[1]);
}

std::string stacked_product::name() const {
    const core::dims& shape = weights_.tensor().desc.shape;
    const auto at_most = [](std::int64_t size) { return size == core::dynamic ? INT64_MAX : size; };
    return gemm_.name(at_most(shape[1]), at_most(shape[2]));
}

std::int64_t stacked_product::task_bytes(std::int64_t rows, const core::dims& weights) const {
    const std::size_t bound = gemm_.scratch_bound({std::min(rows, most_block_rows), weights[2], weights[1]});
    return core::round_up(static_cast<std::int64_t>(bound), core::scratch_alignment);
}

void stacked_product::bind(const core::arguments& args, core::matmul_problem& problem) const {
    const core::dims& shape = args[weights_.tensor().id].shape;
    const core::dims result{shape[0], 1, shape[2]};
    check_depth(how(), shape[1]);
    problem.k = shape[1];
    problem.n = shape[2];
    problem.batch_count = 1;
    weights_.describe(args, result, problem);
    packer_.bind(args, result, problem);
}

gemm::plan stacked_product::plan(const row_block& block, std::int64_t groups, core::matmul_problem& problem,
                                 const gemm::row_source& source) const {
    problem.m = block.rows.size();
    gemm::select_weights({groups}, block.group, problem);
    return gemm_.make_plan(problem, source, {}, 1);
}

} // namespace primlet::cpu::experts
