#include "cpu/gemm/src_block.hpp"

#include "cpu/runtime/aliasing.hpp"

#include <bit>
#include <cmath>

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

/// A row is quantised in segments of this length, which no group exceeds.
constexpr int64_t segment_floats = 1024;
constexpr int64_t shortest_group = 16;

/// The floor keeps the multiplier finite, and lets NaN pass.
float floored(float magnitude) { return magnitude < 0x1p-100F ? 0x1p-100F : magnitude; }
float scale_for(float magnitude) { return std::isinf(magnitude) ? NAN : floored(magnitude) / 127; }
float multiplier_for(float magnitude) { return 127 / floored(magnitude); }

} // namespace

int64_t largest_factor(core::data_type codes, std::span<const std::int32_t> zero_points) {
    const int64_t least_code = codes == PRIMLET_U8 ? 0 : -128;
    std::int32_t least = zero_points.empty() ? 0 : zero_points.front();
    std::int32_t most = least;
    for (const std::int32_t point : zero_points)
        least = std::min(least, point), most = std::max(most, point);
    return std::max(most - least_code, least_code + 255 - least);
}

src_block::src_block(const block_place& place)
    : place_(place), how_(place.work.how), source_(place.work.source),
      given_(place.work.problem.src_values, place.work.problem.batch, place.matrix),
      is_copied_(place.planned.sizes.copies_src), row_values_(place.at<float>(place.planned.places.row_terms.other)),
      group_scales_(place.at<float>(place.planned.places.row_group_scales)),
      group_sums_(place.at<float>(place.planned.places.row_group_sums)),
      stride_(is_copied_ ? place.planned.places.src_stride : source_.rows.stride) {
    const term_arrays& arrays = place.planned.places.row_terms;
    const bool has_scales = given_.scales || how_.types.quantize_src != 0;
    if (has_scales && how_.types.src_group == 0)
        terms_.scales = place.at<float>(arrays.scales);
    if (!how_.is_exact())
        return;
    if (how_.needs_column_sums())
        terms_.zero_points = place.at<std::int32_t>(arrays.zero_points);
    if (how_.needs_row_sums())
        terms_.sums = place.at<std::int32_t>(arrays.sums);
    const std::span points{place.at<std::int32_t>(arrays.other),
                           static_cast<std::size_t>(given_.zero_points ? place.rows.size() : 0)};
    if (!points.empty())
        given_.zero_points.gather(how_.mover, own_rows(), {0, 1}, integer_row(points.data()));
    terms_.largest_factor = largest_factor(how_.types.src, points);
}

void src_block::prepare(core::range depth) {
    depth_ = depth;
    groups_ = how_.has_row_groups() ? core::ceil_div(depth.size(), how_.group) : 0;
    groups_stride_ = groups_ > 0 ? odd_line_pitch(groups_) : 0;
    data_ = is_copied_ ? place_.workspace : in_place(0, depth.begin);
    missing_bytes_ = is_copied_ ? 0 : static_cast<int>(-depth.size() * how_.src_bytes() & (word_bytes - 1));
    if (place_.repeats_rows)
        return;
    if (depth.begin == 0 && !how_.types.all_f32)
        start_rows();
    if (depth.size() > 0 && how_.splits())
        prepare_terms();
    else if (depth.size() > 0)
        how_.src == src_form::f32 ? prepare_floats() : prepare_words();
    for (int64_t row = 0; groups_ > 0 && !how_.is_integer() && row < place_.rows.size(); ++row) {
        float* const sums = group_sums_ + row * groups_stride_;
        how_.helpers.sum_float_groups(reinterpret_cast<const float*>(data_ + row * stride_), depth.size(), how_.group,
                                      sums);
        std::transform(sums, sums + groups_, sums, std::negate{});
    }
}

template <class Visit>
void src_block::for_each_segment(int64_t row, core::range depth, Visit visit) const {
    alignas(64) std::array<float, segment_floats> widened;
    const bool is_dense_f32 = source_.rows.is_dense && how_.types.src == PRIMLET_F32;
    const int64_t own_row = place_.rows.begin + row;
    for (int64_t k = depth.begin; k < depth.end; k += segment_floats) {
        const int64_t count = std::min(segment_floats, depth.end - k);
        if (!is_dense_f32)
            source_.copy(how_, place_.matrix, {own_row, own_row + 1}, {k, k + count}, tile::of(widened.data(), 0));
        visit(k - depth.begin, count, is_dense_f32 ? reinterpret_cast<const float*>(in_place(row, k)) : widened.data());
    }
}

