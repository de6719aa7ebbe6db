// Joins values into messages. Unlike a stream, it ignores the host's locale.
#pragma once

#include <array>
#include <charconv>
#include <string>
#include <string_view>
#include <type_traits>

namespace primlet::core {

// Inlined into every message, these would take a thirtieth of the library.
[[gnu::noinline]] inline void append(std::string& out, std::string_view part) { out += part; }
[[gnu::noinline]] inline void append(std::string& out, char part) { out += part; }

template <class Number>
    requires std::is_arithmetic_v<Number>
[[gnu::noinline]] void append(std::string& out, Number value) {
    std::array<char, 32> digits{};
    out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
}

/// Other types take part by declaring an `append` of their own.
template <class... Parts>
std::string text(const Parts&... parts) {
    std::string out;
    (append(out, parts), ...);
    return out;
}

} // namespace primlet::core
