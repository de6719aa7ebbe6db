#include "gpu/primitive.hpp"

#include "core/ops/softmax.hpp"
#include "gpu/softmax/launch.hpp"
#include "gpu/softmax/plan.hpp"

namespace primlet::gpu {
namespace {

std::int64_t statistic_bytes(core::data_type type) { return type == PRIMLET_F64 ? 16 : 8; }

std::int64_t scratch_per_row(const softmax_plan& plan, core::data_type type) {
    return plan.pieces == 1 ? 0 : (plan.pieces + (plan.merges_apart() ? 1 : 0)) * statistic_bytes(type);
}

softmax_args args_for(const core::softmax_problem& problem, const softmax_plan& plan) {
    softmax_args args{};
    args.rows = for_device(problem.rows);
    args.row_count = problem.rows.elements();
    args.length = problem.along.size;
    args.pieces = plan.pieces;
    args.turns = plan.turns;
    args.early_blocks = plan.early_blocks;
    args.rows_ahead = plan.rows_ahead;
    args.shape = plan.shape;
    args.algorithm = problem.algorithm;
    args.aligned = args.rows_agree = args.has_one_type = true;
    for (int role = 0; role < 3; ++role) {
        const core::tensor& tensor = *problem.tensors[role];
        args.tensors[role] = {tensor.data, tensor.type.id};
        args.strides[role] = problem.along.strides[role];
        args.has_one_type &= tensor.type == problem.tensors[0]->type;
        args.aligned &= args.strides[role] == 1 && is_aligned(tensor.data, tensor.type.bytes(), plan.pack) &&
                        steps_by(plan.pack, args.rows, role);
        const std::uintptr_t apart =
            reinterpret_cast<std::uintptr_t>(tensor.data) - reinterpret_cast<std::uintptr_t>(problem.tensors[0]->data);
        const std::int64_t drift = (args.rows.strides[0][role] - args.rows.strides[0][0]) * tensor.type.bytes();
        args.rows_agree &= apart % vector_bytes == 0 && drift % vector_bytes == 0;
    }
    const core::tensor& output = *problem.tensors[core::softmax_problem::output];
    const int per_sector = sector_bytes / output.type.bytes();
    const auto first =
        static_cast<int>(reinterpret_cast<std::uintptr_t>(output.data) % sector_bytes / output.type.bytes());
    const bool straddles = plan.shape.across == 32 && args.rows.rank == 1 && args.rows.strides[0][2] == 1 &&
                           (first | args.strides[2] % per_sector) != 0;
    args.sector_elements = straddles ? per_sector : 1;
    args.first_in_sector = first;
    return args;
}

std::string describe(const softmax_plan& plan, const softmax_args& args) {
    if (args.short_rows.held != 0)
        return core::text("short_rows held=", args.short_rows.held, " staged=", args.short_rows.stages ? 1 : 0);
    return core::text("threads=", plan.shape.threads, " members=", plan.shape.members, " across=", plan.shape.across,
                      " held=", plan.held, " pack=", args.aligned ? plan.pack : 1, " turns=", plan.turns,
                      " pieces=", plan.pieces);
}

class softmax final : public device_primitive<core::softmax> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        const core::tensor_desc& input = largest.front().desc;
        const std::int64_t length = input.shape[op().axis()];
        if (input.elements() == 0)
            return 0;
        const softmax_plan most_strided{length, INT32_MAX, input.type.bytes(), op().id() != PRIMLET_OP_SOFTMAX,
                                        device()};
        return input.elements() / length * scratch_per_row(most_strided, input.type);
    }

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const core::softmax_problem problem = op().problem(current.args);
        const core::tensor& input = *problem.tensors.front();
        if (input.empty())
            return;
        const softmax_plan plan{problem.along.size, problem.along.strides.front(), input.type.bytes(), problem.backward,
                                device()};
        softmax_args args = args_for(problem, plan);
        args.short_rows = plan.short_rows(args, input.type.bytes(), device());
        std::byte* const scratch = current.scratch(args.row_count * scratch_per_row(plan, input.type));
        if (current.plan != nullptr)
            *current.plan = describe(plan, args);
        args.statistics = scratch;
        if (plan.merges_apart())
            args.merged = scratch + args.row_count * plan.pieces * statistic_bytes(input.type);
        launch_softmax(queue, args, plan.pack, plan.held, problem.backward);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_softmax(operation_ptr op, const machine& device) {
    return std::make_unique<softmax>(std::move(op), device, "persistent");
}

} // namespace primlet::gpu
