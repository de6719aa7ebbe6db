#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/quantize.hpp"
#include "gpu/addressing.hpp"
#include "gpu/quantize/launch.hpp"
#include "gpu/quantize/tuning.hpp"

namespace primlet::gpu {
namespace {

using core::quantize_problem;
using place_axes = core::shared_axes<quantize_args::roles>;

std::array<const core::matrix_stack*, quantize_args::first_row> stacks_of(const quantize_problem& problem) {
    return {&problem.src, &problem.dst, &problem.scales, &problem.zero_points};
}

/// Whether neighbouring teams should take neighbouring groups of a column, rather than neighbouring columns.
bool lies_along_groups(const quantize_problem& problem) {
    return problem.src.row_stride == 1 && problem.dst.row_stride == 1 &&
           (problem.group >= problem.rows || problem.scales.row_stride == 1);
}

place_axes places_of_groups(const quantize_problem& problem, std::int64_t length) {
    const auto stacks = stacks_of(problem);
    const auto axis_of = [&](std::int64_t size, auto stride_in) {
        place_axes::axis along{size};
        for (int role = 0; role < quantize_args::first_row; ++role)
            along.strides[role] = stacks[role]->data != nullptr ? stride_in(*stacks[role]) : 0;
        return along;
    };
    place_axes places;
    for (int axis = 0; axis < problem.batch.size(); ++axis)
        places.push_back(axis_of(problem.batch[axis], [&](const auto& stack) { return stack.batch_strides[axis]; }));
    const auto across = axis_of(problem.columns, [](const auto& stack) { return stack.column_stride; });
    auto down = axis_of(core::ceil_div(problem.rows, length), [](const auto& stack) { return stack.row_stride; });
    down.strides[quantize_args::src] *= length;
    down.strides[quantize_args::dst] *= length;
    down.strides[quantize_args::first_row] = length;
    places.push_back(lies_along_groups(problem) ? across : down);
    places.push_back(lies_along_groups(problem) ? down : across);
    return places;
}

/// A block has two teams at least, so that neighbouring groups can share a byte.
grouping teams_for(const quantize_problem& problem, std::int64_t length) {
    const int across = lies_along_groups(problem) ? 1 : power_of_two_for(problem.columns, quantize_tuning::most_across);
    const int least_teams = std::max(across, 2);
    const int members =
        power_of_two_for(core::ceil_div(length, quantize_tuning::held), quantize_tuning::most_threads / least_teams);
    return {members, across, std::max(members * least_teams, quantize_tuning::least_threads)};
}

/// Whether each even group and the next one have neighbouring elements of this tensor, the first at an even offset.
bool pairs_neighbours(const quantize_args& args, int role) {
    return runs_in_packs(2, args.places, role) && args.groups % 2 == 0;
}

nibble_pairs pairs_of_codes(const quantize_args& args) {
    if (core::data_type{args.tensors[quantize_args::dst].type}.bits() != 4)
        return nibble_pairs::none;
    if (args.dst_stride == 1 && args.rows % 2 == 0 && steps_by(2, args.places, quantize_args::dst))
        return nibble_pairs::along_groups;
    const bool lanes_adjoin = args.teams.across > 1 || args.teams.members == 1;
    return lanes_adjoin && args.dst_stride % 2 == 0 && pairs_neighbours(args, quantize_args::dst)
               ? nibble_pairs::across_groups
               : nibble_pairs::apart;
}

nibble_pairs pairs_of_zero_points(const quantize_args& args) {
    if (core::data_type{args.tensors[quantize_args::zero_points].type}.bits() != 4)
        return nibble_pairs::none;
    return pairs_neighbours(args, quantize_args::zero_points) ? nibble_pairs::across_groups : nibble_pairs::apart;
}

quantize_args args_for(const quantize_problem& problem) {
    quantize_args args{};
    std::ranges::transform(stacks_of(problem), args.tensors,
                           [](const core::matrix_stack* stack) { return typed_pointer{stack->data, stack->type.id}; });
    args.src_stride = problem.src.row_stride;
    args.dst_stride = problem.dst.row_stride;
    args.rows = problem.rows;
    args.length = std::min(problem.group, problem.rows);
    const place_axes places = places_of_groups(problem, args.length);
    args.places = for_device(places);
    args.groups = places.elements();
    args.teams = teams_for(problem, args.length);
    args.turns = core::ceil_div(args.length, std::int64_t{args.teams.members} * quantize_tuning::held);
    args.code_pairs = pairs_of_codes(args);
    args.zero_point_pairs = pairs_of_zero_points(args);
    args.space = core::search_space::of(problem.dst.type, problem.group, problem.zero_points.data != nullptr);
    args.extent = core::integer_extent(problem.dst.type.bits(), args.space.has_zero_points);
    return args;
}

class quantize final : public device_primitive<core::quantize> {
public:
    using device_primitive::device_primitive;

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const quantize_problem problem = op().problem(current.args);
        if (current.args[PRIMLET_ARG_SRC].empty())
            return;
        quantize_args args = args_for(problem);
        const int launches =
            args.code_pairs == nibble_pairs::apart || args.zero_point_pairs == nibble_pairs::apart ? 2 : 1;
        if (current.plan != nullptr)
            *current.plan = core::text("members=", args.teams.members, " across=", args.teams.across,
                                       " turns=", args.turns, " launches=", launches);
        for (; args.nibble < launches; ++args.nibble)
            launch_quantize(queue, args, problem.recipe == PRIMLET_RECIPE_LEAST_ERROR);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_quantize(operation_ptr op, const machine& device) {
    return std::make_unique<quantize>(std::move(op), device, "teams");
}

} // namespace primlet::gpu
