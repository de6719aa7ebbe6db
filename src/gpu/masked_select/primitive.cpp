#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/masked_select.hpp"
#include "gpu/addressing.hpp"
#include "gpu/masked_select/launch.hpp"

namespace primlet::gpu {
namespace {

select_sequence sequence_of(const void* data, const core::layout& layout, int element_bytes) {
    const int rank = layout.shape.size();
    const std::int64_t columns = std::max<std::int64_t>(layout.shape.back(), 1);
    select_sequence sequence{static_cast<const std::byte*>(data),
                             {rank, {}, {}},
                             1,
                             columns,
                             columns * std::max<std::int64_t>(rank > 1 ? layout.shape[rank - 2] : 1, 1),
                             layout.strides.back(),
                             rank > 1 ? layout.strides[rank - 2] - columns * layout.strides.back() : 0};
    for (int axis = 0; axis < rank; ++axis) {
        sequence.layout.sizes[axis] = layout.shape[axis];
        sequence.layout.strides[axis][0] = layout.strides[axis];
    }
    for (const int count : {select_pack, count_pack})
        if (is_aligned(data, element_bytes, count) && runs_in_packs(count, sequence.layout, 0))
            sequence.widest_pack = count;
    return sequence;
}

class masked_select final : public device_primitive<core::masked_select> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return most_chunks() * sizeof(std::int64_t);
    }

private:
    /// Each block adds up the counts before its own, so a few waves are all that pays.
    [[nodiscard]] std::int64_t most_chunks() const { return 2 * device().resident_blocks(select_threads); }

    void enqueue(const core::call& current, native_stream queue) const override {
        const core::masked_select_problem problem = core::masked_select::problem(current.args);
        const std::int64_t tiles = std::max<std::int64_t>(core::ceil_div(problem.elements, select_tile), 1);
        const std::int64_t tiles_per_chunk = core::ceil_div(tiles, most_chunks());
        const std::int64_t chunks = core::ceil_div(tiles, tiles_per_chunk);
        const select_args args{
            sequence_of(problem.src, problem.src_layout, problem.element_bytes),
            sequence_of(problem.mask, problem.mask_layout, 1),
            problem.elements,
            tiles_per_chunk * select_tile,
            chunks,
            chunks > 1 ? reinterpret_cast<std::int64_t*>(current.scratch(chunks * sizeof(std::int64_t))) : nullptr,
            problem.dst,
            problem.dst_stride,
            problem.capacity,
            problem.count};
        if (current.plan != nullptr)
            *current.plan = core::text("passes=", chunks > 1 ? 2 : 1, " chunks=", chunks);
        launch_select(queue, args, problem.element_bytes);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_masked_select(operation_ptr op, const machine& device) {
    return std::make_unique<masked_select>(std::move(op), device, "compress");
}

} // namespace primlet::gpu
