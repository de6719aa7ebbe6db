#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "gpu/addressing.hpp"
#include "gpu/dequantize/enqueue.hpp"
#include "gpu/platform/runtime.hpp"
#include "gpu/reorder/box_plan.hpp"
#include "gpu/reorder/launch.hpp"
#include "gpu/reorder/tuning.hpp"

namespace primlet::gpu {
namespace {

using problem_type = core::reorder_problem;
using axis_type = core::shared_axis<problem_type::roles>;
constexpr int src = problem_type::src;
constexpr int dst = problem_type::dst;

void add_axis(reorder_args& args, const axis_type& axis) {
    for (int role = 0; role < problem_type::roles; ++role)
        args.tensors[role].along[args.rank] = {axis.strides[role], std::max<std::int64_t>(axis.groups[role], 1)};
    args.sizes[args.rank++] = axis.size;
}

bool has_packs_along(const reorder_tensor& tensor, int rank, int dense_axis) {
    for (int axis = 0; axis < rank; ++axis)
        if (axis == dense_axis ? tensor.along[axis].stride != 1 : tensor.along[axis].stride % reorder_pack != 0)
            return false;
    return is_aligned(tensor.elements.data, tensor.elements.bytes, reorder_pack);
}

reorder_elements elements_of(const problem_type& problem, int role) {
    const core::tensor& given = *problem.tensors[role];
    return {given.data, given.type.id, given.type.bytes(), core::fp8_format_of(given.type.id), problem.saturate};
}

struct tiling {
    tiling(const problem_type& problem, const core::reorder_matrices& matrices) {
        const auto& [outer, columns, rows, transposes] = matrices;
        args.transposes = transposes;
        for (int axis = 0; axis < outer.size(); ++axis)
            add_axis(args, outer[axis]);
        add_axis(args, rows);
        add_axis(args, columns);

        // A transposing tile is square unless the matrix is narrow.
        const auto side_for = [](std::int64_t size, int most) {
            return std::max(power_of_two_for(size, most), reorder_pack);
        };
        tile_columns =
            side_for(columns.size, reorder_tile_elements /
                                       (transposes ? side_for(rows.size, reorder_tuning::most_transposed_rows) : 1));
        tile_rows = reorder_tile_elements / tile_columns;
        args.column_bits = std::countr_zero(static_cast<unsigned>(tile_columns));
        blocks = outer.elements() * core::ceil_div(rows.size, tile_rows) * core::ceil_div(columns.size, tile_columns);

        for (int role = 0; role < problem_type::roles; ++role)
            if (problem.tensors[role] != nullptr) {
                reorder_tensor& tensor = args.tensors[role];
                tensor.elements = elements_of(problem, role);
                tensor.aligned = has_packs_along(tensor, args.rank, args.rank - (role == dst && transposes ? 2 : 1));
            }
        args.converts = problem.quantizes || problem.tensors[src]->type != problem.tensors[dst]->type;
    }

    /// Tiles move whole packs, but lose to boxes if they cannot, or if they are partly empty or the packs are small.
    [[nodiscard]] bool beats_boxes(std::int64_t elements) const {
        const auto& [from, to] = std::tie(args.tensors[src], args.tensors[dst]);
        return from.aligned && to.aligned &&
               from.elements.bytes + to.elements.bytes >=
                   (args.transposes ? reorder_tuning::least_transposed_bytes : reorder_tuning::least_tiled_bytes) &&
               reorder_tuning::fills_most_of(elements, blocks * reorder_tile_elements);
    }

