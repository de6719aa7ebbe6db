// Reads weights of any type and arrangement.
#pragma once

#include "gpu/device/formats.hpp"
#include "gpu/weights/layout.hpp"

namespace primlet::gpu {

/// Where the element of an octet with this index lies in it.
PRIMLET_DEVICE int place_in_octet(const stored_matrices& stored, int index) {
    return stored.order == arrangement::fragments && stored.bits == 4 ? index % 2 * 4 + index / 2 : index;
}

PRIMLET_DEVICE std::int64_t offset_in(const stored_matrices& stored, std::int64_t matrix, std::int64_t row,
                                      std::int64_t column) {
    const std::int64_t start = stored.first + matrix * stored.batch_stride;
    if (stored.order == arrangement::strided)
        return start + row * stored.row_stride + column * stored.column_stride;
    const std::int64_t tile = start + column / tile_columns * stored.column_stride;
    const auto within = static_cast<int>(column % tile_columns);
    if (stored.order == arrangement::tiles)
        return tile + row * stored.row_stride + within;
    const int slab_length = stored.bits == 4 ? 2 * part_length : part_length;
    const auto k = static_cast<int>(row & (slab_length - 1));
    const int lane = within / 2 * 4 + k % part_length / octet_length;
    const int octet = k / part_length * 2 + within % 2;
    return tile + (row - k) * tile_columns + lane * (slab_length / 2) + octet * octet_length +
           place_in_octet(stored, k % octet_length);
}

template <int Bits>
PRIMLET_DEVICE std::uint32_t load_bits(const std::byte* data, std::int64_t offset) {
    if constexpr (Bits == 4)
        return std::uint32_t{reinterpret_cast<const std::uint8_t*>(data)[offset >> 1]} >> (offset & 1) * 4 & 15;
    else
        return reinterpret_cast<const word_of<Bits / 8>*>(data)[offset];
}

/// Calls visit(width), with the number of bits as a constant.
template <class Visit>
PRIMLET_DEVICE void with_width(int bits, Visit visit) {
    if (bits == 4)
        visit(std::integral_constant<int, 4>{});
    else if (bits == 8)
        visit(std::integral_constant<int, 8>{});
    else if (bits == 16)
        visit(std::integral_constant<int, 16>{});
    else
        visit(std::integral_constant<int, 32>{});
}

PRIMLET_DEVICE std::uint32_t load_bits(const stored_matrices& stored, std::int64_t offset) {
    std::uint32_t bits = 0;
    with_width(stored.bits,
               [&](auto width) { bits = load_bits<decltype(width)::value>(stored.elements.data, offset); });
    return bits;
}

/// Flipping this bit of an integer code gives the code plus that bit's value, which is never negative.
PRIMLET_DEVICE std::uint32_t sign_bit_of(primlet_type type) {
    return type == PRIMLET_S4 ? 8 : type == PRIMLET_S8 ? 128 : 0;
}

PRIMLET_DEVICE int integer_from(std::uint32_t bits, primlet_type type) {
    return static_cast<int>((bits ^ sign_bit_of(type)) - sign_bit_of(type));
}

/// The 32 codes of a column from row `first` on, which starts a part. Those beyond K are zeros.
template <int Bits>
PRIMLET_DEVICE pack<std::uint32_t, part_length> load_codes(const weights_view& weights, std::int64_t matrix,
                                                           std::int64_t first, std::int64_t column) {
    const stored_matrices& stored = weights.codes;
    const std::int64_t start = offset_in(stored, matrix, first, column);
    const auto count = static_cast<int>(smaller<std::int64_t>(weights.k - first, part_length));
    // In fragments, the next octet is in the next lane's vector.
    const std::int64_t octet_stride =
        stored.order == arrangement::fragments ? vector_bytes * 8 / Bits : octet_length * stored.row_stride;
    pack<std::uint32_t, part_length> codes;
    if (weights.in_octets && count == part_length) {
        const auto* const words = reinterpret_cast<const std::uint32_t*>(stored.elements.data + start / 8 * Bits);
        for_each_of<part_length / octet_length>([&](int octet) {
            const auto own = load_pack<Bits / 4>(words + octet * (static_cast<int>(octet_stride) * Bits / 32));
            for_each_of<octet_length>([&](int index) {
                const int shift = Bits == 4 ? 4 * place_in_octet(stored, index) : index * Bits % 32;
                codes[octet * octet_length + index] = own[index * Bits / 32] >> shift & UINT32_MAX >> (32 - Bits);
            });
        });
    } else {
        for_each_of<part_length>([&](int index) {
            const int place = Bits == 4 ? place_in_octet(stored, index % octet_length) : index % octet_length;
            const std::int64_t offset = start + index / octet_length * octet_stride + place * stored.row_stride;
            codes[index] = index < count ? load_bits<Bits>(stored.elements.data, offset) : 0;
        });
    }
    return codes;
}

using weights_part = pack<float, part_length>;

/// Applies the scales, zero points and offsets to a part, one group at a time.
PRIMLET_DEVICE void dequantize(const weights_view& weights, std::int64_t matrix, std::int64_t first,
                               std::int64_t column, weights_part& part) {
    const auto count = static_cast<int>(smaller<std::int64_t>(weights.k - first, part_length));
    const std::int64_t across = divide(column, weights.group_columns).quotient;
    std::int64_t group = divide(first, weights.group_rows).quotient;
    PRIMLET_NO_UNROLL
    for (int begin = 0; begin < count; ++group) {
        const auto place_in = [&](const stored_matrices& values) { return offset_in(values, matrix, group, across); };
        const auto real_from = [&](const stored_matrices& values, float otherwise) {
            return values.elements.data != nullptr ? load_float(values.elements, place_in(values)) : otherwise;
        };
        const stored_matrices& points = weights.zero_points;
        const auto zero_point = static_cast<float>(
            points.elements.data != nullptr ? integer_from(load_bits(points, place_in(points)), points.elements.type)
                                            : 0);
        const float scale = real_from(weights.scales, 1);
        const float offset = real_from(weights.offsets, 0);
        const auto end = static_cast<int>(smaller<std::int64_t>((group + 1) * weights.group_rows - first, count));
        const auto apply = [&](int index) { part[index] = std::fma(part[index] - zero_point, scale, offset); };
        if (end - begin == part_length)
            for_each_of<part_length>(apply);
        else
            for_each_of<part_length>([&](int index) {
                if (index >= begin && index < end)
                    apply(index);
            });
        begin = end;
    }
}

/// The 32 weights of a column from row `first` on, which starts a part. Those beyond K are zeros.
PRIMLET_DEVICE weights_part load_part(const weights_view& weights, std::int64_t matrix, std::int64_t first,
                                      std::int64_t column) {
    const primlet_type type = weights.codes.elements.type;
    weights_part part;
    with_width(weights.codes.bits, [&](auto width) {
        constexpr int bits = decltype(width)::value;
        const auto codes = load_codes<bits>(weights, matrix, first, column);
        const auto decode = [&](auto value_of) {
            for_each_of<part_length>([&](int index) { part[index] = value_of(codes[index]); });
        };
        if constexpr (bits == 32) {
            decode([](std::uint32_t code) { return bits_as<float>(code); });
        } else if constexpr (bits == 16) {
            if (type == PRIMLET_F16)
                decode([](std::uint32_t code) { return f16_format::decode(static_cast<std::uint16_t>(code)); });
            else
                decode([](std::uint32_t code) { return bf16_format::decode(static_cast<std::uint16_t>(code)); });
        } else { // A code in the last bits of 2^23 adds itself to that, which is faster than a conversion.
            const std::uint32_t base = bits_as<std::uint32_t>(0x1p23F) | sign_bit_of(type);
            decode([=](std::uint32_t code) { return bits_as<float>(code ^ base) - bits_as<float>(base); });
        }
    });
    if (weights.scales.elements.data != nullptr || weights.zero_points.elements.data != nullptr ||
        weights.offsets.elements.data != nullptr)
        dequantize(weights, matrix, first, column, part);
    return part;
}

} // namespace primlet::gpu
