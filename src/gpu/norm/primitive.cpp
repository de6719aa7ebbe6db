// The driver of layer_norm and rms_norm.
#include "gpu/primitive.hpp"

#include "core/ops/norm.hpp"
#include "gpu/norm/plan.hpp"

namespace primlet::gpu {
namespace {

/// `sum` is left out, since passing it must not change a bit of dst.
int widest_bytes(const core::norm_problem& problem) {
    int widest = 0;
    for (const int role : {norm_args::src, norm_args::residual, norm_args::dst})
        if (const core::tensor* const tensor = problem.tensors[role])
            widest = std::max(widest, tensor->type.bytes());
    return widest;
}

void add_tensors(const core::norm_problem& problem, norm_args& args) {
    args.aligned = args.has_one_type = true;
    for (int role = 0; role < norm_args::roles; ++role) {
        const bool has_rows = role < norm_args::scale;
        const core::tensor* const tensor = has_rows                   ? problem.tensors[role]
                                           : role == norm_args::scale ? problem.scale
                                                                      : problem.shift;
        if (tensor == nullptr)
            continue;
        args.tensors[role] = pointer_to(tensor);
        args.strides[role] = has_rows ? problem.along.strides[role] : tensor->strides[0];
        args.aligned &= args.strides[role] == 1 && is_aligned(tensor->data, tensor->type.bytes(), args.pack) &&
                        (!has_rows || steps_by(args.pack, args.rows, role));
        args.has_one_type &= !has_rows || tensor->type == args.tensors[norm_args::src].type;
    }
}

norm_args args_for(const core::norm_problem& problem, const machine& device) {
    const norm_plan plan{problem.along.size, widest_bytes(problem), device};
    norm_args args{};
    args.rows = for_device(problem.rows);
    args.row_count = problem.rows.elements();
    args.length = problem.along.size;
    args.centres = problem.centres;
    args.epsilon = problem.epsilon;
    args.rounded_epsilon = static_cast<float>(problem.epsilon);
    args.share = 1 / static_cast<float>(args.length);
    args.pack = plan.pack;
    args.members = plan.members;
    args.pieces = plan.pieces;
    add_tensors(problem, args);
    args.split = args.aligned ? plan.split_for(args.row_count, device) : 1;
    args.shape = plan.shape_for(args.row_count > 1 ? args.strides[norm_args::src] : 1, args.split, device);
    args.early_blocks = device.early_blocks(args.shape.threads);
    return args;
}

std::size_t scratch_for(std::int64_t rows, std::int64_t pieces) {
    return pieces == 1 ? 0 : rows * pieces * sizeof(norm_statistic);
}

class norm final : public device_primitive<core::norm> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        const core::tensor_desc& src = largest.front().desc;
        if (src.elements() == 0)
            return 0;
        // With the widest elements, no shorter row has more pieces.
        return scratch_for(src.elements() / src.shape.back(), norm_plan{src.shape.back(), 4, device()}.pieces);
    }

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const core::norm_problem problem = op().problem(current.args);
        if (problem.tensors[core::norm_problem::src]->empty())
            return;
        norm_args args = args_for(problem, device());
        args.statistics = reinterpret_cast<norm_statistic*>(current.scratch(scratch_for(args.row_count, args.pieces)));
        if (current.plan != nullptr)
            *current.plan = core::text("threads=", args.shape.threads, " members=", args.members, " split=", args.split,
                                       " across=", args.shape.across, " pack=", args.aligned ? args.pack : 1,
                                       " pieces=", args.pieces);
        launch_norm(queue, args);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_norm(operation_ptr op, const machine& device) {
    return std::make_unique<norm>(std::move(op), device, "rows");
}

} // namespace primlet::gpu
