#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "gpu/addressing.hpp"
#include "gpu/reorder/enqueue.hpp"
#include "gpu/reorder/launch.hpp"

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
    return is_aligned(tensor.elements.data, tensor.element_bytes, reorder_pack);
}

class reorder final : public device_primitive<core::reorder> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return 0;
    }

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        enqueue_reorder(op().problem(current.args), queue, current.plan);
    }
};

} // namespace

void enqueue_reorder(const problem_type& problem, native_stream queue, std::string* plan) {
    if (problem.tensors[src]->empty())
        return;
    const core::reorder_matrices matrices{problem, reorder_tile_elements};
    const auto& [outer, columns, rows, transposes] = matrices;
    reorder_args args{};
    args.transposes = transposes;
    for (int axis = 0; axis < outer.size(); ++axis)
        add_axis(args, outer[axis]);
    add_axis(args, rows);
    add_axis(args, columns);

    // A transposing tile is square unless the matrix is narrow.
    const auto side_for = [](std::int64_t size, int most) {
        return std::max(power_of_two_for(size, most), reorder_pack);
    };
    const int tile_columns =
        side_for(columns.size, reorder_tile_elements / (args.transposes ? side_for(rows.size, 64) : 1));
    const int tile_rows = reorder_tile_elements / tile_columns;
    args.column_bits = std::countr_zero(static_cast<unsigned>(tile_columns));

    for (int role = 0; role < problem_type::roles; ++role)
        if (const core::tensor* given = problem.tensors[role]) {
            reorder_tensor& tensor = args.tensors[role];
            tensor.elements = {given->data, given->type.id};
            tensor.element_bytes = given->type.bytes();
            tensor.fp8 = core::fp8_format_of(given->type.id);
            tensor.aligned = has_packs_along(tensor, args.rank, args.rank - (role == dst && args.transposes ? 2 : 1));
        }
    args.converts = problem.quantizes || problem.tensors[src]->type != problem.tensors[dst]->type;
    args.saturate = problem.saturate;
    const auto is_wide = [&](int role) {
        return args.tensors[role].element_bytes == 8 || (args.converts && problem.tensors[role]->type == PRIMLET_S32);
    };

    const std::int64_t blocks =
        outer.elements() * core::ceil_div(rows.size, tile_rows) * core::ceil_div(columns.size, tile_columns);
    if (plan != nullptr)
        *plan = core::text("blocks=", blocks, " tile=", tile_rows, 'x', tile_columns,
                           " transposes=", args.transposes ? "true" : "false");
    launch_reorder(queue, args, is_wide(src) || is_wide(dst), blocks);
}

std::unique_ptr<core::primitive> make_reorder(operation_ptr op, const machine& device) {
    return std::make_unique<reorder>(std::move(op), device, "tiled");
}

} // namespace primlet::gpu
