// The top_k driver. Short rows take a round for each result. Longer ones are cut into tiles, each of which gives a
// sorted list of its best k, and those lists are merged until one is left. Where the lists would hold much of a row, it
// is first narrowed down to its best k.
#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/top_k.hpp"
#include "gpu/addressing.hpp"
#include "gpu/top_k/plan.hpp"
#include "gpu/top_k/tuning.hpp"

namespace primlet::gpu {
namespace {

bool takes_rounds(std::int64_t length, std::int64_t k) {
    return length <=
           (k <= top_k_tuning::most_rounds ? top_k_tuning::longest_in_rounds : top_k_tuning::always_in_rounds);
}

top_k_args args_for(const core::top_k_problem& problem, const machine& device) {
    top_k_args args{};
    for (int role = 0; role < 3; ++role) {
        args.tensors[role] = pointer_to(problem.tensors[role]);
        args.strides[role] = problem.along.strides[role];
    }
    args.rows = for_device(problem.rows);
    args.row_count = problem.rows.elements();
    args.length = problem.along.size;
    args.k = problem.k;
    args.largest = problem.largest;
    args.early_blocks = device.early_blocks(top_k_threads);
    return args;
}

/// Replaces a tensor by dense rows of k in scratch, which start with this batch.
void redirect(top_k_args& args, top_k_args::role tensor, typed_pointer rows) {
    rows.data -= args.first_row * args.k * core::data_type{rows.type}.bytes();
    args.tensors[tensor] = rows;
    args.strides[tensor] = 1;
    std::int64_t stride = args.k;
    for (int axis = args.rows.rank - 1; axis >= 0; stride *= args.rows.sizes[axis--])
        args.rows.strides[axis][tensor] = stride;
}

/// Returns the problem that is left.
top_k_args enqueue_narrowing(native_stream queue, top_k_args args, const top_k_plan::narrowing& room) {
    const typed_pointer values{room.values, args.tensors[top_k_args::src].type};
    top_k_args selecting = args;
    redirect(selecting, top_k_args::dst, values);
    redirect(selecting, top_k_args::indices, {reinterpret_cast<std::byte*>(room.origins), PRIMLET_S64});
    launch_top_k_narrowing(queue, selecting, room.parts);
    redirect(args, top_k_args::src, values);
    args.length = args.k;
    args.origins = room.origins;
    return args;
}

void enqueue_lists(native_stream queue, const top_k_args& args, const top_k_list_plan& plan, std::byte* scratch,
                   const machine& device) {
    top_k_lists lists = plan.lists_of(plan.tile(), scratch, args.row_count, 0);
    launch_top_k_tiles(queue, args, lists, plan.bounds());
    for (int set = 1; lists.count > 1; set = 1 - set) {
        const std::int64_t span = lists.span * top_k_list_plan::merged_at_once(lists, args.row_count, device);
        const top_k_lists merged = plan.lists_of(span, scratch, args.row_count, set);
        launch_top_k_merge(queue, args, lists, merged);
        lists = merged;
    }
}

class top_k final : public device_primitive<core::top_k> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        const core::tensor_desc& src = largest.front().desc;
        const std::int64_t length = src.shape[op().axis()];
        return src.elements() == 0 || op().k() == 0
                   ? 0
                   : top_k_plan::scratch_bound(src.elements() / length, length, op().k());
    }

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const core::top_k_problem problem = op().problem(current.args);
        if (problem.tensors[core::top_k_problem::dst]->empty())
            return;
        const top_k_args args = args_for(problem, device());
        if (!takes_rounds(args.length, args.k))
            return enqueue_batches(current, queue, args);
        const int members = power_of_two_for(core::ceil_div(args.length, top_k_round_held), top_k_threads);
        if (current.plan != nullptr)
            *current.plan = core::text("rounds members=", members);
        launch_top_k_rounds(queue, args, members);
    }

    void enqueue_batches(const core::call& current, native_stream queue, top_k_args args) const {
        const top_k_plan plan{args.length, args.k};
        const std::int64_t rows = args.row_count;
        std::byte* const scratch = current.scratch(plan.scratch_bytes(rows));
        if (current.plan != nullptr)
            *current.plan = core::text("lists tile=", plan.lists().tile(), " narrows=", plan.narrows() ? 1 : 0);
        for (; args.first_row < rows; args.first_row += args.row_count) {
            args.row_count = std::min(rows - args.first_row, plan.batch_rows(rows));
            const top_k_args left =
                plan.narrows() ? enqueue_narrowing(queue, args, plan.narrowing_in(scratch, args.row_count, device()))
                               : args;
            enqueue_lists(queue, left, plan.lists(), scratch, device());
        }
    }
};

} // namespace

std::unique_ptr<core::primitive> make_top_k(operation_ptr op, const machine& device) {
    return std::make_unique<top_k>(std::move(op), device, "select");
}

} // namespace primlet::gpu
