#include "cpu/gemm/epilogue.hpp"

#include "cpu/gemm/post_op.hpp"

#include <bit>
#include <utility>

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

constexpr core::data_type f32{PRIMLET_F32};
constexpr core::data_type s32{PRIMLET_S32};

/// The terms are stored modulo 2^32, which is undone by a change that brings them back into range.
int64_t unwrapped(std::int32_t stored, int64_t change) { return static_cast<std::int32_t>(stored + change) - change; }

/// A product that is all f32 has no room for a copy, so there a row with gaps stays a post-op.
bool is_bias(const core::matmul_step& first, const operand_types& types) {
    return first.op.function == PRIMLET_ADD && first.operand.row_stride == 0 &&
           (first.operand.column_stride == 1 || !types.all_f32);
}

} // namespace

epilogue::epilogue(const block_place& place, const row_terms& of_rows, const weights_block& weights)
    : place_(place), how_(place.work.how), post_ops_(place.work.problem.steps.begin(), place.work.problem.steps.end()),
      dst_(corner_of_dst()), dst_bytes_(dst_.type.bytes()), terms_{.row_zero_points = of_rows.zero_points,
                                                                   .column_sums = weights.column_sums(),
                                                                   .row_sums = of_rows.sums,
                                                                   .row_scales = of_rows.scales} {
    const term_arrays& arrays = place.planned.places.column_terms;
    const auto& [scales, zero_points, offsets] = weights.quantization();
    const bool keeps_integers = how_.keeps_integers();
    if (how_.group == 0 && scales)
        terms_.scales = reinterpret_cast<const float*>(column_row(scales, f32, arrays.scales, true));
    int64_t largest_weight = 128;
    if (of_rows.sums != nullptr) {
        auto* const points = place.at<std::int32_t>(arrays.zero_points);
        if (zero_points)
            std::ignore = column_row(zero_points, s32, arrays.zero_points, false);
        const std::size_t given = zero_points ? place.columns.size() : 0;
        largest_weight = largest_factor(how_.types.weights, {points, given});
        for (int64_t column = 0; column < place.columns.size(); ++column)
            points[column] =
                static_cast<std::int32_t>(int64_t{zero_points ? points[column] : 0} - how_.types.weights_shift());
        terms_.zero_points = points;
    }
    if (!post_ops_.empty() && is_bias(post_ops_[0], how_.types)) {
        terms_.bias = reinterpret_cast<const float*>(
            column_row({place.matrix_of(post_ops_[0].operand), 1, 1}, keeps_integers ? s32 : f32, arrays.other, true));
        post_ops_ = post_ops_.subspan(1);
    }
    if (keeps_integers)
        integer_adds_ = std::exchange(post_ops_, {});
    needs_128_bits_ =
        !integer_adds_.empty() ||
        (how_.is_exact() && core::int128{of_rows.largest_factor * place.work.k} * largest_weight > INT32_MAX);
    microkernel_rescales_ = !needs_128_bits_ && !how_.splits() &&
                            (how_.is_integer() ? terms_.zero_points == nullptr && !keeps_integers
                                               : terms_.scales == nullptr && terms_.row_scales == nullptr);
    rescale_can_store_ = (dst_.column_stride == 1 || place.work.n == 1) &&
                         (dst_.type == f32 || dst_.type == PRIMLET_BF16 || keeps_integers);
    rescales_into_dst_ = rescale_can_store_ && post_ops_.empty();
}

std::byte* epilogue::column_row(const scale_grid& values, core::data_type type, int64_t offset, bool may_share) const {
    if (may_share && values.values.type == type && values.values.column_stride == 1 && values.group_columns == 1)
        return values.values.from(0, place_.columns.begin).data;
    auto* const copy = place_.at<std::byte>(offset);
    values.gather(how_.mover, {0, 1}, {place_.columns.begin, place_.columns.size()}, {copy, type, 0, 1});
    return copy;
}

void epilogue::apply_terms_in_128_bits(const finished_tile& done) const {
    const bool keeps_integers = how_.keeps_integers();
    const int64_t columns = columns_of(done);
    const auto term = [](const void* terms, int64_t index) {
        return terms != nullptr ? static_cast<const std::int32_t*>(terms)[index] : 0;
    };
    std::array<core::int128, max_tile_vectors * 16> totals;
    std::array<std::int32_t, max_tile_vectors * 16> operand;
    for (int64_t row = done.row; row < done.row + done.rows; ++row) {
        float* const sums = done.sums + (row - done.row) * done.width;
        const int64_t row_point = unwrapped(term(terms_.row_zero_points, row), -how_.src_offset());
        const int64_t row_sum = unwrapped(term(terms_.row_sums, row), place_.work.k * (row_point - how_.src_offset()));
        for (int64_t index = 0, column = done.column; index < columns; ++index, ++column)
            totals[index] =
                core::int128{std::bit_cast<std::int32_t>(sums[index]) - row_point * term(terms_.column_sums, column) +
                             (keeps_integers ? term(terms_.bias, column) : 0)} -
                core::int128{row_sum} * unwrapped(term(terms_.zero_points, column), how_.types.weights_shift());
        for (const core::matmul_step& add : integer_adds_) {
            how_.mover.move(operand_of(add, done).from(row - done.row, 0), integer_row(operand.data()), {1, columns});
            std::transform(totals.begin(), totals.begin() + columns, operand.begin(), totals.begin(), std::plus{});
        }
        std::transform(totals.begin(), totals.begin() + columns, sums, [&](core::int128 total) {
            const auto saturated = static_cast<std::int32_t>(std::clamp<core::int128>(total, INT32_MIN, INT32_MAX));
            return keeps_integers ? std::bit_cast<float>(saturated) : static_cast<float>(total);
        });
    }
    if (!keeps_integers)
        rescale(done, true, tile::of(done.sums, done.width));
}

void epilogue::finish_with_post_ops(const finished_tile& done, bool applies_terms) const {
    const tile_size size{done.rows, columns_of(done)};
    const tile dst = dst_.from(done.row, done.column);
    const tile sums{reinterpret_cast<std::byte*>(done.sums), how_.keeps_integers() ? s32 : f32, done.width, 1};
    if (applies_terms &&
        (how_.is_exact() || terms_.scales != nullptr || terms_.row_scales != nullptr || terms_.bias != nullptr))
        rescale(done, true, sums);
    const bool takes_floats = rescale_can_store_ && dst.type == f32;
    for (const core::matmul_step& post_op : post_ops_)
        apply(post_op, done, size, takes_floats && &post_op == &post_ops_.back() ? dst : sums);
    if (!rescale_can_store_)
        how_.mover.move(sums, dst, size);
    else if (!takes_floats)
        rescale(done, false, dst);
}

void epilogue::apply(const core::matmul_step& post_op, const finished_tile& done, tile_size size,
                     const tile& out) const {
    apply_post_op(how_, post_op.op, {done.sums, done.width},
                  reads_operand(post_op.op) ? operand_of(post_op, done) : tile{}, size, out);
}

} // namespace primlet::cpu::gemm
