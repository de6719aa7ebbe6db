#pragma once

#include <cstdint>

namespace primlet::core {

__extension__ using int128 = __int128;

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) { return ceil_div(value, step) * step; }

/// The half-open range [begin, end).
struct range {
    std::int64_t begin;
    std::int64_t end;

    [[nodiscard]] constexpr std::int64_t size() const { return end - begin; }
};

/// Part `index` of `total` items dealt into `parts` runs whose sizes differ by at most one, longer runs first.
constexpr range even_part(std::int64_t total, std::int64_t parts, std::int64_t index) {
    const std::int64_t size = total / parts;
    const std::int64_t longer = total % parts;
    const std::int64_t begin = index * size + (index < longer ? index : longer);
    return {begin, begin + size + (index < longer ? 1 : 0)};
}

} // namespace primlet::core
