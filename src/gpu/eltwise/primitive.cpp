// eltwise, binary and gated_activation.
#include "gpu/primitive.hpp"

#include "core/ops/eltwise.hpp"
#include "gpu/eltwise/launch.hpp"
#include "gpu/map/plan.hpp"

namespace primlet::gpu {
namespace {

class eltwise final : public device_primitive<core::eltwise> {
public:
    using device_primitive::device_primitive;

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const core::eltwise_problem problem = op().problem(current.args);
        const auto& [x, y, dst] = problem.tensors;
        if (dst->empty())
            return;
        const map_part whole{{x, problem.has_y ? y : nullptr, dst}, problem.axes};
        whole.for_each_launch(device(), [&](const map_launch& planned) {
            if (current.plan != nullptr && current.plan->empty())
                *current.plan =
                    core::text("blocks=", planned.blocks, " pack=", planned.shape.pack, " turns=", planned.shape.turns);
            launch_eltwise(queue, planned, problem.function);
        });
    }
};

} // namespace

std::unique_ptr<core::primitive> make_eltwise(operation_ptr op, const machine& device) {
    return std::make_unique<eltwise>(std::move(op), device, "map");
}

} // namespace primlet::gpu
