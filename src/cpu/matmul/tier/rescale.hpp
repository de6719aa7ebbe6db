// The first pass over a finished tile: zero points, scales and bias. See rescale_args.
#pragma once

#include "cpu/matmul/helpers.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::PRIMLET_TIER {

/// Takes two vectors of columns at a time, down the rows. If not `Whole`, there are fewer columns than that.
template <primlet_type Out, bool Integers, bool Corrects, bool Whole>
class column_rescaler {
    using vword = raw<std::uint32_t>; // It wraps around, which is exact whenever the result fits.
    static constexpr std::int64_t out_bytes = Out == PRIMLET_BF16 ? 2 : 4;

public:
    PRIMLET_INLINE column_rescaler(const rescale_args& args, std::int64_t column)
        : args_(args), column_(column), count_(Whole ? 2 * lanes : args.columns - column) {}

    PRIMLET_INLINE void run() const {
        const column_terms left = terms_at(0);
        const column_terms right = terms_at(count_ > lanes ? lanes : 0);
        const rescale_args args = args_; // So that no store can change them.
        const float* sums = args.sums.data + column_;
        std::byte* out = args.out.data + column_ * out_bytes;
        for (std::int64_t row = 0; row < args.rows;
             ++row, sums += args.sums.stride, out += args.out.stride * out_bytes) {
            const row_terms own{args.row_scales != nullptr ? args.row_scales[row] : 1.0F,
                                Corrects && args.column_sums != nullptr ? args.row_zero_points[row] : 0,
                                Corrects && args.zero_points != nullptr ? args.row_sums[row] : 0};
            write(out, rescaled(sums, left, own), rescaled(sums + (count_ > lanes ? lanes : 0), right, own));
            if (args.prefetch_bytes != 0)
                prefetch_lines<2 * lanes * out_bytes>(address_of(out) + args.prefetch_bytes);
        }
    }

private:
    struct column_terms {
        vfloat scales;
        vfloat bias;
        vword sums;
        vword zero_points;
    };

    struct row_terms {
        float scale;
        std::int32_t zero_point;
        std::int32_t sum;
    };

    /// An absent term is one that changes nothing, not even a zero's sign.
    PRIMLET_INLINE column_terms terms_at(std::int64_t offset) const {
        return {term(args_.scales, offset, 1.0F), term(args_.bias, offset, Out == PRIMLET_S32 ? 0.0F : -0.0F),
                bits_as<vword>(term(Corrects ? args_.column_sums : nullptr, offset, 0)),
                bits_as<vword>(term(Corrects ? args_.zero_points : nullptr, offset, 0))};
    }

    PRIMLET_INLINE vfloat term(const void* row, std::int64_t offset, float absent) const {
        return row == nullptr ? vfloat(absent)
                              : load_up_to(static_cast<const float*>(row) + column_ + offset, count_ - offset);
    }

    PRIMLET_INLINE static vfloat rescaled(const float* from, const column_terms& column, const row_terms& row) {
        auto sum = load_raw<vword>(from);
        if (row.zero_point != 0)
            sum -= column.sums * static_cast<std::uint32_t>(row.zero_point);
        if (row.sum != 0)
            sum -= column.zero_points * static_cast<std::uint32_t>(row.sum);
        if constexpr (Out == PRIMLET_S32)
            return saturated_sum(sum, bits_as<vword>(column.bias));
        return (Integers ? to_float(bits_as<vint>(sum)) : bits_as<vfloat>(sum)) * column.scales * row.scale +
               column.bias;
    }

    PRIMLET_INLINE static vfloat saturated_sum(vword a, vword b) {
        const vword sum = a + b;
        const vint overflows = bits_as<vint>((a ^ sum) & (b ^ sum)) < 0;
        return bits_as<vfloat>(overflows ? (a >> 31) + INT32_MAX : sum);
    }

    PRIMLET_INLINE void write(std::byte* out, vfloat left, vfloat right) const {
        if constexpr (Out == PRIMLET_BF16) {
#ifdef __AVX512BF16__
            const auto bits = bits_as<vshort>(_mm512_cvtne2ps_pbh(right, left));
#else
            const vshort bits = bf16_format::encode_pair(left, right);
#endif
            store_bytes_up_to(out, bits, count_ * out_bytes);
        } else {
            auto* const to = reinterpret_cast<float*>(out);
            store_up_to(to, left, count_);
            if (count_ > lanes)
                store_up_to(to + lanes, right, count_ - lanes);
        }
    }

    const rescale_args& args_;
    std::int64_t column_;
    std::int64_t count_;
};

template <primlet_type Out, bool Integers, bool Corrects>
[[gnu::flatten, gnu::noinline]] void rescale_columns(const rescale_args& args) {
    std::int64_t column = 0;
    for (; column + 2 * lanes <= args.columns; column += 2 * lanes)
        column_rescaler<Out, Integers, Corrects, true>{args, column}.run();
    if (column < args.columns)
        column_rescaler<Out, Integers, Corrects, false>{args, column}.run();
}

template <primlet_type Out>
PRIMLET_INLINE void rescale_to(const rescale_args& args) {
    if (!args.are_integers)
        rescale_columns<Out, false, false>(args);
    else if (args.column_sums == nullptr && args.zero_points == nullptr)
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

} // namespace primlet::cpu::PRIMLET_TIER
