#include "cpu/convolution/depthwise.hpp"

#include "cpu/convolution/output.hpp"
#include "cpu/convolution/packing.hpp"
#include "cpu/convolution/staging.hpp"
#include "cpu/gemm/even_parts.hpp"

#include <bit>
#include <utility>

namespace primlet::cpu::convolution {
namespace {

using core::ceil_div;
using std::int64_t;

constexpr int64_t most_depth = 1024;
constexpr int64_t staged_channels = 64;
constexpr int64_t most_staged_floats = 1 << 20;

int64_t channels_of(const job& work) { return work.problem.weights.groups * work.problem.weights.inputs; }

/// The floats that so many lines of so many pixels read, as a double since it may be huge.
double staged_floats_for(const core::window& axes, int64_t lines, int64_t pixels) {
    const auto read = [&](int axis, int64_t outputs) {
        const core::window_axis& own = axes[axis];
        return static_cast<double>(std::clamp<int64_t>((outputs - 1) * own.stride + own.span(), 0, own.input));
    };
    return read(0, 1) * read(1, lines) * read(2, pixels) * staged_channels;
}

/// By the number of lines, or null if the taps have no sliding kernels.
const sliding_kernel* sliding_kernels_for(const job& work) {
    const auto& [planes, lines, across] = work.problem.axes;
    const bool is_square =
        lines.taps == across.taps && lines.stride == across.stride && lines.dilation == 1 && across.dilation == 1;
    if (work.problem.weights.inputs > 1 || !is_flat(work.problem.axes) || !is_square || across.taps % 2 == 0 ||
        across.taps < 3 || across.taps > most_sliding_taps || across.stride > 2)
        return nullptr;
    const sliding_kernel* const found = work.kernels.sliding[across.taps / 2 - 1][across.stride - 1];
    return found[0] != nullptr ? found : nullptr;
}

double serial_ns(const job& work) {
    const core::convolution_problem& problem = work.problem;
    const int64_t pixels = problem.images * problem.axes[0].output * problem.axes[1].output * problem.axes[2].output;
    return static_cast<double>(pixels * ceil_div(channels_of(work), work.kernels.lanes)) *
           (1.5 + 0.2 * static_cast<double>(problem.weights.depth()));
}

} // namespace

/// A float could not hold every s32 result exactly, so those are left to GEMM.
bool depthwise::fits(const gemm::method& how, const core::filter& weights, const core::window& axes, bool is_in_place) {
    return is_depthwise(weights, how.lanes) && !how.types.all_integers && weights.depth() <= most_depth &&
           (is_in_place || staged_floats_for(axes, 1, 1) <= most_staged_floats);
}

bool depthwise::fits(const job& work) {
    return fits(work.gemm.how(), work.problem.weights, work.problem.axes, reads_src_in_place(work));
}

depthwise::piece_size::piece_size(const job& work) {
    const core::convolution_problem& problem = work.problem;
    const core::window& axes = problem.axes;
    const bool is_staged = !reads_src_in_place(work);

    // The weights of a piece stay in L1, and so does a line of results that has further steps to take.
    const int64_t most =
        is_staged || !output{work}.is_direct()
            ? staged_channels
            : std::clamp(4096 / std::max<int64_t>(problem.weights.depth(), 1), staged_channels, output::most_channels);
    channels =
        std::min(gemm::even_length(channels_of(work), most, staged_channels), core::round_up(channels_of(work), 16));
    pixels = gemm::even_length(axes[2].output, 128, 1);
    const int64_t other_pieces = problem.images * axes[0].output * ceil_div(channels_of(work), channels);
    lines = gemm::length_of_parts(axes[1].output, ceil_div(work.threads > 1 ? 4 * work.threads : 1, other_pieces),
                                  sliding_lines);
    if (!is_staged)
        return;
    const double room = std::clamp<double>(4 * staged_floats_for(axes, 1, 1), 64 << 10, most_staged_floats);
    lines = std::min<int64_t>(lines, 64);
    while (staged_floats_for(axes, lines, pixels) > room)
        lines > 1 ? lines = ceil_div(lines, 2) : pixels = ceil_div(pixels, 2);
    staged_floats = static_cast<int64_t>(staged_floats_for(axes, lines, pixels));
}

depthwise::depthwise(const job& work)
    : work_(work), size_(work), chunks_(ceil_div(channels_of(work), size_.channels)),
      bands_(ceil_div(work.problem.axes[1].output, size_.lines)),
      columns_(ceil_div(work.problem.axes[2].output, size_.pixels)),
      split_(serial_ns(work), work.problem.images * work.problem.axes[0].output * bands_ * columns_ * chunks_,
             work.threads) {}

std::string depthwise::describe() const {
    return core::text("algorithm=depthwise tasks=", split_.tasks, " piece=", size_.lines, 'x', size_.pixels, 'x',
                      size_.channels, " copy=", reads_src_in_place(work_) ? "none" : "src");
}

class depthwise::task {
public:
    task(const depthwise& plan, float* workspace)
        : plan_(plan), work_(plan.work_), problem_(work_.problem), sliding_(sliding_kernels_for(work_)),
          pitch_(plan.size_.channels), out_(work_), results_(workspace),
          zeros_(results_ + sliding_lines * plan.size_.pixels * pitch_), weights_(zeros_ + pitch_),
          staged_(weights_ + (problem_.weights.depth() + 1) * pitch_) {
        std::fill_n(zeros_, pitch_, 0.0F);
    }

