// The top_k driver. Short rows take a round for each result. Longer ones are cut into tiles, each of which gives a
// sorted list of its best k, and those lists are merged until one is left.
#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/top_k.hpp"
#include "gpu/addressing.hpp"
#include "gpu/top_k/launch.hpp"
#include "gpu/top_k/tuning.hpp"

namespace primlet::gpu {
namespace {

bool takes_rounds(std::int64_t length, std::int64_t k) {
    return length <=
           (k <= top_k_tuning::most_rounds ? top_k_tuning::longest_in_rounds : top_k_tuning::always_in_rounds);
}

class list_plan {
public:
    list_plan(std::int64_t length, std::int64_t k)
        : length_(length), k_(k), tile_(bounds() ? top_k_largest_tile : top_k_tuning::sorted_tile),
          row_entries_(length <= tile_ ? 0 : std::min(core::ceil_div(length, tile_) * std::min(k, tile_), length)) {}

    [[nodiscard]] bool bounds() const { return k_ <= top_k_tuning::largest_bounded_k; }
    [[nodiscard]] std::int64_t tile() const { return tile_; }

    [[nodiscard]] std::int64_t scratch_bytes(std::int64_t rows) const {
        return std::min(rows * row_bytes(), std::max(top_k_tuning::batch_bytes, row_bytes()));
    }

    [[nodiscard]] std::int64_t batch_rows(std::int64_t rows) const {
        return row_entries_ == 0 ? rows : scratch_bytes(rows) / row_bytes();
    }

    /// Scratch has two sets of lists for so many rows, which the merges write by turns.
    [[nodiscard]] top_k_lists lists_of(std::int64_t span, std::byte* scratch, std::int64_t rows, int set) const {
        const std::int64_t entries = rows * row_entries_;
        auto* const indices = reinterpret_cast<std::int64_t*>(scratch);
        return {.keys = reinterpret_cast<std::uint32_t*>(indices + 2 * entries) + set * entries,
                .indices = indices + set * entries,
                .row_entries = row_entries_,
                .span = span,
                .room = std::min(k_, span),
                .count = core::ceil_div(length_, span)};
    }

private:
    [[nodiscard]] std::int64_t row_bytes() const {
        return 2 * row_entries_ * std::int64_t{sizeof(std::int64_t) + sizeof(std::uint32_t)};
    }

    std::int64_t length_;
    std::int64_t k_;
    std::int64_t tile_;
    std::int64_t row_entries_; ///< In the lists of the tiles. No merge makes more.
};

int lists_merged_at_once(const top_k_lists& lists, std::int64_t rows, const machine& device) {
    const std::int64_t entries = rows * lists.count * core::round_up(lists.room, top_k_merge_width);
    const auto affordable = std::bit_floor(
        static_cast<std::uint64_t>(std::int64_t{device.units} * top_k_tuning::merge_threads_per_unit / entries));
    return power_of_two_for(lists.count, static_cast<int>(std::clamp<std::uint64_t>(
                                             affordable, top_k_tuning::least_merged_lists, top_k_merge_width)));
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

class top_k final : public device_primitive<core::top_k> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        const core::tensor_desc& src = largest.front().desc;
        const std::int64_t length = src.shape[op().axis()];
        return src.elements() == 0 ? 0 : list_plan{length, op().k()}.scratch_bytes(src.elements() / length);
    }

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const core::top_k_problem problem = op().problem(current.args);
        if (problem.tensors[core::top_k_problem::dst]->empty())
            return;
        const top_k_args args = args_for(problem, device());
        if (!takes_rounds(args.length, args.k))
            return enqueue_lists(current, queue, args);
        const int members = power_of_two_for(core::ceil_div(args.length, top_k_round_held), top_k_threads);
        if (current.plan != nullptr)
            *current.plan = core::text("rounds members=", members);
        launch_top_k_rounds(queue, args, members);
    }

    void enqueue_lists(const core::call& current, native_stream queue, top_k_args args) const {
        const list_plan plan{args.length, args.k};
        const std::int64_t rows = args.row_count;
        std::byte* const scratch = current.scratch(plan.scratch_bytes(rows));
        if (current.plan != nullptr)
            *current.plan = core::text("lists tile=", plan.tile(), " bounds=", plan.bounds() ? 1 : 0);
        for (; args.first_row < rows; args.first_row += args.row_count) {
            args.row_count = std::min(rows - args.first_row, plan.batch_rows(rows));
            top_k_lists lists = plan.lists_of(plan.tile(), scratch, args.row_count, 0);
            launch_top_k_tiles(queue, args, lists, plan.bounds());
            for (int set = 1; lists.count > 1; set = 1 - set) {
                const std::int64_t span = lists.span * lists_merged_at_once(lists, args.row_count, device());
                const top_k_lists merged = plan.lists_of(span, scratch, args.row_count, set);
                launch_top_k_merge(queue, args, lists, merged);
                lists = merged;
            }
        }
    }
};

} // namespace

std::unique_ptr<core::primitive> make_top_k(operation_ptr op, const machine& device) {
    return std::make_unique<top_k>(std::move(op), device, "select");
}

} // namespace primlet::gpu