void src_block::start_rows() const {
    const int64_t rows = place_.rows.size();
    if (terms_.scales != nullptr && given_.scales)
        given_.scales.gather(how_.mover, own_rows(), {0, 1}, tile::of(terms_.scales, 1));
    if (terms_.zero_points != nullptr && given_.zero_points)
        given_.zero_points.gather(how_.mover, own_rows(), {0, 1}, integer_row(terms_.zero_points));
    else if (terms_.zero_points != nullptr)
        std::fill_n(terms_.zero_points, rows, 0);

    for (int64_t row = 0; row < rows && terms_.sums != nullptr; ++row)
        terms_.sums[row] =
            terms_.zero_points == nullptr ? 0 : static_cast<std::int32_t>(-place_.work.k * terms_.zero_points[row]);
    for (int64_t row = 0; row < rows && terms_.zero_points != nullptr; ++row)
        terms_.zero_points[row] = static_cast<std::int32_t>(int64_t{terms_.zero_points[row]} + how_.src_offset());

    for (int64_t row = 0; row < rows && how_.types.quantize_src == PRIMLET_PER_ROW; ++row) {
        float most = 0;
        for_each_segment(row, {0, place_.work.k}, [&](int64_t /*first*/, int64_t count, const float* values) {
            float own = 0;
            how_.helpers.find_magnitudes(values, count, segment_floats, &own);
            most = own > most || std::isnan(own) ? own : most;
        });
        row_values_[row] = most;
        if (terms_.scales != nullptr)
            terms_.scales[row] = scale_for(most);
    }
}

void src_block::prepare_floats() const {
    if (!is_copied_)
        return;
    auto* const copy = place_.at<float>(0);
    const int64_t stride = stride_ / word_bytes;
    source_.copy(how_, place_.matrix, place_.rows, depth_, tile::of(copy, stride));
    if (given_.zero_points)
        dequantize(given_.zero_points, arithmetic::subtract);
    if (given_.scales && terms_.scales == nullptr)
        dequantize(given_.scales, arithmetic::multiply);
    for (int64_t column = depth_.size(); column < place_.work.layout.padded_depth(depth_.size()); ++column)
        for (int64_t row = 0; row < place_.rows.size(); ++row)
            copy[row * stride + column] = 0;
}

void src_block::dequantize(const scale_grid& values, arithmetic operation) const {
    const tile copy = tile::of(place_.at<float>(0), stride_ / word_bytes);
    if (how_.types.src_group % shortest_group != 0) // Such a group ends within a vector.
        return values.apply(how_.mover, operation, place_.rows, depth_, copy);
    const int64_t group = how_.types.src_group != 0 ? how_.types.src_group : place_.work.k;
    for (int64_t k = depth_.begin, count = 0; k < depth_.end; k += count) {
        count = std::min(group - k % group, depth_.end - k);
        tile of_rows = tile::of(row_values_, 1);
        values.gather(how_.mover, own_rows(), {k, 1}, of_rows);
        of_rows.column_stride = 0;
        how_.mover.combine(copy.from(0, k - depth_.begin), operation, of_rows, {place_.rows.size(), count});
    }
}

void src_block::prepare_terms() const {
    const kernel& micro = place_.work.micro;
    const int terms = how_.products.src_terms;
    const auto split_rows = micro.split.helpers->split_rows[terms - 1];
    const bool is_dense_f32 = source_.rows.is_dense && how_.types.src == PRIMLET_F32;
    constexpr int64_t widened_floats = 4096;
    alignas(64) std::array<float, widened_floats> widened;
    for (int64_t row = 0, height = 0; row < place_.rows.size(); row += height) {
        // A matrix unit has the rows of a tile together, so that each register is one range of memory.
        height = height_of_next(place_.rows.size() - row);
        const bool in_tiles = micro.matrix_unit != nullptr;
        const int64_t term_stride = (in_tiles ? height : 1) * register_row_bytes;
        const int64_t length = is_dense_f32 ? depth_.size() : widened_floats / height & -step_depth;
        for (int64_t k = depth_.begin; k < depth_.end; k += length) {
            const core::range part{k, std::min(k + length, depth_.end)};
            dense_rows<const float> from{widened.data(), length};
            if (is_dense_f32)
                from = {reinterpret_cast<const float*>(in_place(row, k)), source_.rows.stride / word_bytes};
            else
                source_.copy(how_, place_.matrix, {place_.rows.begin + row, place_.rows.begin + row + height}, part,
                             tile::of(widened.data(), length));
            std::byte* const to =
                place_.workspace + row * stride_ + (k - depth_.begin) / step_depth * terms * term_stride;
            split_rows({from,
                        height,
                        part.size(),
                        {to, in_tiles ? register_row_bytes : stride_},
                        term_stride,
                        terms * term_stride});
        }
    }
}

