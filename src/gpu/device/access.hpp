// Addressing, and vector loads and stores.
#pragma once

#include "gpu/arguments.hpp"
#include "gpu/platform/platform.hpp"

#include <type_traits>

namespace primlet::gpu {

template <class To, class From>
PRIMLET_DEVICE To bits_as(From value) {
    return __builtin_bit_cast(To, value);
}

template <class T>
PRIMLET_DEVICE T smaller(T a, T b) {
    return a < b ? a : b;
}

/// Calls visit(0) to visit(Count - 1), unrolled, so that arrays indexed by it stay in registers.
template <int Count, class Visit>
PRIMLET_DEVICE void for_each_of(Visit visit) {
    PRIMLET_UNROLL
    for (int index = 0; index < Count; ++index)
        visit(index);
}

struct division {
    std::int64_t quotient;
    std::int64_t remainder;
};

/// For numbers that are not negative. A GPU divides in software, so the easy cases are worth a test.
PRIMLET_DEVICE division divide(std::int64_t value, std::int64_t divisor) {
    if (divisor == 1)
        return {value, 0};
    const auto quotient =
        static_cast<std::int64_t>(static_cast<std::uint64_t>(value) / static_cast<std::uint64_t>(divisor));
    return {quotient, value - quotient * divisor};
}

/// A thread's way through runs of one length, as the block takes so many `units` in each turn.
template <class Index, class Offset>
class run_cursor {
public:
    PRIMLET_DEVICE run_cursor(std::int64_t first, std::int64_t length, int units)
        : run_cursor(divide(first, length), divide(units, length), length) {}

    PRIMLET_DEVICE void advance() {
        in_run += step_in_run_;
        const bool carries = in_run >= length_;
        run += step_runs_ + (carries ? 1 : 0);
        in_run -= carries ? length_ : 0;
    }

    Index run;
    Offset in_run;

private:
    PRIMLET_DEVICE run_cursor(division start, division step, std::int64_t length)
        : run(static_cast<Index>(start.quotient)), in_run(static_cast<Offset>(start.remainder)),
          step_runs_(static_cast<int>(step.quotient)), step_in_run_(static_cast<int>(step.remainder)),
          length_(static_cast<Offset>(length)) {}

    int step_runs_;
    int step_in_run_;
    Offset length_;
};

template <class T, int Count>
struct pack {
    T item[Count];

    PRIMLET_DEVICE T& operator[](int index) { return item[index]; }
    PRIMLET_DEVICE const T& operator[](int index) const { return item[index]; }

    PRIMLET_DEVICE static pack of(T value) {
        pack all;
        for_each_of<Count>([&](int index) { all[index] = value; });
        return all;
    }
};

/// Where the element at this position in the axes' own order lies in each tensor.
template <int Tensors>
PRIMLET_DEVICE pack<std::int64_t, Tensors> offsets_of(const axes<Tensors>& shared, std::int64_t position) {
    auto offsets = pack<std::int64_t, Tensors>::of(0);
    PRIMLET_NO_UNROLL
    for (int axis = shared.rank - 1; axis > 0; --axis) {
        const division place = divide(position, shared.sizes[axis]);
        for_each_of<Tensors>([&](int tensor) { offsets[tensor] += place.remainder * shared.strides[axis][tensor]; });
        position = place.quotient;
    }
    for_each_of<Tensors>([&](int tensor) { offsets[tensor] += position * shared.strides[0][tensor]; });
    return offsets;
}

template <int Bytes>
using word_of = std::conditional_t<
    Bytes == 1, std::uint8_t,
    std::conditional_t<Bytes == 2, std::uint16_t, std::conditional_t<Bytes == 4, std::uint32_t, std::uint64_t>>>;

/// What the compiler moves with the fewest instructions.
template <int Bytes>
struct alignas(Bytes < vector_bytes ? Bytes : vector_bytes) aligned_words {
    word_of<(Bytes < 4 ? Bytes : 4)> word[(Bytes + 3) / 4];
};

/// The address must be aligned to the pack, or to vector_bytes if that is less.
template <int Count, class T>
PRIMLET_DEVICE pack<T, Count> load_pack(const T* from) {
    return bits_as<pack<T, Count>>(*reinterpret_cast<const aligned_words<sizeof(T) * Count>*>(from));
}

template <int Count, class T>
PRIMLET_DEVICE void store_pack(T* to, pack<T, Count> values) {
    *reinterpret_cast<aligned_words<sizeof(T) * Count>*>(to) = bits_as<aligned_words<sizeof(T) * Count>>(values);
}

/// The first `count` elements, one by one. The others are `filler`.
template <int Count, class T>
PRIMLET_DEVICE pack<T, Count> gather_pack(const T* from, std::int64_t stride, int count, T filler) {
    pack<T, Count> values;
    for_each_of<Count>([&](int index) { values[index] = index < count ? from[index * stride] : filler; });
    return values;
}

template <int Count, class T>
PRIMLET_DEVICE void scatter_pack(T* to, std::int64_t stride, int count, pack<T, Count> values) {
    for_each_of<Count>([&](int index) {
        if (index < count)
            to[index * stride] = values[index];
    });
}

} // namespace primlet::gpu
