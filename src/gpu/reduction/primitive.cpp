#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/reduction.hpp"
#include "gpu/addressing.hpp"
#include "gpu/reduction/launch.hpp"
#include "gpu/reduction/plan.hpp"

namespace primlet::gpu {
namespace {

using problem_type = core::reduction_problem;

/// An extreme is exact in its source's precision.
core::data_type partial_type(const problem_type& problem) {
    const bool picks = problem.algorithm == PRIMLET_REDUCE_MAX || problem.algorithm == PRIMLET_REDUCE_MIN;
    return {problem.src_type == PRIMLET_F64 || (problem.dst_type == PRIMLET_F64 && !picks) ? PRIMLET_F64 : PRIMLET_F32};
}

/// Whether its sums may leave the range of their type. Those of magnitudes then do so for good.
bool repairs(const problem_type& problem) {
    const primlet_reduction algorithm = problem.algorithm;
    const bool sums = algorithm <= PRIMLET_REDUCE_MEAN || algorithm == PRIMLET_REDUCE_L2 ||
                      algorithm == PRIMLET_REDUCE_SUM_OF_SQUARES;
    return sums && problem.src_type != PRIMLET_F16 &&
           (problem.src_type == PRIMLET_F64 || partial_type(problem) != PRIMLET_F64);
}

/// What a leaf leaves beside its value: an index, an exponent or a rescaled sum.
int extra_bytes(const problem_type& problem) {
    return problem.finds_index() || problem.algorithm == PRIMLET_REDUCE_PRODUCT ? 8
           : repairs(problem)                                                   ? partial_type(problem).bytes()
                                                                                : 0;
}

reduction_shape shape_of(const problem_type& problem) {
    const int inner = problem.reduced.size() - 1;
    const std::int64_t stride = inner < 0 ? 0 : std::abs(problem.reduced[inner].strides[0]);
    return {problem.reduced.elements(), problem.src_type.bytes(), stride == 1 ? 0 : std::max<std::int64_t>(stride, 1),
            partial_type(problem).bytes() + extra_bytes(problem),
            problem.finds_index() && stride > 1 ? std::max<std::int64_t>(problem.kept.elements() / stride, 1) : 1};
}

reduction_args args_for(problem_type problem, const reduction_plan& plan) {
    const core::shared_axis<2> columns = problem.kept.take_innermost();
    reduction_args args{};
    args.src = {const_cast<std::byte*>(problem.src), problem.src_type.id};
    args.dst = {problem.dst, problem.dst_type.id};
    args.reduced = for_device(problem.reduced);
    args.length = args.mean_count = problem.reduced.elements();
    args.kept = for_device(problem.kept);
    args.rows = problem.kept.elements();
    args.columns = columns.size;
    std::ranges::copy(columns.strides, args.column_strides);
    args.shape = plan.shape;
    args.groups = plan.shape.groups();
    args.leaf_length = plan.leaf_length;
    args.leaves = plan.leaves;
    args.algorithm = problem.algorithm;
    args.aligned =
        is_aligned(problem.src, problem.src_type.bytes(), plan.pack) && steps_by(plan.pack, args.kept, 0) &&
        (plan.down_columns
             ? columns.strides[0] == 1 && columns.size % plan.pack == 0 && steps_by(plan.pack, args.reduced, 0)
             : columns.strides[0] % plan.pack == 0 && runs_in_packs(plan.pack, args.reduced, 0));
    const bool dst_has_packs = problem.dst_type != PRIMLET_F64 && columns.strides[1] == 1 &&
                               steps_by(plan.pack, args.kept, 1) &&
                               is_aligned(problem.dst, problem.dst_type.bytes(), plan.pack);
    args.writes_packs = args.aligned && (plan.leaves > 1 || dst_has_packs);
    if (args.rows == 1 && columns.strides[0] == args.length &&
        is_aligned(problem.src, problem.src_type.bytes(), plan.pack))
        args.staged_rows = plan.staged_rows;
    return args;
}

/// The reduction of the leaves' results.
problem_type second_pass(const problem_type& first, const reduction_plan& plan, const std::byte* partials) {
    problem_type second{first.algorithm, partial_type(first), first.dst_type, partials, first.dst, {}, {}};
    const std::int64_t outputs = first.kept.elements();
    second.reduced.push_back({plan.leaves, {plan.down_columns ? outputs : 1}});
    std::int64_t stride = outputs * (plan.down_columns ? 1 : plan.leaves);
    for (int axis = 0; axis < first.kept.size(); ++axis)
        second.kept.push_back({first.kept[axis].size, {stride /= first.kept[axis].size, first.kept[axis].strides[1]}});
    second.kept.merge();
    return second;
}

class reduction final : public device_primitive<core::reduction> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        return core::find(largest, PRIMLET_ARG_SRC)->bytes() / reduction_plan::scratch_share + vector_bytes;
    }

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const problem_type problem = op().problem(current.args);
        const std::int64_t outputs = problem.kept.elements();
        if (outputs == 0)
            return;
        const reduction_shape shape = shape_of(problem);
        const reduction_plan plan{shape, device()};
        reduction_args args = args_for(problem, plan);
        const std::int64_t partials = plan.leaves > 1 ? outputs * plan.leaves : 0;
        const std::int64_t value_bytes = core::round_up(partials * partial_type(problem).bytes(), vector_bytes);
        std::byte* const scratch = current.scratch(value_bytes + partials * extra_bytes(problem));
        args.partial_values = scratch;
        args.partial_indices = reinterpret_cast<std::int64_t*>(scratch + value_bytes);
        args.rescaled_values = scratch + value_bytes;
        args.repairs = repairs(problem);

        args.early_blocks = device().early_blocks(reduction_threads);
        const std::int64_t blocks = plan.blocks(args.rows, args.columns);
        if (current.plan != nullptr)
            *current.plan = core::text("leaf=", plan.down_columns ? "columns" : "rows", " blocks=", blocks,
                                       " members=", plan.shape.members, " across=", plan.shape.across,
                                       " pack=", args.aligned ? plan.pack : 1, " leaves=", plan.leaves);
        launch_reduction(queue, args, plan.down_columns, partial_type(problem) == PRIMLET_F64, blocks);
        if (plan.leaves == 1)
            return;

        // This pass sums in f64, so that one leaf may be of any length.
        const problem_type rest = second_pass(problem, plan, scratch);
        const reduction_plan rest_plan{{plan.leaves, rest.src_type.bytes(), shape.width, 0}, device()};
        reduction_args rest_args = args_for(rest, rest_plan);
        rest_args.takes_partials = true;
        rest_args.mean_count = args.mean_count;
        rest_args.partial_indices = args.partial_indices;
        rest_args.rescaled_values = args.rescaled_values;
        rest_args.repairs = args.repairs;
        launch_reduction(queue, rest_args, rest_plan.down_columns, true,
                         rest_plan.blocks(rest_args.rows, rest_args.columns));
    }
};

} // namespace

std::unique_ptr<core::primitive> make_reduction(operation_ptr op, const machine& device) {
    return std::make_unique<reduction>(std::move(op), device, "leaves");
}

} // namespace primlet::gpu