    reorder_args args{};
    int tile_rows;
    int tile_columns;
    std::int64_t blocks;
};

bool keeps_bits(const problem_type& problem) {
    return !problem.quantizes && problem.tensors[src]->type == problem.tensors[dst]->type;
}

bool is_plain_copy(const problem_type& problem) {
    return keeps_bits(problem) && problem.axes.size() == 1 && problem.axes[0].strides[src] == 1 &&
           problem.axes[0].strides[dst] == 1;
}

bool transposes_bytes(const problem_type& problem, const core::reorder_matrices& matrices) {
    return keeps_bits(problem) && problem.tensors[src]->type.bytes() == 1 && matrices.columns.strides[src] == 1 &&
           matrices.rows.strides[dst] == 1;
}

struct byte_tiling {
    byte_tiling(const problem_type& problem, const core::reorder_matrices& matrices) {
        const auto& [outer, columns, rows, transposes] = matrices;
        args.src = reinterpret_cast<const std::uint8_t*>(problem.tensors[src]->data);
        args.dst = reinterpret_cast<std::uint8_t*>(problem.tensors[dst]->data);
        args.matrices = for_device(problem_type::of_src_and_dst(outer));
        args.rows = rows.size;
        args.columns = columns.size;
        args.src_stride = rows.strides[src];
        args.dst_stride = columns.strides[dst];
        const bool begins_sectors =
            (reinterpret_cast<std::uintptr_t>(args.dst) | args.dst_stride) % sector_bytes == 0 &&
            steps_by(sector_bytes, args.matrices, 1);
        args.overlap = begins_sectors ? 0 : sector_bytes;
        args.tiles_down = core::ceil_div(rows.size, byte_tile_rows - args.overlap);
        args.tiles_across = core::ceil_div(columns.size, byte_tile_columns);
        blocks = outer.elements() * args.tiles_down * args.tiles_across;
    }

    /// Not if the tiles are half empty, or too few for the units, or if the ends of short columns go byte by byte.
    [[nodiscard]] bool beats_boxes(std::int64_t elements, const machine& device) const {
        return reorder_tuning::fills_byte_tiles(elements, blocks * byte_tile_rows * byte_tile_columns) &&
               blocks >= device.units &&
               (args.overlap == 0 || reorder_tuning::fills_most_of(args.rows, byte_tile_rows));
    }

    byte_transpose_args args{};
    std::int64_t blocks;
};

void enqueue_reorder(const problem_type& problem, native_stream queue, const machine& device, std::string* plan) {
    const core::tensor& from = *problem.tensors[src];
    if (from.empty())
        return;
    if (from.type.has_blocks())
        return enqueue_dequantize(problem, queue);
    if (is_plain_copy(problem)) {
        if (plan != nullptr)
            *plan = "copy=true";
        return runtime::copy(queue, problem.tensors[dst]->data, from.data, from.elements() * from.type.bytes());
    }

    const core::reorder_matrices matrices{problem, reorder_tile_elements};
    if (transposes_bytes(problem, matrices))
        if (const byte_tiling tiles{problem, matrices}; tiles.beats_boxes(from.elements(), device)) {
            if (plan != nullptr)
                *plan = core::text("blocks=", tiles.blocks, " overlap=", tiles.args.overlap);
            return launch_reorder(queue, tiles.args, tiles.blocks);
        }

    const tiling tiles{problem, matrices};
    const auto is_wide = [&](int role) {
        return problem.tensors[role]->type.bytes() == 8 ||
               (tiles.args.converts && problem.tensors[role]->type == PRIMLET_S32);
    };
    const bool wide = is_wide(src) || is_wide(dst);
    if (problem.quantizes || tiles.beats_boxes(from.elements())) {
        if (plan != nullptr)
            *plan = core::text("blocks=", tiles.blocks, " tile=", tiles.tile_rows, 'x', tiles.tile_columns,
                               " transposes=", tiles.args.transposes ? "true" : "false");
        return launch_reorder(queue, tiles.args, wide, tiles.blocks);
    }
    const reorder_box_args args{{elements_of(problem, src), elements_of(problem, dst)},
                                plan_boxes(problem.axes_of_src_and_dst(), box_elements, device)};
    if (plan != nullptr)
        *plan = describe(args.all);
    launch_reorder(queue, args, wide);
}

class reorder final : public device_primitive<core::reorder> {
public:
    using device_primitive::device_primitive;

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        enqueue_reorder(op().problem(current.args), queue, device(), current.plan);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_reorder(operation_ptr op, const machine& device) {
    return std::make_unique<reorder>(std::move(op), device, "tiled");
}

} // namespace primlet::gpu
