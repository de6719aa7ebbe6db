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

/// Calls visit(address, weight) for each tap. Only a weighted sum reads the weights.
template <bool IsWeighted, class Visit>
PRIMLET_INLINE void for_each_tap(const pixel_args& args, const taps& inner, const std::byte* first, Visit visit) {
    const auto weight_of = [](const taps& own, std::int64_t tap) { return IsWeighted ? own.weights[tap] : 1.0F; };
    const auto& [planes, rows] = args.outer;
    for (std::int64_t plane = 0; plane < planes.own.count; ++plane)
        for (std::int64_t row = 0; row < rows.own.count; ++row) {
            const std::byte* const from = first + plane * planes.step + row * rows.step;
            const float outer_weight = weight_of(planes.own, plane) * weight_of(rows.own, row);
            for (std::int64_t tap = 0; tap < inner.count; ++tap)
                visit(from + tap * args.inner_step, outer_weight * weight_of(inner, tap));
        }
}

/// Makes `Count` vectors of one pixel, which start `at` units into it.
template <template <int> class Combiner, class Input, int Count>
PRIMLET_INLINE void combine_block(const pixel_args& args, const taps& inner, const std::byte* first, const target& dst,
                                  std::int64_t at, std::int64_t count = Input::width) {
    using kind = Combiner<Count>;
    kind all;
    const auto add = [&](const std::byte* from, float weight) {
        for_each_of<Count>([&](int part) {
            const auto x = Input::read(from + part * Input::width * Input::unit_bytes, count);
            if constexpr (kind::is_weighted)
                all.add(part, x, vfloat(weight));
            else
                all.add(part, x);
        });
        all.end_tap();
    };
    first += at * Input::unit_bytes;
    if constexpr (kind::has_one_tap)
        add(first, 1);
    else
        for_each_tap<kind::is_weighted>(args, inner, first, add);

    decltype(all.result(0)) results[Count];
    for_each_of<Count>([&](int part) { results[part] = all.result(part); });
    if constexpr (kind::divides) {
        const float divisor = args.divisor * inner.divisor;
        if (dst.type == PRIMLET_S8 || dst.type == PRIMLET_U8) // A reciprocal would round some ties the wrong way.
            for_each_of<Count>([&](int part) { results[part] /= vfloat(divisor); });
        else if (args.divisor != 0)
            for_each_of<Count>([&, share = vfloat(1 / divisor)](int part) { results[part] *= share; });
    }
    write(dst, at, results, count);
}

template <template <int> class Combiner, class Input>
[[gnu::flatten]] void combine_pixels(const pixel_args& given) {
    const pixel_args args = given;
    constexpr std::int64_t width = Input::width;
    const std::int64_t units = args.channels * Input::units_per_channel;
    for (std::int64_t pixel = 0; pixel < args.pixels; ++pixel) {
        const taps& inner = args.inner[args.pixel_stride == 0 ? pixel : 0];
        const std::byte* const first = args.src + inner.first * args.inner_stride + pixel * args.pixel_stride;
        const target dst{args.dst.data + pixel * args.dst.stride, 0, args.dst.type, args.dst.non_temporal};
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

template <class Combiner>
PRIMLET_INLINE vfloat combine_lookup(const line_taps& along, const lookup& own, const float* line) {
    const std::int64_t at = own.first_output;
    const float* const from = line + own.first_input;
    const auto places = load_raw<vint>(along.places + at);
    if constexpr (Combiner::has_one_tap) {
        return look_up(from, places);
    } else {
        Combiner all;
        vfloat left = load(along.counts + at);
        for (std::int64_t tap = 0; tap < own.most_taps; ++tap, left -= vfloat(1.0F)) {
            const vfloat x =
                xsimd::select(left > vfloat(0.0F), look_up(from + tap * along.step, places), vfloat(Combiner::neutral));
            if constexpr (Combiner::is_weighted)
                all.add(0, x, load(along.weights[tap] + at));
            else
                all.add(0, x);
            all.end_tap();
        }
        return all.result(0);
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

template <class Format, template <int> class Max, class MaxInput>
constexpr void add_type(kernel_table& table, primlet_type type) {
    const auto slot = [&](combination how) -> auto& { return table.combine_pixels[static_cast<int>(how)][type]; };
    slot(combination::copy) = combine_pixels<copy_of<vbyte>::type, undecoded<sizeof(typename Format::stored)>>;
    slot(combination::max) = combine_pixels<Max, MaxInput>;
    slot(combination::sum) = combine_pixels<sum, decoded<Format>>;
    slot(combination::long_sum) = combine_pixels<long_sum, decoded<Format>>;
    slot(combination::weighted) = combine_pixels<weighted_sum, decoded<Format>>;
}

constexpr kernel_table all_kernels() {
    kernel_table table{lanes,
                       lookup_reach,
                       {},
                       {combine_lines<copy_of<vfloat>::type<1>>, combine_lines<float_max<1>>, combine_lines<sum<1>>,
                        combine_lines<long_sum<1>>, combine_lines<weighted_sum<1>>}};
    add_type<real_format<float>, float_max, decoded<real_format<float>>>(table, PRIMLET_F32);
    add_type<bf16_format, half_max<0xFF80>::type, undecoded<2>>(table, PRIMLET_BF16);
    add_type<f16_format, half_max<0xFC00>::type, undecoded<2>>(table, PRIMLET_F16);
    add_type<byte_format<std::int8_t>, byte_max<std::int8_t, -128>::type, undecoded<1>>(table, PRIMLET_S8);
    add_type<byte_format<std::uint8_t>, byte_max<std::uint8_t, 0>::type, undecoded<1>>(table, PRIMLET_U8);
    return table;
}

} // namespace

constinit const kernel_table kernels = all_kernels();

} // namespace primlet::cpu::pooling::PRIMLET_TIER
