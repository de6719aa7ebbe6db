// The quantize driver. It reads one group of rows twice, a strip at a time: for its range, and then to round it.
#include "cpu/primitive.hpp"

#include "core/ops/quantize.hpp"
#include "cpu/convert/tile_mover.hpp"

#include <cmath>

namespace primlet::cpu {
namespace {

constexpr std::int64_t widest_strip = 512;
constexpr std::int64_t band_elements = 4096;

/// Memory is faster in longer runs. So a strip of dense rows is wide, and one of dense columns is narrow, which makes
/// its bands tall.
std::int64_t strip_columns(const core::quantize_problem& problem) {
    if (problem.src.row_stride == 1 && problem.src.column_stride != 1)
        return std::clamp<std::int64_t>(band_elements / problem.group & -16, 16, 128);
    return problem.src.column_stride == 1 && problem.columns >= 2 * widest_strip ? widest_strip : 128;
}

/// A narrow strip of a long group fills the vectors by taking this many rows as one.
constexpr std::int64_t folded_rows = 16;
constexpr std::int64_t widest_folded = widest_strip / folded_rows;

/// A narrow strip of short groups lays this many of them side by side.
std::int64_t strip_groups(const core::quantize_problem& problem) {
    return problem.columns > 48 ? 1
                                : std::clamp<std::int64_t>((band_elements / problem.group & -16) / problem.columns, 1,
                                                           widest_strip / problem.columns);
}

struct alignas(64) column_values : std::array<float, widest_strip> {
    [[nodiscard]] tile for_every_row() { return tile::of(data(), 0); }
};

class strip_quantizer {
public:
    strip_quantizer(const core::quantize_problem& problem, const tile_mover& mover)
        : problem_(problem), mover_(mover) {}

    /// Returns how many groups it took.
    std::int64_t run(std::int64_t matrix, std::int64_t group, std::int64_t column) {
        matrix_ = matrix, group_ = group, column_ = column;
        size_ = tile_size{problem_.group, strip_columns(problem_)}.within({problem_.rows, problem_.columns},
                                                                          group * problem_.group, column);
        groups_ = std::clamp<std::int64_t>(problem_.rows / problem_.group - group, 1, strip_groups(problem_));
        fold_ = groups_ == 1 && size_.columns <= widest_folded && size_.rows >= 4 * folded_rows ? folded_rows : 1;
        pitch_ = core::round_up(fold_ * columns(), 16);

        std::fill_n(least_.begin(), pitch_, 0.0F);
        std::fill_n(most_.begin(), pitch_, 0.0F);
        for_each_band(
            [&](const tile& values, tile_size band) {
                mover_.combine(least_.for_every_row(), arithmetic::min, values, band);
                mover_.combine(most_.for_every_row(), arithmetic::max, values, band);
            },
            false);
        unfold(least_, arithmetic::min);
        unfold(most_, arithmetic::max);
        choose_values();
        for_each_band(
            [&](const tile& values, tile_size band) {
                mover_.combine(values, arithmetic::divide, scales_.for_every_row(), band);
                if (has_zero_points())
                    mover_.combine(values, arithmetic::add, zero_points_.for_every_row(), band);
            },
            true);
        return groups_;
    }

private:
    [[nodiscard]] std::int64_t columns() const { return groups_ * size_.columns; }
    [[nodiscard]] bool has_zero_points() const { return problem_.zero_points.data != nullptr; }

    [[nodiscard]] tile part_of(const core::matrix_stack& stack, std::int64_t row) const {
        return tile::of(stack, problem_.batch, matrix_).from(row, column_);
    }

    /// Calls visit(folded values in f32, their size). Zeros fill up the last row, and are in every range anyway.
    template <class Visit>
    void for_each_band(Visit visit, bool stores) {
        const tile values = tile::of(band_.data(), pitch_ / fold_);
        const std::int64_t rows = band_elements / pitch_ * fold_;
        for_each_piece(size_, {rows, size_.columns}, [&](std::int64_t row, std::int64_t /*column*/, tile_size band) {
            const std::int64_t folded = core::ceil_div(band.rows, fold_);
            const auto rows_of = [&](const core::matrix_stack& stack, std::int64_t group) {
                return part_of(stack, (group_ + group) * problem_.group + row);
            };
            if (!stores || band.rows < size_.rows) { // A single band is still there.
                std::fill_n(band_.begin() + (folded - 1) * pitch_, pitch_, 0.0F);
                for (std::int64_t group = 0; group < groups_; ++group)
                    mover_.move(rows_of(problem_.src, group), values.from(0, group * band.columns), band);
            }
            visit(tile::of(band_.data(), pitch_), tile_size{folded, fold_ * columns()});
            for (std::int64_t group = 0; stores && group < groups_; ++group)
                mover_.move(values.from(0, group * band.columns), rows_of(problem_.dst, group), band);
        });
    }

