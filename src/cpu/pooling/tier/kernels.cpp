#include "cpu/pooling/tier/combiners.hpp"
#include "cpu/pooling/tier/windows.hpp"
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

/// Makes `Count` vectors of one pixel, which start `at` units into it.
template <class Combiner, class Input, int Count, class Window>
PRIMLET_INLINE void combine_block(const Window& window, const std::byte* pixel, const target& dst, std::int64_t at,
                                  std::int64_t count) {
    combiners<Combiner, Count> all;
    const auto reader = [=](const std::byte* from) {
        return [=](int part) { return Input::read(from + part * Input::width * Input::unit_bytes, count); };
    };
    window.for_each_tap(
        pixel + at * Input::unit_bytes, [&](const std::byte* from, vfloat weight) { all.start(reader(from), weight); },
        [&](const std::byte* from, vfloat weight) { all.add(reader(from), weight); });

    decltype(all.parts[0].result()) results[Count];
    for_each_of<Count>([&](int part) {
        results[part] = all.parts[part].result();
        if constexpr (Combiner::divides) // A reciprocal would round some ties between integers the wrong way.
            results[part] = dst.type == PRIMLET_S8 || dst.type == PRIMLET_U8 ? results[part] / vfloat(window.divisor)
                                                                             : results[part] * vfloat(window.share);
    });
    write(dst, at, results, count);
}

/// Makes the units from `begin` to `end` of every pixel, in blocks of `Count` vectors, or if that is 0 in one partial
/// vector. A last single vector moves back, to end with the pixel. Unless `Type` is 0, dst has that type.
template <class Combiner, class Input, class Window, primlet_type Type, int Count>
[[gnu::flatten, gnu::noinline]] void combine_blocks(const pixel_args& args, std::int64_t begin, std::int64_t end) {
    constexpr std::int64_t width = Input::width;
    tap_list list;
    Window window{args, list};
    target dst{args.dst.data, 0, Type != 0 ? Type : args.dst.type, args.dst.non_temporal};
    const std::int64_t pace = begin == 0 ? args.ahead.pace : 0;
    std::uintptr_t ahead = args.ahead.first;
    const taps* const last = args.inner + args.pixels - 1;
    for (const taps* inner = args.inner;; ++inner, dst.data += args.dst.stride) {
        if (pace != 0)
            for (const std::uintptr_t due = args.ahead.first + (inner - args.inner + 1) * pace; ahead < due;
                 ahead += cache_line)
                prefetch_to_l2(ahead);
        window.set(*inner);
        const std::byte* const pixel = args.src + inner->first * args.inner_stride;
        std::int64_t at = begin;
        if constexpr (Count == 0)
            combine_block<Combiner, Input, 1>(window, pixel, dst, 0, end);
        else
            do
                combine_block<Combiner, Input, Count>(window, pixel, dst, Count == 1 ? smaller(at, end - width) : at,
                                                      width);
            while (Count != 2 && (at += Count * width) < end);
        if (inner == last)
            break;
    }
}

/// Each size of block has a pass over the pixels to itself, which leaves it the registers and few branches.
template <class Combiner, class Input, class Window, primlet_type Type>
PRIMLET_INLINE void combine_pixels_as(const pixel_args& args) {
    constexpr std::int64_t width = Input::width;
    const std::int64_t units = args.channels * Input::units_per_channel;
    if (units < width)
        return combine_blocks<Combiner, Input, Window, Type, 0>(args, 0, units);
    const std::int64_t in_fours = units & -(4 * width);
    const std::int64_t in_twos = units & -(2 * width);
    if (in_fours > 0)
        combine_blocks<Combiner, Input, Window, Type, 4>(args, 0, in_fours);
    if (in_twos > in_fours)
        combine_blocks<Combiner, Input, Window, Type, 2>(args, in_fours, in_twos);
    if (units > in_twos)
        combine_blocks<Combiner, Input, Window, Type, 1>(args, in_twos, units);
}

