#include "cpu/pooling/tier/combiners.hpp"
#include "cpu/simd/lookup.hpp"

namespace primlet::cpu::pooling::PRIMLET_TIER {
namespace {

/// Reads a vector of elements as floats.
template <class Format>
struct decoded {
    static constexpr std::int64_t width = lanes;
    static constexpr std::int64_t unit_bytes = sizeof(typename Format::stored);
    static constexpr std::int64_t units_per_channel = 1;

    PRIMLET_INLINE static vfloat read(const std::byte* from, std::int64_t count) {
        return load_as_real(Format{}, reinterpret_cast<const typename Format::stored*>(from), count);
    }
};

/// Reads a vector of bytes, so that one kernel serves elements of any size.
template <int ElementBytes>
struct undecoded {
    static constexpr std::int64_t width = vector_bytes;
    static constexpr std::int64_t unit_bytes = 1;
    static constexpr std::int64_t units_per_channel = ElementBytes;

    PRIMLET_INLINE static vbyte read(const std::byte* from, std::int64_t count) { return load_padded(from, count); }
};

template <class Vector>
PRIMLET_INLINE void put(std::byte* to, Vector value, std::int64_t bytes, bool streams) {
    if (bytes < vector_bytes)
        store_bytes_up_to(to, bits_as<vbyte>(value), bytes);
    else if (streams)
        stream_vector(to, bits_as<vfloat>(value));
    else
        store_raw(to, bits_as<vbyte>(value));
}

/// Writes `count` units of each vector, starting `at` units into dst. Only a single vector may be partial.
template <int Count>
PRIMLET_INLINE void write(const target& dst, std::int64_t at, const vbyte (&x)[Count], std::int64_t count) {
    for_each_of<Count>([&](int part) { put(dst.data + at + part * vector_bytes, x[part], count, dst.non_temporal); });
}

template <int Count>
PRIMLET_INLINE void write(const target& dst, std::int64_t at, const vfloat (&x)[Count], std::int64_t count) {
    constexpr int per_pair = Count > 1 ? 2 : 1;
    const auto put_pairs = [&](auto format) {
        for_each_of<Count / per_pair>([&](int pair) {
            put(dst.data + 2 * at + pair * vector_bytes, format.encode_pair(x[2 * pair], x[2 * pair + per_pair - 1]),
                2 * per_pair * count, dst.non_temporal);
        });
    };
    if (dst.type == PRIMLET_F32) {
        for_each_of<Count>([&](int part) {
            if (count < lanes)
                store_first(reinterpret_cast<float*>(dst.data) + at, x[part], static_cast<int>(count));
            else
                put(dst.data + 4 * at + part * vector_bytes, x[part], vector_bytes, dst.non_temporal);
        });
    } else if (dst.type == PRIMLET_BF16) {
        put_pairs(bf16_format{});
    } else if (dst.type == PRIMLET_F16) {
        put_pairs(f16_format{});
    } else {
        const auto all = four_vectors::of([&](int part) { return x[part % Count]; });
        put(dst.data + at,
            dst.type == PRIMLET_S8 ? byte_format<std::int8_t>{}.encode(all) : byte_format<std::uint8_t>{}.encode(all),
            Count * count, dst.non_temporal);
    }
}

/// Calls visit(address, weight) for each tap, of which each axis has at least one. Only a weighted sum has weights.
template <bool IsWeighted, class Visit>
PRIMLET_INLINE void for_each_tap(const pixel_args& args, const taps& inner, const std::byte* first, Visit visit) {
    const auto along = [](const taps& own, std::int64_t step, const std::byte* from, float weight, auto inside) {
        for (std::int64_t tap = 0;; from += step) {
            inside(from, IsWeighted ? weight * own.weights[tap] : weight);
            if (++tap == own.count)
                break;
        }
    };
    const auto along_rows = [&](const std::byte* plane, float plane_weight) {
        along(args.outer[1].own, args.outer[1].step, plane, plane_weight, [&](const std::byte* row, float weight) {
            along(inner, args.inner_step, row, weight, visit);
        });
    };
    along(args.outer[0].own, args.outer[0].step, first, 1, along_rows);
}

/// Makes `Count` vectors of one pixel, which start `at` units into it.
template <class Combiner, class Input, int Count>
PRIMLET_INLINE void combine_block(const pixel_args& args, const taps& inner, const std::byte* first, const target& dst,
                                  std::int64_t at, std::int64_t count = Input::width) {
    combiners<Combiner, Count> all;
    const auto add = [&](const std::byte* from, float weight) {
        all.add([=](int part) { return Input::read(from + part * Input::width * Input::unit_bytes, count); },
                vfloat(weight));
    };
    if constexpr (Combiner::has_one_tap)
        add(first + at * Input::unit_bytes, 1);
    else if (first != nullptr) [[likely]]
        for_each_tap<Combiner::is_weighted>(args, inner, first + at * Input::unit_bytes, add);

    decltype(all.parts[0].result()) results[Count];
    for_each_of<Count>([&](int part) { results[part] = all.parts[part].result(); });
    if constexpr (Combiner::divides) {
        const float divisor = args.divisor * inner.divisor;
        if (dst.type == PRIMLET_S8 || dst.type == PRIMLET_U8) // A reciprocal would round some ties the wrong way.
            for_each_of<Count>([&](int part) { results[part] /= vfloat(divisor); });
        else if (args.divisor != 0)
            for_each_of<Count>([&, share = vfloat(1 / divisor)](int part) { results[part] *= share; });
    }
    write(dst, at, results, count);
}

/// Unless `Type` is 0, dst has that type.
template <class Combiner, class Input, primlet_type Type>
[[gnu::flatten, gnu::noinline]] void combine_pixels_as(const pixel_args& args) {
    constexpr std::int64_t width = Input::width;
    const std::int64_t units = args.channels * Input::units_per_channel;
    const bool has_rows = args.outer[0].own.count > 0 && args.outer[1].own.count > 0;
    for (std::int64_t pixel = 0; pixel < args.pixels; ++pixel) {
        const taps& inner = args.inner[args.pixel_stride == 0 ? pixel : 0];
        const bool has_taps = Combiner::has_one_tap || (has_rows && inner.count > 0);
        const std::byte* const first =
            has_taps ? args.src + inner.first * args.inner_stride + pixel * args.pixel_stride : nullptr;
        const target dst{args.dst.data + pixel * args.dst.stride, 0, Type != 0 ? Type : args.dst.type,
                         args.dst.non_temporal};
        std::int64_t at = 0;
        for (; at + 4 * width <= units; at += 4 * width)
            combine_block<Combiner, Input, 4>(args, inner, first, dst, at);
        if (at + 2 * width <= units) {
            combine_block<Combiner, Input, 2>(args, inner, first, dst, at);
            at += 2 * width;
        }
        const std::int64_t count = smaller(units, width); // A last vector moves back, to end with the pixel.
        for (; at < units; at += width)
            combine_block<Combiner, Input, 1>(args, inner, first, dst, smaller(at, units - count), count);
    }
}

/// For a src of this `Type`.
template <class Combiner, class Input, primlet_type Type>
void combine_pixels(const pixel_args& args) {
    if constexpr (Combiner::divides || Combiner::is_weighted)
        if (args.dst.type != Type)
            return combine_pixels_as<Combiner, Input, Type == PRIMLET_F32 ? 0 : PRIMLET_F32>(args);
    combine_pixels_as<Combiner, Input, Type>(args);
}

template <class Combiner>
PRIMLET_INLINE vfloat combine_lookup(const line_taps& along, const lookup& own, const float* line) {
    const std::int64_t at = own.first_output;
    const float* const from = line + own.first_input;
    const auto places = load_raw<vint>(along.places + at);
    if constexpr (Combiner::has_one_tap) {
        return look_up(from, places);
    } else {
        combiners<Combiner, 1> all;
        vfloat left = load(along.counts + at);
        for (std::int64_t tap = 0; tap < own.most_taps; ++tap, left -= vfloat(1.0F)) {
            const vfloat x =
                xsimd::select(left > vfloat(0.0F), look_up(from + tap * along.step, places), vfloat(Combiner::neutral));
            all.add([=](int /*part*/) { return x; }, load(along.weights[Combiner::is_weighted ? tap : 0] + at));
        }
        return all.parts[0].result();
    }
}

template <class Combiner>
[[gnu::flatten]] void combine_lines(const line_args& given) {
    const line_args args = given;
    for (std::int64_t line = 0; line < args.lines; ++line) {
        const target dst{args.dst.data + line * args.dst.stride, 0, args.dst.type, args.dst.non_temporal};
        const float divisor = args.divisor * args.across[line].divisor;
        for (std::int64_t index = 0; index < args.along.lookup_count; ++index) {
            const lookup own = args.along.lookups[index];
            vfloat result[]{combine_lookup<Combiner>(args.along, own, args.src + line * args.src_stride)};
            if constexpr (Combiner::divides)
                result[0] /= load(args.along.weights[0] + own.first_output) * divisor;
            // The next lookup overwrites the lanes that are not this one's.
            write(dst, own.first_output, result, smaller(lanes, args.along.outputs - own.first_output));
        }
    }
}

template <primlet_type Type, class Format, class Max, class MaxInput>
constexpr void add_type(kernel_table& table) {
    const auto slot = [&](combination how) -> auto& { return table.combine_pixels[static_cast<int>(how)][Type]; };
    slot(combination::copy) = combine_pixels_as<copy_of<vbyte>, undecoded<sizeof(typename Format::stored)>, 0>;
    slot(combination::max) = combine_pixels<Max, MaxInput, Type>;
    slot(combination::sum) = combine_pixels<sum, decoded<Format>, Type>;
    slot(combination::long_sum) = combine_pixels<long_sum, decoded<Format>, Type>;
    slot(combination::weighted) = combine_pixels<weighted_sum, decoded<Format>, Type>;
}

constexpr kernel_table all_kernels() {
    kernel_table table{lanes,
                       lookup_reach,
                       {},
                       {combine_lines<copy_of<vfloat>>, combine_lines<float_max>, combine_lines<sum>,
                        combine_lines<long_sum>, combine_lines<weighted_sum>}};
    add_type<PRIMLET_F32, real_format<float>, float_max, decoded<real_format<float>>>(table);
    add_type<PRIMLET_BF16, bf16_format, half_max<0xFF80>, undecoded<2>>(table);
    add_type<PRIMLET_F16, f16_format, half_max<0xFC00>, undecoded<2>>(table);
    add_type<PRIMLET_S8, byte_format<std::int8_t>, byte_max<std::int8_t, -128>, undecoded<1>>(table);
    add_type<PRIMLET_U8, byte_format<std::uint8_t>, byte_max<std::uint8_t, 0>, undecoded<1>>(table);
    return table;
}

} // namespace

constinit const kernel_table kernels = all_kernels();

} // namespace primlet::cpu::pooling::PRIMLET_TIER