    /// Leaves the extreme of all the folded rows in the first.
    void unfold(column_values& extremes, arithmetic operation) {
        if (fold_ == 1)
            return;
        column_values copy{};
        const tile others = tile::of(copy.data(), widest_folded);
        mover_.move(tile::of(extremes.data(), size_.columns), others, {fold_, size_.columns});
        mover_.combine(extremes.for_every_row(), operation, others, {fold_, size_.columns});
    }

    /// Each is read back once it is stored, so that the codes fit what its type made of it.
    void keep(column_values& values, const core::matrix_stack& stack) const {
        tile stored = part_of(stack, group_);
        stored.row_stride = groups_ > 1 ? stored.row_stride : 0;
        const tile own = tile::of(values.data(), size_.columns);
        mover_.move(own, stored, {groups_, size_.columns});
        mover_.move(stored, own, {groups_ * fold_, size_.columns});
    }

    void choose_values() {
        const auto steps = static_cast<float>((1 << problem_.dst.type.bits()) - 1);
        for (std::int64_t column = 0; column < columns(); ++column) {
            const float half_range =
                has_zero_points() ? most_[column] / 2 - least_[column] / 2 : std::max(most_[column], -least_[column]);
            scales_[column] = half_range / (steps / 2);
        }
        keep(scales_, problem_.scales);
        std::replace(scales_.begin(), scales_.begin() + pitch_, 0.0F, 1.0F);
        keep(scales_, problem_.scales);
        if (!has_zero_points())
            return;
        const float lowest = problem_.dst.type.is_unsigned_code() ? 0 : -(steps + 1) / 2;
        for (std::int64_t column = 0; column < columns(); ++column)
            zero_points_[column] = lowest + std::min(steps, -least_[column] / scales_[column]);
        keep(zero_points_, problem_.zero_points);
    }

    column_values least_{};
    column_values most_{};
    column_values scales_{};
    column_values zero_points_{};
    alignas(64) std::array<float, band_elements> band_{};
    const core::quantize_problem& problem_;
    const tile_mover& mover_;

    // The present strip.
    std::int64_t matrix_ = 0;
    std::int64_t group_ = 0;
    std::int64_t column_ = 0;
    tile_size size_{}; ///< Of each group.
    std::int64_t groups_ = 1;
    std::int64_t fold_ = 1;
    std::int64_t pitch_ = 0; ///< Of a folded row.
};

/// Whether two strips could write halves of one byte.
bool shares_bytes(const core::matrix_stack& stack, std::int64_t rows_in_strip) {
    const auto is_odd = [](std::int64_t step) { return step % 2 != 0; };
    const bool nibbles_pair_up = stack.column_stride == 1
                                     ? !is_odd(stack.row_stride)
                                     : stack.row_stride == 1 && !is_odd(rows_in_strip) && !is_odd(stack.column_stride);
    return stack.data != nullptr && stack.type.bits() == 4 &&
           (!nibbles_pair_up || std::ranges::any_of(stack.batch_strides, is_odd));
}

class quantize final : public core::primitive_for<core::quantize> {
public:
    quantize(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("min_max:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return 0;
    }

    void execute(const core::call& current) const override {
        const core::quantize_problem problem = op().problem(current.args);
        const core::tensor& src = current.args[PRIMLET_ARG_SRC];
        if (src.empty())
            return;
        const std::int64_t strips = core::ceil_div(problem.columns, strip_columns(problem));
        const std::int64_t groups = core::ceil_div(problem.rows, problem.group);
        const std::int64_t stacked = strip_groups(problem);
        const std::int64_t down = core::ceil_div(groups, stacked);
        const bool is_serial = shares_bytes(problem.dst, problem.group) || shares_bytes(problem.zero_points, 1);
        executor& workers = stream::workers_of(current.on);
        const work_split split{static_cast<double>(src.elements()) * 0.5,
                               core::tensor_desc{{}, problem.batch}.elements() * down * strips,
                               is_serial ? 1 : workers.threads()};
        if (current.plan != nullptr)
            *current.plan = core::text("tasks=", split.tasks, " group=", problem.group);
        const tile_mover mover{host_.instructions};
        workers.for_each(split.tasks, split.units, [&](const work_item& item) {
            strip_quantizer quantizer{problem, mover};
            for (auto [index, end] = split.part(item); index < end; ++index) {
                const std::int64_t first = index / strips % down * stacked;
                for (std::int64_t group = first;
                     group < std::min(first + stacked, groups);) // A short last one goes alone.
                    group += quantizer.run(index / strips / down, group, index % strips * strip_columns(problem));
            }
        });
    }

private:
    machine host_;
};

} // namespace

std::unique_ptr<core::primitive> make_quantize(operation_ptr op, const machine& host) {
    return std::make_unique<quantize>(std::move(op), host);
}

} // namespace primlet::cpu
