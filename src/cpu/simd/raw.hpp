// The compiler's own vector types. They do what xsimd 8 cannot: change width, and shuffle two sources by any pattern.
#pragma once

#include "cpu/simd/vector.hpp"

#include <type_traits>
#include <utility>

namespace primlet::cpu::PRIMLET_TIER {

template <class T, int Count>
struct raw_of {
    using type [[gnu::vector_size(sizeof(T) * Count)]] = T;
};

template <class T, int Count = lanes_of<T>>
using raw = typename raw_of<T, Count>::type;

using vint = raw<std::int32_t>;
using vshort = raw<std::int16_t>;
using vbyte = raw<std::uint8_t>;

template <class To, class From>
PRIMLET_INLINE To bits_as(From value) {
    return __builtin_bit_cast(To, value);
}

PRIMLET_INLINE vfloat to_float(vint whole) { return bits_as<vfloat>(__builtin_convertvector(whole, raw<float>)); }

template <class Vector>
PRIMLET_INLINE Vector load_raw(const void* from) {
    Vector value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class Vector>
PRIMLET_INLINE void store_raw(void* to, const Vector& value) {
    std::memcpy(to, &value, sizeof value);
}

/// Lane i of the result is lane Pick(i) of a and b joined.
template <int Count, auto Pick, class Raw>
PRIMLET_INLINE auto shuffle(Raw a, Raw b) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        return __builtin_shufflevector(a, b, Pick(Lane)...);
    }(std::make_integer_sequence<int, Count>{});
}

template <class Raw>
PRIMLET_INLINE auto join(Raw low, Raw high) {
    return shuffle<2 * sizeof(Raw) / sizeof(low[0]), [](int lane) { return lane; }>(low, high);
}

template <int Which, class Raw>
PRIMLET_INLINE auto half_of(Raw whole) {
    constexpr int count = sizeof(Raw) / sizeof(whole[0]) / 2;
    return shuffle<count, [](int lane) { return lane + Which * count; }>(whole, whole);
}

/// Transposes each of the squares, 16 bytes a side, that lie side by side in these lines. Fewer `Lines` than a
/// square has are interleaved.
template <class T, int Blocks, int Lines = 16 / sizeof(T)>
PRIMLET_INLINE void transpose_lines(raw<T, 16 / sizeof(T) * Blocks>* lines) {
    constexpr int side = 16 / sizeof(T);
    constexpr int count = side * Blocks;
    constexpr auto zip_low = [](int lane) { return lane % 2 * count + lane / side * side + lane % side / 2; };
    constexpr auto zip_high = [](int lane) { return lane % 2 * count + lane / side * side + (lane % side + side) / 2; };
    PRIMLET_UNROLL
    for (int round = 0; round < __builtin_ctz(Lines); ++round) {
        raw<T, count> zipped[Lines];
        PRIMLET_UNROLL
        for (int line = 0; line < Lines / 2; ++line) {
            zipped[2 * line] = shuffle<count, zip_low>(lines[line], lines[line + Lines / 2]);
            zipped[2 * line + 1] = shuffle<count, zip_high>(lines[line], lines[line + Lines / 2]);
        }
        PRIMLET_UNROLL
        for (int line = 0; line < Lines; ++line)
            lines[line] = zipped[line];
    }
}

/// 0, 1, 2, ...
template <class Real>
PRIMLET_INLINE vec<Real> lane_numbers() {
    static constexpr Real numbers[16]{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(numbers);
}

/// For each pair of lanes that are `Distance` apart, its first lane (or its second): a's pairs go to the first lanes
/// of the result, and b's to the second.
template <int Distance, bool Second, class Real>
PRIMLET_INLINE vec<Real> from_pairs(vec<Real> a, vec<Real> b) {
    constexpr auto pick = [](int lane) {
        return ((lane & Distance) != 0 ? lanes_of<Real> : 0) + (Second ? lane | Distance : lane & ~Distance);
    };
    return bits_as<vec<Real>>(shuffle<lanes_of<Real>, pick>(bits_as<raw<Real>>(a), bits_as<raw<Real>>(b)));
}

/// Each lane of the result combines all lanes.
template <class Vector, class Combine, int Distance = Vector::size / 2>
PRIMLET_INLINE Vector in_each_lane(Vector value, Combine combine) {
    const auto own = bits_as<raw<typename Vector::value_type>>(value);
    value = combine(value, bits_as<Vector>(shuffle<Vector::size, [](int lane) { return lane ^ Distance; }>(own, own)));
    if constexpr (Distance > 1)
        return in_each_lane<Vector, Combine, Distance / 2>(value, combine);
    return value;
}

template <class Vector>
PRIMLET_INLINE Vector sum_in_each_lane(Vector value) {
    return in_each_lane(value, [](Vector a, Vector b) { return a + b; });
}

/// Lane i of the result combines all lanes of rows[i], in an order that does not depend on i. This takes one step
/// for each row, where a separate horizontal sum takes one for each halving.
template <int Count, class State, class Combine>
PRIMLET_INLINE State fold_rows(State* rows, Combine combine) {
    if constexpr (Count == 1) {
        return rows[0];
    } else {
        constexpr int half = Count / 2;
        State folded[half];
        PRIMLET_UNROLL
        for (int row = 0; row < half; ++row)
            folded[row] = combine(from_pairs<half, false>(rows[row], rows[row + half]),
                                  from_pairs<half, true>(rows[row], rows[row + half]));
        return fold_rows<half>(folded, combine);
    }
}

} // namespace primlet::cpu::PRIMLET_TIER
