#include "cpu/cast_transpose/kernels.hpp"

#include "cpu/simd/fp8.hpp"

namespace primlet::cpu::cast_transpose::PRIMLET_TIER {
namespace {

/// Magnitudes compare as integers, so the largest is found on the stored bits, without widening them.
template <class Format>
class largest_magnitude {
public:
    using stored = typename Format::stored;

    PRIMLET_INLINE void add(const stored* from, std::int64_t count) {
        PRIMLET_UNROLL
        for (int first = 0; first < encode_lanes; first += lanes_of<bits>) {
            raw<bits> next{};
            if (count >= encode_lanes)
                next = load_raw<raw<bits>>(from + first);
            else if (count > first)
                copy_short<vector_bytes>(&next, from + first, smaller(count - first, lanes_of<bits>) * sizeof(bits));
            next &= sizeof(bits) == 2 ? INT16_MAX : static_cast<bits>(INT32_MAX);
            largest_ = next > largest_ ? next : largest_;
        }
    }

    [[nodiscard]] PRIMLET_INLINE std::int32_t as_float_bits() const {
        bits most[lanes]{};
        for (int lane = 0; lane < lanes_of<bits>; ++lane)
            most[0] = largest_[lane] > most[0] ? largest_[lane] : most[0];
        return bits_as<vint>(Format{}.decode(load_raw<stored_vector<Format>>(most)))[0];
    }

private:
    using bits = std::conditional_t<sizeof(stored) == 2, std::int16_t, std::int32_t>;

    raw<bits> largest_{};
};

/// Without NaN the FP8 type is a constant, which frees the registers that its parameters would take.
constexpr primlet_type any_fp8_with_nan = PRIMLET_UNDEFINED;

template <class Format, primlet_type Fp8>
[[gnu::flatten]] std::int32_t scale_and_encode(const cast_args& args) {
    using stored = typename Format::stored;
    const convert::move_args rows = args.dense_rows;
    constexpr bool may_hold_nan = Fp8 == any_fp8_with_nan;
    const fp8_format fp8{may_hold_nan ? args.fp8 : Fp8, args.saturate};
    const vfloat scale(args.scale);
    const std::int64_t prefetch_distance = args.prefetch_distance;
    largest_magnitude<Format> largest;
    const auto encode_vectors = [&](const stored* from, std::byte* to, auto count) {
        largest.add(from, count);
        const auto scaled = [&](int part) {
            return count > part * lanes ? load_as_real(Format{}, from + part * lanes, count - part * lanes) * scale
                                        : vfloat(0.0F);
        };
        store_bytes_up_to(to, fp8.encode(four_vectors::of(scaled), may_hold_nan), count);
    };
    for (std::int64_t row = 0; row < rows.rows; ++row) {
        const stored* const from = reinterpret_cast<const stored*>(rows.from) + row * rows.from_row_stride;
        std::byte* const to = rows.to + row * rows.to_row_stride;
        std::int64_t column = 0;
        for (; column + encode_lanes <= rows.columns; column += encode_lanes) {
            prefetch_lines<encode_lanes * sizeof(stored)>(address_of(from + column) + prefetch_distance);
            encode_vectors(from + column, to + column, std::integral_constant<std::int64_t, encode_lanes>{});
        }
        if (column < rows.columns)
            encode_vectors(from + column, to + column, rows.columns - column);
    }
    return largest.as_float_bits();
}

template <class Format>
std::int32_t scale_and_encode(const cast_args& args) {
    if (args.may_hold_nan)
        return scale_and_encode<Format, any_fp8_with_nan>(args);
    switch (args.fp8) {
    case PRIMLET_F8_E4M3: return scale_and_encode<Format, PRIMLET_F8_E4M3>(args);
    case PRIMLET_F8_E5M2: return scale_and_encode<Format, PRIMLET_F8_E5M2>(args);
    case PRIMLET_F8_E4M3_FNUZ: return scale_and_encode<Format, PRIMLET_F8_E4M3_FNUZ>(args);
    default: return scale_and_encode<Format, PRIMLET_F8_E5M2_FNUZ>(args);
    }
}

} // namespace

constinit const kernel_table kernels{{nullptr, scale_and_encode<real_format<float>>, nullptr,
                                      scale_and_encode<f16_format>, scale_and_encode<bf16_format>}};

} // namespace primlet::cpu::cast_transpose::PRIMLET_TIER
