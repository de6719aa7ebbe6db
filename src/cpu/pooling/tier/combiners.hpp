// The ways to combine taps. A combiner holds one vector of outputs, and gets one add() for each tap. For the first,
// start() does the same in fewer steps. It keeps the compiler's own vector types, because GCC leaves an array of
// structs of xsimd's in memory.
#pragma once

#include "cpu/pooling/kernels.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::pooling::PRIMLET_TIER {

using floats = raw<float>;

PRIMLET_INLINE floats as_raw(vfloat x) { return bits_as<floats>(x); }
PRIMLET_INLINE vfloat as_batch(floats x) { return bits_as<vfloat>(x); }

struct combiner {
    static constexpr bool has_one_tap = false;
    static constexpr bool divides = false;
    static constexpr bool is_weighted = false;
    static constexpr bool has_blocks = false; ///< It needs an end_block() after every `block_taps`.
    static constexpr float neutral = 0;       ///< A tap of this value changes nothing.
};

template <class Vector>
struct copy_of : combiner {
    static constexpr bool has_one_tap = true;

    PRIMLET_INLINE void start(Vector x) { value = x; }
    [[nodiscard]] PRIMLET_INLINE Vector result() const { return value; }

    Vector value;
};

/// A sum of squares is NaN only if a term is, and takes one instruction where a test and a select take two.
struct float_max : combiner {
    static constexpr float neutral = -__builtin_inff();

    PRIMLET_INLINE void start(vfloat x) {
        most = as_raw(x);
        squares = as_raw(mul_add(x, x, as_batch(squares)));
    }

    PRIMLET_INLINE void add(vfloat x) {
        most = as_raw(max_or_second(x, as_batch(most))); // In the other order, GCC loads x twice.
        squares = as_raw(mul_add(x, x, as_batch(squares)));
    }

    [[nodiscard]] PRIMLET_INLINE vfloat result() const { return with_nans_of(as_batch(squares), as_batch(most)); }

    floats most = floats{} + neutral;
    floats squares = floats{} + 1.0F; ///< It is then never subnormal, which is slow.
};

template <class Raw>
PRIMLET_INLINE Raw larger_of(Raw a, Raw b) {
    return a > b ? a : b;
}

template <class Raw>
PRIMLET_INLINE Raw smaller_of(Raw a, Raw b) {
    return a < b ? a : b;
}

/// Compares floats of 16 bits as integers. Negative ones are then in reverse order, and a NaN lies beyond the infinity
/// of its sign.
template <std::uint16_t MinusInfinity>
struct half_max : combiner {
    using unsigned_shorts = raw<std::uint16_t>;

    PRIMLET_INLINE void start(vbyte x) {
        most = least = bits_as<vshort>(x);
        most_unsigned = bits_as<unsigned_shorts>(x);
    }

    PRIMLET_INLINE void add(vbyte x) {
        most = larger_of(most, bits_as<vshort>(x));
        least = smaller_of(least, bits_as<vshort>(x));
        most_unsigned = larger_of(most_unsigned, bits_as<unsigned_shorts>(x));
    }

    [[nodiscard]] PRIMLET_INLINE vbyte result() const {
        const vshort found = most >= 0 ? most : least;
        return bits_as<vbyte>(most_unsigned > MinusInfinity ? bits_as<vshort>(most_unsigned) : found);
    }

    unsigned_shorts most_unsigned = unsigned_shorts{} + MinusInfinity;
    vshort most = vshort{} + static_cast<std::int16_t>(MinusInfinity);
    vshort least = most;
};

template <class Byte, Byte Lowest>
struct byte_max : combiner {
    PRIMLET_INLINE void start(vbyte x) { most = bits_as<raw<Byte>>(x); }
    PRIMLET_INLINE void add(vbyte x) { most = larger_of(most, bits_as<raw<Byte>>(x)); }
    [[nodiscard]] PRIMLET_INLINE vbyte result() const { return bits_as<vbyte>(most); }

    raw<Byte> most = raw<Byte>{} + Lowest;
};

struct sum : combiner {
    static constexpr bool divides = true;

    PRIMLET_INLINE void start(vfloat x) { terms = as_raw(x); }
    PRIMLET_INLINE void add(vfloat x) { terms += as_raw(x); }
    [[nodiscard]] PRIMLET_INLINE vfloat result() const { return as_batch(terms); }

    floats terms{};
};

/// A result may be the sum of such sums, so each gets half of the longest chain.
constexpr int block_taps = longest_chain / 2;

struct long_sum : sum {
    static constexpr bool has_blocks = true;

    PRIMLET_INLINE void end_block() {
        low += to_double(half_of<0>(terms));
        high += to_double(half_of<1>(terms));
        terms = floats{};
    }

    [[nodiscard]] PRIMLET_INLINE vfloat result() {
        using half = raw<float, lanes / 2>;
        end_block();
        return as_batch(join(__builtin_convertvector(low, half), __builtin_convertvector(high, half)));
    }

    raw<double> low{};
    raw<double> high{};
};

struct weighted_sum : combiner {
    static constexpr bool is_weighted = true;

    PRIMLET_INLINE void start(vfloat x, vfloat weight) { terms = as_raw(x * weight); }
    PRIMLET_INLINE void add(vfloat x, vfloat weight) { terms = as_raw(mul_add(x, weight, as_batch(terms))); }
    [[nodiscard]] PRIMLET_INLINE vfloat result() const { return as_batch(terms); }

    floats terms = -floats{};
};

/// So many vectors of outputs that take their taps in step.
template <class Combiner, int Count>
struct combiners {
    /// read(part) gives each one its tap.
    template <class Read>
    PRIMLET_INLINE void start(Read read, [[maybe_unused]] vfloat weight) {
        for_each_of<Count>([&](int part) {
            if constexpr (Combiner::is_weighted)
                parts[part].start(read(part), weight);
            else
                parts[part].start(read(part));
        });
    }

    template <class Read>
    PRIMLET_INLINE void add(Read read, [[maybe_unused]] vfloat weight) {
        for_each_of<Count>([&](int part) {
            if constexpr (Combiner::is_weighted)
                parts[part].add(read(part), weight);
            else if constexpr (!Combiner::has_one_tap)
                parts[part].add(read(part));
        });
        if constexpr (Combiner::has_blocks)
            if (--left_in_block == 0) [[unlikely]] {
                left_in_block = block_taps;
                for_each_of<Count>([&](int part) { parts[part].end_block(); });
            }
    }

    Combiner parts[Count];
    int left_in_block = block_taps;
};

} // namespace primlet::cpu::pooling::PRIMLET_TIER
