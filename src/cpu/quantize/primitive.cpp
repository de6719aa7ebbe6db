// The quantize driver. It reads one group of rows twice, a strip at a time: for its range, and then to round it.
#include "cpu/primitive.hpp"

#include "core/ops/quantize.hpp"
#include "cpu/convert/tile_mover.hpp"

#include <cmath>

namespace primlet::cpu {
namespace {

constexpr std::int64_t strip_columns = 128;
constexpr std::int64_t band_rows = 32;

struct alignas(64) column_values : std::array<float, strip_columns> {
    [[nodiscard]] tile for_every_row() { return tile::of(data(), 0); }
};

class strip_quantizer {
public:
    strip_quantizer(const core::quantize_problem& problem, const tile_mover& mover, std::int64_t matrix,
                    std::int64_t group, std::int64_t column)
        : problem_(problem), mover_(mover), matrix_(matrix), group_(group), column_(column),
          size_(tile_size{problem.group, strip_columns}.within({problem.rows, problem.columns}, group * problem.group,
                                                               column)) {}

    void run() {
        column_values least{};
        column_values most{};
        for_each_band([&](std::int64_t /*row*/, const tile& values, tile_size band) {
            mover_.combine(least.for_every_row(), arithmetic::min, values, band);
            mover_.combine(most.for_every_row(), arithmetic::max, values, band);
        });
        choose_values(least, most);
        for_each_band([&](std::int64_t row, const tile& values, tile_size band) {
            mover_.combine(values, arithmetic::divide, scales_.for_every_row(), band);
            mover_.combine(values, arithmetic::add, zero_points_.for_every_row(), band);
            mover_.move(values, part_of(problem_.dst, row), band);
        });
    }

private:
    [[nodiscard]] tile part_of(const core::matrix_stack& stack, std::int64_t row) const {
        return tile::of(stack, problem_.batch, matrix_).from(row, column_);
    }

    /// Calls visit(row, values in f32, size).
    template <class Visit>
    void for_each_band(Visit visit) {
        const tile values = tile::of(band_.data(), strip_columns);
        for_each_piece(size_, {band_rows, strip_columns},
                       [&](std::int64_t row, std::int64_t /*column*/, tile_size band) {
                           row += group_ * problem_.group;
                           mover_.move(part_of(problem_.src, row), values, band);
                           visit(row, values, band);
                       });
    }

    /// Each is read back once it is stored, so that the codes fit what its type made of it.
    void keep(column_values& values, const core::matrix_stack& stack) const {
        mover_.move(values.for_every_row(), part_of(stack, group_), {1, size_.columns});
        mover_.move(part_of(stack, group_), values.for_every_row(), {1, size_.columns});
    }

    void choose_values(const column_values& least, const column_values& most) {
        const auto steps = static_cast<float>((1 << problem_.dst.type.bits()) - 1);
        const bool symmetric = problem_.zero_points.data == nullptr;
        for (std::int64_t column = 0; column < strip_columns; ++column) {
            const float half_range =
                symmetric ? std::max(most[column], -least[column]) : most[column] / 2 - least[column] / 2;
            scales_[column] = half_range / (steps / 2);
        }
        keep(scales_, problem_.scales);
        std::ranges::replace(scales_, 0.0F, 1.0F);
        keep(scales_, problem_.scales);
        if (symmetric)
            return;
        const float lowest = problem_.dst.type.is_unsigned_code() ? 0 : -(steps + 1) / 2;
        for (std::int64_t column = 0; column < strip_columns; ++column)
            zero_points_[column] = lowest + std::min(steps, -least[column] / scales_[column]);
        keep(zero_points_, problem_.zero_points);
    }

    const core::quantize_problem& problem_;
    const tile_mover& mover_;
    std::int64_t matrix_;
    std::int64_t group_;
    std::int64_t column_;
    tile_size size_;
    column_values scales_{};
    column_values zero_points_{};
    alignas(64) std::array<float, band_rows * strip_columns> band_{};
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
        const std::int64_t strips = core::ceil_div(problem.columns, strip_columns);
        const std::int64_t groups = core::ceil_div(problem.rows, problem.group);
        const bool is_serial = shares_bytes(problem.dst, problem.group) || shares_bytes(problem.zero_points, 1);
        executor& workers = stream::workers_of(current.on);
        const work_split split{static_cast<double>(src.elements()) * 0.5,
                               core::tensor_desc{{}, problem.batch}.elements() * groups * strips,
                               is_serial ? 1 : workers.threads()};
        if (current.plan != nullptr)
            *current.plan = core::text("tasks=", split.tasks, " group=", problem.group);
        const tile_mover mover{host_.instructions};
        workers.for_each(split.tasks, split.units, [&](const work_item& item) {
            const core::range own = split.part(item);
            for (std::int64_t index = own.begin; index < own.end; ++index)
                strip_quantizer{problem, mover, index / strips / groups, index / strips % groups,
                                index % strips * strip_columns}
                    .run();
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
