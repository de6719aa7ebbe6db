#include "core/ops/grouped_matmul.hpp"
#include "gpu/addressing.hpp"
#include "gpu/experts/blocks.hpp"
#include "gpu/weights/few_rows.hpp"
#include "gpu/weights/packer.hpp"
#include "gpu/weights/product.hpp"

#include <utility>

namespace primlet::gpu {
namespace {

using std::int64_t;

class grouped_matmul final : public packing_primitive<core::grouped_matmul> {
public:
    using packing_primitive::packing_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        const core::dims& src = core::find(largest, PRIMLET_ARG_SRC)->shape;
        return rounded_bytes(src[0], src[1]) + src[0] * sizeof(row_block);
    }

private:
    [[nodiscard]] const core::weights_operand& weights_in(primlet_slot /*slot*/) const override {
        return op().weights();
    }

    [[nodiscard]] std::size_t rounded_bytes(int64_t m, int64_t k) const {
        return op().quantize_src() != 0 ? m * scratch_pitch(k) * sizeof(float) : 0;
    }

    void enqueue(const core::call& current, native_stream queue) const override {
        core::matmul_problem problem = op().problem(current.args);
        const weights_view weights = packer_of(PRIMLET_ARG_WEIGHTS).view_of_stack(current);
        const core::tensor& sizes = current.args[PRIMLET_ARG_GROUP_SIZES];
        if (current.args[PRIMLET_ARG_DST].empty())
            return;
        problem.weights_values.scales = {};
        if (current.args.find(PRIMLET_ARG_BIAS) != nullptr) { // Its rows are those of the groups.
            core::matrix_stack& bias = problem.steps[0].operand;
            bias.batch_strides = {std::exchange(bias.row_stride, 0)};
        }
        const epilogue ending = epilogue_of(problem);

        const bool rounds = op().quantize_src() != 0;
        const few_rows_product product{device(), weights, rounds ? PRIMLET_F32 : problem.src.type.id,
                                       rounds ? PRIMLET_MATH_STRICT : op().math()};
        block_list list = plan_blocks(problem.m, sizes.shape[0], problem.m, product.most_rows());
        const std::size_t before_list = rounded_bytes(problem.m, problem.k);
        std::byte* const scratch = current.scratch(before_list + list.count * sizeof(row_block));
        list.entries = reinterpret_cast<row_block*>(scratch + before_list);

        strided_matrices src = matrices_from(problem, problem.src);
        if (rounds) {
            const strided_matrices given = std::exchange(src, scratch_rows(scratch, PRIMLET_F32, problem.k));
            launch_convert(queue, {given, src, problem.m, problem.k, op().quantize_src()});
        }
        launch_list_groups(queue, {pointer_to(&sizes), sizes.strides[0], sizes.shape[0], problem.m, problem.n,
                                   ending.dst, list, fault_in(current, PRIMLET_ARG_GROUP_SIZES)});
        const int64_t busy = std::clamp<int64_t>(sizes.shape[0], 1, experts_tuning::busy_groups);
        product.enqueue(queue, listed_blocks(list), busy, src, ending, current.plan);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_grouped_matmul(operation_ptr op, const machine& device) {
    check_few_rows_types(static_cast<const core::matmul&>(*op));
    return std::make_unique<grouped_matmul>(std::move(op), device, "few_rows");
}

} // namespace primlet::gpu
