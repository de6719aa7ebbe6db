#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/rope.hpp"
#include "gpu/addressing.hpp"
#include "gpu/rope/launch.hpp"
#include "gpu/rope/tuning.hpp"

#include <cmath>

namespace primlet::gpu {
namespace {

using core::rope_problem;

bool moves_in_packs(const rope_problem& problem) {
    constexpr int pack = rope_tuning::pack;
    const auto has_packs = [&](int role) {
        const core::tensor& tensor = *problem.tensors[role];
        return problem.along.strides[role] == 1 && is_aligned(tensor.data, tensor.type.bytes(), pack) &&
               steps_by(pack, for_device(problem.rows), role);
    };
    return problem.pairs % pack == 0 && problem.along.size % pack == 0 && has_packs(rope_problem::src) &&
           has_packs(rope_problem::dst);
}

struct rope_plan {
    rope_plan(const rope_problem& problem, const machine& device)
        : pack(moves_in_packs(problem) ? rope_tuning::pack : 1), items((problem.along.size - problem.pairs) / pack) {
        for (int axis = 0; axis < problem.rows.size(); ++axis)
            if (problem.rows[axis].strides[rope_problem::positions] == 0 &&
                (head_axis < 0 || problem.rows[axis].size >= problem.rows[head_axis].size))
                head_axis = axis;
        const bool is_f32 = problem.tensors[rope_problem::src]->type == PRIMLET_F32;
        if (head_axis >= 0 &&
            problem.rows.elements() * items > std::int64_t{device.units} * rope_tuning::few_threads_per_unit)
            turns = is_f32 ? rope_tuning::turns_for_f32 : rope_tuning::turns_for_16_bit;
    }

    int pack;
    std::int64_t items; ///< The threads of a row.
    int head_axis = -1; ///< The longest axis along which the positions repeat, if there is one.
    int turns = 1;
};

void place_threads(const rope_problem& problem, const rope_plan& plan, rope_args& args) {
    core::shared_axes<rope_args::roles> places;
    args.heads = 1;
    for (int axis = 0; axis < problem.rows.size(); ++axis) {
        const auto& [src, positions, dst] = problem.rows[axis].strides;
        const std::int64_t size = problem.rows[axis].size;
        if (axis == plan.head_axis) {
            args.heads = size;
            std::ranges::copy(problem.rows[axis].strides, args.head_strides);
            places.push_back(
                {core::ceil_div(size, plan.turns), {src * plan.turns, 0, dst * plan.turns, plan.turns, 0}});
        } else {
            places.push_back({size, {src, positions, dst, 0, 0}});
        }
    }
    places.push_back({plan.items, {0, 0, 0, 0, 1}});
    args.places = for_device(places);
    args.threads = places.elements();
}

void set_angles(const rope_problem& problem, rope_args& args) {
    if (problem.cos == nullptr) {
        for (std::int64_t pair = 1; pair < problem.pairs; pair *= 2)
            args.ratios[args.ratio_count++] =
                std::pow(problem.base, -static_cast<double>(pair) / static_cast<double>(problem.pairs));
        return;
    }
    args.has_tables = true;
    args.cos = {pointer_to(problem.cos), problem.cos->strides[0], problem.cos->strides[1]};
    args.sin = {pointer_to(problem.sin), problem.sin->strides[0], problem.sin->strides[1]};
    args.table_rows = problem.cos->shape[0];
}

class rope final : public device_primitive<core::rope> {
public:
    using device_primitive::device_primitive;

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const rope_problem problem = op().problem(current.args);
        const auto& [src, positions, dst] = problem.tensors;
        if (src->empty())
            return;
        const rope_plan plan{problem, device()};
        rope_args args{};
        std::ranges::transform(problem.tensors, args.tensors, pointer_to);
        std::ranges::copy(problem.along.strides, args.strides);
        args.pairs = problem.pairs;
        args.is_interleaved = problem.is_interleaved;
        args.is_in_place = src->data == dst->data && src->type == dst->type;
        args.early_blocks = static_cast<int>(device().early_blocks(rope_tuning::threads));
        args.bad_position = fault_in(current, PRIMLET_ARG_POSITIONS);
        place_threads(problem, plan, args);
        set_angles(problem, args);
        if (current.plan != nullptr)
            *current.plan = core::text("threads=", args.threads, " pack=", plan.pack, " turns=", plan.turns);
        launch_rope(queue, args, plan.pack, plan.turns);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_rope(operation_ptr op, const machine& device) {
    return std::make_unique<rope>(std::move(op), device, "packs");
}

} // namespace primlet::gpu
