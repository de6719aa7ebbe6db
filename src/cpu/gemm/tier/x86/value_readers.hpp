// How a stationary kernel reads one group's scales, zero points and mins where they lie. A reader has:
//   type, group                 the one block type that it reads, if any, and the length of its groups
//   has_zero_points, has_mins   whether the kernel applies those
//   read(groups, k, to)         those at this k, which counts from the kernel's start
#pragma once

#include "cpu/gemm/tier/group_values.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

template <int Vectors>
struct column_values {
    alignas(vector_bytes) float scales[Vectors * lanes];
    float zero_points[Vectors * lanes];
    float mins[Vectors * lanes];
};

template <int Vectors>
PRIMLET_INLINE void fill_values(float value, float* to) {
    for_each_of<Vectors>([=](int vector) { store(to + vector * lanes, vfloat(value)); });
}

/// A block type's layout is known to the compiler, which makes the kernel a quarter faster. Its codes have a zero point
/// if the type does, or if the kernel has made signed ones unsigned.
template <primlet_type Type, bool MadeUnsigned = false>
class block_values {
    static constexpr blocks::format facts = blocks::format_of(Type);

public:
    static constexpr primlet_type type = Type;
    static constexpr int group = facts.group;
    static constexpr bool has_zero_points = facts.zero_point != 0 || MadeUnsigned;

    PRIMLET_INLINE static bool has_mins(const group_terms& /*groups*/) { return facts.has_mins; }

    template <int Vectors>
    PRIMLET_INLINE static void read(const group_terms& groups, std::int64_t k, column_values<Vectors>& to) {
        const panel_values& from = *groups.stored;
        k += from.scales.first_k;
        read_array<Vectors>(from.scales, k, to.scales);
        if constexpr (has_zero_points)
            fill_values<Vectors>(from.zero_points.addend, to.zero_points);
        if constexpr (facts.has_mins)
            read_array<Vectors>(from.mins, k, to.mins);
    }

private:
    template <int Vectors>
    PRIMLET_INLINE static void read_array(const stored_values& from, std::uint64_t k, float* to) {
        const std::int64_t stride = Vectors > 1 ? narrow_panel_vectors * lanes : from.stride;
        with_format(facts.scales, [&]<class Format>(Format /*which*/) {
            for_each_of<Vectors>([&](int vector) {
                vfloat value = load_values<Format>(from.data, k / group * stride, from.panel_stride, vector);
                if constexpr (facts.has_factors)
                    value *= load_values<f16_format>(from.factors, k / blocks::longest_block * stride,
                                                     from.panel_stride, vector);
                store(to + vector * lanes, value);
            });
        });
    }
};

/// For integer weights, whose values may have any type and any longer group.
struct any_values {
    static constexpr primlet_type type = PRIMLET_UNDEFINED;
    static constexpr int group = 32;
    static constexpr bool has_zero_points = true; ///< Adding zeros costs less than a branch.

    PRIMLET_INLINE static bool has_mins(const group_terms& groups) { return groups.has_mins; }

    template <int Vectors>
    PRIMLET_INLINE static void read(const group_terms& groups, std::int64_t k, column_values<Vectors>& to) {
        read_array<Vectors>(groups.stored->scales, k, to.scales);
        read_array<Vectors>(groups.stored->zero_points, k, to.zero_points);
        if (groups.has_mins)
            read_array<Vectors>(groups.stored->mins, k, to.mins);
        else
            fill_values<Vectors>(0, to.mins);
    }

private:
    template <int Vectors>
    PRIMLET_INLINE static void read_array(const stored_values& from, std::int64_t k, float* to) {
        if (from.data == nullptr)
            return fill_values<Vectors>(from.addend, to);
        const std::int64_t first = ((from.first_k + k) >> __builtin_ctzll(from.group)) * from.stride;
        with_format(from.type, [&]<class Format>(Format /*which*/) {
            for_each_of<Vectors>([&](int vector) {
                store(to + vector * lanes, mul_add(load_values<Format>(from.data, first, from.panel_stride, vector),
                                                   vfloat(from.multiplier), vfloat(from.addend)));
            });
        });
    }
};

} // namespace primlet::cpu::gemm::PRIMLET_TIER
