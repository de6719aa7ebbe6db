// Runs a job's pieces, by the method of its plan.
#include "core/axes.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/pooling/plan.hpp"
#include "cpu/pooling/tables.hpp"
#include "cpu/primitive.hpp"
#include "cpu/runtime/memory_policy.hpp"

#include <utility>

namespace primlet::cpu::pooling {
namespace {

using sizes = core::for_each_axis<std::int64_t>;

/// The part of an image that starts at this channel and pixel.
core::image part_of(core::image whole, std::int64_t channel, const sizes& pixel, std::int64_t item = 0) {
    std::int64_t offset = item * whole.batch_stride + channel * whole.channel_stride;
    for (int axis = 0; axis < core::spatial_axes; ++axis)
        offset += pixel[axis] * whole.strides[axis];
    whole.data += offset * whole.type.bytes();
    return whole;
}

core::image channels_last(std::byte* data, core::data_type type, std::int64_t channels, const sizes& box) {
    return {data, type, 0, 1, {box[height] * box[width] * channels, box[width] * channels, channels}};
}

std::int64_t bytes_along(const core::image& image, int axis) { return image.strides[axis] * image.type.bytes(); }

class worker {
public:
    worker(const plan& planned, const machine& host, const memory_policy& policy, std::byte* workspace)
        : plan_(planned), images_(planned.work.images), kernels_(kernels_for(host.instructions)),
          mover_(host.instructions), non_temporal_(policy.non_temporal && !planned.stages_dst),
          prefetches_(policy.prefetch != prefetching::by_hardware && !planned.stages_src &&
                      planned.work.axes[height]->dilation == 1 && bytes_along(images_.src, height) > 0),
          workspace_(workspace), layout_(planned.layout()),
          tables_{{{&slice_taps_}, {buffer<taps>(layout_.rows)}, {buffer<taps>(layout_.columns)}}},
          line_taps_{.lookups = buffer<lookup>(layout_.lookups),
                     .lookup_count = 0,
                     .places = buffer<std::int32_t>(layout_.line_taps[0]),
                     .counts = buffer<float>(layout_.line_taps[1]),
                     .weights = {buffer<float>(layout_.line_taps[2]), buffer<float>(layout_.line_taps[3])},
                     .outputs = 0,
                     .step = planned.work.axes[width]->dilation * planned.interleaved} {}

    /// Pieces that follow each other mostly share their columns, whose table is the dearest.
    void run(core::range pieces) {
        const extent counts = plan_.counts();
        for (std::int64_t index = pieces.begin; index < pieces.end; ++index) {
            std::int64_t left = index;
            const auto next = [&](std::int64_t count, std::int64_t size, std::int64_t total) {
                const std::int64_t first = count == 1 ? 0 : std::exchange(left, left / count) % count * size;
                return core::range{first, std::min(first + size, total)};
            };
            fill(height, next(counts.rows, plan_.piece.rows, images_.outputs[height]));
            fill(depth, next(images_.outputs[depth], 1, images_.outputs[depth]));
            const core::range channels = next(counts.channels, plan_.piece.channels, images_.channels);
            if (fill(width, next(counts.columns, plan_.piece.columns, images_.outputs[width])) &&
                plan_.chosen == method::lines)
                fill_line_taps(line_taps_, tables_[width], plan_.interleaved, plan_.how == combination::weighted,
                               kernels_);
            const core::image src = part_of(images_.src, channels.begin, starts(&tap_table::inputs), left);
            const core::image dst = part_of(images_.dst, channels.begin, starts(&tap_table::outputs), left);
            if (plan_.chosen != method::lines)
                make_pixels(src, dst, channels.size());
            else
                for (std::int64_t channel = 0; channel < channels.size(); channel += plan_.interleaved)
                    make_lines(part_of(src, channel, {}), part_of(dst, channel, {}));
        }
        if (non_temporal_)
            mover_.finish_streaming();
    }

private:
    template <class T>
    [[nodiscard]] T* buffer(std::int64_t offset) const {
        return reinterpret_cast<T*>(workspace_ + offset);
    }

    bool fill(int axis, core::range outputs) { return tables_[axis].fill(*plan_.work.axes[axis], outputs); }

    [[nodiscard]] sizes starts(core::range tap_table::* side) const {
        return {(tables_[depth].*side).begin, (tables_[height].*side).begin, (tables_[width].*side).begin};
    }

    [[nodiscard]] sizes box_of(core::range tap_table::* side) const {
        return {(tables_[depth].*side).size(), (tables_[height].*side).size(), (tables_[width].*side).size()};
    }

    [[nodiscard]] std::int64_t step_along(const core::image& src, int axis) const {
        return bytes_along(src, axis) * plan_.work.axes[axis]->dilation;
    }

