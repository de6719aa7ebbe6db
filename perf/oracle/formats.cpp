#include "oracle/formats.hpp"

#include "oracle/blocks.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <vector>

namespace primlet::oracle {
namespace {

struct float_facts {
    int bits;
    int mantissa_bits;
    int bias;
    double largest;
    bool has_infinity;
    bool has_negative_zero;

    [[nodiscard]] std::uint32_t sign() const { return 1U << (bits - 1); }
};

float_facts facts_of(data_type type) {
    switch (type) {
    case f64: return {64, 52, 1023, std::numeric_limits<double>::max(), true, true};
    case f32: return {32, 23, 127, std::numeric_limits<float>::max(), true, true};
    case bf16: return {16, 7, 127, 0x1.FEp127, true, true};
    case f16: return {16, 10, 15, 65504, true, true};
    case f8_e4m3: return {8, 3, 7, 448, false, true};
    case f8_e5m2: return {8, 2, 15, 57344, true, true};
    case f8_e4m3_fnuz: return {8, 3, 8, 240, false, false};
    case f8_e5m2_fnuz: return {8, 2, 16, 57344, false, false};
    default: throw std::logic_error("the oracle does not compute with " + std::string(name_of(type)));
    }
}

template <class T>
T read(const std::byte* element) {
    T value;
    std::memcpy(&value, element, sizeof value);
    return value;
}

template <class T>
void write(double value, std::byte* element) {
    long double exact = value; // It holds the limits of 64-bit integers.
    if constexpr (std::is_integral_v<T>)
        exact = std::isnan(value) ? 0
                                  : std::clamp<long double>(std::nearbyint(value), std::numeric_limits<T>::min(),
                                                            std::numeric_limits<T>::max());
    const auto stored = std::is_integral_v<T> ? static_cast<T>(exact) : static_cast<T>(value);
    std::memcpy(element, &stored, sizeof stored);
}

int exponent_of(const float_facts& facts, double value) {
    return std::max(value == 0 ? INT32_MIN : std::ilogb(value), 1 - facts.bias);
}

double decode_small_float(const float_facts& facts, std::uint32_t code) {
    const int exponent = static_cast<int>((code & ~facts.sign()) >> facts.mantissa_bits);
    const std::uint32_t fraction = code % (1U << facts.mantissa_bits);
    double size = std::ldexp(fraction + (exponent > 0 ? 1U << facts.mantissa_bits : 0),
                             std::max(exponent, 1) - facts.bias - facts.mantissa_bits);
    if (size > facts.largest)
        size = facts.has_infinity && fraction == 0 ? INFINITY : NAN;
    if (code == facts.sign() && !facts.has_negative_zero)
        return NAN;
    return code >= facts.sign() ? -size : size;
}

std::uint32_t encode_small_float(const float_facts& facts, double value, bool saturate) {
    if (std::isnan(value))
        return facts.has_negative_zero ? facts.sign() - 1 : facts.sign();
    const auto code_of = [&](double size) {
        const int exponent = exponent_of(facts, size);
        const double steps = std::nearbyint(std::ldexp(size, facts.mantissa_bits - exponent));
        return static_cast<std::uint32_t>(steps) +
               (static_cast<std::uint32_t>(exponent + facts.bias - 1) << facts.mantissa_bits);
    };
    // The code after the largest is infinity or NaN.
    const std::uint32_t code =
        std::min(code_of(std::min(std::abs(value), 2 * facts.largest)), code_of(facts.largest) + (saturate ? 0 : 1));
    return std::signbit(value) && (code != 0 || facts.has_negative_zero) ? code | facts.sign() : code;
}

std::vector<float> all_values(data_type type) {
    std::vector<float> values(std::size_t{1} << bits_of(type));
    for (std::uint64_t code = 0; code < values.size(); ++code)
        values[code] = static_cast<float>(decode(type, reinterpret_cast<const std::byte*>(&code)));
    return values;
}

} // namespace

bool is_integer(data_type type) {
    return type == s64 || type == s32 || type == s8 || type == u8 || type == s4 || type == u4;
}

double decode(data_type type, const std::byte* element) {
    switch (type) {
    case s4: return ((read<std::uint8_t>(element) & 15) ^ 8) - 8;
    case u4: return read<std::uint8_t>(element) & 15;
    case f64: return read<double>(element);
    case f32: return read<float>(element);
    case s64: return static_cast<double>(read<std::int64_t>(element));
    case s32: return read<std::int32_t>(element);
    case s8: return read<std::int8_t>(element);
    case boolean:
    case u8: return read<std::uint8_t>(element);
    case bf16:
    case f16: return decode_small_float(facts_of(type), read<std::uint16_t>(element));
    default: return decode_small_float(facts_of(type), read<std::uint8_t>(element));
    }
}

void encode(data_type type, double value, std::byte* element, bool saturate) {
    switch (type) {
    case f64: return write<double>(value, element);
    case f32: return write<float>(value, element);
    case s64: return write<std::int64_t>(std::min(value, 0x1.fffffffffffffp62), element);
    case s32: return write<std::int32_t>(value, element);
    case s8: return write<std::int8_t>(value, element);
    case u8: return write<std::uint8_t>(value, element);
    case boolean: return write<std::uint8_t>(value != 0 ? 1 : 0, element);
    case s4: return write<std::int8_t>(std::clamp(value, -8.0, 7.0), element);
    case u4: return write<std::uint8_t>(std::min(value, 15.0), element);
    case bf16:
    case f16: return write<std::uint16_t>(encode_small_float(facts_of(type), value, false), element);
    default: return write<std::uint8_t>(encode_small_float(facts_of(type), value, saturate), element);
    }
}

double rounded(data_type type, double value, bool saturate) {
    std::array<std::byte, 8> element{};
    encode(type, value, element.data(), saturate);
    return decode(type, element.data());
}

double ulp(data_type type, double value) {
    const float_facts facts = facts_of(type);
    return std::isfinite(value) ? std::ldexp(1, exponent_of(facts, value) - facts.mantissa_bits) : 0;
}

double largest_finite(data_type type) { return facts_of(type).largest; }

element_reader::element_reader(const const_view& tensor)
    : data_(tensor.data()), type_(tensor.type()), bytes_(has_blocks(type_) ? block_bytes(type_) : bits_of(type_) / 8) {
    static const std::map<data_type, std::vector<float>> tables = [] {
        std::map<data_type, std::vector<float>> all;
        for (const data_type type : {bf16, f16, f8_e4m3, f8_e5m2, f8_e4m3_fnuz, f8_e5m2_fnuz, s8, u8, boolean, s4, u4})
            all[type] = all_values(type);
        return all;
    }();
    if (bytes_ <= 2)
        table_ = tables.at(type_).data();
}

double element_reader::decoded(std::int64_t offset) const {
    const auto* const first = static_cast<const std::byte*>(data_);
    return bytes_ > 8 ? decode_in_blocks(type_, first, offset) : decode(type_, first + offset * bytes_);
}

} // namespace primlet::oracle
