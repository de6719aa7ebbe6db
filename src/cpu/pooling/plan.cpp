#include "cpu/pooling/plan.hpp"

#include "core/axes.hpp"
#include "cpu/runtime/executor.hpp"

#include <utility>

namespace primlet::cpu::pooling {
namespace {

/// Lines are read back at once, so they should stay in L1. What is staged should stay in L2.
constexpr std::int64_t line_bytes = 24 << 10;
constexpr std::int64_t usual_workspace = 192 << 10;

/// A wider window, counted in elements, is not made from lines.
constexpr std::int64_t longest_span = 16384;

constexpr std::int64_t most_rows = 256;
constexpr std::int64_t most_columns = 1024;

/// Halves a size unless that would take it under `least`, and returns whether it did.
bool halve(std::int64_t& size, std::int64_t least = 1, std::int64_t multiple = 1) {
    if (size < 2 * least)
        return false;
    size = core::round_up(core::ceil_div(size, 2), multiple);
    return true;
}

/// The size of the fewest equal parts of at most `most`.
std::int64_t even_size(std::int64_t total, std::int64_t most) {
    return core::ceil_div(total, core::ceil_div(total, most));
}

/// The axes are independent, so the one along which src is densest can serve as its width.
job in_memory_order(const job& given) {
    const core::image_pair& images = given.images;
    core::for_each_axis<int> order{depth, height, width};
    core::insertion_sort(order.begin(), order.end(), [&](int axis) {
        const std::int64_t stride = images.src.strides[axis] != 0 ? images.src.strides[axis] : images.dst.strides[axis];
        return stride == 0 ? INT64_MIN : -std::abs(stride);
    });
    job sorted = given;
    for (int axis = 0; axis < core::spatial_axes; ++axis) {
        sorted.axes[axis] = given.axes[order[axis]];
        sorted.images.inputs[axis] = images.inputs[order[axis]];
        sorted.images.outputs[axis] = images.outputs[order[axis]];
        sorted.images.src.strides[axis] = images.src.strides[order[axis]];
        sorted.images.dst.strides[axis] = images.dst.strides[order[axis]];
    }
    return sorted;
}

bool has_dense_lines(const core::image& image, std::int64_t interleaved, std::int64_t columns) {
    return (columns == 1 || image.strides[width] == interleaved) && (interleaved == 1 || image.channel_stride == 1);
}

} // namespace

std::int64_t workspace_bound(std::int64_t elements_in_image) {
    return usual_workspace + 16 * std::min<std::int64_t>(elements_in_image, 128 << 10);
}

plan::plan(const job& wanted, const kernel_table& kernels, int threads)
    : work(in_memory_order(wanted)), how(wanted.how), kernels_(kernels),
      element_bytes_(wanted.images.src.type.bytes()) {
    choose_method();
    const std::int64_t outer_taps = work.axes[depth]->most_taps * work.axes[height]->most_taps;
    const std::int64_t inner_taps = work.axes[width]->most_taps;
    const std::int64_t chain = chosen == method::direct ? outer_taps * inner_taps : outer_taps + inner_taps;
    if (chain > longest_chain)
        how = how == combination::sum ? combination::long_sum : combination::long_max;

    const core::image_pair& images = work.images;
    const auto [slices, rows, columns] = images.outputs;
    const std::int64_t lanes = kernels.lanes * (only_selects() && chosen != method::lines ? 4 / element_bytes_ : 1);
    const double vectors = chosen == method::lines
                               ? 2.0 * static_cast<double>(images.channels) / static_cast<double>(lanes)
                               : static_cast<double>(core::ceil_div(images.channels, lanes));
    work_ns = static_cast<double>(images.batch * slices * rows * columns) * vectors *
              (1.5 + 0.4 * static_cast<double>(chain)) * (stages_src || stages_dst ? 2 : 1);

    piece = {images.channels, even_size(rows, most_rows), even_size(columns, most_columns / interleaved)};
    chosen == method::lines ? fit_lines() : fit_pixels();
    share_between(useful_threads(work_ns, threads));
}

std::int64_t plan::span(int axis) const { return (work.axes[axis]->most_taps - 1) * work.axes[axis]->dilation + 1; }

std::int64_t plan::inputs_for(int axis, std::int64_t outputs) const {
    if (outputs == 1)
        return span(axis);
    // Padding moves a first tap by less than the dilation, and rounding by less than a pixel at either end.
    const std::int64_t input = work.images.inputs[axis];
    const double moved =
        std::min(static_cast<double>(outputs - 1) * work.axes[axis]->stride, static_cast<double>(input));
    return std::min(static_cast<std::int64_t>(moved) + span(axis) + work.axes[axis]->dilation + 1, input);
}

bool plan::suits_lines() const {
    const core::image_pair& images = work.images;
    const std::int64_t channels = images.src.strides[width] == 1 ? 1 : images.channels;
    if (images.inputs[width] == 1 || !has_dense_lines(images.src, channels, 2) || span(width) * channels > longest_span)
        return false;
    if (2 * images.channels <= kernels_.lanes) // Lines are not worth making if most of their pixels are skipped.
        return channels == 1 || work.axes[width]->stride < 4 * static_cast<double>(span(width));
    // Many planes are faster transposed, unless they are wide, and the lookups fill their lanes or follow many rows.
    const bool is_wide = std::max(images.inputs[width], images.outputs[width]) >= 4 * kernels_.lanes;
    return channels == 1 && is_wide && has_dense_lines(images.dst, 1, images.outputs[width]) &&
           (work.axes[width]->stride < 3 || work.axes[height]->most_taps >= 24);
}

void plan::choose_method() {
    const core::image_pair& images = work.images;
    if (suits_lines()) {
        chosen = method::lines;
        interleaved = images.src.strides[width];
        stages_dst = !has_dense_lines(images.dst, interleaved, images.outputs[width]);
        return;
    }
    stages_src = images.channels > 1 && images.src.channel_stride != 1;
    stages_dst = images.channels > 1 && images.dst.channel_stride != 1;

    // The two sides below are the cost of each output, in loads. A store to the line counts as two.
    const auto outer = static_cast<double>(work.axes[depth]->most_taps * work.axes[height]->most_taps);
    const auto inner = static_cast<double>(work.axes[width]->most_taps);
    const double load = only_selects() || element_bytes_ == 4 ? 1 : 2; // The others are converted too.
    if ((outer * load + 2) * work.axes[width]->stride + inner < outer * inner * load && images.outputs[width] > 1 &&
        span(width) <= longest_span)
        chosen = method::separable;
}

std::int64_t plan::line_pitch() const {
    return core::round_up(inputs_for(width, piece.columns) * interleaved + kernels_.lookup_reach, 16);
}

void plan::fit_lines() {
    const std::int64_t longest = std::max(line_bytes / 4 / lines_at_once / interleaved, 2 * span(width));
    while (inputs_for(width, piece.columns) > longest && halve(piece.columns)) {
    }
    const std::int64_t line = std::max(line_pitch(), piece.columns * interleaved);
    const std::int64_t fitting = line_bytes / 8 / line / lines_at_once * lines_at_once;
    band = std::min(std::max<std::int64_t>(fitting, line < line_bytes / 8 ? lines_at_once : 1), piece.rows);
    if (interleaved == 1) // A piece takes several small planes, to be worth its cost.
        piece.channels = std::clamp<std::int64_t>(16384 / (piece.rows * line), 1, piece.channels);
}

void plan::fit_pixels() {
    const std::int64_t block = 256 / (only_selects() ? element_bytes_ : 4); // It fills whole cache lines.
    if (stages_src || stages_dst)
        piece.channels = std::min(piece.channels, block);
    if (chosen == method::separable) {
        const auto is_too_long = [&] {
            return inputs_for(width, piece.columns) * piece.channels > line_bytes / 256 * block;
        };
        // Each piece makes the ends of its line again, so the line should be several windows long.
        while (is_too_long() && ((inputs_for(width, piece.columns) > 4 * span(width) && halve(piece.columns)) ||
                                 halve(piece.channels, block, block))) {
        }
    }
    while (layout().end > usual_workspace &&
           (halve(piece.channels, block / 4, block / 4) || halve(piece.rows) || halve(piece.columns))) {
    }
    // Only a huge window is left too large. A single channel is dense whatever its stride, so it needs no buffer.
    const auto [slices, rows, columns] = work.images.inputs;
    while (layout().end > workspace_bound(work.images.channels * slices * rows * columns) && halve(piece.channels))
        if (piece.channels == 1)
            stages_src = stages_dst = false;
}

void plan::share_between(int tasks) {
    const bool has_planes = chosen == method::lines && interleaved == 1;
    const bool is_staged = stages_src || stages_dst;
    const std::int64_t block = (is_staged ? 64 : 256) / element_bytes_;
    const auto halve_channels = [&] {
        return has_planes ? halve(piece.channels) : chosen != method::lines && halve(piece.channels, block, block);
    };
    while (tasks > 1 && pieces() < std::int64_t{8} * tasks &&
           (((has_planes || is_staged) && halve_channels()) || halve(piece.rows) || halve(piece.columns, 32) ||
            (pieces() < tasks && halve_channels()))) {
    }
    band = std::min(band, piece.rows);
}

extent plan::counts() const {
    const core::image_pair& images = work.images;
    return {core::ceil_div(images.channels, piece.channels), core::ceil_div(images.outputs[height], piece.rows),
            core::ceil_div(images.outputs[width], piece.columns)};
}

std::int64_t plan::pieces() const {
    const extent all = counts();
    return work.images.batch * work.images.outputs[depth] * all.channels * all.rows * all.columns;
}

workspace_layout plan::layout() const {
    workspace_layout found{};
    const auto take = [&](std::int64_t bytes) {
        return std::exchange(found.end, found.end + core::round_up(bytes, 64));
    };
    const std::int64_t inputs = inputs_for(width, piece.columns);
    found.rows = take(piece.rows * std::int64_t{sizeof(taps)});
    found.columns = take(piece.columns * std::int64_t{sizeof(taps)});
    if (chosen == method::lines) {
        const std::int64_t outputs = piece.columns * interleaved;
        found.lookups = take(outputs * std::int64_t{sizeof(lookup)});
        for (std::int64_t& array : found.line_taps)
            array = take(4 * (outputs + kernels_.lanes));
        found.lines = take(4 * band * line_pitch());
        found.staged_src = take(only_selects() && element_bytes_ < 4 ? element_bytes_ * band * line_pitch() : 0);
        found.staged_dst = take(stages_dst ? element_bytes_ * band * outputs : 0);
        return found;
    }
    const std::int64_t pixel_bytes = piece.channels * element_bytes_;
    found.lines = take(chosen != method::separable ? 0 : inputs * (only_selects() ? pixel_bytes : 4 * piece.channels));
    found.staged_src = take(stages_src ? span(depth) * inputs_for(height, piece.rows) * inputs * pixel_bytes : 0);
    found.staged_dst = take(stages_dst ? piece.rows * piece.columns * pixel_bytes : 0);
    return found;
}

std::string plan::describe() const {
    static constexpr std::array names{"direct", "separable", "lines"};
    return core::text("method=", names[static_cast<int>(chosen)], " piece=", piece.channels, 'x', piece.rows, 'x',
                      piece.columns, " stages_src=", stages_src ? "true" : "false",
                      " stages_dst=", stages_dst ? "true" : "false");
}

} // namespace primlet::cpu::pooling
