// The FP8 types, as a format of cpu/simd/formats.hpp.
#pragma once

#include "core/fp8.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::PRIMLET_TIER {

class fp8_format {
public:
    using stored = std::uint8_t;
    using real = float;

    PRIMLET_INLINE fp8_format(primlet_type type, bool saturate)
        : facts_(core::fp8_format_of(type)), least_exponent_(128 - facts_.bias),
          ceiling_(static_cast<std::uint8_t>(facts_.largest + (saturate ? 0 : 1))) {}

    PRIMLET_INLINE vfloat decode(raw<stored, lanes> bits) const {
        const vint code = extend(bits);
        const vint size = code & 0x7F;
        const vint normal = (size << (23 - facts_.mantissa_bits)) + ((least_exponent_ - 1) << 23);
        const float step = power_of_two(least_exponent_ - facts_.mantissa_bits);
        const auto subnormal = bits_as<vint>(__builtin_convertvector(size, raw<float>) * step);
        vint value = size < 1 << facts_.mantissa_bits ? subnormal : normal;
        value = size > facts_.largest ? quiet_nan : value;
        value = size == (facts_.has_infinity ? facts_.largest + 1 : -1) ? exponent_bits : value;
        value = code > 0x7F ? value | INT32_MIN : value;
        return bits_as<vfloat>(code == facts_.nan() ? quiet_nan : value);
    }

    PRIMLET_INLINE vbyte encode(const four_vectors& x, bool may_hold_nan = true) const {
        const four_vectors size = four_vectors::of([&](int part) { return xsimd::abs(x.part[part]); });
        vbyte code = pack_unsigned(codes_of(size.part[0], size.part[1]), codes_of(size.part[2], size.part[3]));
        code = code < ceiling_ ? code : ceiling_;

        // Saturation keeps the sign of each float's bits.
        const vbyte sign = packed([&](int part) { return bits_as<vint>(x.part[part]); }) & 0x80;
        code |= facts_.has_negative_zero ? sign : (code == 0 ? 0 : sign);

        if (may_hold_nan && xsimd::any(xsimd::isnan(size.part[0] + size.part[1] + (size.part[2] + size.part[3]))))
            [[unlikely]] {
            const vbyte is_nan =
                packed([&](int part) -> vint { return bits_as<vint>(size.part[part]) > exponent_bits; });
            code = is_nan != 0 ? static_cast<std::uint8_t>(facts_.nan()) : code;
        }
        return in_order(code);
    }

private:
    static constexpr std::int32_t exponent_bits = 0x7F800000;
    static constexpr std::int32_t quiet_nan = 0x7FC00000;

    PRIMLET_INLINE static float power_of_two(int biased_exponent) { return bits_as<float>(biased_exponent << 23); }

    template <class Part>
    PRIMLET_INLINE static vbyte packed(Part part) {
        return pack(pack(part(0), part(1)), pack(part(2), part(3)));
    }

    /// Adding a large enough multiple of a value's own power of two rounds it, and leaves its significand in the
    /// low half of the sum and its exponent in the high half. The code is a weighted sum of those halves, less a
    /// constant, which the multiplier's own low half supplies.
    PRIMLET_INLINE vshort codes_of(vfloat a, vfloat b) const {
        const int dropped = 23 - facts_.mantissa_bits;
        const int excess = (least_exponent_ + dropped) << facts_.mantissa_bits;
        const vfloat multiplier(bits_as<float>((127 + dropped) << 23 | (0x10000 - excess)));
        const auto weighted = [&](vfloat size) {
            const vint exponent = bits_as<vint>(size) & exponent_bits;
            const vint least = vint{} + (least_exponent_ << 23); // Subnormals share one.
            const vfloat sum = mul_add(bits_as<vfloat>(exponent > least ? exponent : least), multiplier, size);
            return dot_halves(bits_as<vint>(sum), static_cast<std::int16_t>(128 >> facts_.mantissa_bits));
        };
        return pack(weighted(a), weighted(b)) >> (7 - facts_.mantissa_bits);
    }

    core::fp8_format facts_;
    int least_exponent_; ///< Of the least normal value, with f32's bias.
    std::uint8_t ceiling_;
};

} // namespace primlet::cpu::PRIMLET_TIER
