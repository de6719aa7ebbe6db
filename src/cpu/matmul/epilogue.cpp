#include "cpu/matmul/epilogue.hpp"

#include "core/ops/matmul.hpp"

namespace primlet::cpu {
namespace {

constexpr core::data_type f32{PRIMLET_F32};
constexpr core::data_type s32{PRIMLET_S32};

template <class T>
const T* moved(const T* values, std::int64_t offset) {
    return values != nullptr ? values + offset : nullptr;
}

template <class T>
dense_rows<T> rows_of(const tile& matrix) {
    return {reinterpret_cast<T*>(matrix.data), matrix.row_stride};
}

} // namespace

epilogue::epilogue(const block_setup& setup, const gemm_operands& operands, const block_place& block,
                   const row_terms& of_rows, const std::int32_t* column_sums)
    : setup_(setup), operands_(operands), block_(block), of_rows_(of_rows), steps_(operands.steps),
      column_sums_(column_sums) {
    const gemm_method& method = setup.method;
    if (method.run == 0 && operands.weights_scales)
        scales_ = reinterpret_cast<const float*>(column_row(operands.weights_scales, f32, 1, true));
    if (of_rows.sums != nullptr) {
        auto* const points = block.at<std::int32_t>(setup.places.column_terms + 2 * setup.places.column_pitch);
        if (operands.weights_zero_points)
            std::ignore = column_row(operands.weights_zero_points, s32, 2, false);
        for (std::int64_t column = 0; column < block.columns.size(); ++column)
            points[column] = static_cast<std::int32_t>(std::int64_t{operands.weights_zero_points ? points[column] : 0} -
                                                       method.weights_shift());
        zero_points_ = points;
    }
    // A product that is all f32 has no room for a copy, so there any other bias stays a step.
    if (operands.starts_with_bias && (steps_[0].operand.column_stride == 1 || !method.types.is_plain_f32)) {
        bias_ = reinterpret_cast<const float*>(
            column_row({steps_[0].operand, 1, 1}, operands.keeps_integers ? s32 : f32, 3, true));
        steps_ = steps_.subspan(1);
    }
    rescales_ = method.is_integer() || method.run != 0 || scales_ != nullptr || of_rows.scales != nullptr;
}

std::byte* epilogue::column_row(const value_grid& values, core::data_type type, int array, bool may_share) const {
    if (may_share && values.values.type == type && values.values.column_stride == 1 && values.group_columns == 1)
        return values.values.from(0, block_.columns.begin).data;
    auto* const copy = block_.at<std::byte>(setup_.places.column_terms + array * setup_.places.column_pitch);
    values.gather(setup_.mover, {0, 1}, {block_.columns.begin, block_.columns.size()}, {copy, type, 0, 1});
    return copy;
}

void epilogue::finish(const finished_tile& done) const {
    const tile_size size{done.rows, std::min(done.width, setup_.layout.n - done.column)};
    const tile dst = operands_.dst.from(block_.rows.begin + done.row, done.column);
    const tile hot{reinterpret_cast<std::byte*>(done.sums), operands_.keeps_integers ? s32 : f32, done.width, 1};
    const bool is_dense = dst.column_stride == 1 || setup_.layout.n == 1;
    const bool takes_rescaled = is_dense && (dst.type == hot.type || dst.type == PRIMLET_BF16);
    if (steps_.empty() && takes_rescaled)
        return rescale(done, size, dst);

    if (rescales_ || (bias_ != nullptr && !done.has_bias))
        rescale(done, size, hot);
    const bool takes_floats = is_dense && dst.type == f32;
    for (const epilogue_step& step : steps_)
        apply(step, done, size, takes_floats && &step == &steps_.back() ? dst : hot);
    if (takes_floats)
        return;
    if (takes_rescaled) // With no terms, it only rounds.
        setup_.method.rescale({{done.sums, done.width},
                               false,
                               size.rows,
                               size.columns,
                               {},
                               {},
                               {},
                               {},
                               {},
                               {},
                               {},
                               rows_of<std::byte>(dst),
                               dst.type.id,
                               0});
    else
        setup_.mover.move(hot, dst, size);
}

void epilogue::rescale(const finished_tile& done, tile_size size, const tile& out) const {
    const std::int64_t column = done.column - block_.columns.begin;
    const bool is_dst = out.data != reinterpret_cast<const std::byte*>(done.sums);
    setup_.method.rescale({.sums = {done.sums, done.width},
                           .are_integers = setup_.method.is_exact(),
                           .rows = size.rows,
                           .columns = size.columns,
                           .row_zero_points = moved(of_rows_.zero_points, done.row),
                           .column_sums = moved(column_sums_, column),
                           .zero_points = moved(zero_points_, column),
                           .row_sums = moved(of_rows_.sums, done.row),
                           .scales = moved(scales_, column),
                           .row_scales = moved(of_rows_.scales, done.row),
                           .bias = done.has_bias ? nullptr : moved(bias_, column),
                           .out = rows_of<std::byte>(out),
                           .out_type = out.type.id,
                           .prefetch_bytes = is_dst ? done.rows_to_next * out.row_stride * out.type.bytes() : 0});
}

void epilogue::apply(const epilogue_step& step, const finished_tile& done, tile_size size, const tile& out) const {
    alignas(64) std::array<float, max_tile_floats> gathered;
    tile operand = step.operand;
    if (core::takes_operand(step.op.function) || step.op.function == PRIMLET_SUM ||
        step.op.function == core::divide_function) {
        operand = operand.from(block_.rows.begin + done.row, done.column);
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
