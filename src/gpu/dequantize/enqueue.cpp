#include "gpu/dequantize/enqueue.hpp"

#include "gpu/addressing.hpp"
#include "gpu/dequantize/launch.hpp"

namespace primlet::gpu {
namespace {

using place_axes = core::shared_axes<dequantize_args::roles>;

/// `elements` has the strides of src and dst, and its innermost axis is that of the blocks. `places` has any other
/// axes.
void decode_runs(dequantize_args args, const core::tensor& src, const core::tensor& dst, core::shared_axes<2> elements,
                 place_axes places, native_stream queue) {
    if (dst.empty())
        return;
    const core::shared_axis<2> along = elements.take_innermost();
    for (int axis = 0; axis < elements.size(); ++axis)
        places.push_back({elements[axis].size, {elements[axis].strides[0], elements[axis].strides[1], 0}});
    places.push_back({along.size / dequantize_run, {dequantize_run, along.strides[1] * dequantize_run, 0}});
    places.sort_by(dequantize_args::dst);

    args.tensors[dequantize_args::src] = pointer_to(&src);
    args.tensors[dequantize_args::dst] = pointer_to(&dst);
    args.block_bits = std::countr_zero(static_cast<unsigned>(src.type.block_elements()));
    args.block_bytes = src.type.block_bytes();
    args.runs = places.elements();
    args.places = for_device(places);
    args.dst_stride = along.strides[1];
    args.aligned = args.dst_stride == 1 && is_aligned(dst.data, dst.type.bytes(), dequantize_run) &&
                   steps_by(vector_bytes / dst.type.bytes(), args.places, dequantize_args::dst);
    launch_dequantize(queue, args);
}

} // namespace

void enqueue_dequantize(const core::reorder_problem& problem, native_stream queue) {
    decode_runs({}, *problem.tensors[core::reorder_problem::src], *problem.tensors[core::reorder_problem::dst],
                problem.axes_of_src_and_dst(), {}, queue);
}

void enqueue_dequantize(const core::gather_problem& problem, fault bad_index, native_stream queue) {
    dequantize_args args{};
    args.tensors[dequantize_args::indices] = pointer_to(&problem.indices);
    args.rows = problem.table.shape[0];
    args.row_stride = problem.table.strides[0];
    args.bad_index = bad_index;
    place_axes picks;
    for (int axis = 0; axis < problem.picks.size(); ++axis) {
        const auto& [indices, dst] = problem.picks[axis].strides;
        picks.push_back({problem.picks[axis].size, {0, dst, indices}});
    }
    decode_runs(args, problem.table, problem.dst, problem.row, picks, queue);
}

} // namespace primlet::gpu
