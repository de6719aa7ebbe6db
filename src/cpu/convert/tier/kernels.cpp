// Conversions between f32 or f64 and every other type.
#include "cpu/convert/tier/nibbles.hpp"
#include "cpu/convert/tier/permute.hpp"
#include "cpu/simd/fp8.hpp"

namespace primlet::cpu::convert::PRIMLET_TIER {
namespace {

constexpr int half = lanes / 2;

struct two_doubles {
    raw<double> part[2];
};

struct two_halves {
    raw<std::uint16_t, lanes> part[2];
};

template <class Real, class Raw>
PRIMLET_INLINE auto widened(Raw narrow) {
    if constexpr (std::is_same_v<Real, double>)
        return two_doubles{{to_double(half_of<0>(narrow)), to_double(half_of<1>(narrow))}};
    else
        return __builtin_convertvector(narrow, raw<float>);
}

/// Stores several vectors one by one. As one struct they would pass through the stack, where a wide load of narrower
/// stores stalls.
template <class Vectors>
PRIMLET_INLINE void store_parts(void* to, const Vectors& value) {
    if constexpr (requires { value.part; })
        for_each_of<std::extent_v<decltype(value.part)>>([&](int index) {
            store_raw(static_cast<std::byte*>(to) + index * sizeof(value.part[0]), value.part[index]);
        });
    else
        store_raw(to, value);
}

/// Prefetches the row some way below, if rows are so short and so far apart that the hardware will not.
template <class T>
class row_prefetcher {
public:
    PRIMLET_INLINE row_prefetcher(const move_args& args, std::int64_t stride)
        : ahead_(stride * rows_ahead * size), bytes_(args.columns * size) {
        if (args.rows < 4 * rows_ahead || bytes_ > 1024 || (stride - args.columns) * size < 1024)
            bytes_ = 0;
    }

    PRIMLET_INLINE void prefetch_below(const T* row) const {
        for (std::int64_t at = 0; at < bytes_; at += cache_line)
            prefetch_to_l2(address_of(row) + ahead_ + at);
    }

private:
    static constexpr std::int64_t size = sizeof(T);
    static constexpr std::int64_t rows_ahead = 8;

