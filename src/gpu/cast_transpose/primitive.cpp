#include "gpu/primitive.hpp"

#include "core/ops/cast_transpose.hpp"
#include "gpu/addressing.hpp"
#include "gpu/cast_transpose/launch.hpp"
#include "gpu/cast_transpose/plan.hpp"

namespace primlet::gpu {
namespace {

cast_matrix matrix_of(const core::tensor* tensor, bool swaps_axes) {
    if (tensor == nullptr)
        return {};
    return {tensor->data, tensor->strides[swaps_axes ? 1 : 0], tensor->strides[swaps_axes ? 0 : 1]};
}

cast_args args_for(const core::cast_transpose_problem& problem) {
    const core::tensor& src = *problem.src;
    const bool turned = src.strides[0] == 1 && src.strides[1] != 1; // Read along memory.
    cast_args args{src.type.id,
                   matrix_of(&src, turned),
                   matrix_of(problem.dst, turned),
                   matrix_of(problem.dst_transposed, !turned),
                   src.empty() ? 0 : src.shape[turned ? 1 : 0],
                   src.empty() ? 0 : src.shape[turned ? 0 : 1],
                   problem.scale,
                   problem.amax,
                   problem.scale_inverse,
                   core::fp8_format_of(problem.fp8.id),
                   problem.saturate};
    if (args.straight.row_stride == 1 || args.crossed.column_stride == 1)
        std::swap(args.straight, args.crossed);
    return args;
}

bool is_aligned(const cast_args& args, int element_bytes) {
    const auto has_packs = [](const std::byte* data, std::int64_t step, std::int64_t stride, int bytes, int count) {
        return data == nullptr || (step == 1 && stride % count == 0 && gpu::is_aligned(data, bytes, count));
    };
    return args.columns % cast_row_pack == 0 && args.rows % cast_column_pack == 0 &&
           has_packs(args.src.data, args.src.column_stride, args.src.row_stride, element_bytes, cast_row_pack) &&
           has_packs(args.straight.data, args.straight.column_stride, args.straight.row_stride, 1, cast_row_pack) &&
           has_packs(args.crossed.data, args.crossed.row_stride, args.crossed.column_stride, 1, cast_column_pack);
}

class cast_transpose final : public device_primitive<core::cast_transpose> {
public:
    using device_primitive::device_primitive;

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const core::cast_transpose_problem problem = op().problem(current.args);
        const cast_args args = args_for(problem);
        const bool aligned = is_aligned(args, problem.src->type.bytes());
        const cast_plan plan{args.rows, args.columns, problem.adapts_tiles, device(), aligned};
        if (!problem.src->empty() && 2 * std::min(args.rows, args.columns) < plan.side) {
            const narrow_tiles tiles = plan_narrow(args.rows, args.columns, plan.side);
            if (current.plan != nullptr)
                *current.plan = core::text("blocks=", tiles.count, " tile=", tiles.rows, 'x', tiles.columns);
            return launch_cast(queue, args, tiles);
        }
        if (current.plan != nullptr)
            *current.plan = core::text("blocks=", plan.blocks, " tile=", plan.side, 'x', plan.side,
                                       " aligned=", aligned ? "true" : "false");
        // An empty matrix still has its scalars.
        launch_cast(queue, args, aligned, plan.side, std::max<std::int64_t>(plan.blocks, 1));
    }
};

} // namespace

std::unique_ptr<core::primitive> make_cast_transpose(operation_ptr op, const machine& device) {
    return std::make_unique<cast_transpose>(std::move(op), device, "tiled");
}

} // namespace primlet::gpu
