#include "cpu/convolution/windowed_rows.hpp"

namespace primlet::cpu::convolution {

using std::int64_t;

/// Copies what some pixels of one line of dst read from one line of src. Columns count from that line's first tap.
class windowed_rows::line_copy {
public:
    line_copy(const job& work, core::range pixels, core::range columns, const tile& to)
        : work_(work), mover_(work.gemm.how().mover), axis_(work.problem.axes[2]), inputs_(work.problem.weights.inputs),
          bytes_(to.type.bytes()), pixels_(pixels), columns_(columns), to_(to) {}

    void pad_all() const { pad(pixels_, columns_); }

    void copy(const tile& line) const {
        // A few channels that are apart, or of another type, are gathered once for all the taps.
        constexpr int64_t buffer_bytes = 16 << 10;
        const int64_t pixel_bytes = inputs_ * bytes_;
        if (is_dense(line) || axis_.taps == 1 || pixel_bytes > 256 || axis_.stride > axis_.span() ||
            axis_.span() > buffer_bytes / pixel_bytes)
            return copy_from(line, 0, pixels_);
        alignas(64) std::array<std::byte, buffer_bytes> buffer;
        const tile staged{buffer.data(), to_.type, inputs_, 1};
        const int64_t most = (buffer_bytes / pixel_bytes - axis_.span()) / axis_.stride + 1;
        for (int64_t first = pixels_.begin; first < pixels_.end; first += most) {
            const core::range own{first, std::min(first + most, pixels_.end)};
            const core::range read = inputs_of(axis_, own);
            if (read.size() > 0)
                move(line.from(read.begin, 0), staged, {read.size(), inputs_});
            copy_from(staged, read.begin, own);
        }
    }

private:
    [[nodiscard]] bool needs_no_mover(const tile& line) const {
        return line.type == to_.type && (line.column_stride == 1 || inputs_ == 1);
    }
    [[nodiscard]] bool is_dense(const tile& line) const { return needs_no_mover(line) && line.row_stride == inputs_; }

    void move(const tile& from, const tile& to, tile_size size) const {
        if (needs_no_mover(from))
            work_.kernels.copy_rows({from.data, from.row_stride * bytes_}, {to.data, to.row_stride * bytes_}, size.rows,
                                    size.columns * bytes_);
        else
            mover_.move(from, to, size);
    }

    [[nodiscard]] core::range within_piece(core::range columns) const {
        return {std::max(columns.begin, columns_.begin), std::min(columns.end, columns_.end)};
    }
    [[nodiscard]] tile place_of(int64_t pixel, int64_t column) const {
        return {to_.data + ((pixel - pixels_.begin) * to_.row_stride + column - columns_.begin) * bytes_, to_.type,
                to_.row_stride, 1};
    }

    /// Padding means 0, which for integers is their zero point.
    void pad(core::range pixels, core::range all_columns) const {
        const core::range columns = within_piece(all_columns);
        if (columns.size() <= 0)
            return;
        const tile to = place_of(pixels.begin, columns.begin);
        const auto real = static_cast<float>(work_.src_zero_point);
        if (bytes_ > 1 && work_.src_zero_point != 0)
            return mover_.move(tile::repeating(real), to, {pixels.size(), columns.size()});
        work_.kernels.fill_rows(static_cast<std::byte>(work_.src_zero_point), {to.data, to.row_stride * bytes_},
                                pixels.size(), columns.size() * bytes_);
    }

    /// The line starts at the input `origin`.
    void copy_from(const tile& line, int64_t origin, core::range all_pixels) const {
        const bool joins_taps = is_dense(line) && axis_.dilation == 1;
        for_each_stretch(axis_, all_pixels, [&](core::range pixels, core::range taps) {
            pad(pixels, {0, taps.begin * inputs_});
            pad(pixels, {taps.end * inputs_, columns_.end});
            const int64_t step = pixels.size() > 1 ? axis_.stride * line.row_stride : 0;
            for (int64_t tap = taps.begin, end = 0; tap < taps.end; tap = end) {
                end = joins_taps ? taps.end : tap + 1;
                const core::range columns = within_piece({tap * inputs_, end * inputs_});
                if (columns.size() <= 0)
                    continue;
                const int64_t offset = (axis_.input_of(pixels.begin, tap) - origin) * line.row_stride +
                                       (columns.begin - tap * inputs_) * (joins_taps ? 1 : line.column_stride);
                move({line.moved(offset).data, line.type, step, line.column_stride},
                     place_of(pixels.begin, columns.begin), {pixels.size(), columns.size()});
            }
        });
    }

    const job& work_;
    const tile_mover& mover_;
    const core::window_axis& axis_;
    int64_t inputs_;
    int64_t bytes_;
    core::range pixels_;
    core::range columns_;
    tile to_;
};

void windowed_rows::copy(const gemm::method& /*how*/, int64_t matrix, core::range own_rows, core::range depth,
                         const tile& to) const {
    const core::convolution_problem& problem = work_.problem;
    const auto& [planes, lines, across] = problem.axes;
    const int64_t groups = problem.weights.groups;
    const int64_t line_depth = across.taps * problem.weights.inputs;
    for (int64_t row = own_rows.begin, count = 0; row < own_rows.end; row += count) {
        const int64_t pixel = matrix / groups * matrix_rows_ + row;
        const int64_t line = pixel / across.output;
        const int64_t first = pixel % across.output;
        count = std::min(across.output - first, own_rows.end - row);
        for (int64_t tap = depth.begin / line_depth; tap * line_depth < depth.end; ++tap) {
            const int64_t begin = std::max(depth.begin, tap * line_depth);
            const line_copy own{work_,
                                {first, first + count},
                                {begin - tap * line_depth, std::min(depth.end - tap * line_depth, line_depth)},
                                to.from(row - own_rows.begin, begin - depth.begin)};
            const int64_t z = planes.input_of(line / lines.output % planes.output, tap / lines.taps);
            const int64_t y = lines.input_of(line % lines.output, tap % lines.taps);
            if (z < 0 || z >= planes.input || y < 0 || y >= lines.input)
                own.pad_all();
            else
                own.copy(line_at(
                    problem.src,
                    {line / lines.output / planes.output, matrix % groups * problem.weights.inputs, {z, y, 0}}));
        }
    }
}

} // namespace primlet::cpu::convolution
