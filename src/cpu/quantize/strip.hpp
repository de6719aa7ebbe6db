// A strip is the groups that a task takes at once. It reads them twice: for their ranges, and then to round them.
#pragma once

#include "core/ops/quantize.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/quantize/kernels.hpp"
#include "cpu/runtime/executor.hpp"

#include <cmath>
#include <mutex>

namespace primlet::cpu {

constexpr std::int64_t most_strip_values = 512;
constexpr std::int64_t strip_band_elements = 4096;

/// The least value of this float type that is larger than one that it holds, which is not negative.
inline float next_above(float value, core::data_type type) {
    const int fraction_bits = type == PRIMLET_F16 ? 10 : type == PRIMLET_BF16 ? 7 : 23;
    const int least_exponent = type == PRIMLET_F16 ? -14 : -126;
    return value + std::ldexp(1.0F, std::max(std::ilogb(value), least_exponent) - fraction_bits);
}

/// A strip's first group. Its sizes count groups down and columns across.
struct strip_place {
    std::int64_t matrix;
    std::int64_t group;
    std::int64_t column;
};

/// What both kinds of strip have: a range, a scale and a zero point for each group, and a band of elements in f32.
class quantize_strip {
protected:
    quantize_strip(const core::quantize_problem& problem, const isa& set)
        : problem_(problem), kernels_(quantizers_for(set)), mover_(set) {}

    /// A short last group goes alone.
    void start(strip_place place, tile_size most) {
        place_ = place;
        size_ = {std::clamp<std::int64_t>(problem_.rows / problem_.group - place.group, 1, most.rows),
                 std::min(most.columns, problem_.columns - place.column)};
        length_ = std::min(problem_.group, problem_.rows - place.group * problem_.group);
    }

    void clear_ranges(std::int64_t count) {
        std::fill_n(least_.begin(), core::round_up(count, 16), 0.0F);
        std::fill_n(most_.begin(), core::round_up(count, 16), 0.0F);
    }

    /// The strip's part of src or dst, from this row of it on.
    [[nodiscard]] tile elements_of(const core::matrix_stack& stack, std::int64_t row) const {
        return tile::of(stack, problem_.batch, place_.matrix).from(place_.group * problem_.group + row, place_.column);
    }

    /// Finds the scales and zero points, and stores them. The strides are those of the groups in the arrays. A strip
    /// of one group may ask for its values in several `copies`.
    void choose_values(std::int64_t group_stride, std::int64_t column_stride, std::int64_t copies = 1) {
        // Each is read back once it is stored, so that the codes fit what its type made of it.
        const auto keep = [&](values& kept, const core::matrix_stack& stack) {
            tile stored = tile::of(stack, problem_.batch, place_.matrix).from(place_.group, place_.column);
            stored.row_stride = size_.rows > 1 ? stored.row_stride : 0;
            tile own = tile::of(kept.data(), group_stride);
            own.column_stride = column_stride;
            mover_.move(own, stored, size_);
            mover_.move(stored, own, {size_.rows * copies, size_.columns});
        };
        const bool has_zero_points = problem_.zero_points.data != nullptr;
        const std::int64_t count = size_.rows * size_.columns;
        const auto steps = static_cast<float>((1 << problem_.dst.type.bits()) - 1);
        values half_ranges; // NOLINT(*-member-init): the loop sets all that are read
        for (std::int64_t index = 0; index < count; ++index) {
            half_ranges[index] =
                has_zero_points ? most_[index] / 2 - least_[index] / 2 : std::max(most_[index], -least_[index]);
            scales_[index] = half_ranges[index] / (steps / 2);
        }
        keep(scales_, problem_.scales);

        // A scale that was rounded down clips the largest elements. With this reach, they are off by one step.
        const float reach = steps / 2 + (has_zero_points ? 0.25F : 0.5F);
        bool has_changed = false;
        for (std::int64_t index = 0; index < count; ++index)
            if (float& scale = scales_[index]; scale * reach < half_ranges[index] || scale == 0) [[unlikely]] {
                scale = half_ranges[index] == 0 ? 1 : next_above(scale, problem_.scales.type);
                has_changed = true;
            }
        if (has_changed)
            keep(scales_, problem_.scales);
        std::fill_n(scales_.begin() + count * copies, 16, 1.0F); // For the idle lanes.
        if (!has_zero_points)
            return;
        const float lowest = problem_.dst.type.is_unsigned_code() ? 0 : -(steps + 1) / 2;
        for (std::int64_t index = 0; index < count; ++index)
            zero_points_[index] = lowest + std::min(steps, -least_[index] / scales_[index]);
        keep(zero_points_, problem_.zero_points);
    }