    std::int64_t ahead_;
    std::int64_t bytes_;
};

/// Stores convert(from, count) for each `Width` elements, where count says how many may be read.
template <class From, class To, int Width, class Convert>
PRIMLET_INLINE void convert_rows(const move_args args, Convert convert) {
    constexpr std::integral_constant<std::int64_t, Width> whole;
    const row_prefetcher<From> inputs{args, args.from_row_stride};
    const row_prefetcher<To> outputs{args, args.to_row_stride};
    const bool may_overlap = args.columns > Width && args.from != args.to;
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const From* const from = reinterpret_cast<const From*>(args.from) + row * args.from_row_stride;
        To* const to = reinterpret_cast<To*>(args.to) + row * args.to_row_stride;
        inputs.prefetch_below(from);
        outputs.prefetch_below(to);
        std::int64_t column = 0;
#ifndef __clang__ // It unrolls by itself, and warns where a sanitizer prevents that.
#pragma GCC unroll 2
#endif
        for (; column + Width <= args.columns; column += Width)
            store_parts(to + column, convert(from + column, whole));
        if (const std::int64_t rest = args.columns - column; rest > 0 && may_overlap)
            store_parts(to + args.columns - Width, convert(from + args.columns - Width, whole));
        else if (rest > 0)
            store_bytes_up_to(to + column, convert(from + column, rest), rest * std::int64_t{sizeof(To)});
    }
}

template <class T>
PRIMLET_INLINE raw<T> load_part(const T* from, std::int64_t first, std::int64_t count) {
    return count > first ? load_bytes_up_to<raw<T>>(from + first, (count - first) * std::int64_t{sizeof(T)}) : raw<T>{};
}

template <class Format>
PRIMLET_INLINE Format format_for([[maybe_unused]] primlet_type type, [[maybe_unused]] bool saturate) {
    if constexpr (std::is_same_v<Format, fp8_format>)
        return {type, saturate};
    else
        return {};
}

template <class Real, class Format>
[[gnu::flatten]] void decode_rows(const move_args& args, primlet_type type, bool saturate) {
    const auto format = format_for<Format>(type, saturate);
    convert_rows<typename Format::stored, Real, lanes>(args, [&](const auto* from, auto count) {
        return widened<Real>(bits_as<raw<float>>(load_as_real(format, from, count)));
    });
}

template <class Real, class Format>
[[gnu::flatten]] void encode_rows(const move_args& args, primlet_type type, bool saturate) {
    const auto format = format_for<Format>(type, saturate);
    using stored = typename Format::stored;
    if constexpr (std::is_same_v<Real, float> && sizeof(stored) == 2)
        if (args.columns < 2 * lanes)
            return convert_rows<Real, stored, lanes>(args, [&](const Real* from, auto count) {
                return format.encode_one(bits_as<vfloat>(load_part(from, 0, count)));
            });
    convert_rows<Real, stored, lanes_of<stored>>(args, [&](const Real* from, auto count) {
        const auto floats = [&](int part) {
            if constexpr (std::is_same_v<Real, float>)
                return bits_as<vfloat>(load_part(from, part * lanes, count));
            else
                return bits_as<vfloat>(join(round_to_odd(load_part(from, part * lanes, count)),
                                            round_to_odd(load_part(from, part * lanes + half, count))));
        };
        if constexpr (std::is_same_v<Format, f16_format>) // Joining them would cost a shuffle.
            return two_halves{{float_to_half(floats(0)), float_to_half(floats(1))}};
        else if constexpr (sizeof(stored) == 2)
            return Format::encode_pair(floats(0), floats(1));
        else
            return format.encode(four_vectors::of(floats));
    });
}

template <class Real>
[[gnu::flatten]] void s32_to_real(const move_args& args, primlet_type /*type*/, bool /*saturate*/) {
    convert_rows<std::int32_t, Real, lanes>(
        args, [](const std::int32_t* from, auto count) { return widened<Real>(load_part(from, 0, count)); });
}

[[gnu::flatten]] void f32_to_s32(const move_args& args, primlet_type /*type*/, bool /*saturate*/) {
    convert_rows<float, std::int32_t, lanes>(
        args, [](const float* from, auto count) { return round_to_s32(load_part(from, 0, count)); });
}

[[gnu::flatten]] void f64_to_s32(const move_args& args, primlet_type /*type*/, bool /*saturate*/) {
    convert_rows<double, std::int32_t, half>(
        args, [](const double* from, auto count) { return round_to_s32(load_part(from, 0, count)); });
}

[[gnu::flatten]] void f64_to_f32(const move_args& args, primlet_type /*type*/, bool /*saturate*/) {
    convert_rows<double, float, half>(args, [](const double* from, auto count) {
        return __builtin_convertvector(load_part(from, 0, count), raw<float, half>);
    });
}

template <class Real, class Operation>
PRIMLET_INLINE void combine_rows(const move_args args, Operation operation) {
    for (std::int64_t row = 0; row < args.rows; ++row) {
        const Real* const operand = reinterpret_cast<const Real*>(args.from) + row * args.from_row_stride;
        Real* const values = reinterpret_cast<Real*>(args.to) + row * args.to_row_stride;
        const vec<Real> shared(*operand);
        for (std::int64_t column = 0; column < args.columns; column += lanes_of<Real>)
            store(values + column,
                  operation(load(values + column), args.from_column_stride == 0 ? shared : load(operand + column)));
    }
}

template <class Real>
[[gnu::flatten]] void combine(const move_args& args, arithmetic operation) {
    switch (operation) {
    case arithmetic::subtract: return combine_rows<Real>(args, [](auto a, auto b) { return a - b; });
    case arithmetic::multiply: return combine_rows<Real>(args, [](auto a, auto b) { return a * b; });
    case arithmetic::divide: return combine_rows<Real>(args, [](auto a, auto b) { return a / b; });
    case arithmetic::add: return combine_rows<Real>(args, [](auto a, auto b) { return a + b; });
    }
}

template <class Real, class Format>
constexpr void add_format(real_conversions& table, primlet_type type) {
    table.from[type] = decode_rows<Real, Format>;
    table.to[type] = encode_rows<Real, Format>;
}

template <class Real>
constexpr real_conversions conversions_of() {
    real_conversions table{};
    add_format<Real, bf16_format>(table, PRIMLET_BF16);
    add_format<Real, f16_format>(table, PRIMLET_F16);
    add_format<Real, byte_format<std::int8_t>>(table, PRIMLET_S8);
    add_format<Real, byte_format<std::uint8_t>>(table, PRIMLET_U8);
    for (primlet_type type = PRIMLET_F8_E4M3; type <= PRIMLET_F8_E5M2_FNUZ; ++type)
        add_format<Real, fp8_format>(table, type);
    table.from[PRIMLET_S32] = s32_to_real<Real>;
    table.to[PRIMLET_S32] = std::is_same_v<Real, float> ? f32_to_s32 : f64_to_s32;
    if constexpr (std::is_same_v<Real, double>) {
        table.from[PRIMLET_F32] = decode_rows<double, real_format<float>>;
        table.to[PRIMLET_F32] = f64_to_f32;
    }
    table.combine = combine<Real>;
    return table;
}

} // namespace

constinit const kernel_table conversions{
    vector_bytes,
    {conversions_of<float>(), conversions_of<double>()},
    {rearrange<std::uint8_t>, rearrange<std::uint16_t>, rearrange<std::uint32_t>, rearrange<std::uint64_t>},
    permute,
    unpack_nibbles,
    pack_nibbles,
    stream_rows,
    [] { finish_streaming(); }};

} // namespace primlet::cpu::convert::PRIMLET_TIER
