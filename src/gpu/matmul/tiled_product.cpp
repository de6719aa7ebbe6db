#include "gpu/matmul/tiled_product.hpp"

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "gpu/addressing.hpp"

namespace primlet::gpu {
namespace {

using namespace matmul_tuning;

/// The 16-bit type that holds both inputs exactly, if there is one, and otherwise f32. Both hold every FP8 value.
primlet_type common_type(core::data_type src, core::data_type weights) {
    if (src.is_fp8())
        return weights.is_fp8() ? primlet_type{PRIMLET_BF16} : weights.id;
    return weights.is_fp8() || weights == src ? src.id : primlet_type{PRIMLET_F32};
}

struct strided_axis {
    std::int64_t size;
    std::int64_t stride;

    /// Threads read best along the axis for which this is least. One that repeats an element gives them nothing to
    /// share.
    [[nodiscard]] std::int64_t spacing() const { return size == 1 || stride == 0 ? INT64_MAX : std::abs(stride); }
};

tile_input input_for(const strided_matrices& stack, strided_axis lines, strided_axis k, const tile_shape& tile) {
    const core::data_type type{stack.elements.type};
    const bool runs_along_k = k.spacing() <= lines.spacing();
    const std::int64_t run_stride = (runs_along_k ? lines : k).stride;
    const std::int64_t element_stride = (runs_along_k ? k : lines).stride;
    const int runs_in_turn = tile.threads * tile.pack / (runs_along_k ? tile.depth : tile.side);
    return {.elements = stack.elements,
            .fp8 = core::fp8_format_of(type.id),
            .element_bytes = type.bytes(),
            .runs_along_k = runs_along_k,
            .is_aligned = element_stride == 1 && run_stride % tile.pack == 0 && stack.batch_stride % tile.pack == 0 &&
                          is_aligned(stack.elements.data, type.bytes(), tile.pack),
            .lines = lines.size,
            .batch_stride = stack.batch_stride * type.bytes(),
            .run_stride = run_stride * type.bytes(),
            .element_stride = element_stride * type.bytes(),
            .turn_stride = runs_in_turn * run_stride * type.bytes(),
            .step_stride = tile.depth * k.stride * type.bytes()};
}

} // namespace

tiled_product::tiled_product(const core::matmul_problem& problem, const machine& device, std::size_t scratch_bytes)
    : problem_(problem), fragment_type_(device.has_tensor_cores ? common_type(problem.src.type, problem.weights.type)
                                                                : primlet_type{PRIMLET_F32}),
      matrices_(problem.batch.empty() ? 1 : problem.batch.back()), pitch_(core::round_up(problem.n, finished_columns)) {
    split(device, scratch_bytes);
    const std::int64_t blocks = tile_count() * slices_;
    const double busy_share = static_cast<double>(blocks) / static_cast<double>(core::round_up(blocks, device.units));
    if (std::min(problem.m, problem.n) <= shape().side / 2 || busy_share < least_share_for_large_tiles) {
        are_large_ = false;
        split(device, scratch_bytes);
    }
}

void tiled_product::split(const machine& device, std::size_t scratch_bytes) {
    const std::int64_t to_fill = std::int64_t{device.units} * shape().blocks_per_unit / tile_count();
    const std::int64_t that_fit =
        static_cast<std::int64_t>(scratch_bytes / sizeof(float)) / matrices_ / problem_.m / pitch_;
    const std::int64_t wanted = std::min({to_fill, that_fit, problem_.k / shape().least_slice, most_slices});
    slice_depth_ = core::round_up(core::ceil_div(problem_.k, std::max<std::int64_t>(wanted, 1)), shape().depth);
    slices_ = wanted > 1 ? core::ceil_div(problem_.k, slice_depth_) : 1;
}

const tile_shape& tiled_product::shape() const {
    if (fragment_type_ == PRIMLET_F32)
        return are_large_ ? large_fma_tile : small_fma_tile;
    return are_large_ ? large_tensor_tile : small_tensor_tile;
}

std::int64_t tiled_product::tile_count() const {
    return matrices_ * core::ceil_div(problem_.m, shape().side) * core::ceil_div(problem_.n, shape().side);
}

void tiled_product::enqueue(native_stream queue, std::byte* scratch) const {
    const std::int64_t m = problem_.m;
    const std::int64_t n = problem_.n;
    const std::int64_t k = problem_.k;
    const epilogue to_scratch{{{scratch, PRIMLET_F32}, m * pitch_, pitch_, 1}, 0, {}};
    for (matrix_place corner{}; corner.matrix < problem_.batch_count; corner.matrix += matrices_) {
        const strided_matrices src = matrices_from(problem_, problem_.src, corner);
        const strided_matrices weights = matrices_from(problem_, problem_.weights, corner);
        const epilogue ending = epilogue_of(problem_, corner);
        launch_tiles(queue,
                     {input_for(src, {m, src.row_stride}, {k, src.column_stride}, shape()),
                      input_for(weights, {n, weights.column_stride}, {k, weights.row_stride}, shape()), fragment_type_,
                      matrices_, k, slices_, slice_depth_, slices_ > 1 ? to_scratch : ending},
                     are_large_);
        if (slices_ > 1)
            launch_finish(queue, {reinterpret_cast<const float*>(scratch), slices_, matrices_, m, n, pitch_, ending});
    }
}

std::string tiled_product::describe() const {
    return core::text("kernel=", fragment_type_ == PRIMLET_F32 ? "fma" : "tensor_cores", " tile=", shape().side,
                      " slices=", slices_);
}

} // namespace primlet::gpu