    void run(int64_t piece) {
        const auto take = [&](int64_t count, int64_t size, int64_t total) {
            const int64_t first = std::exchange(piece, piece / count) % count * size;
            return core::range{first, std::min(first + size, total)};
        };
        const core::window& axes = problem_.axes;
        const core::range channels = take(plan_.chunks_, pitch_, channels_of(work_));
        const core::range pixels = take(plan_.columns_, plan_.size_.pixels, axes[2].output);
        const core::range lines = take(plan_.bands_, plan_.size_.lines, axes[1].output);
        const core::range plane = take(axes[0].output, 1, axes[0].output);
        if (channels.begin != channels_.begin)
            take_channels(channels);
        const staged_box src{work_,
                             piece,
                             channels,
                             {inputs_of(axes[0], plane), inputs_of(axes[1], lines), inputs_of(axes[2], pixels)},
                             staged_};
        for (int64_t line = lines.begin; line < lines.end; line += sliding_lines)
            run_lines(src, {piece, channels.begin, {plane.begin, line, pixels.begin}},
                      {std::min<int64_t>(sliding_lines, lines.end - line), pixels.size()});
    }

private:
    void take_channels(core::range channels) {
        channels_ = channels;
        out_.take_channels(channels);
        const core::filter& given = problem_.weights;
        const bool is_dense = given.group_stride == given.inputs && (given.inputs == 1 || given.input_stride == 1);
        // The sliding kernels take all taps with one stride.
        if (given.type != PRIMLET_F32 || !is_dense || channels.size() % work_.kernels.lanes != 0 ||
            (sliding_ != nullptr && given.tap_strides[1] != given.taps[2] * given.tap_strides[2]))
            return widen_weights();
        taps_ = {reinterpret_cast<const float*>(given.data) + channels.begin, given.output_stride};
        tap_strides_ = given.tap_strides;
    }

    /// Copies the piece's weights as floats, less their zero points.
    void widen_weights() {
        const core::filter& given = problem_.weights;
        const tile_mover& mover = work_.gemm.how().mover;
        const int64_t width = given.inputs;
        const int64_t tap_stride = width * pitch_;
        taps_ = {weights_, pitch_};
        tap_strides_ = {given.taps[1] * given.taps[2] * tap_stride, given.taps[2] * tap_stride, tap_stride};
        if (channels_.size() % work_.kernels.lanes != 0)
            std::fill_n(weights_, (given.depth() + 1) * pitch_, 0.0F);
        const tile_size groups{channels_.size() / width, width};
        for (int64_t row = 0; row < given.depth(); ++row)
            mover.move(depthwise_row(given, row).from(channels_.begin / width, 0),
                       tile::of(weights_ + row * pitch_, width), groups);

        const core::image& zero_points = problem_.weights_values.zero_points;
        float* const spare = weights_ + given.depth() * pitch_;
        for (int64_t output = 0; output < width && zero_points.data != nullptr && given.depth() > 0; ++output) {
            const tile first = line_at(zero_points, {0, channels_.begin + output, {}});
            mover.move({first.data, first.type, width * first.column_stride, 0}, tile::of(spare, width), groups);
            mover.combine(tile::of(weights_ + output * pitch_, tap_stride), arithmetic::subtract, tile::of(spare, 0),
                          {given.tap_count(), channels_.size()});
        }
    }

