// The pairs of types, the ways to quantise them and the math modes that the low-precision tests sweep.
#pragma once

#include "matmul/product.hpp"

namespace primlet::test {

/// How many scales or zero points a tensor has. Each row of src, or each column of the weights, is a line.
enum class spread : std::uint8_t { none, one, per_line, per_group };

struct quantized_type {
    data_type type;
    spread scales = spread::none;
    spread zero_points = spread::none;
    std::int64_t group = 1;
    spread offsets = spread::none;
};

struct recipe {
    /// Dense.
    [[nodiscard]] product make(std::int64_t m, std::int64_t k, std::int64_t n) const;

    /// The types and layouts of the scales and zero points vary from call to call.
    [[nodiscard]] product make(const layout& src_layout, const layout& weights_layout, const layout& dst_layout) const;

    [[nodiscard]] std::string name() const;

    /// A GPU gets those with integer weights and a float src, since it has tests of its own for float weights.
    [[nodiscard]] bool suits_tested_engine() const;

    quantized_type src;
    quantized_type weights;
    quantized_type dst;
    std::int64_t quantize_src = 0;
    math_mode math = math_mode::strict;
};

const std::vector<recipe>& all_recipes();

/// Checks a product in guarded scratch of exactly the size that it asks for.
void check_in_least_scratch(product& problem, weights_form form, stream& on);

} // namespace primlet::test