    struct alignas(64) values : std::array<float, most_strip_values + 16> {};

    values least_{};
    values most_{};
    values scales_{};
    values zero_points_{};
    alignas(64) std::array<float, strip_band_elements + 16> band_{};
    const core::quantize_problem& problem_;
    const quantize_kernels& kernels_;
    tile_mover mover_;
    strip_place place_{};
    tile_size size_{};
    std::int64_t length_ = 0; ///< Of each group.
};

/// Each group takes a lane. That suits any layout.
class strip_across_groups : quantize_strip {
public:
    strip_across_groups(const core::quantize_problem& problem, const isa& set)
        : quantize_strip(problem, set), set_(set) {}

    /// Memory is faster in longer runs, so a strip of dense rows is wide. A narrow one lays short groups side by side.
    static tile_size largest(const core::quantize_problem& problem) {
        const std::int64_t side_by_side = std::min(strip_band_elements / problem.group & -16, most_strip_values);
        return {problem.columns > 48 ? 1 : std::max<std::int64_t>(side_by_side / problem.columns, 1),
                problem.src.column_stride == 1 && problem.columns >= 2 * most_strip_values ? most_strip_values : 128};
    }

    /// Returns how many groups it went down.
    std::int64_t run(strip_place place, tile_size most) {
        begin(place, most);
        measure({0, length_});
        choose_values(size_.columns, 1, fold_);
        encode({0, length_});
        return size_.rows;
    }

    /// The same for one long group, whose rows these tasks share. Sharing its columns would cut up its cache lines.
    void run_shared(strip_place place, tile_size most, executor& workers, int tasks) {
        begin(place, most);
        const std::int64_t folds = core::ceil_div(length_, folded_rows);
        if (folds < tasks) {
            run(place, most);
            return;
        }
        const auto for_each_share = [&](auto action) {
            workers.for_each(tasks, tasks, [&](const work_item& work) {
                strip_across_groups own{problem_, set_};
                own.begin(place, most);
                const auto [first, end] = core::even_part(folds, tasks, work.unit);
                action(own, core::range{first * folded_rows, std::min(end * folded_rows, length_)});
            });
        };
        std::mutex merging;
        for_each_share([&](strip_across_groups& own, core::range part) {
            own.measure(part);
            const std::scoped_lock lock{merging};
            take_in_ranges(own, 1);
        });
        choose_values(size_.columns, 1, fold_);
        for_each_share([&](strip_across_groups& own, core::range part) {
            own.scales_ = scales_;
            own.zero_points_ = zero_points_;
            own.encode(part);
        });
    }

private:
    /// A narrow strip of a long group fills the vectors by taking this many rows as one.
    static constexpr std::int64_t folded_rows = 16;
    static constexpr std::int64_t widest_folded = most_strip_values / folded_rows;

    [[nodiscard]] std::int64_t width() const { return fold_ * size_.rows * size_.columns; }
    [[nodiscard]] std::int64_t pitch() const { return core::round_up(width(), 16); }
    [[nodiscard]] tile in_band(std::int64_t group) {
        return tile::of(band_.data() + group * size_.columns, pitch() / fold_);
    }

    void begin(strip_place place, tile_size most) {
        start(place, most);
        fold_ = size_.rows == 1 && size_.columns <= widest_folded && length_ >= 4 * folded_rows ? folded_rows : 1;
        clear_ranges(width());
    }

    void measure(core::range part) {
        for_each_band(part, true, [&](const grouped_rows& rows, std::int64_t /*row*/, tile_size /*band*/) {
            kernels_.down_columns.widen_ranges(rows, least_.data(), most_.data());
        });
        if (fold_ > 1)
            take_in_ranges(*this, fold_);
    }

    void encode(core::range part) {
        for_each_band(part, false, [&](const grouped_rows& rows, std::int64_t row, tile_size band) {
            kernels_.down_columns.scale(rows, scales_.data(), zero_points_.data(), band_.data(), pitch());
            for (std::int64_t group = 0; group < size_.rows; ++group)
                mover_.move(in_band(group), elements_of(problem_.dst, group * length_ + row), band);
        });
    }

