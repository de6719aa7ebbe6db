// Quantises, sums and recodes the rows of src.
#pragma once

#include "cpu/gemm/helpers.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// Writes finish(combination) for each group, of the vectors that read(index, how many are left) gives. Their lanes are
/// combined for a vector of groups at once, in an order that does not depend on a group's place.
template <class Read, class Combine, class Finish>
PRIMLET_INLINE void fold_groups(std::int64_t count, std::int64_t group, Read read, Combine combine, Finish finish,
                                float* to) {
    for (std::int64_t at = 0; at < count; to += lanes) {
        vfloat folded[lanes];
        int groups = 0;
        for (; groups < lanes && at < count; ++groups) {
            const std::int64_t end = smaller(at + group, count);
            vfloat own(0.0F);
            for (; at + lanes <= end; at += lanes)
                own = combine(own, read(at, lanes));
            if (at < end)
                own = combine(own, read(at, end - at));
            folded[groups] = own;
            at = end;
        }
        if (groups == 1) {
            *to = bits_as<raw<float>>(finish(in_each_lane(folded[0], combine)))[0];
            return;
        }
        for (int idle = groups; idle < lanes; ++idle)
            folded[idle] = vfloat(0.0F);
        store_up_to(to, finish(fold_rows<lanes>(folded, combine)), groups);
    }
}

[[gnu::flatten]] inline void find_magnitudes(const float* from, std::int64_t count, std::int64_t group,
                                             float* magnitudes) {
    // They compare as integers, among which NaN is the largest.
    fold_groups(
        count, group, [=](std::int64_t at, std::int64_t left) { return xsimd::abs(load_up_to(from + at, left)); },
        [](vfloat a, vfloat b) {
            return bits_as<vfloat>(bits_as<vint>(a) > bits_as<vint>(b) ? bits_as<vint>(a) : bits_as<vint>(b));
        },
        [](vfloat most) { return most; }, magnitudes);
}

[[gnu::flatten]] inline void sum_groups(const std::byte* from, std::int64_t count, std::int64_t group, bool is_signed,
                                        float* sums) {
    const auto sum_as = [&]<class Byte>(Byte /*type*/) {
        fold_groups(
            count, group,
            [=](std::int64_t at, std::int64_t left) {
                return bits_as<vfloat>(extend(load_bytes_up_to<raw<Byte, lanes>>(from + at, left)));
            },
            [](vfloat a, vfloat b) { return bits_as<vfloat>(bits_as<vint>(a) + bits_as<vint>(b)); },
            [](vfloat sum) { return to_float(bits_as<vint>(sum)); }, sums);
    };
    is_signed ? sum_as(std::int8_t{}) : sum_as(std::uint8_t{});
}

[[gnu::flatten]] inline void sum_float_groups(const float* from, std::int64_t count, std::int64_t group, float* sums) {
    fold_groups(
        count, group, [=](std::int64_t at, std::int64_t left) { return load_up_to(from + at, left); },
        [](vfloat a, vfloat b) { return a + b; }, [](vfloat sum) { return sum; }, sums);
}

[[gnu::flatten]] inline void quantize_row(const float* from, std::int64_t count, int group_bits,
                                          const float* multipliers, std::byte* to) {
    const auto encode = [&](std::int64_t first, auto is_whole) {
        const auto whole_numbers = [&](int part) {
            const std::int64_t at = first + part * lanes;
            if (!is_whole && at >= count)
                return vint{};
            const vfloat scaled =
                (is_whole ? load(from + at) : load_up_to(from + at, count - at)) * multipliers[at >> group_bits];
            // Only a group with a scale of NaN or infinity is out of range, and its codes do not matter.
            return bits_as<vint>(bits_as<raw<std::uint32_t>>(scaled + rounding_shift) -
                                 bits_as<std::uint32_t>(rounding_shift));
        };
        store_raw(to + first,
                  in_order(pack(pack(whole_numbers(0), whole_numbers(1)), pack(whole_numbers(2), whole_numbers(3)))));
    };
    std::int64_t first = 0;
    for (; first + encode_lanes <= count; first += encode_lanes)
        encode(first, std::true_type{});
    for (; first < ((count + cache_line - 1) & -cache_line); first += encode_lanes)
        encode(first, std::false_type{});
}

PRIMLET_INLINE void recode_row(const std::byte* from, std::int64_t count, recoding how, bool is_signed, std::byte* to) {
    const std::int64_t end = (count + cache_line - 1) & -cache_line;
    const std::uint8_t flip = how == recoding::flip_sign ? 0x80 : 0;
    for (std::int64_t at = 0; at < end && how != recoding::widen; at += vector_bytes)
        store_raw(to + at, load_padded(from + at, count - at) ^ flip);
    for (std::int64_t at = 0; at < count && how == recoding::widen; at += vector_bytes) {
        const auto halves = bits_as<raw<std::uint16_t>>(load_padded(from + at, count - at));
        const auto even = is_signed ? bits_as<vint>(bits_as<vshort>(halves << 8) >> 8) : bits_as<vint>(halves & 0xFF);
        const auto odd = is_signed ? bits_as<vint>(bits_as<vshort>(halves) >> 8) : bits_as<vint>(halves >> 8);
        store_raw(to + 2 * at, shuffle<lanes, [](int lane) { return lane / 2 + lane % 2 * lanes; }>(even, odd));
        store_raw(to + 2 * at + vector_bytes,
                  shuffle<lanes, [](int lane) { return (lane + lanes) / 2 + lane % 2 * lanes; }>(even, odd));
    }
}

[[gnu::flatten]] inline void recode(dense_rows<const std::byte> from, std::int64_t rows, std::int64_t count,
                                    recoding how, bool is_signed, dense_rows<std::byte> to) {
    for (std::int64_t row = 0; row < rows; ++row)
        recode_row(from.data + row * from.stride, count, how, is_signed, to.data + row * to.stride);
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
