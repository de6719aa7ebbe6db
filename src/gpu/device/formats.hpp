// How each type is stored. encode() rounds once, to nearest even, and gives the same values as the CPU does.
#pragma once

#include "core/fp8.hpp"
#include "gpu/device/access.hpp"

namespace primlet::gpu {

constexpr std::int32_t infinity_bits = 0x7F800000;
constexpr std::int32_t nan_bits = 0x7FC00000;

template <class T>
PRIMLET_DEVICE bool is_nan(T x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

PRIMLET_DEVICE float infinity() { return bits_as<float>(infinity_bits); }

PRIMLET_DEVICE float narrowed(float x) { return x; }

/// Towards zero, with the last bit set if anything was lost. Rounding that to fewer bits is as good as rounding once.
PRIMLET_DEVICE float narrowed(double x) {
    const auto nearest = static_cast<float>(x);
    const bool went_outwards = fabs(double{nearest}) > fabs(x);
    return bits_as<float>((bits_as<std::uint32_t>(nearest) - (went_outwards ? 1 : 0)) | (nearest != x ? 1U : 0U));
}

template <class Real>
struct real_format {
    using stored = Real;
    PRIMLET_DEVICE static Real decode(Real x) { return x; }

    template <class From>
    PRIMLET_DEVICE static Real encode(From x) {
        return static_cast<Real>(x);
    }
};

struct f16_format {
    using stored = std::uint16_t;
    PRIMLET_DEVICE static float decode(stored bits) { return half_to_float(bits); }

    template <class From>
    PRIMLET_DEVICE static stored encode(From x) {
        return float_to_half(narrowed(x));
    }
};

struct bf16_format {
    using stored = std::uint16_t;
    PRIMLET_DEVICE static float decode(stored bits) { return bits_as<float>(std::uint32_t{bits} << 16); }

    template <class From>
    PRIMLET_DEVICE static stored encode(From x) {
#ifdef PRIMLET_HAS_BF16
        return float_to_bf16(narrowed(x));
#else
        const auto bits = bits_as<std::uint32_t>(narrowed(x));
        return static_cast<stored>((is_nan(x) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
#endif
    }
};

/// It saturates, and NaN becomes 0.
template <class Integer, std::int64_t Lowest, std::int64_t Highest>
struct integer_format {
    using stored = Integer;
    PRIMLET_DEVICE static Integer decode(Integer x) { return x; }

    /// `From` must hold both limits exactly.
    template <class From>
    PRIMLET_DEVICE static Integer encode(From x) {
        return static_cast<Integer>(is_nan(x) ? 0
                                              : std::rint(x < From{Lowest} ? From{Lowest} : smaller(x, From{Highest})));
    }
};

class fp8_format {
public:
    using stored = std::uint8_t;

    PRIMLET_DEVICE fp8_format(const core::fp8_format& facts, bool saturate) : facts_(facts), saturate_(saturate) {}

    [[nodiscard]] PRIMLET_DEVICE float decode(stored code) const {
        const int size = code & 0x7F;
        const int normal = (size << dropped_bits()) + ((least_exponent() - 1) << 23);
        const float subnormal = static_cast<float>(size) * power_of_two(least_exponent() - facts_.mantissa_bits);
        int bits = size < 1 << facts_.mantissa_bits ? bits_as<int>(subnormal) : normal;
        if (size > facts_.largest)
            bits = facts_.has_infinity && size == facts_.largest + 1 ? infinity_bits : nan_bits;
        return bits_as<float>(code == nan_code() ? nan_bits : code > 0x7F ? bits | INT32_MIN : bits);
    }

    template <class From>
    [[nodiscard]] PRIMLET_DEVICE stored encode(From given) const {
        const float x = narrowed(given);
        // Adding a large enough multiple of a value's own power of two rounds it, and leaves its significand at the
        // bottom of the sum. Subnormals share the least power.
        const float size = smaller(std::fabs(x), 0x1p20F);
        const int own_exponent = bits_as<int>(size) >> 23;
        const int exponent = own_exponent > least_exponent() ? own_exponent : least_exponent();
        const int significand = bits_as<int>(size + power_of_two(exponent + dropped_bits())) & 0xFF;
        const int code = smaller(((exponent - least_exponent()) << facts_.mantissa_bits) + significand,
                                 facts_.largest + (saturate_ ? 0 : 1));
        const bool is_negative = bits_as<int>(x) < 0 && (code != 0 || facts_.has_negative_zero);
        return static_cast<stored>(is_nan(x) ? nan_code() : is_negative ? code | 0x80 : code);
    }

    /// Calls visit(encode_four), with the instruction if there is one. That function packs the codes into a word.
    template <class Visit>
    PRIMLET_DEVICE void with_encoder(Visit visit) const {
#ifdef PRIMLET_HAS_FP8
        if (saturate_ && facts_.has_negative_zero)
            return visit([is_e4m3 = facts_.mantissa_bits == 3](pack<float, 4> x) {
                return saturated_fp8_pair(x[0], x[1], is_e4m3) | std::uint32_t{saturated_fp8_pair(x[2], x[3], is_e4m3)}
                                                                     << 16;
            });
#endif
        visit([this](pack<float, 4> x) {
            return bits_as<std::uint32_t>(pack<stored, 4>{{encode(x[0]), encode(x[1]), encode(x[2]), encode(x[3])}});
        });
    }

private:
    PRIMLET_DEVICE static float power_of_two(int biased_exponent) { return bits_as<float>(biased_exponent << 23); }
    [[nodiscard]] PRIMLET_DEVICE int dropped_bits() const { return 23 - facts_.mantissa_bits; }
    [[nodiscard]] PRIMLET_DEVICE int nan_code() const { return facts_.has_negative_zero ? 0x7F : 0x80; }

    /// Of the least normal value, with f32's bias.
    [[nodiscard]] PRIMLET_DEVICE int least_exponent() const { return 128 - facts_.bias; }

    core::fp8_format facts_;
    bool saturate_;
};

template <class Format>
using stored_of = typename Format::stored;

/// Calls visit(format) for f32, f16 or bf16. One branch around a whole unrolled loop costs next to nothing, and spares
/// a kernel for each mix of types.
template <class Visit>
PRIMLET_DEVICE void with_narrow_format(primlet_type type, Visit visit) {
    if (type == PRIMLET_F16)
        visit(f16_format{});
    else if (type == PRIMLET_BF16)
        visit(bf16_format{});
    else
        visit(real_format<float>{});
}

/// One element of any float type.
template <class Real>
PRIMLET_DEVICE void store_real(typed_pointer to, std::int64_t offset, Real x) {
    if (to.type == PRIMLET_F64)
        reinterpret_cast<double*>(to.data)[offset] = x;
    else
        with_narrow_format(to.type, [&](auto format) {
            reinterpret_cast<stored_of<decltype(format)>*>(to.data)[offset] = format.encode(x);
        });
}

PRIMLET_DEVICE float load_float(typed_pointer from, std::int64_t offset) {
    float x = 0;
    with_narrow_format(from.type, [&](auto format) {
        x = format.decode(reinterpret_cast<const stored_of<decltype(format)>*>(from.data)[offset]);
    });
    return x;
}

} // namespace primlet::gpu
