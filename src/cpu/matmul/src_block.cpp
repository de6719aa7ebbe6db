#include "cpu/matmul/src_block.hpp"

#include <bit>
#include <cmath>
#include <cstring>

namespace primlet::cpu {
namespace {

/// No group of a quantised src is longer.
constexpr std::int64_t chunk_floats = 1024;
constexpr std::int64_t shortest_group = 16;

/// The floor keeps the multiplier finite, and lets NaN pass.
float floored(float magnitude) { return magnitude < 0x1p-100F ? 0x1p-100F : magnitude; }
float scale_for(float magnitude) { return std::isinf(magnitude) ? NAN : floored(magnitude) / 127; }
float multiplier_for(float magnitude) { return 127 / floored(magnitude); }

} // namespace

std::int64_t largest_factor(core::data_type codes, std::span<const std::int32_t> zero_points) {
    const std::int64_t least_code = codes == PRIMLET_U8 ? 0 : -128;
    std::int32_t least = zero_points.empty() ? 0 : zero_points.front();
    std::int32_t most = least;
    for (const std::int32_t point : zero_points)
        least = std::min(least, point), most = std::max(most, point);
    return std::max(most - least_code, least_code + 255 - least);
}

src_block::src_block(const block_setup& setup, const gemm_operands& operands, const block_place& block)
    : setup_(setup), method_(setup.method), operands_(operands), block_(block),
      row_values_(block.at<float>(setup.places.row_terms)), run_scales_(block.at<float>(setup.places.row_run_terms)),
      run_sums_(block.at<float>(setup.places.row_run_terms + setup.places.row_run_pitch)) {
    const auto row_array = [&](int index) { return setup.places.row_terms + index * setup.places.row_pitch; };
    const bool has_scales = operands.src_scales || method_.types.quantize_src != 0;
    if (has_scales && (method_.is_integer() ? method_.is_exact() : method_.types.src_group == 0))
        terms_.scales = block.at<float>(row_array(1));
    if (method_.needs_column_sums())
        terms_.zero_points = block.at<std::int32_t>(row_array(2));
    if (method_.is_exact() && method_.needs_row_sums())
        terms_.sums = block.at<std::int32_t>(row_array(3));
    if (method_.is_exact()) {
        const std::span points{block.at<std::int32_t>(row_array(0)),
                               static_cast<std::size_t>(operands.src_zero_points ? block.rows.size() : 0)};
        if (!points.empty())
            operands.src_zero_points.gather(setup.mover, own_rows(), {0, 1}, integer_row(points.data()));
        terms_.largest_factor = largest_factor(method_.types.src, points);
    }
}

void src_block::prepare(core::range depth) {
    depth_ = depth;
    runs_ = method_.is_integer() && method_.run != 0 ? core::ceil_div(depth.size(), method_.run) : 0;
    const tile from = operands_.src.from(block_.rows.begin, depth.begin);
    data_ = setup_.sizes.copy_src ? block_.workspace : from.data;
    stride_ = setup_.sizes.copy_src ? setup_.places.src_stride : from.row_stride * from.type.bytes();
    const auto missing = static_cast<int>(-depth.size() * method_.src_bytes() & (word_bytes - 1));
    missing_bytes_ = missing != 0 && leaves_rows_unpadded() ? missing : 0;
    if (operands_.same_rows_as_before && setup_.layout.k <= setup_.sizes.kc)
        return;
    if (depth.begin == 0 && !method_.types.is_plain_f32)
        start_rows();
    if (depth.size() > 0)
        method_.kernels.src == src_form::f32 ? prepare_floats(from) : prepare_bytes(from);
}

bool src_block::leaves_rows_unpadded() const {
    return !setup_.sizes.on_matrix_unit &&
           (!setup_.sizes.copy_src || (stages_bytes() && method_.takes_src() && method_.takes_unpadded(depth_.size())));
}

template <class Visit>
void src_block::for_each_chunk(const tile& row, std::int64_t length, Visit visit) const {
    alignas(64) std::array<float, chunk_floats> widened;
    const bool in_place = row.type == PRIMLET_F32 && row.column_stride == 1;
    for (std::int64_t first = 0; first < length; first += chunk_floats) {
        const std::int64_t count = std::min(chunk_floats, length - first);
        if (!in_place)
            setup_.mover.move(row.from(0, first), tile::of(widened.data(), 0), {1, count});
        visit(first, count, in_place ? reinterpret_cast<const float*>(row.data) + first : widened.data());
    }
}

void src_block::start_rows() {
    const std::int64_t rows = block_.rows.size();
    if (terms_.scales != nullptr && operands_.src_scales)
        operands_.src_scales.gather(setup_.mover, own_rows(), {0, 1}, tile::of(terms_.scales, 1));
    if (terms_.zero_points != nullptr && operands_.src_zero_points)
        operands_.src_zero_points.gather(setup_.mover, own_rows(), {0, 1}, integer_row(terms_.zero_points));
    else if (terms_.zero_points != nullptr)
        std::fill_n(terms_.zero_points, rows, 0);

    for (std::int64_t row = 0; row < rows && terms_.sums != nullptr; ++row)
        terms_.sums[row] =
            terms_.zero_points == nullptr ? 0 : static_cast<std::int32_t>(-setup_.layout.k * terms_.zero_points[row]);
    for (std::int64_t row = 0; row < rows && terms_.zero_points != nullptr; ++row)
        terms_.zero_points[row] =
            static_cast<std::int32_t>(std::int64_t{terms_.zero_points[row]} + method_.src_offset());

    for (std::int64_t row = 0; row < rows && method_.types.quantize_src == PRIMLET_PER_ROW; ++row) {
        float most = 0;
        for_each_chunk(operands_.src.from(block_.rows.begin + row, 0), setup_.layout.k,
                       [&](std::int64_t /*first*/, std::int64_t count, const float* values) {
                           float own = 0;
                           method_.helpers->find_magnitudes(values, count, chunk_floats, &own);
                           most = own > most || std::isnan(own) ? own : most;
                       });
        row_values_[row] = most;
        if (terms_.scales != nullptr)
            terms_.scales[row] = scale_for(most);
    }
}

void src_block::prepare_floats(const tile& from) const {
    if (!setup_.sizes.copy_src)
        return;
    const tile_size size{block_.rows.size(), depth_.size()};
    auto* const copy = block_.at<float>(0);
    const std::int64_t stride = stride_ / word_bytes;
    // A few transposed rows would mostly be the ragged edge of the helper's squares, and the mover's are smaller.
    const bool is_mostly_edge = from.row_stride == 1 && size.rows < 32 && size.rows % 8 != 0 &&
                                (size.rows >= 4 || from.column_stride == size.rows);
    if (from.type == PRIMLET_F32 && !is_mostly_edge)
        method_.helpers->copy(as_floats(from), size.rows, size.columns, copy, stride);
    else
        setup_.mover.move(from, tile::of(copy, stride), size);
    if (operands_.src_zero_points)
        dequantize(operands_.src_zero_points, arithmetic::subtract);
    if (operands_.src_scales && terms_.scales == nullptr)
        dequantize(operands_.src_scales, arithmetic::multiply);
    const std::int64_t padding = -size.columns & (setup_.layout.interleave - 1);
    for (std::int64_t column = size.columns; column < size.columns + padding; ++column)
        for (std::int64_t row = 0; row < size.rows; ++row)
            copy[row * stride + column] = 0;
}

void src_block::dequantize(const value_grid& values, arithmetic operation) const {
    if (method_.types.src_group % shortest_group != 0) // Such a group ends within a vector.
        return values.apply(setup_.mover, operation, block_.rows, depth_,
                            tile::of(block_.at<float>(0), stride_ / word_bytes));
    const std::int64_t group = method_.types.src_group != 0 ? method_.types.src_group : setup_.layout.k;
    for (std::int64_t k = depth_.begin, count = 0; k < depth_.end; k += count) {
        count = std::min(group - k % group, depth_.end - k);
        tile of_rows = tile::of(row_values_, 1);
        values.gather(setup_.mover, own_rows(), {k, 1}, of_rows);
        of_rows.column_stride = 0;
        setup_.mover.combine(tile::of(block_.at<float>(0) + (k - depth_.begin), stride_ / word_bytes), operation,
                             of_rows, {block_.rows.size(), count});
    }
}

void src_block::prepare_bytes(const tile& from) const {
    if (runs_ > 0 && operands_.src_scales)
        operands_.src_scales.gather(setup_.mover, own_rows(), {depth_.begin, runs_, method_.run},
                                    tile::of(run_scales_, runs_));
    else if (method_.types.quantize_src == 0)
        std::fill_n(run_scales_, block_.rows.size() * runs_, 1.0F);
    if (setup_.sizes.copy_src_tail && !setup_.sizes.copy_src && depth_.end == setup_.layout.k)
        method_.helpers->recode({data_ + whole_steps() * register_row_bytes, stride_}, block_.rows.size(),
                                depth_.size() * method_.src_bytes() % register_row_bytes, recoding::copy, false,
                                {block_.workspace, register_row_bytes});
    if (!setup_.sizes.copy_src && !method_.needs_row_sums())
        return;

    // Bytes that are to be widened wait in the second half of their row.
    const bool quantizes = method_.types.quantize_src != 0;
    const bool widens = method_.kernels.src == src_form::s16;
    const bool is_staged = stages_bytes();
    const std::int64_t half = widens ? core::round_up(depth_.size(), 64) : 0;
    const tile staged{block_.workspace + half, from.type, stride_ / from.type.bytes(), 1};
    // A transpose comes back to each cache line several times, and L2 holds few that lie a power of two apart. Columns
    // that share lines are faster all at once.
    const std::int64_t at_once = std::abs(from.column_stride) * from.type.bytes() < 64 ? depth_.size() : 64;
    if (const std::int64_t rows = block_.rows.size(); is_staged && !quantizes)
        for_each_piece({rows, depth_.size()}, {rows, at_once},
                       [&](std::int64_t /*row*/, std::int64_t k, tile_size piece) {
                           setup_.mover.move(from.from(0, k), staged.from(0, k), piece);
                       });

    const recoding how = widens                      ? recoding::widen
                         : method_.src_offset() != 0 ? recoding::make_unsigned
                                                     : recoding::copy;
    const std::int64_t bytes = depth_.size() * (method_.is_integer() ? 1 : 2);
    const dense_rows<std::byte> codes{is_staged ? block_.workspace + half : from.data,
                                      is_staged ? stride_ : from.row_stride * from.type.bytes()};
    for (std::int64_t row = 0; row < block_.rows.size() && (quantizes || method_.needs_row_sums()); ++row) {
        if (quantizes)
            quantize_row(from.from(row, 0), row, codes.data + row * codes.stride);
        if (method_.needs_row_sums())
            add_row_sums(codes.data + row * codes.stride, row);
    }
    const bool is_ready = (quantizes && how == recoding::copy) || leaves_rows_unpadded();
    if (setup_.sizes.copy_src && !is_ready)
        method_.helpers->recode({codes.data, codes.stride}, block_.rows.size(), bytes, how, from.type != PRIMLET_U8,
                                {block_.workspace, stride_});
}

void src_block::add_row_sums(const std::byte* codes, std::int64_t row) const {
    const bool is_signed = method_.types.src != PRIMLET_U8;
    if (method_.is_exact()) {
        float sum = 0;
        method_.helpers->sum_runs(codes, depth_.size(), depth_.size(), is_signed, &sum);
        terms_.sums[row] = static_cast<std::int32_t>(terms_.sums[row] + static_cast<std::int64_t>(sum));
        return;
    }
    float* const sums = run_sums_ + row * runs_;
    method_.helpers->sum_runs(codes, depth_.size(), method_.run, is_signed, sums);
    std::transform(sums, sums + runs_, sums, std::negate{});
}

void src_block::quantize_row(const tile& from, std::int64_t row, std::byte* codes) const {
    const bool whole_row = method_.types.quantize_src == PRIMLET_PER_ROW;
    const std::int64_t group = whole_row ? chunk_floats : method_.types.quantize_src;
    const int group_bits = std::countr_zero(static_cast<std::uint64_t>(group));
    const int run_bits = std::countr_zero(static_cast<std::uint64_t>(method_.run | chunk_floats));
    for_each_chunk(from, depth_.size(), [&](std::int64_t first, std::int64_t count, const float* values) {
        std::array<float, chunk_floats / shortest_group> magnitudes;
        if (whole_row)
            magnitudes[0] = row_values_[row];
        else
            method_.helpers->find_magnitudes(values, count, group, magnitudes.data());
        float* const scales = run_scales_ + row * runs_ + (runs_ > 0 ? first >> run_bits : 0);
        for (std::int64_t run = 0; runs_ > 0 && run << run_bits < count; ++run)
            scales[run] = scale_for(magnitudes[run >> (group_bits - run_bits)]);
        std::transform(magnitudes.begin(), magnitudes.begin() + ((count + group - 1) >> group_bits), magnitudes.begin(),
                       multiplier_for);
        method_.helpers->quantize(values, count, group_bits, magnitudes.data(), codes + first);
    });
}

} // namespace primlet::cpu