    /// The rows of `size` are lines, and its columns are pixels.
    void run_lines(const staged_box& src, position first, tile_size size) const {
        const core::image& dst = problem_.dst;
        const dense_rows<float> out =
            out_.is_direct() ? dense_rows<float>{reinterpret_cast<float*>(line_at(dst, first).data), dst.strides[2]}
                             : dense_rows<float>{results_, pitch_};
        const int64_t line_stride = out_.is_direct() ? dst.strides[1] : size.columns * pitch_;
        const int64_t slid = sliding_ != nullptr ? channels_.size() & -work_.kernels.lanes : 0;
        if (slid > 0)
            sliding_[size.rows - 1](sliding_call(src, first, size, slid, out, line_stride));
        for (int64_t line = 0; line < size.rows; ++line, ++first.pixel[1]) {
            const dense_rows<float> own{out.data + line * line_stride, out.stride};
            if (slid < channels_.size())
                take_any_taps(src, first, size.columns, slid, own);
            if (!out_.is_direct())
                out_.finish(own, first, size.columns);
        }
    }

    [[nodiscard]] sliding_args sliding_call(const staged_box& src, const position& first, tile_size size,
                                            int64_t channels, dense_rows<float> out, int64_t line_stride) const {
        const auto& [planes, lines, across] = problem_.axes;
        const core::range read = inputs_of(across, {first.pixel[2], first.pixel[2] + size.columns});
        sliding_args args{.src = {},
                          .padding = read.begin - across.input_of(first.pixel[2], 0),
                          .inputs = read.size(),
                          .weights = {taps_.data, tap_strides_[2]},
                          .pixels = size.columns,
                          .channels = channels,
                          .terms = out_.terms(),
                          .out = out,
                          .out_line_stride = line_stride};
        for (int64_t line = 0; line < (size.rows - 1) * lines.stride + lines.taps; ++line) {
            const int64_t y = lines.input_of(first.pixel[1], line);
            args.src[line] = y >= 0 && y < lines.input && read.size() > 0
                                 ? dense_rows<const float>{src.at({0, y, read.begin}), src.strides[2]}
                                 : dense_rows<const float>{zeros_, 0};
        }
        return args;
    }

    /// One line, from this one of the piece's channels on.
    void take_any_taps(const staged_box& src, const position& first, int64_t count, int64_t channel,
                       dense_rows<float> out) const {
        const core::window& axes = problem_.axes;
        box taps{axes[0].taps_inside(first.pixel[0]), axes[1].taps_inside(first.pixel[1]), {}};
        for_each_stretch(
            axes[2], {first.pixel[2], first.pixel[2] + count}, [&](core::range pixels, core::range across) {
                taps[2] = across;
                depthwise_args args{
                    .src = {},
                    .weights = {taps_.data + channel, taps_.stride},
                    .taps = {},
                    .pixels = pixels.size(),
                    .channels = channels_.size() - channel,
                    .terms = out_.terms(channel),
                    .out = {out.data + (pixels.begin - first.pixel[2]) * out.stride + channel, out.stride}};
                if (taps[0].size() > 0 && taps[1].size() > 0 && taps[2].size() > 0) {
                    core::for_each_axis<int64_t> corner{first.pixel[0], first.pixel[1], pixels.begin};
                    for (int axis = 0; axis < core::spatial_axes; ++axis) {
                        const int64_t inside = taps[axis].size();
                        corner[axis] = axes[axis].input_of(corner[axis], taps[axis].begin);
                        args.taps[axis] = {inside, inside > 1 ? axes[axis].dilation * src.strides[axis] : 0,
                                           tap_strides_[axis]};
                        args.weights.data += taps[axis].begin * tap_strides_[axis];
                    }
                    args.src = {src.at(corner) + channel, pixels.size() > 1 ? axes[2].stride * src.strides[2] : 0};
                }
                work_.kernels.depthwise[std::countr_zero(static_cast<unsigned>(problem_.weights.inputs))](args);
            });
    }

    const depthwise& plan_;
    const job& work_;
    const core::convolution_problem& problem_;
    const sliding_kernel* sliding_;
    int64_t pitch_;
    output out_;
    float* results_; ///< Of the lines that a kernel takes at once.
    float* zeros_;
    float* weights_; ///< A row for each tap and output, and one for the zero points.
    float* staged_;
    dense_rows<const float> taps_{}; ///< The weights of the first tap, as the kernels read them.
    core::for_each_axis<int64_t> tap_strides_{};
    core::range channels_{-1, -1};
};

void depthwise::run(executor& workers, std::byte* scratch) const {
    workers.for_each(split_.tasks, split_.units, [&](const work_item& item) {
        task own{*this, reinterpret_cast<float*>(scratch) + item.task * task_floats()};
        for (int64_t piece = split_.part(item).begin; piece < split_.part(item).end; ++piece)
            own.run(piece);
    });
}

} // namespace primlet::cpu::convolution
