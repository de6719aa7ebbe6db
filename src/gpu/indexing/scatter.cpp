// The scatter driver. Batches of rows follow each other, and within one only the last row of each slot is written.
#include "gpu/primitive.hpp"

#include "core/ops/scatter.hpp"
#include "gpu/addressing.hpp"
#include "gpu/indexing/plan.hpp"
#include "gpu/indexing/tuning.hpp"

namespace primlet::gpu {
namespace {

/// The hash table is at most a quarter full, so few searches take a second step.
int hash_bits_for(std::int64_t rows) {
    return std::bit_width(static_cast<std::uint64_t>(std::min(rows, indexing_tuning::most_hashed_rows)) - 1) + 2;
}

std::size_t hash_bytes_for(std::int64_t rows) { return sizeof(std::int32_t) << hash_bits_for(rows); }

indexing_args args_for(const core::scatter_problem& problem, const machine& device) {
    indexing_args args{};
    args.tensors[indexing_args::from] = pointer_to(&problem.src);
    args.tensors[indexing_args::to] = pointer_to(&problem.dst);
    args.tensors[indexing_args::scales] = pointer_to(problem.scales);
    args.indices = pointer_to(&problem.indices);
    args.picks = for_device(problem.picks);
    args.pick_count = problem.picks.elements();
    args.slots = for_device(problem.slots);
    args.slot_count = problem.slots.elements();
    args.finds_scales = problem.finds_scales;
    args.fp8 = core::fp8_format_of(problem.dst.type.id);
    args.extent = core::symmetric_extent(problem.dst.type.id);
    plan_rows(args, problem.row, problem.columns, true, device);
    return args;
}

class scatter final : public device_primitive<core::scatter> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int /*threads*/) const override {
        const std::int64_t rows = core::find(largest, PRIMLET_ARG_INDICES)->elements();
        return rows > indexing_tuning::scanned_per_thread ? hash_bytes_for(rows) : 0;
    }

private:
    void enqueue(const core::call& current, native_stream queue) const override {
        const core::scatter_problem problem = op().problem(current.args);
        if (problem.indices.empty())
            return;
        indexing_args args = args_for(problem, device());
        args.bad_index = fault_in(current, PRIMLET_ARG_INDICES);
        const std::int64_t rows = args.pick_count;
        const bool hashes = rows > args.pick_threads * indexing_tuning::scanned_per_thread;
        if (hashes)
            args.last_rows = reinterpret_cast<std::int32_t*>(current.scratch(hash_bytes_for(rows)));
        if (current.plan != nullptr)
            *current.plan = core::text(describe(args), " repeats=", hashes ? "hashed" : "scanned");
        for (; args.first_pick < rows; args.first_pick += args.pick_count) {
            args.pick_count = std::min(rows - args.first_pick, indexing_tuning::most_hashed_rows);
            args.hash_bits = hash_bits_for(args.pick_count);
            launch_scatter(queue, args);
        }
    }
};

} // namespace

std::unique_ptr<core::primitive> make_scatter(operation_ptr op, const machine& device) {
    return std::make_unique<scatter>(std::move(op), device, "rows");
}

} // namespace primlet::gpu
