// grouped_matmul, as a client of GEMM.
#include "core/ops/grouped_matmul.hpp"
#include "cpu/experts/primitives.hpp"
#include "cpu/experts/stacked_product.hpp"
#include "cpu/indices.hpp"
#include "cpu/matmul/types.hpp"

namespace primlet::cpu::experts {
namespace {

using std::int64_t;

int64_t size_of_group(const core::tensor& sizes, int64_t group) { return read_index(sizes, group * sizes.strides[0]); }

void check_sizes(const core::tensor& sizes, int64_t rows) {
    int64_t left = rows;
    for (int64_t group = 0; group < sizes.shape[0]; ++group) {
        const int64_t size = size_of_group(sizes, group);
        if (size < 0 || size > left)
            core::invalid("group_sizes[", group, "] is ", size, ", expected 0 to ", left, " for the rest of src's ",
                          rows, " rows");
        left -= size;
    }
    if (left != 0)
        core::invalid("group_sizes add up to ", rows - left, ", expected src's ", rows, " rows");
}

/// Makes every tensor but the weights start at a block.
void move_to(const row_block& block, bool has_bias, core::matmul_problem& problem) {
    for (core::matrix_stack* matrix :
         {&problem.src, &problem.dst, &problem.src_values.scales, &problem.src_values.zero_points})
        skip_rows(*matrix, block.rows.begin);
    for (int step = has_bias ? 1 : 0; step < problem.steps.size(); ++step)
        skip_rows(problem.steps[step].operand, block.rows.begin);
    if (has_bias) {
        skip_rows(problem.steps[0].operand, block.group);
        problem.steps[0].operand.row_stride = 0;
    }
}

class primitive final : public core::primitive_for<core::grouped_matmul> {
public:
    primitive(operation_ptr described, const machine& host)
        : primitive_for(std::move(described)),
          product_(matmul::checked_types(op(), op().tensors_of_one_group()), op().weights(), host) {
        matmul::check_exactness(op(), product_.how());
    }

    [[nodiscard]] std::string implementation() const override { return product_.name(); }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        return threads * product_.task_bytes(core::find(largest, PRIMLET_ARG_SRC)->shape[0],
                                             core::find(largest, PRIMLET_ARG_WEIGHTS)->shape);
    }

    void execute(const core::call& current) const override {
        const core::tensor& weights = current.args[PRIMLET_ARG_WEIGHTS];
        const core::tensor& sizes = current.args[PRIMLET_ARG_GROUP_SIZES];
        core::matmul_problem whole = op().problem(current.args);
        product_.bind(current.args, whole);
        check_sizes(sizes, whole.m);
        if (whole.m == 0 || whole.n == 0)
            return;

        executor& workers = stream::workers_of(current.on);
        const int threads = workers.threads();
        const int64_t groups = weights.shape[0];
        const int64_t task_bytes = product_.task_bytes(whole.m, weights.shape);
        std::byte* const scratch = current.scratch(task_bytes * threads);
        const bool has_bias = current.args.find(PRIMLET_ARG_BIAS) != nullptr;
        const auto multiply = [&](const slice& own) {
            core::matmul_problem problem = whole;
            move_to(own.block, has_bias, problem);
            const gemm::strided_rows src{problem.src, problem.batch, problem.k};
            gemm::run(product_.plan(own.block, groups, problem, src), own.columns, own.continues,
                      scratch + own.task * task_bytes);
        };
        for_each_wave(
            groups, [&](int64_t group) { return size_of_group(sizes, group); }, INT64_MAX,
            [&](const wave& blocks) {
                const wave_slices slices{blocks, {weights.type, whole.k, whole.n}, threads};
                if (current.plan != nullptr && blocks.rows.begin == 0)
                    *current.plan = core::text("tasks=", slices.tasks(), " slices=", slices.units());
                slices.for_each(workers, multiply);
            });
    }

    [[nodiscard]] std::size_t packed_size(const core::packed_weights& packed) const override {
        return product_.packer().packed_size(packed);
    }

    void pack(core::stream& on, const core::arguments& args, core::packed_weights& packed) const override {
        product_.packer().pack(stream::workers_of(on), args, packed);
    }

    void unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const override {
        product_.packer().unpack(stream::workers_of(on), packed, args);
    }

private:
    stacked_product product_;
};

} // namespace

std::unique_ptr<core::primitive> make_grouped(operation_ptr op, const machine& host) {
    return std::make_unique<primitive>(std::move(op), host);
}

} // namespace primlet::cpu::experts
