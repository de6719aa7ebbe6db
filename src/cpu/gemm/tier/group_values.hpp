// Turns the values that a pack keeps by panel into the floats that the kernels read.
#pragma once

#include "cpu/gemm/helpers.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

struct s32_format {
    using stored = std::int32_t;
    using real = float;
    PRIMLET_INLINE vfloat decode(vint bits) const { return to_float(bits); }
};

/// Writes so many rows, from rows of values that lie `stride` apart.
template <class Format, int Vectors>
PRIMLET_INLINE void expand_rows(const typename Format::stored* values, std::int64_t stride, std::int64_t rows,
                                const vfloat (&multipliers)[Vectors], float addend, dense_rows<float> to) {
    for (; rows > 0; --rows, values += stride, to.data += to.stride) {
        prefetch_to_l1(address_of(values) + 8 * cache_line);
        for_each_of<Vectors>([&](int vector) {
            store(to.data + vector * lanes,
                  mul_add(load_as_real(Format{}, values + vector * lanes), multipliers[vector], vfloat(addend)));
        });
    }
}

/// It goes by runs of groups that share their factors, and their value too if the kernel's groups are the shorter.
template <class Format, int Vectors>
PRIMLET_INLINE void expand_panel(const expand_args& args) {
    const auto* const values = reinterpret_cast<const typename Format::stored*>(args.values);
    const auto* const factors = reinterpret_cast<const std::uint16_t*>(args.factors);
    const int group_bits = __builtin_ctzll(args.group);
    const bool repeats = args.values_group != args.group;
    vfloat multipliers[Vectors];
    for_each_of<Vectors>([&](int vector) { multipliers[vector] = vfloat(args.multiplier); });
    for (std::int64_t group = 0, run = 0; group < args.groups; group += run) {
        const std::int64_t k = args.first_k + (group << group_bits);
        run = args.groups - group;
        if (factors != nullptr) {
            for_each_of<Vectors>([&](int vector) {
                multipliers[vector] =
                    load_as_real(f16_format{}, factors + k / factor_group * args.stride + vector * lanes);
            });
            run = smaller(run, (factor_group - k % factor_group) >> group_bits);
        }
        const std::int64_t row = repeats ? k / args.values_group : k >> group_bits;
        if (repeats)
            run = smaller(run, ((row + 1) * args.values_group - k) >> group_bits);
        expand_rows<Format>(values + row * args.stride, repeats ? 0 : args.stride, run, multipliers, args.addend,
                            {args.to.data + group * args.to.stride, args.to.stride});
    }
}

[[gnu::flatten]] inline void expand_values(const expand_args& given) {
    const expand_args args = given;
    const auto expand = [&]<class Format>(Format /*which*/) {
        args.columns > lanes ? expand_panel<Format, 2>(args) : expand_panel<Format, 1>(args);
    };
    switch (args.type) {
    case PRIMLET_F32: return expand(real_format<float>{});
    case PRIMLET_BF16: return expand(bf16_format{});
    case PRIMLET_F16: return expand(f16_format{});
    case PRIMLET_S8: return expand(byte_format<std::int8_t>{});
    case PRIMLET_U8: return expand(byte_format<std::uint8_t>{});
    default: return expand(s32_format{});
    }
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
