#include "cpu/matmul/epilogue.hpp"

#include <bit>
#include <utility>

namespace primlet::cpu {
namespace {

constexpr core::data_type f32{PRIMLET_F32};
constexpr core::data_type s32{PRIMLET_S32};

template <class T>
dense_rows<T> rows_of(const tile& matrix) {
    return {reinterpret_cast<T*>(matrix.data), matrix.row_stride};
}

/// The terms are stored modulo 2^32, which is undone by a change that brings them back into range.
std::int64_t unwrapped(std::int32_t stored, std::int64_t change) {
    return static_cast<std::int32_t>(stored + change) - change;
}

} // namespace

epilogue::epilogue(const block_setup& setup, const gemm_operands& operands, const block_place& block,
                   const row_terms& of_rows, const std::int32_t* column_sums)
    : setup_(setup), operands_(operands), block_(block), steps_(operands.steps),
      dst_(operands.dst.from(block.rows.begin, block.columns.begin)), dst_bytes_(dst_.type.bytes()),
      terms_{.row_zero_points = of_rows.zero_points,
             .column_sums = column_sums,
             .row_sums = of_rows.sums,
             .row_scales = of_rows.scales} {
    const gemm_method& method = setup.method;
    if (method.run == 0 && operands.weights_scales)
        terms_.scales = reinterpret_cast<const float*>(column_row(operands.weights_scales, f32, 1, true));
    std::int64_t largest_weight = 128;
    if (of_rows.sums != nullptr) {
        auto* const points = block.at<std::int32_t>(setup.places.column_terms + 2 * setup.places.column_pitch);
        if (operands.weights_zero_points)
            std::ignore = column_row(operands.weights_zero_points, s32, 2, false);
        const std::size_t given = operands.weights_zero_points ? block.columns.size() : 0;
        largest_weight = largest_factor(method.types.weights, {points, given});
        for (std::int64_t column = 0; column < block.columns.size(); ++column)
            points[column] = static_cast<std::int32_t>(std::int64_t{operands.weights_zero_points ? points[column] : 0} -
                                                       method.weights_shift());
        terms_.zero_points = points;
    }
    // A product that is all f32 has no room for a copy, so there any other bias stays a step.
    if (operands.starts_with_bias && (steps_[0].operand.column_stride == 1 || !method.types.is_plain_f32)) {
        terms_.bias = reinterpret_cast<const float*>(
            column_row({steps_[0].operand, 1, 1}, operands.keeps_integers ? s32 : f32, 3, true));
        steps_ = steps_.subspan(1);
    }
    if (operands.keeps_integers)
        integer_steps_ = std::exchange(steps_, {});
    is_wide_ =
        !integer_steps_.empty() ||
        (method.is_exact() && core::int128{of_rows.largest_factor * setup.layout.k} * largest_weight > INT32_MAX);
    kernel_rescales_ = method.run == 0 && !is_wide_ &&
                       (method.is_integer() ? terms_.zero_points == nullptr && !operands.keeps_integers
                                            : terms_.scales == nullptr && terms_.row_scales == nullptr);
    takes_rescaled_ = (dst_.column_stride == 1 || setup.layout.n == 1) &&
                      (dst_.type == f32 || dst_.type == PRIMLET_BF16 || operands.keeps_integers);
    rescales_into_dst_ = takes_rescaled_ && steps_.empty();
}

std::byte* epilogue::column_row(const value_grid& values, core::data_type type, int array, bool may_share) const {
    if (may_share && values.values.type == type && values.values.column_stride == 1 && values.group_columns == 1)
        return values.values.from(0, block_.columns.begin).data;
    auto* const copy = block_.at<std::byte>(setup_.places.column_terms + array * setup_.places.column_pitch);
    values.gather(setup_.mover, {0, 1}, {block_.columns.begin, block_.columns.size()}, {copy, type, 0, 1});
    return copy;
}

void epilogue::apply_wide_terms(finished_tile& done) const {
    const gemm_method& method = setup_.method;
    const std::int64_t columns = columns_of(done);
    const auto term = [](const void* terms, std::int64_t index) {
        return terms != nullptr ? static_cast<const std::int32_t*>(terms)[index] : 0;
    };
    std::array<core::int128, max_tile_vectors * 16> totals;
    std::array<std::int32_t, max_tile_vectors * 16> operand;
    for (std::int64_t row = done.row; row < done.row + done.rows; ++row) {
        float* const sums = done.sums + (row - done.row) * done.width;
        const std::int64_t row_point = unwrapped(term(terms_.row_zero_points, row), -method.src_offset());
        const std::int64_t row_sum =
            unwrapped(term(terms_.row_sums, row), setup_.layout.k * (row_point - method.src_offset()));
        for (std::int64_t index = 0, column = done.column; index < columns; ++index, ++column)
            totals[index] =
                core::int128{std::bit_cast<std::int32_t>(sums[index]) - row_point * term(terms_.column_sums, column) +
                             (operands_.keeps_integers ? term(terms_.bias, column) : 0)} -
                core::int128{row_sum} * unwrapped(term(terms_.zero_points, column), method.weights_shift());
        for (const epilogue_step& step : integer_steps_) {
            setup_.mover.move(step.operand.from(block_.rows.begin + row, block_.columns.begin + done.column),
                              integer_row(operand.data()), {1, columns});
            std::transform(totals.begin(), totals.begin() + columns, operand.begin(), totals.begin(), std::plus{});
        }
        std::transform(totals.begin(), totals.begin() + columns, sums, [&](core::int128 total) {
            const auto saturated = static_cast<std::int32_t>(std::clamp<core::int128>(total, INT32_MIN, INT32_MAX));
            return operands_.keeps_integers ? std::bit_cast<float>(saturated) : static_cast<float>(total);
        });
    }
    if (!operands_.keeps_integers)
        method.rescale({terms_,
                        {done.sums, done.width},
                        false,
                        done.row,
                        done.rows,
                        done.column,
                        columns,
                        {reinterpret_cast<std::byte*>(done.sums), done.width},
                        PRIMLET_F32});
    done.is_real = true;
}

void epilogue::finish_in_steps(const finished_tile& done) const {
    const tile_size size{done.rows, columns_of(done)};
    const tile dst = dst_.from(done.row, done.column);
    const tile hot{reinterpret_cast<std::byte*>(done.sums), operands_.keeps_integers ? s32 : f32, done.width, 1};
    const bool is_exact = setup_.method.is_exact();
    if (!done.is_real &&
        (is_exact || terms_.scales != nullptr || terms_.row_scales != nullptr || terms_.bias != nullptr))
        setup_.method.rescale({terms_,
                               {done.sums, done.width},
                               is_exact,
                               done.row,
                               size.rows,
                               done.column,
                               size.columns,
                               rows_of<std::byte>(hot),
                               hot.type.id});
    const bool takes_floats = takes_rescaled_ && dst.type == f32;
    for (const epilogue_step& step : steps_)
        apply(step, done, size, takes_floats && &step == &steps_.back() ? dst : hot);
    if (!takes_rescaled_)
        setup_.mover.move(hot, dst, size);
    else if (!takes_floats)
        rescale_into_dst(done, false);
}

void epilogue::apply(const epilogue_step& step, const finished_tile& done, tile_size size, const tile& out) const {
    alignas(64) std::array<float, max_tile_floats> gathered;
    tile operand = step.operand;
    if (reads_operand(step.op)) {
        operand = operand.from(block_.rows.begin + done.row, block_.columns.begin + done.column);
        if (operand.type != f32 || (operand.column_stride != 1 && size.columns > 1)) {
            const bool is_one_row = operand.row_stride == 0;
            const tile copy = tile::of(gathered.data(), is_one_row ? 0 : done.width);
            setup_.mover.move(operand, copy, {is_one_row ? 1 : size.rows, size.columns});
            operand = copy;
        }
    }
    setup_.method.helpers->apply_step({step.op,
                                       {done.sums, done.width},
                                       rows_of<const float>(operand),
                                       rows_of<float>(out),
                                       size.rows,
                                       size.columns});
}

} // namespace primlet::cpu
