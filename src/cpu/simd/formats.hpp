// How each type is stored. decode() turns one vector's lanes into the type's `real`. The encoders round to nearest
// even: encode() takes four float vectors to bytes, and encode_pair() two to 16 bits.
#pragma once

#include "cpu/simd/conversions.hpp"
#include "cpu/simd/partial.hpp"

namespace primlet::cpu::PRIMLET_TIER {

constexpr int encode_lanes = 4 * lanes;

struct four_vectors {
    vfloat part[4];

    /// From part(0) to part(3).
    template <class Make>
    PRIMLET_INLINE static four_vectors of(Make make) {
        return {{make(0), make(1), make(2), make(3)}};
    }
};

template <class Real>
struct real_format {
    using stored = Real;
    using real = Real;
    PRIMLET_INLINE vec<Real> decode(raw<Real> bits) const { return bits_as<vec<Real>>(bits); }
    PRIMLET_INLINE raw<Real> encode_one(vec<Real> x) const { return bits_as<raw<Real>>(x); }
};

struct bf16_format {
    using stored = std::uint16_t;
    using real = float;

    PRIMLET_INLINE vfloat decode(raw<stored, lanes> bits) const { return from_high_halves(bits); }

    /// Every other element of a whole register, starting with the first or the second.
    PRIMLET_INLINE static vfloat decode_alternate(const stored* from, int first) {
        const auto pairs = load_raw<raw<std::uint32_t>>(from);
        return bits_as<vfloat>(first == 0 ? pairs << 16 : pairs & 0xFFFF0000);
    }

    /// Leaves each lane's nearest value in its high half.
    PRIMLET_INLINE static void round(vfloat& a, vfloat& b) {
        if (has_nan(a, b)) [[unlikely]] { // Rounding could carry a payload into the exponent.
            a = without_payload(a);
            b = without_payload(b);
        }
        a = round_high_half(a);
        b = round_high_half(b);
    }

    PRIMLET_INLINE static vshort encode_pair(vfloat low, vfloat high) {
        if (vshort both; convert_to_bf16(low, high, both))
            return both;
        round(low, high);
        return high_halves(low, high);
    }

    /// The reverse of decode_alternate. Neither moves anything between lanes, which makes them the fastest.
    PRIMLET_INLINE static vshort encode_alternate(vfloat first, vfloat second, bool are_exact = false) {
        if (!are_exact)
            round(first, second);
        using words = raw<std::uint32_t>;
        return bits_as<vshort>(bits_as<words>(first) >> 16 | (bits_as<words>(second) & 0xFFFF0000));
    }

    PRIMLET_INLINE raw<stored, lanes> encode_one(vfloat x) const {
        const auto twice = bits_as<raw<stored>>(encode_pair(x, x));
        return shuffle<lanes, [](int lane) { return lane; }>(twice, twice);
    }

    /// A NaN becomes quiet, and loses the bits that bf16 has no room for.
    PRIMLET_INLINE static vfloat without_payload(vfloat x) {
        const auto quiet = (bits_as<raw<std::uint32_t>>(x) | 0x400000) & 0xFFFF0000;
        return xsimd::select(xsimd::isnan(x), bits_as<vfloat>(quiet), x);
    }
};

struct f16_format {
    using stored = std::uint16_t;
    using real = float;

    PRIMLET_INLINE vfloat decode(raw<stored, lanes> bits) const { return half_to_float(bits); }
    PRIMLET_INLINE raw<stored, lanes> encode_one(vfloat x) const { return float_to_half(x); }

    PRIMLET_INLINE static vshort encode_pair(vfloat low, vfloat high) {
        return bits_as<vshort>(join(float_to_half(low), float_to_half(high)));
    }
};

/// s8 and u8. They saturate, and NaN becomes 0.
template <class Byte>
struct byte_format {
    using stored = Byte;
    using real = float;

    PRIMLET_INLINE vfloat decode(raw<Byte, lanes> bits) const { return to_float(extend(bits)); }

    PRIMLET_INLINE vbyte encode(const four_vectors& x) const {
        const auto whole = [&](int part) { return round_for_byte(x.part[part]); };
        const vshort low = pack(whole(0), whole(1));
        const vshort high = pack(whole(2), whole(3));
        return in_order(std::is_signed_v<Byte> ? pack(low, high) : pack_unsigned(low, high));
    }
};

template <class Format>
using stored_vector = raw<typename Format::stored, lanes_of<typename Format::real>>;

template <class Format>
PRIMLET_INLINE auto load_as_real(const Format& format, const typename Format::stored* from) {
    return format.decode(load_raw<stored_vector<Format>>(from));
}

/// Reads at most `count` elements, which may be negative. The other lanes are zeros.
template <class Format>
PRIMLET_INLINE auto load_as_real(const Format& format, const typename Format::stored* from, std::int64_t count) {
    return format.decode(load_bytes_up_to<stored_vector<Format>>(from, count * std::int64_t{sizeof *from}));
}

} // namespace primlet::cpu::PRIMLET_TIER
