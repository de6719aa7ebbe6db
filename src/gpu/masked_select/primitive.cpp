#include "gpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/masked_select.hpp"
#include "gpu/addressing.hpp"
#include "gpu/masked_select/launch.hpp"
#include "gpu/masked_select/tuning.hpp"

namespace primlet::gpu {
namespace {

axes<1> axes_of(const core::layout& layout) {
    axes<1> result{layout.shape.size(), {}, {}};
    for (int axis = 0; axis < result.rank; ++axis) {
        result.sizes[axis] = layout.shape[axis];
        result.strides[axis][0] = layout.strides[axis];
    }
    return result;
}

select_mask mask_of(const std::uint8_t* data, const core::layout& layout) {
    const int rank = layout.shape.size();
    const std::int64_t columns = std::max<std::int64_t>(layout.shape.back(), 1);
    select_mask mask{data,
                     axes_of(layout),
                     1,
                     columns,
                     columns * std::max<std::int64_t>(rank > 1 ? layout.shape[rank - 2] : 1, 1),
                     layout.strides.back(),
                     rank > 1 ? layout.strides[rank - 2] - columns * layout.strides.back() : 0,
                     0};
    if (rank <= 2 && mask.column_stride == 1 && layout.strides[0] >= 0)
        mask.span = (rank == 2 ? (layout.shape[0] - 1) * layout.strides[0] : 0) + layout.shape.back();
    for (const int count : {4, vector_bytes})
        if (is_aligned(data, 1, count) && runs_in_packs(count, mask.layout, 0))
            mask.widest_pack = count;
    return mask;
}

/// Removes a last axis along which the mask is broadcast, and returns its size.
std::int64_t take_run(core::layout& mask) {
    if (mask.strides.back() != 0 || mask.shape.back() == 0)
        return 1;
    const std::int64_t run = mask.shape.back();
    mask.shape.pop_back();
    mask.strides.pop_back();
    mask.finish();
    return run;
}

/// Takes several elements of each run as one wider one, since the cost is by the element. Returns how many.
int fuse_elements(core::masked_select_problem& problem, std::int64_t run) {
    if (!problem.src_layout.is_dense() || problem.dst_stride != 1)
        return 1;
    int fused = sizeof(std::uint64_t) / problem.element_bytes;
    while (fused > 1 &&
           ((run | problem.capacity) % fused != 0 || !is_aligned(problem.src, problem.element_bytes, fused) ||
            !is_aligned(problem.dst, problem.element_bytes, fused)))
        fused /= 2;
    problem.element_bytes *= fused;
    problem.elements /= fused;
    problem.capacity /= fused;
    return fused;
}

struct repetition {
    std::int64_t repeats = 1;
    std::int64_t joined = 1;
};

/// Cuts a first axis along which the mask is broadcast, down to the repeats that fit so many flags, or to one.
repetition take_repeats(core::layout& mask, std::int64_t elements, std::int64_t most_flags) {
    const std::int64_t repeats = mask.shape[0];
    if (mask.strides[0] != 0 || elements == 0)
        return {};
    const std::int64_t joined = std::clamp<std::int64_t>(most_flags / (elements / repeats), 1, repeats);
    core::layout period;
    for (int axis = 0; axis < mask.shape.size(); ++axis)
        period.push_axis(axis == 0 ? joined : mask.shape[axis], mask.strides[axis]);
    period.finish();
    mask = period;
    return {repeats, joined};
}

class masked_select final : public device_primitive<core::masked_select> {
public:
    using device_primitive::device_primitive;

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return most_chunks() * sizeof(std::int64_t);
    }

private:
    [[nodiscard]] std::int64_t most_chunks() const {
        return masked_select_tuning::most_waves * device().resident_blocks(select_threads);
    }

    void enqueue(const core::call& current, native_stream queue) const override {
        core::masked_select_problem problem = core::masked_select::problem(current.args);
        const std::int64_t given_run = take_run(problem.mask_layout);
        const std::int64_t wave = device().resident_blocks(select_threads);
        // Listing a whole tile takes a microsecond more than a short mask, which only a wave of bytes repays.
        constexpr std::int64_t full_tile = many_flags * select_threads;
        const bool fills_tile = problem.element_bytes == 1 && problem.elements >= wave * full_tile;
        const auto [repeats, joined] =
            given_run == 1 ? take_repeats(problem.mask_layout, problem.elements, fills_tile ? full_tile : 0)
                           : repetition{};
        const int fused = fuse_elements(problem, given_run);
        const std::int64_t run = given_run / fused;
        const std::int64_t flags = problem.elements / run / repeats * joined;
        const int thread_flags =
            flags <= (repeats > 1 ? 1 : wave) * select_threads * few_flags ? few_flags : many_flags;
        const std::int64_t tile = std::int64_t{thread_flags} * select_threads;
        const std::int64_t tiles = std::max<std::int64_t>(core::ceil_div(flags, tile), 1);
        const std::int64_t tiles_per_chunk = core::ceil_div(tiles, most_chunks());
        const std::int64_t chunks = core::ceil_div(tiles, tiles_per_chunk);
        const std::int64_t shares =
            std::max<std::int64_t>(std::min({problem.elements / tiles / masked_select_tuning::least_share,
                                             run * repeats, masked_select_tuning::most_shares_in(wave) / chunks}),
                                   1);
        const select_args args{
            problem.src,
            axes_of(problem.src_layout),
            problem.src_layout.is_dense(),
            problem.element_bytes,
            mask_of(problem.mask, problem.mask_layout),
            flags,
            run,
            repeats,
            joined,
            tiles_per_chunk * tile,
            chunks,
            shares,
            chunks > 1 ? reinterpret_cast<std::int64_t*>(current.scratch(chunks * sizeof(std::int64_t))) : nullptr,
            problem.dst,
            problem.dst_stride,
            problem.capacity,
            problem.count,
            fused};
        if (current.plan != nullptr)
            *current.plan =
                core::text("passes=", chunks > 1 ? 2 : 1, " chunks=", chunks, " shares=", shares, " fused=", fused);
        launch_select(queue, args, thread_flags);
    }
};

} // namespace

std::unique_ptr<core::primitive> make_masked_select(operation_ptr op, const machine& device) {
    return std::make_unique<masked_select>(std::move(op), device, "compress");
}

} // namespace primlet::gpu