    void combine(core::data_type src_type, const pixel_args& args) const {
        kernels_.combine_pixels[static_cast<int>(plan_.how)][src_type.id](args);
    }

    /// Pixels or lines of so many elements, which follow each other along an axis of dst.
    [[nodiscard]] target target_in(const core::image& dst, int axis, std::int64_t elements) const {
        const std::int64_t stride = bytes_along(dst, axis);
        const std::uintptr_t edges = reinterpret_cast<std::uintptr_t>(dst.data) | stride | elements * dst.type.bytes();
        return {dst.data, stride, dst.type.id, non_temporal_ && edges % 64 == 0};
    }

    void move(const core::image& from, const core::image& to, std::int64_t channels, const sizes& box) const {
        core::shared_axes<2> outer;
        for (int axis = 0; axis < core::spatial_axes; ++axis)
            outer.push_back({box[axis], {from.strides[axis], to.strides[axis]}});
        if (outer.elements() == 0)
            return;
        outer.merge();
        const core::shared_axis<2> pixels = outer.take_innermost();
        for (std::int64_t index = 0; index < outer.elements(); ++index) {
            const auto offsets = outer.offsets(index);
            mover_.move(tile{from.data, from.type, pixels.strides[0], from.channel_stride}.moved(offsets[0]),
                        tile{to.data, to.type, pixels.strides[1], to.channel_stride}.moved(offsets[1]),
                        {pixels.size, channels});
        }
    }

    /// The arguments that combine the slices and rows of windows, where the kernel's pixels are the rows from `row` on.
    [[nodiscard]] pixel_args down_columns(const core::image& src, std::int64_t row, std::int64_t rows,
                                          std::int64_t elements, const target& lines) const {
        return {.src = src.data,
                .outer = {{}, {slice_taps_, step_along(src, depth)}},
                .inner = tables_[height].entries + row,
                .inner_stride = bytes_along(src, height),
                .inner_step = step_along(src, height),
                .pixels = rows,
                .channels = elements,
                .divisor = 0,
                .dst = lines};
    }

    /// Returns the line, as an image of one row.
    [[nodiscard]] core::image make_line(const core::image& src, std::int64_t row, std::int64_t channels) const {
        const std::int64_t inputs = tables_[width].inputs.size();
        const core::image line = channels_last(
            workspace_ + layout_.lines, plan_.only_selects() ? src.type : real_type<float>, channels, {1, 1, inputs});
        pixel_args args = down_columns(src, row, 1, channels, {line.data, bytes_along(line, width), line.type.id});
        const bool pixels_adjoin = src.strides[width] == channels;
        args.channels *= pixels_adjoin ? inputs : 1;
        for (std::int64_t pixel = 0; pixel < inputs; pixel += pixels_adjoin ? inputs : 1) {
            args.src = src.data + pixel * bytes_along(src, width);
            args.dst.data = line.data + pixel * args.dst.stride;
            combine(src.type, args);
        }
        return line;
    }

    /// The rows that the next row of outputs adds, if they are one dense range.
    [[nodiscard]] lookahead lookahead_from(const core::image& src, std::int64_t row, std::int64_t channels) const {
        if (!prefetches_ || row + 1 == tables_[height].outputs.size() || src.strides[width] != channels)
            return {};
        const taps& own = tables_[height].entries[row];
        const taps& next = tables_[height].entries[row + 1];
        const std::int64_t first = std::max(own.first + own.count, next.first);
        const std::int64_t rows = next.first + next.count - first;
        const std::int64_t row_bytes = tables_[width].inputs.size() * bytes_along(src, width);
        if (rows <= 0 || (rows > 1 && bytes_along(src, height) > row_bytes + row_bytes / 8))
            return {};
        return {reinterpret_cast<std::uintptr_t>(src.data) + first * bytes_along(src, height),
                core::ceil_div((rows - 1) * bytes_along(src, height) + row_bytes, tables_[width].outputs.size())};
    }

