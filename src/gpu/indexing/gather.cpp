// The gather driver.
#include "gpu/primitive.hpp"

#include "core/ops/gather.hpp"
#include "gpu/addressing.hpp"
#include "gpu/dequantize/enqueue.hpp"
#include "gpu/indexing/plan.hpp"

namespace primlet::gpu {
namespace {

class gather final : public device_primitive<core::gather> {
public:
    using device_primitive::device_primitive;

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const core::gather_problem problem = op().problem(current.args);
        if (problem.indices.empty())
            return;
        if (problem.table.type.has_blocks())
            return enqueue_dequantize(problem, fault_in(current, PRIMLET_ARG_INDICES), queue);
        indexing_args args{};
        args.tensors[indexing_args::from] = pointer_to(&problem.table);
        args.tensors[indexing_args::to] = pointer_to(&problem.dst);
        args.indices = pointer_to(&problem.indices);
        args.picks = for_device(problem.picks);
        args.pick_count = problem.picks.elements();
        args.slot_count = problem.table.shape[0];
        args.slots = {1, {args.slot_count}, {{args.slot_count > 1 ? problem.table.strides[0] : 0}}};
        args.bad_index = fault_in(current, PRIMLET_ARG_INDICES);

        core::shared_axes<3> vectors;
        for (int axis = 0; axis < problem.row.size(); ++axis)
            vectors.push_back({problem.row[axis].size, {problem.row[axis].strides[0], problem.row[axis].strides[1]}});
        const core::shared_axis<3> columns = vectors.take_innermost();
        plan_rows(args, vectors, columns, false, device());
        if (current.plan != nullptr)
            *current.plan = describe(args);
        launch_gather(queue, args);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_gather(operation_ptr op, const machine& device) {
    return std::make_unique<gather>(std::move(op), device, "rows");
}

} // namespace primlet::gpu
