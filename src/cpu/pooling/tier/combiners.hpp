// The ways to combine taps. A combiner holds `Count` vectors, each of which gets one add() for each tap.
#pragma once

#include "cpu/pooling/kernels.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::pooling::PRIMLET_TIER {

struct combiner {
    static constexpr bool has_one_tap = false;
    static constexpr bool divides = false;
    static constexpr bool is_weighted = false;
    static constexpr float neutral = 0; ///< A tap of this value changes nothing.

    PRIMLET_INLINE void end_tap() {}
};

template <class Vector>
struct copy_of {
    template <int Count>
    struct type : combiner {
        static constexpr bool has_one_tap = true;

        PRIMLET_INLINE void add(int part, Vector x) { values[part] = x; }
        [[nodiscard]] PRIMLET_INLINE Vector result(int part) const { return values[part]; }

        Vector values[Count];
    };
};

/// A sum of squares is NaN only if a term is, and takes one instruction where a test and a select take two.
template <int Count>
struct float_max : combiner {
    static constexpr float neutral = -__builtin_inff();

    PRIMLET_INLINE float_max() {
        for_each_of<Count>([&](int part) {
            most[part] = vfloat(neutral);
            squares[part] = vfloat(1.0F); // The sum is then never subnormal, which is slow.
        });
    }

    PRIMLET_INLINE void add(int part, vfloat x) {
        most[part] = max_or_second(most[part], x);
        accumulate(squares[part], x, x);
    }

    [[nodiscard]] PRIMLET_INLINE vfloat result(int part) const { return with_nans_of(squares[part], most[part]); }

    vfloat most[Count];
    vfloat squares[Count];
};

template <class Raw>
PRIMLET_INLINE Raw larger_of(Raw a, Raw b) {
    return a > b ? a : b;
}

/// Compares floats of 16 bits as integers. Negative ones are then in reverse order, and a NaN lies beyond the infinity
/// of its sign.
template <std::uint16_t MinusInfinity>
struct half_max {
    using unsigned_shorts = raw<std::uint16_t>;

    template <int Count>
    struct type : combiner {
        PRIMLET_INLINE type() {
            for_each_of<Count>([&](int part) {
                most_unsigned[part] = unsigned_shorts{} + MinusInfinity;
                most[part] = least[part] = bits_as<vshort>(most_unsigned[part]);
            });
        }

        PRIMLET_INLINE void add(int part, vbyte bytes) {
            const auto x = bits_as<vshort>(bytes);
            const vshort least_yet = least[part];
            most[part] = larger_of(most[part], x);
            least[part] = least_yet < x ? least_yet : x;
            most_unsigned[part] = larger_of(most_unsigned[part], bits_as<unsigned_shorts>(x));
        }

        [[nodiscard]] PRIMLET_INLINE vbyte result(int part) const {
            const vshort found = most[part] >= 0 ? most[part] : least[part];
            return bits_as<vbyte>(most_unsigned[part] > MinusInfinity ? bits_as<vshort>(most_unsigned[part]) : found);
        }

        vshort most[Count];
        vshort least[Count];
        unsigned_shorts most_unsigned[Count];
    };
};

template <class Byte, Byte Lowest>
struct byte_max {
    template <int Count>
    struct type : combiner {
        PRIMLET_INLINE type() {
            for_each_of<Count>([&](int part) { most[part] = raw<Byte>{} + Lowest; });
        }

        PRIMLET_INLINE void add(int part, vbyte x) { most[part] = larger_of(most[part], bits_as<raw<Byte>>(x)); }
        [[nodiscard]] PRIMLET_INLINE vbyte result(int part) const { return bits_as<vbyte>(most[part]); }

        raw<Byte> most[Count];
    };
};

template <int Count>
struct sum : combiner {
    static constexpr bool divides = true;

    PRIMLET_INLINE sum() {
        for_each_of<Count>([&](int part) { sums[part] = vfloat(0.0F); });
    }

    PRIMLET_INLINE void add(int part, vfloat x) { sums[part] += x; }
    [[nodiscard]] PRIMLET_INLINE vfloat result(int part) const { return sums[part]; }

    vfloat sums[Count];
};

template <int Count>
struct long_sum : sum<Count> {
    PRIMLET_INLINE void end_tap() {
        if (++pending < longest_chain / 2) [[likely]] // A result may be the sum of such sums.
            return;
        pending = 0;
        for_each_of<Count>([&](int part) {
            low[part] = total<0>(part);
            high[part] = total<1>(part);
            this->sums[part] = vfloat(0.0F);
        });
    }

    [[nodiscard]] PRIMLET_INLINE vfloat result(int part) const {
        using half = raw<float, lanes / 2>;
        return bits_as<vfloat>(
            join(__builtin_convertvector(total<0>(part), half), __builtin_convertvector(total<1>(part), half)));
    }

    template <int Half>
    [[nodiscard]] PRIMLET_INLINE raw<double> total(int part) const {
        return (Half == 0 ? low[part] : high[part]) + to_double(half_of<Half>(bits_as<raw<float>>(this->sums[part])));
    }

    raw<double> low[Count]{};
    raw<double> high[Count]{};
    int pending = 0;
};

template <int Count>
struct weighted_sum : combiner {
    static constexpr bool is_weighted = true;

    PRIMLET_INLINE weighted_sum() {
        for_each_of<Count>([&](int part) { sums[part] = vfloat(-0.0F); });
    }

    PRIMLET_INLINE void add(int part, vfloat x, vfloat weight) { sums[part] = mul_add(x, weight, sums[part]); }
    [[nodiscard]] PRIMLET_INLINE vfloat result(int part) const { return sums[part]; }

    vfloat sums[Count];
};

} // namespace primlet::cpu::pooling::PRIMLET_TIER
