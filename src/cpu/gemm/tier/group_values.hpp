// Turns the values that a pack keeps by panel into floats.
#pragma once

#include "cpu/blocks/formats.hpp"
#include "cpu/gemm/helpers.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct s32_format {
    using stored = std::int32_t;
    using real = float;
    PRIMLET_INLINE vfloat decode(vint bits) const { return to_float(bits); }
};

template <class Visit>
PRIMLET_INLINE void with_format(primlet_type type, Visit visit) {
    switch (type) {
    case PRIMLET_F16: return visit(f16_format{});
    case PRIMLET_U8: return visit(byte_format<std::uint8_t>{});
    case PRIMLET_S8: return visit(byte_format<std::int8_t>{});
    case PRIMLET_BF16: return visit(bf16_format{});
    case PRIMLET_F32: return visit(real_format<float>{});
    default: return visit(s32_format{});
    }
}

/// One of the vectors that start at this element of an array. Those beyond a panel are in the next one's array.
template <class Format>
PRIMLET_INLINE vfloat load_values(const std::byte* array, std::int64_t first, std::int64_t panel_stride, int vector) {
    const auto* const own =
        reinterpret_cast<const typename Format::stored*>(array + vector / narrow_panel_vectors * panel_stride);
    return load_as_real(Format{}, own + first + vector % narrow_panel_vectors * lanes);
}

/// It goes by runs of groups that share their factors, and their value too if the kernel's groups are the shorter.
template <class Format, int Vectors>
PRIMLET_INLINE void expand_panel(const expand_args& args) {
    const stored_values& from = args.from;
    const int group_bits = __builtin_ctzll(args.group);
    const bool repeats = from.group != args.group;
    vfloat multipliers[Vectors];
    for_each_of<Vectors>([&](int vector) { multipliers[vector] = vfloat(from.multiplier); });
    for (std::int64_t group = 0; group < args.groups;) {
        const std::int64_t k = from.first_k + (group << group_bits);
        std::int64_t run = args.groups - group;
        if (from.factors != nullptr) {
            for_each_of<Vectors>([&](int vector) {
                multipliers[vector] =
                    load_values<f16_format>(from.factors, k / blocks::longest_block * from.stride, 0, vector);
            });
            run = smaller(run, (blocks::longest_block - k % blocks::longest_block) >> group_bits);
        }
        const std::int64_t row = repeats ? k / from.group : k >> group_bits;
        if (repeats)
            run = smaller(run, ((row + 1) * from.group - k) >> group_bits);
        for (std::int64_t first = row * from.stride; run > 0; --run, ++group, first += repeats ? 0 : from.stride) {
            prefetch_to_l1(address_of(from.data) + first * sizeof(typename Format::stored) + 8 * cache_line);
            for_each_of<Vectors>([&](int vector) {
                store(args.to.data + group * args.to.stride + vector * lanes,
                      mul_add(load_values<Format>(from.data, first, 0, vector), multipliers[vector],
                              vfloat(from.addend)));
            });
        }
    }
}

[[gnu::flatten]] inline void expand_values(const expand_args& given) {
    const expand_args args = given;
    with_format(args.from.type, [&]<class Format>(Format /*which*/) {
        args.columns > lanes ? expand_panel<Format, 2>(args) : expand_panel<Format, 1>(args);
    });
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