/// For kernels that read bf16 or integers.
void src_block::prepare_words() const {
    const int64_t rows = place_.rows.size();
    const bool quantizes = how_.types.quantize_src != 0;
    if (how_.types.src_group != 0 && given_.scales)
        given_.scales.gather(how_.mover, own_rows(), {depth_.begin, groups_, how_.group},
                             tile::of(group_scales_, groups_stride_));
    if (how_.types.src_group == 0 && place_.work.micro.is_stationary)
        std::fill_n(group_scales_, rows * groups_stride_, 1.0F);
    if (!is_copied_ && !how_.needs_row_sums())
        return;

    // Codes that are not at hand in dense rows are first made in the workspace: in the second half of each row, if they
    // are then widened.
    const bool widens = how_.src == src_form::s16;
    const bool is_staged = quantizes || !source_.rows.is_dense;
    std::byte* const staged = place_.workspace + (widens ? core::round_up(depth_.size(), 64) : 0);
    const core::data_type type = how_.types.src;
    if (is_staged && !quantizes)
        source_.copy(how_, place_.matrix, place_.rows, depth_, {staged, type, stride_ / type.bytes(), 1});
    const dense_rows<const std::byte> codes{is_staged ? staged : in_place(0, depth_.begin),
                                            is_staged ? stride_ : source_.rows.stride};
    for (int64_t row = 0; row < rows && (quantizes || how_.needs_row_sums()); ++row) {
        if (quantizes)
            quantize_row(row, staged + row * stride_);
        if (how_.needs_row_sums())
            add_row_sums(codes.data + row * codes.stride, row);
    }

    const recoding change = widens ? recoding::widen : how_.src_offset() != 0 ? recoding::flip_sign : recoding::copy;
    if (!is_copied_ || (quantizes && change == recoding::copy))
        return;
    const int64_t bytes = depth_.size() * (how_.is_integer() ? 1 : 2);
    const int64_t done = is_staged && change == recoding::copy ? bytes & -64 : 0; // Only the padding is missing.
    how_.helpers.recode({codes.data + done, codes.stride}, rows, bytes - done, change, type != PRIMLET_U8,
                        {place_.workspace + done, stride_});
}

void src_block::add_row_sums(const std::byte* codes, int64_t row) const {
    const bool is_signed = how_.types.src != PRIMLET_U8;
    if (how_.is_exact()) {
        float sum = 0;
        how_.helpers.sum_groups(codes, depth_.size(), depth_.size(), is_signed, &sum);
        terms_.sums[row] = static_cast<std::int32_t>(terms_.sums[row] + static_cast<int64_t>(sum));
        return;
    }
    float* const sums = group_sums_ + row * groups_stride_;
    how_.helpers.sum_groups(codes, depth_.size(), how_.group, is_signed, sums);
    std::transform(sums, sums + groups_, sums, std::negate{});
}

void src_block::quantize_row(int64_t row, std::byte* codes) const {
    const bool whole_row = how_.types.quantize_src == PRIMLET_PER_ROW;
    const int64_t group = whole_row ? segment_floats : how_.types.quantize_src;
    const int group_bits = std::countr_zero(static_cast<std::uint64_t>(group));
    const int kernel_group_bits = std::countr_zero(static_cast<std::uint64_t>(how_.group | segment_floats));
    for_each_segment(row, depth_, [&](int64_t first, int64_t count, const float* values) {
        std::array<float, segment_floats / shortest_group> magnitudes;
        if (whole_row)
            magnitudes[0] = row_values_[row];
        else
            how_.helpers.find_magnitudes(values, count, group, magnitudes.data());
        float* const scales = group_scales_ + row * groups_stride_ + (whole_row ? 0 : first >> kernel_group_bits);
        if (!whole_row && group_bits == kernel_group_bits) // This loop is vectorised.
            std::transform(magnitudes.begin(), magnitudes.begin() + ((count + group - 1) >> group_bits), scales,
                           scale_for);
        else
            for (int64_t index = 0; !whole_row && index << kernel_group_bits < count; ++index)
                scales[index] = scale_for(magnitudes[index >> (group_bits - kernel_group_bits)]);
        std::transform(magnitudes.begin(), magnitudes.begin() + ((count + group - 1) >> group_bits), magnitudes.begin(),
                       multiplier_for);
        how_.helpers.quantize(values, count, group_bits, magnitudes.data(), codes + first);
    });
}

} // namespace primlet::cpu::gemm
