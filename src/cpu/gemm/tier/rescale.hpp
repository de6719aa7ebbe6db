// The first pass over a finished tile: zero points, scales and bias. See sum_terms.
#pragma once

#include "cpu/gemm/helpers.hpp"
#include "cpu/simd/fields.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// Prefetches every line of a span, since a store that straddles into a missing line holds up all the stores after it.
PRIMLET_INLINE void prefetch_span(std::uintptr_t first, std::int64_t bytes) {
    for (std::int64_t line = 0; line < bytes; line += cache_line)
        prefetch_to_l2(first + line);
    if (first % cache_line != 0)
        prefetch_to_l2(first + bytes - 1);
}

/// Takes two vectors of columns at a time, down the rows. If not `Whole`, there are fewer columns than that.
template <primlet_type Out, bool Integers, bool Corrects, bool Whole>
class column_rescaler {
    using vword = raw<std::uint32_t>; // It wraps around, which is exact whenever the result fits.
    static constexpr std::int64_t out_bytes = Out == PRIMLET_BF16 ? 2 : 4;

public:
    /// It copies what it needs, so that no store can change it.
    PRIMLET_INLINE column_rescaler(const rescale_args& args, std::int64_t column)
        : count_(Whole ? 2 * lanes : args.columns - column), right_offset_(count_ > lanes ? lanes : 0),
          left_(terms_at(args.terms, args.column + column, count_)),
          right_(terms_at(args.terms, args.column + column + right_offset_, count_ - right_offset_)),
          has_scales_(args.terms.scales != nullptr), has_bias_(args.terms.bias != nullptr),
          row_scales_(args.terms.row_scales), row_zero_points_(Corrects ? args.terms.row_zero_points : nullptr),
          row_sums_(Corrects ? args.terms.row_sums : nullptr), row_(args.row), sums_(args.sums.data + column),
          sums_stride_(args.sums.stride), out_(args.out.data + column * out_bytes),
          out_step_(args.out.stride * out_bytes) {}

    /// Unless `ahead` is 0, it also fetches what lies this many bytes beyond each row.
    PRIMLET_INLINE void write_rows(std::int64_t rows, std::int64_t ahead = 0) {
        for (const std::int64_t end = row_ + rows; row_ < end; ++row_, sums_ += sums_stride_, out_ += out_step_) {
            const own_terms own{row_zero_points_ != nullptr ? row_zero_points_[row_] : 0,
                                row_sums_ != nullptr ? row_sums_[row_] : 0};
            vfloat left = corrected(sums_, left_, own);
            vfloat right = corrected(sums_ + right_offset_, right_, own);
            if (Out != PRIMLET_S32 && has_scales_)
                left *= left_.scales, right *= right_.scales;
            if (Out != PRIMLET_S32 && row_scales_ != nullptr)
                left *= vfloat(row_scales_[row_]), right *= vfloat(row_scales_[row_]);
            if (Out != PRIMLET_S32 && has_bias_)
                left += left_.bias, right += right_.bias;
            write(out_, left, right);
            if (ahead != 0)
                prefetch_span(address_of(out_) + ahead, 2 * lanes * out_bytes);
        }
    }

private:
    struct column_terms {
        vfloat scales;
        vfloat bias;
        vword sums;
        vword zero_points;
    };

    struct own_terms {
        std::int32_t zero_point;
        std::int32_t sum;
    };

    PRIMLET_INLINE static column_terms terms_at(const sum_terms& terms, std::int64_t column, std::int64_t count) {
        const auto term = [=](const void* row) {
            return row == nullptr ? vfloat(0.0F) : load_up_to(static_cast<const float*>(row) + column, count);
        };
        return {term(terms.scales), term(terms.bias), bits_as<vword>(term(Corrects ? terms.column_sums : nullptr)),
                bits_as<vword>(term(Corrects ? terms.zero_points : nullptr))};
    }

    /// Takes the zero points off a vector of sums. For s32 it also adds the bias, which is all that is left to do.
    PRIMLET_INLINE static vfloat corrected(const float* from, const column_terms& column, const own_terms& row) {
        auto sum = load_raw<vword>(from);
        if (row.zero_point != 0)
            sum -= column.sums * static_cast<std::uint32_t>(row.zero_point);
        if (row.sum != 0)
            sum -= column.zero_points * static_cast<std::uint32_t>(row.sum);
        if constexpr (Out == PRIMLET_S32)
            return saturated_sum(sum, bits_as<vword>(column.bias));
        return Integers ? to_float(bits_as<vint>(sum)) : bits_as<vfloat>(sum);
    }

    PRIMLET_INLINE static vfloat saturated_sum(vword a, vword b) {
        const vword sum = a + b;
        const vint overflows = bits_as<vint>((a ^ sum) & (b ^ sum)) < 0;
        return bits_as<vfloat>(overflows ? (a >> 31) + INT32_MAX : sum);
    }

    PRIMLET_INLINE void write(std::byte* out, vfloat left, vfloat right) const {
        if constexpr (Out == PRIMLET_BF16) {
            store_bytes_up_to(out, pair_to_bf16(left, right), count_ * out_bytes);
        } else {
            auto* const to = reinterpret_cast<float*>(out);
            store_up_to(to, left, count_);
            if (count_ > lanes)
                store_up_to(to + lanes, right, count_ - lanes);
        }
    }

    std::int64_t count_;
    std::int64_t right_offset_; ///< With one vector of columns, both halves are the same.
    column_terms left_;
    column_terms right_;
    bool has_scales_;
    bool has_bias_;
    const float* row_scales_;
    const std::int32_t* row_zero_points_;
    const std::int32_t* row_sums_;
    std::int64_t row_;
    const float* sums_;
    std::int64_t sums_stride_;
    std::byte* out_;
    std::int64_t out_step_;
};

template <primlet_type Out, bool Integers, bool Corrects>
[[gnu::flatten, gnu::noinline]] void rescale_columns(const rescale_args& args) {
    std::int64_t column = 0;
    for (; column + 2 * lanes <= args.columns; column += 2 * lanes)
        column_rescaler<Out, Integers, Corrects, true>{args, column}.write_rows(args.rows);
    if (column < args.columns)
        column_rescaler<Out, Integers, Corrects, false>{args, column}.write_rows(args.rows);
}

template <primlet_type Out>
PRIMLET_INLINE void rescale_to(const rescale_args& args) {
    if (!args.are_integers)
        rescale_columns<Out, false, false>(args);
    else if (args.terms.column_sums == nullptr && args.terms.zero_points == nullptr)
        rescale_columns<Out, true, false>(args);
    else
        rescale_columns<Out, true, true>(args);
}

inline void rescale_tile(const rescale_args& args) {
    if (args.out_type == PRIMLET_F32)
        rescale_to<PRIMLET_F32>(args);
    else if (args.out_type == PRIMLET_BF16)
        rescale_to<PRIMLET_BF16>(args);
    else
        rescale_columns<PRIMLET_S32, true, true>(args);
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
