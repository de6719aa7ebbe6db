// A product that is large enough for threads, and whose result is known.
#pragma once

#include <primlet/primlet.hpp>

#include <algorithm>
#include <vector>

namespace primlet::test {

constexpr int side = 192;

/// multiply(ones, result) squares a matrix of ones. Returns whether the result is right.
template <class Multiply>
bool squares(Multiply multiply) {
    const std::vector<float> ones(std::size_t{side} * side, 1);
    std::vector<float> result(ones.size());
    multiply(ones.data(), result.data());
    return std::ranges::count(result, side) == std::ssize(result);
}

inline bool squares_by(decltype(primlet_sgemm)* sgemm) {
    return squares([=](const float* ones, float* result) {
        sgemm('N', 'N', side, side, side, 1, ones, side, ones, side, 0, result, side);
    });
}

inline bool squares_on(stream& on) {
    return squares([&](const float* ones, float* result) {
        const const_view input = view(ones, {side, side});
        matmul{on.engine(), {.src = input.desc(), .weights = input.desc()}}.execute(
            on, {.src = input, .weights = input, .dst = view(result, {side, side})});
    });
}

} // namespace primlet::test