    /// Calls visit(folded rows, their first row, the size of each group's part) for these rows of the groups.
    template <class Visit>
    void for_each_band(core::range part, bool is_first_pass, Visit visit) {
        const tile_size most{strip_band_elements / pitch() * fold_, size_.columns};
        for_each_piece({part.size(), size_.columns}, most, [&](std::int64_t down, std::int64_t, tile_size band) {
            const std::int64_t row = part.begin + down;
            if (problem_.src.column_stride == 1 && width() == size_.columns)
                return visit({elements_of(problem_.src, row).as_float_rows(), band.rows, width()}, row, band);
            const std::int64_t folded = core::ceil_div(band.rows, fold_);
            if (is_first_pass || band.rows < length_) { // A single band is still there.
                // Zeros fill up the last row, and are in every range anyway.
                std::fill_n(band_.begin() + (folded - 1) * pitch(), pitch(), 0.0F);
                for (std::int64_t group = 0; group < size_.rows; ++group)
                    mover_.move(elements_of(problem_.src, group * length_ + row), in_band(group), band);
            }
            visit({tile::of(band_.data(), pitch()).as_float_rows(), folded, width()}, row, band);
        });
    }

    /// Widens the ranges of the first folded row by those of a strip's first `rows`.
    void take_in_ranges(const strip_across_groups& from, std::int64_t rows) {
        for (values ends : {from.least_, from.most_})
            kernels_.down_columns.widen_ranges(
                {tile::of(ends.data(), size_.columns).as_float_rows(), rows, size_.columns}, least_.data(),
                most_.data());
    }

    const isa& set_;
    std::int64_t fold_ = 1;
};

/// Vectors lie along the groups, as in weights that are stored transposed.
class strip_along_groups : quantize_strip {
public:
    strip_along_groups(const core::quantize_problem& problem, const isa& set) : quantize_strip(problem, set) {}

    static bool suits(const core::quantize_problem& problem) {
        return problem.src.row_stride == 1 && std::min(problem.group, problem.rows) >= 16;
    }

    /// It stays in L2 between its passes. Its columns are even, so that strips do not share bytes of nibbles.
    static tile_size largest(const core::quantize_problem& problem) {
        const std::int64_t fitting = std::min(longest_piece(problem), problem.rows) / problem.group;
        const std::int64_t groups = std::clamp<std::int64_t>(fitting, 1, 32);
        return {groups, std::clamp(4 * strip_band_elements / (groups * problem.group),
                                   std::max<std::int64_t>(strip_band_elements / longest_piece(problem), 2),
                                   most_strip_values / groups) &
                            -2};
    }

    /// Returns how many groups it went down.
    std::int64_t run(strip_place place, tile_size most) {
        start(place, most);
        const tile src = elements_of(problem_.src, 0).transposed();
        const tile dst = elements_of(problem_.dst, 0).transposed();
        clear_ranges(size_.rows * size_.columns);
        kernels_.along_rows.widen_ranges({src.as_float_rows(), size_.columns, length_, size_.rows}, least_.data(),
                                         most_.data());
        choose_values(1, size_.rows);

        // A piece has all of a line's groups, or part of its only one.
        const tile_size lines{size_.columns, size_.rows * length_};
        const std::int64_t piece = std::min(lines.columns, longest_piece(problem_));
        for_each_piece(
            lines, {strip_band_elements / piece, piece}, [&](std::int64_t line, std::int64_t at, tile_size band) {
                kernels_.along_rows.scale(
                    {src.from(line, at).as_float_rows(), band.rows, band.columns / size_.rows, size_.rows},
                    &scales_[line * size_.rows], &zero_points_[line * size_.rows], band_.data(), band.columns);
                mover_.move(tile::of(band_.data(), band.columns), dst.from(line, at), band);
            });
        return size_.rows;
    }

private:
    /// Of a line in the band, which needs 16 of them if it is then transposed.
    static std::int64_t longest_piece(const core::quantize_problem& problem) {
        return strip_band_elements / (problem.dst.row_stride == 1 ? 1 : 16);
    }
};

} // namespace primlet::cpu
