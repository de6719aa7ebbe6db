#include "cpu/convolution/winograd.hpp"

#include "cpu/convolution/output.hpp"
#include "cpu/convolution/staging.hpp"
#include "cpu/gemm/even_parts.hpp"
#include "cpu/gemm/f32_tiles.hpp"
#include "cpu/gemm/strategy/strip.hpp"

#include <utility>

namespace primlet::cpu::convolution {
namespace {

using core::ceil_div;
using std::int64_t;

/// The error grows with the root of the input channels, and at 1024 it is just over that of `relaxed`.
int64_t most_inputs(primlet_math math) { return math == PRIMLET_MATH_RELAXED ? 512 : 1024; }

constexpr int64_t least_channels = 16;

/// Transforming the weights takes as long as multiplying so many tiles by them.
constexpr int64_t filter_cost_in_tiles = 5;

/// Transforming a patch takes as long as multiplying it by so many output channels.
constexpr int64_t patch_cost_in_channels = 8;

/// Up to so many tiles transform the weights in registers, where the tier can.
constexpr int64_t most_few_tiles = 8;

/// So many tiles of one line are staged and finished together.
constexpr int64_t run_tiles = 8;
constexpr int64_t run_pixels = run_tiles * tile_side;

// With the staged patches, these keep a task within most_task_bytes.
constexpr int64_t most_patch_floats = 768 << 10;
constexpr int64_t most_kept_floats = 600 << 10;

int64_t tiles_along(const core::window_axis& axis) { return ceil_div(axis.output, tile_side); }

} // namespace

/// A matrix unit that may use up to three products is faster without it.
bool winograd::is_allowed(const gemm::multiplier& gemm) {
    const gemm::operand_types& types = gemm.how().types;
    return types.math != PRIMLET_MATH_STRICT && types.weights == PRIMLET_F32 && types.src.is_float() &&
           (types.math == PRIMLET_MATH_RELAXED || !gemm.how(INT64_MAX, INT64_MAX).prefers_matrix_unit());
}

bool winograd::fits(const job& work) {
    const core::filter& weights = work.problem.weights;
    const core::window& axes = work.problem.axes;
    const auto has_three_taps = [](const core::window_axis& axis) {
        return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    return is_allowed(work.gemm) && is_flat(axes) && has_three_taps(axes[1]) && has_three_taps(axes[2]) &&
           weights.groups == 1 && std::min(weights.inputs, weights.outputs) >= least_channels &&
           weights.inputs <= most_inputs(work.gemm.how().types.math) &&
           9 * axes[1].output * axes[2].output >
               points * (tiles_along(axes[1]) * tiles_along(axes[2]) + filter_cost_in_tiles);
}

winograd::winograd(const job& work)
    : work_(work), layout_(work.gemm.layout_of(work.problem.weights.depth(), work.problem.weights.outputs)),
      inputs_(work.problem.weights.inputs), tiles_across_(tiles_along(work.problem.axes[2])),
      tiles_down_(tiles_along(work.problem.axes[1])), tiles_(work.problem.images * tiles_down_ * tiles_across_),
      kc_(gemm::even_length(inputs_, piece_inputs, 16)) {
    choose_blocks();
    lay_out_workspace();
}

/// Tasks that share the tiles each transform all the weights, and those that share the panels each transform all the
/// patches. This takes the split that should finish soonest.
void winograd::choose_blocks() {
    const int64_t width = layout_.panel_width;
    const int64_t padded_inputs = ceil_div(inputs_, kc_) * piece_inputs;
    const double product_ns = static_cast<double>(points * inputs_) / work_.kernels.lanes * 0.15;
    const int threads =
        useful_threads(product_ns * static_cast<double>(tiles_) * static_cast<double>(layout_.n), work_.threads);
    double best = std::numeric_limits<double>::infinity();
    for (int64_t parts = 1; parts <= std::min<int64_t>(threads, layout_.panels()); ++parts) {
        const int64_t columns = ceil_div(layout_.panels(), parts) * width;
        const int64_t sharers = threads / parts;

        // Kept filters leave a block free to be small enough for L2.
        const bool keeps = points * padded_inputs * columns <= most_kept_floats;
        const int64_t most_tiles = std::min<int64_t>(keeps ? 24 : 64, most_patch_floats / (points * padded_inputs));
        const int64_t blocks = std::min(core::round_up(ceil_div(tiles_, most_tiles), sharers), tiles_);
        const int64_t turns = ceil_div(blocks, sharers);
        const double cost =
            static_cast<double>(turns) *
                static_cast<double>(ceil_div(tiles_, blocks) * (columns + patch_cost_in_channels)) +
            static_cast<double>(keeps ? 1 : turns) * static_cast<double>(columns * filter_cost_in_tiles);
        if (cost < best) {
            best = cost;
            blocks_ = blocks;
            parts_ = parts;
            tasks_ = static_cast<int>(std::min(blocks, sharers) * parts);
            keeps_filters_ = keeps && turns > 1;
        }
    }
}

void winograd::lay_out_workspace() {
    const int64_t width = layout_.panel_width;
    const int64_t tiles = ceil_div(tiles_, blocks_);
    const int64_t pieces = ceil_div(inputs_, kc_);
    const int64_t pitch = core::round_up(inputs_, 16);
    const auto take = [&](int64_t floats) { return std::exchange(task_floats_, task_floats_ + floats); };
    patch_stride_ = odd_line_pitch(tiles * piece_inputs);
    filter_stride_ = odd_line_pitch(kc_ * width);
    product_stride_ = odd_line_pitch(tiles * width);
    take((keeps_patches() ? pieces : 1) * points * patch_stride_);
    filters_ = take((keeps_filters_ ? pieces * ceil_div(layout_.panels(), parts_) : 1) * points * filter_stride_);
    products_ = take(points * product_stride_);
    results_ = take(tile_side * run_pixels * width);
    zeros_ = take(pitch);
    staged_ = take(reads_src_in_place(work_) ? 0 : patch_side * (run_pixels + 2) * pitch);
}

std::string winograd::describe() const {
    return core::text("algorithm=winograd tasks=", tasks_, " grid=", blocks_, 'x', parts_,
                      " tiles=", ceil_div(tiles_, blocks_), " kc=", kc_, keeps_filters_ ? " keep=filters" : "");
}

class winograd::task {
public:
    task(const winograd& plan, float* workspace, core::range tiles)
        : plan_(plan), work_(plan.work_), problem_(work_.problem), layout_(plan.layout_),
          micro_(*work_.gemm.how().kernel_for(1, layout_.k, layout_.n).tiles), out_(work_), workspace_(workspace),
          tiles_(tiles) {}

    /// It `has_filters` if the task's last block was under these panels.
    void run_panels(core::range panels, bool has_filters) {
        std::fill_n(workspace_ + plan_.zeros_, plan_.inputs_, 0.0F);
        float* filters = workspace_ + plan_.filters_;
        for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
            column_ = panel * layout_.panel_width;
            width_ = layout_.width_at(column_);
            for (int64_t k = 0; k < plan_.inputs_; k += plan_.kc_) {
                const int64_t depth = std::min(plan_.kc_, plan_.inputs_ - k);
                if (panel == panels.begin)
                    transform_patches({k, k + depth});
                if (takes_few_tiles()) {
                    multiply_few_tiles(k, depth);
                    continue;
                }
                if (!has_filters)
                    work_.kernels.transform_filter({weights_at(k), plan_.inputs_ * width_}, depth * width_,
                                                   {filters, plan_.filter_stride_});
                multiply(filters, k, depth, !has_filters);
                filters += plan_.keeps_filters_ ? points * plan_.filter_stride_ : 0;
            }
            write_tiles();
        }
    }

private:
    using patch = std::array<const float*, points>;

    [[nodiscard]] float* patches_at(int64_t k) const {
        return workspace_ + (plan_.keeps_patches() ? k / plan_.kc_ * points * plan_.patch_stride_ : 0);
    }
    [[nodiscard]] const float* weights_at(int64_t k) const {
        return reinterpret_cast<const float*>(layout_.view(work_.panels, k, column_).data);
    }

    /// Calls visit(first, count, corner) for each run of the block's tiles within a line. `first` counts in the block.
    template <class Visit>
    void for_each_run(Visit visit) const {
        for (int64_t tile = tiles_.begin, count = 0; tile < tiles_.end; tile += count) {
            const int64_t line = tile / plan_.tiles_across_;
            const int64_t across = tile % plan_.tiles_across_;
            count = std::min({run_tiles, plan_.tiles_across_ - across, tiles_.end - tile});
            visit(tile - tiles_.begin, count,
                  position{line / plan_.tiles_down_,
                           column_,
                           {0, line % plan_.tiles_down_ * tile_side, across * tile_side}});
        }
    }

    [[nodiscard]] staged_box stage(const position& corner, int64_t tiles, core::range channels) const {
        const auto [z, y, x] = corner.pixel;
        return {work_,
                corner.image,
                channels,
                {core::range{0, 1}, inputs_of(problem_.axes[1], {y, y + tile_side}),
                 inputs_of(problem_.axes[2], {x, x + tiles * tile_side})},
                workspace_ + plan_.staged_};
    }

    [[nodiscard]] patch patch_at(const staged_box& src, const position& corner, int64_t tile) const {
        const core::window& axes = problem_.axes;
        const int64_t top = axes[1].input_of(corner.pixel[1], 0);
        const int64_t left = axes[2].input_of(corner.pixel[2] + tile * tile_side, 0);
        patch pixels;
        pixels.fill(workspace_ + plan_.zeros_);
        for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + patch_side, axes[1].input); ++y)
            for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + patch_side, axes[2].input); ++x)
                pixels[(y - top) * patch_side + x - left] = src.at({0, y, x});
        return pixels;
    }

    void transform_patches(core::range channels) const {
        float* const patches = patches_at(channels.begin);
        for_each_run([&](int64_t first, int64_t count, const position& corner) {
            const staged_box src = stage(corner, count, channels);
            for (int64_t tile = 0; tile < count; ++tile)
                work_.kernels.transform_patch(patch_at(src, corner, tile).data(), channels.size(),
                                              {patches + (first + tile) * piece_inputs, plan_.patch_stride_});
        });
    }

    [[nodiscard]] bool takes_few_tiles() const {
        return work_.kernels.few_tiles != nullptr && tiles_.size() <= most_few_tiles && !plan_.keeps_filters_;
    }

    /// The first tap of the piece that starts at this input, or at the end that of the next panel.
    [[nodiscard]] std::uintptr_t next_taps(int64_t k) const {
        return reinterpret_cast<std::uintptr_t>(weights_at(k < plan_.inputs_ ? k : layout_.k));
    }

    void multiply_few_tiles(int64_t k, int64_t depth) const {
        work_.kernels.few_tiles({.taps = {weights_at(k), plan_.inputs_ * width_},
                                 .patches = {patches_at(k), plan_.patch_stride_},
                                 .products = {workspace_ + plan_.products_, plan_.product_stride_},
                                 .tiles = tiles_.size(),
                                 .depth = depth,
                                 .width = width_,
                                 .adds = k > 0,
                                 .next_taps = next_taps(k + depth)});
    }

    /// Meanwhile it may prefetch the weights that are transformed next: a quarter of one tap's for each point.
    void multiply(const float* filters, int64_t k, int64_t depth, bool prefetches) const {
        const int64_t vectors = work_.gemm.how().vectors_in(width_);
        const int64_t count = ceil_div(tiles_.size(), micro_.tallest[vectors]);
        const int64_t tap_bytes = plan_.inputs_ * width_ * gemm::word_bytes;
        const std::uintptr_t next = next_taps(k + depth);
        const int64_t lines = ceil_div(width_ * micro_.k_unroll, 64);
        for (int64_t point = 0; point < points; ++point) {
            gemm::tile_args args = gemm::f32_tile_args(filters + point * plan_.filter_stride_, width_, depth);
            args.a_stride = piece_inputs * gemm::word_bytes;
            args.next_weights = {next + point / 4 * tap_bytes + point % 4 * depth * width_, 64, prefetches ? lines : 0};
            const float* const patches = patches_at(k) + point * plan_.patch_stride_;
            float* const products = workspace_ + plan_.products_ + point * plan_.product_stride_;
            gemm::for_each_tile(tiles_.size(), count, [&](int64_t /*index*/, int64_t row, int64_t height) {
                args.a = reinterpret_cast<const std::byte*>(patches + row * piece_inputs);
                args.c = products + row * width_;
                args.start = k > 0 ? args.c : nullptr;
                micro_.tiles[vectors][height](args);
                args.next_weights.count = 0;
            });
        }
    }

    void write_tiles() {
        const int64_t channels = std::min(width_, layout_.n - column_);
        out_.take_channels({column_, column_ + channels});
        const core::image& dst = problem_.dst;
        float* const results = workspace_ + plan_.results_;
        for_each_run([&](int64_t first, int64_t count, position corner) {
            const int64_t lines = std::min<int64_t>(tile_side, problem_.axes[1].output - corner.pixel[1]);
            const int64_t pixels = std::min(count * tile_side, problem_.axes[2].output - corner.pixel[2]);
            const tile_output run =
                out_.is_direct() ? tile_output{reinterpret_cast<float*>(line_at(dst, corner).data),
                                               dst.strides[1],
                                               dst.strides[2],
                                               lines,
                                               0,
                                               channels,
                                               out_.terms()}
                                 : tile_output{results, run_pixels * width_, width_, lines, 0, channels, out_.terms()};
            for (int64_t tile = 0; tile < count; ++tile) {
                tile_output own = run;
                own.first += tile * tile_side * run.pixel_stride;
                own.pixels = std::min<int64_t>(tile_side, pixels - tile * tile_side);
                if (!work_.kernels.transform_tile(
                        {workspace_ + plan_.products_ + (first + tile) * width_, plan_.product_stride_}, own))
                    redo(corner, tile, own);
            }
            for (int64_t line = 0; line < lines && !out_.is_direct(); ++line, ++corner.pixel[1])
                out_.finish({results + line * run.line_stride, width_}, corner, pixels);
        });
    }

    /// The transforms spread an infinity or a NaN over the whole tile, and can overflow, so such a tile is summed
    /// directly.
    void redo(position corner, int64_t tile, const tile_output& to) const {
        corner.pixel[2] += tile * tile_side;
        const patch pixels = patch_at(stage(corner, 1, {0, plan_.inputs_}), corner, 0);
        alignas(64) std::array<float, gemm::max_tile_floats> sums;
        for (int64_t pixel = 0; pixel < tile_side * tile_side; ++pixel)
            for (int64_t tap = 0; tap < 9; ++tap) {
                gemm::tile_args args = gemm::f32_tile_args(weights_at(tap * plan_.inputs_), width_, plan_.inputs_);
                args.a = reinterpret_cast<const std::byte*>(
                    pixels[(pixel / tile_side + tap / 3) * patch_side + pixel % tile_side + tap % 3]);
                args.c = sums.data() + pixel * width_;
                args.start = tap > 0 ? args.c : nullptr;
                micro_.tiles[work_.gemm.how().vectors_in(width_)][1](args);
            }
        work_.kernels.write_tile({sums.data(), width_}, to);
    }

    const winograd& plan_;
    const job& work_;
    const core::convolution_problem& problem_;
    const gemm::packed_layout& layout_;
    const gemm::tile_set& micro_;
    output out_;
    float* workspace_;
    core::range tiles_;
    int64_t column_ = 0; ///< Of the present panel, as is its padded width.
    int64_t width_ = 0;
};

void winograd::run(executor& workers, std::byte* scratch) const {
    workers.for_each(tasks_, parts_ * blocks_, [&](const work_item& item) {
        const int64_t part = item.unit / blocks_;
        task own{*this, reinterpret_cast<float*>(scratch) + item.task * task_floats_,
                 core::even_part(tiles_, blocks_, item.unit % blocks_)};
        own.run_panels(core::even_part(layout_.panels(), parts_, part),
                       keeps_filters_ && item.previous_unit >= 0 && item.previous_unit / blocks_ == part);
    });
}

} // namespace primlet::cpu::convolution
