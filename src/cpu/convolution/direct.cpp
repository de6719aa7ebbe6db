#include "cpu/convolution/direct.hpp"

namespace primlet::cpu::convolution {
namespace {

using std::int64_t;

/// The images, and then their spatial axes.
constexpr int pixel_axes = 1 + core::spatial_axes;
using per_pixel_axis = std::array<int64_t, pixel_axes>;

per_pixel_axis strides_of(const core::image& view) {
    return {view.batch_stride, view.strides[0], view.strides[1], view.strides[2]};
}

/// The innermost axes of dst become the rows of one matrix, as far as every tensor's pixels are evenly spaced there.
/// The others are the batch, and the groups come last, so that they meet the same pixels while those are in cache.
class folding {
public:
    explicit folding(const core::convolution_problem& problem)
        : sizes_{problem.images, problem.axes[0].output, problem.axes[1].output, problem.axes[2].output},
          groups_(problem.weights.groups) {
        const int64_t enough_rows = groups_ > 1 ? 192 : INT64_MAX;
        for (; first_folded_ > 0 && rows_ < enough_rows; rows_ *= sizes_[--first_folded_]) {
            const auto continues = [&](const core::convolution_step& step) {
                return is_even(step.operand, first_folded_ - 1);
            };
            if (!is_even(problem.dst, first_folded_ - 1) || !std::ranges::all_of(problem.steps, continues))
                break;
        }
    }

    [[nodiscard]] int64_t rows() const { return rows_; }
    [[nodiscard]] bool has_even_rows(const core::image& view) const { return is_even(view, first_folded_); }

    [[nodiscard]] core::dims batch() const { return in_batch(sizes_, groups_); }

    /// Each group has so many of the view's channels.
    [[nodiscard]] core::matrix_stack stack_of(const core::image& view, int64_t channels) const {
        const per_pixel_axis strides = strides_of(view);
        int64_t row_stride = 0;
        for (int axis = first_folded_; axis < pixel_axes; ++axis)
            row_stride = sizes_[axis] > 1 ? strides[axis] : row_stride;
        return {view.data, row_stride, view.channel_stride, in_batch(strides, channels * view.channel_stride),
                view.type};
    }

    [[nodiscard]] core::quantized_stack stack_of(const core::quantized_channels& values, int64_t channels) const {
        return {stack_of(values.scales, channels), stack_of(values.zero_points, channels), {}, 1, 1};
    }

private:
    [[nodiscard]] bool is_even(const core::image& view, int first_axis) const {
        const per_pixel_axis strides = strides_of(view);
        std::optional<core::int128> next;
        for (int axis = pixel_axes - 1; axis >= first_axis; --axis) {
            if (sizes_[axis] == 1)
                continue;
            if (next.value_or(strides[axis]) != strides[axis])
                return false;
            next = core::int128{strides[axis]} * sizes_[axis];
        }
        return true;
    }

    [[nodiscard]] core::dims in_batch(const per_pixel_axis& values, int64_t for_groups) const {
        core::dims batch;
        for (int axis = 0; axis < first_folded_; ++axis)
            if (sizes_[axis] > 1)
                batch.push_back(values[axis]);
        if (groups_ > 1)
            batch.push_back(for_groups);
        return batch;
    }

    per_pixel_axis sizes_;
    int64_t groups_;
    int first_folded_ = pixel_axes;
    int64_t rows_ = 1;
};

/// The pixels that windows of one tap read, as an image of dst's size. There are none if any window has padding.
std::optional<core::image> single_taps(const core::convolution_problem& problem) {
    core::image view = problem.src;
    for (int axis = 0; axis < core::spatial_axes; ++axis) {
        const core::window_axis& own = problem.axes[axis];
        if (own.taps != 1 || own.outputs_inside(0).size() != own.output)
            return std::nullopt;
        view.data += own.input_of(0, 0) * view.strides[axis] * view.type.bytes();
        view.strides[axis] *= own.output > 1 ? own.stride : 0;
    }
    return view;
}

/// Its src has no data unless the windows are the rows of a matrix.
core::matmul_problem product_of(const core::convolution_problem& problem, const std::byte* panels) {
    const folding fold{problem};
    const core::filter& weights = problem.weights;
    const std::optional<core::image> pixels = single_taps(problem);
    core::matmul_problem product;
    product.m = fold.rows();
    product.n = weights.outputs;
    product.k = weights.depth();
    product.batch = fold.batch();
    product.batch_count = core::tensor_desc{{}, product.batch}.elements();
    product.src = fold.stack_of(pixels && fold.has_even_rows(*pixels) ? *pixels : core::image{}, weights.inputs);
    // A phase without taps has no panels, nor their sums, so it takes empty plain weights.
    const bool has_panels = product.k > 0;
    product.packed = {has_panels, panels};
    product.weights = fold.stack_of(core::image{nullptr, weights.type, 0, has_panels ? 1 : 0, {}}, 1);
    product.dst = fold.stack_of(problem.dst, weights.outputs);
    product.src_values = fold.stack_of(problem.src_values, 0);
    product.weights_values = fold.stack_of(problem.weights_values, weights.outputs);
    for (const core::convolution_step& step : problem.steps)
        product.steps.push_back({step.op, fold.stack_of(step.operand, weights.outputs)});
    return product;
}

} // namespace

direct::direct(const job& work)
    : product_(product_of(work.problem, work.panels)), pixels_(product_.src, product_.batch, product_.k),
      windows_(work, product_.m),
      plan_(work.gemm.make_plan(product_,
                                product_.src.data != nullptr ? static_cast<const gemm::row_source&>(pixels_) : windows_,
                                {}, work.threads)) {}

} // namespace primlet::cpu::convolution