/// For a src of this `Type`.
template <class Combiner, class Input, class Window, primlet_type Type>
void combine_pixels(const pixel_args& args) {
    if constexpr (Combiner::divides || Combiner::is_weighted)
        if (args.dst.type != Type)
            return combine_pixels_as < Combiner, Input, Window, Type == PRIMLET_F32 ? 0 : PRIMLET_F32 > (args);
    combine_pixels_as<Combiner, Input, Window, Type>(args);
}

/// Makes `Count` lines, which share the work of reading their taps.
template <class Combiner, int Count>
PRIMLET_INLINE void combine_band(const line_args& args, std::int64_t first) {
    const line_taps& along = args.along;
    for (const lookup* own = along.lookups; own != along.lookups + along.lookup_count; ++own) {
        const std::int64_t at = own->first_output;
        const float* const from = args.src + first * args.src_stride + own->first_input;
        const auto places = load_raw<vint>(along.places + at);
        const auto weights_of = [&](std::int64_t tap) {
            return load(along.weights[Combiner::is_weighted ? tap : 0] + at);
        };
        combiners<Combiner, Count> all;
        if constexpr (Combiner::has_one_tap || Combiner::is_weighted)
            all.start([&](int line) { return look_up(from + line * args.src_stride, places); }, weights_of(0));
        if constexpr (!Combiner::has_one_tap) {
            std::int64_t tap = Combiner::is_weighted ? 1 : 0;
            for (vfloat left = load(along.counts + at) - static_cast<float>(tap); tap < own->most_taps; ++tap) {
                const auto read = [&, is_inside = left > vfloat(0.0F)](int line) {
                    return xsimd::select(is_inside, look_up(from + line * args.src_stride + tap * along.step, places),
                                         vfloat(Combiner::neutral));
                };
                all.add(read, weights_of(tap));
                left -= vfloat(1.0F);
            }
        }

        // The next lookup overwrites the lanes that are not this one's.
        const std::int64_t count = smaller(lanes, along.outputs - at);
        const auto write_as = [&](primlet_type type) {
            for_each_of<Count>([&](int line) {
                vfloat result[]{all.parts[line].result()};
                if constexpr (Combiner::divides)
                    result[0] /= weights_of(0) * (args.divisor * args.across[first + line].divisor);
                write({args.dst.data + (first + line) * args.dst.stride, 0, type, args.dst.non_temporal}, at, result,
                      count);
            });
        };
        args.dst.type == PRIMLET_F32 ? write_as(PRIMLET_F32) : write_as(args.dst.type);
    }
}

template <class Combiner>
[[gnu::flatten]] void combine_lines(const line_args& given) {
    const line_args args = given;
    std::int64_t line = 0;
    for (; line + lines_at_once <= args.lines; line += lines_at_once)
        combine_band<Combiner, lines_at_once>(args, line);
    for (; line < args.lines; ++line)
        combine_band<Combiner, 1>(args, line);
}

template <primlet_type Type, class Format, class Max, class MaxInput>
constexpr void add_type(kernel_table& table) {
    const auto slot = [&](combination how) -> auto& { return table.combine_pixels[static_cast<int>(how)][Type]; };
    slot(combination::copy) = combine_pixels<copy_of<vbyte>, undecoded<sizeof(typename Format::stored)>, one_tap, 0>;
    slot(combination::max) = combine_pixels<Max, MaxInput, listed_window<false>, Type>;
    slot(combination::long_max) = combine_pixels<Max, MaxInput, long_window, Type>;
    slot(combination::sum) = combine_pixels<sum, decoded<Format>, listed_window<true>, Type>;
    slot(combination::long_sum) = combine_pixels<long_sum, decoded<Format>, long_window, Type>;
    slot(combination::weighted) = combine_pixels<weighted_sum, decoded<Format>, weighted_window, Type>;
}

constexpr kernel_table all_kernels() {
    kernel_table table{lanes,
                       lookup_reach,
                       {},
                       {combine_lines<copy_of<vfloat>>, combine_lines<float_max>, combine_lines<float_max>,
                        combine_lines<sum>, combine_lines<long_sum>, combine_lines<weighted_sum>}};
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