    void make_pixels(core::image src, const core::image& dst, std::int64_t channels) const {
        if (plan_.stages_src) {
            const sizes inputs = box_of(&tap_table::inputs);
            const core::image staged = channels_last(workspace_ + layout_.staged_src, src.type, channels, inputs);
            move(src, staged, channels, inputs);
            src = staged;
        }
        const sizes outputs = box_of(&tap_table::outputs);
        const core::image made =
            plan_.stages_dst ? channels_last(workspace_ + layout_.staged_dst, dst.type, channels, outputs) : dst;
        const bool is_direct = plan_.chosen == method::direct;
        for (std::int64_t row = 0; row < outputs[height]; ++row) {
            const taps& own = tables_[height].entries[row];
            const core::image from = is_direct ? part_of(src, 0, {0, own.first, 0}) : make_line(src, row, channels);
            combine(from.type, {.src = from.data,
                                .outer = {{is_direct ? slice_taps_ : taps{}, step_along(from, depth)},
                                          {is_direct ? own : taps{}, step_along(from, height)}},
                                .inner = tables_[width].entries,
                                .inner_stride = bytes_along(from, width),
                                .inner_step = step_along(from, width),
                                .pixels = outputs[width],
                                .channels = channels,
                                .divisor = slice_taps_.divisor * own.divisor,
                                .dst = target_in(part_of(made, 0, {0, row, 0}), width, channels),
                                .ahead = lookahead_from(src, row, channels)});
        }
        if (plan_.stages_dst)
            move(made, dst, channels, outputs);
    }

    void make_lines(const core::image& src, const core::image& dst) const {
        const std::int64_t inputs = tables_[width].inputs.size() * plan_.interleaved;
        const tile lines = tile::of(buffer<float>(layout_.lines), line_pitch_);
        const bool widens = plan_.only_selects() && src.type != PRIMLET_F32;
        const tile combined = widens ? tile{workspace_ + layout_.staged_src, src.type, line_pitch_, 1} : lines;
        const bool has_whole_vectors = line_taps_.lookup_count * kernels_.lanes == line_taps_.outputs;
        for (std::int64_t row = 0; row < tables_[height].outputs.size(); row += plan_.band) {
            const sizes box{1, std::min(plan_.band, tables_[height].outputs.size() - row),
                            tables_[width].outputs.size()};
            combine(src.type, down_columns(src, row, box[height], inputs,
                                           {combined.data, line_pitch_ * combined.type.bytes(), combined.type.id}));
            if (widens && inputs > 0)
                mover_.move(combined, lines, {box[height], inputs});

            const core::image own = part_of(dst, 0, {0, row, 0});
            const core::image made =
                plan_.stages_dst ? channels_last(workspace_ + layout_.staged_dst, dst.type, plan_.interleaved, box)
                                 : own;
            target written = target_in(made, height, line_taps_.outputs);
            written.non_temporal &= has_whole_vectors;
            kernels_.combine_lines[static_cast<int>(plan_.how)]({.src = buffer<float>(layout_.lines),
                                                                 .src_stride = line_pitch_,
                                                                 .lines = box[height],
                                                                 .along = line_taps_,
                                                                 .across = tables_[height].entries + row,
                                                                 .divisor = slice_taps_.divisor,
                                                                 .dst = written});
            if (plan_.stages_dst)
                move(made, own, plan_.interleaved, box);
        }
    }

    const plan& plan_;
    const core::image_pair& images_;
    const kernel_table& kernels_;
    tile_mover mover_;
    bool non_temporal_;
    bool prefetches_;
    std::byte* workspace_;
    workspace_layout layout_;
    std::int64_t line_pitch_ = plan_.line_pitch();
    taps slice_taps_;
    core::for_each_axis<tap_table> tables_;
    line_taps line_taps_;
};

memory_use memory_use_of(const core::image_pair& images, const topology& caches, int threads) {
    const auto bytes_of = [&](const sizes& box) {
        return images.batch * images.channels * box[depth] * box[height] * box[width] * images.src.type.bytes();
    };
    const std::int64_t bytes = bytes_of(images.inputs) + bytes_of(images.outputs);
    // The loads hop between the rows of a window, so each miss of L3 waits. Prefetching gains a third once some miss,
    // and costs a sixth while none does.
    return {.bytes = bytes, .is_compute_heavy = bytes > caches.lasting_cache_bytes(threads) / 4 * 3};
}

/// What share_pieces takes.
struct shared_job {
    [[nodiscard]] std::int64_t pieces() const { return planned.pieces(); }
    [[nodiscard]] std::int64_t workspace_bytes() const { return planned.layout().end; }
    [[nodiscard]] std::string describe() const { return core::text(planned.describe(), ' ', policy.describe()); }

    void run(core::range own, std::byte* workspace) const { worker{planned, host, policy, workspace}.run(own); }

    plan planned;
    const machine& host;
    memory_policy policy;
};

} // namespace

void execute(const job& wanted, const machine& host, const core::call& current) {
    const int threads = current.on.threads();
    const shared_job shared{plan{wanted, kernels_for(host.instructions), threads}, host,
                            memory_policy{host, threads, memory_use_of(wanted.images, host.layout, threads)}};
    share_pieces(shared, shared.planned.work_ns, current);
}

std::size_t scratch_bound(const core::tensor_desc& src, int threads) {
    return threads * workspace_bound(src.elements());
}

} // namespace primlet::cpu::pooling
