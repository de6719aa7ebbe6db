// The paths that a GPU has for few rows and for integer weights.
#include "matmul/product.hpp"

#include <utility>

namespace primlet::test {
TEST_SUITE_BEGIN("gpu_weights");
namespace {

using std::int64_t;

/// With a pack that holds the weights' values, as the tensor cores need.
struct held_product : product {
    /// A group of 0 is all of K.
    held_product(data_type src_type, data_type codes, std::array<int64_t, 3> sizes, int64_t group = 32)
        : product({src_type, {sizes[0], sizes[1]}}, {codes, {sizes[1], sizes[2]}}, {f32, {sizes[0], sizes[2]}}),
          grid{group > 0 ? (sizes[1] + group - 1) / group : 1, sizes[2]} {
        weights_values.add_scales({in_turn(f32_types), grid});
        weights_values.groups = {std::max<int64_t>(group, 1), 1};
    }

    held_product& with_zero_points(data_type type) {
        weights_values.zero_points.emplace(guarded({type, grid})).fill_uniform(7, -300, 300);
        if (bits_of(type) <= 8)
            weights_values.zero_points->fill_random_bits(7);
        return *this;
    }

    void check_held() const {
        INFO("src ", summary(src.view()), ", weights ", summary(weights.view()), ", groups ", weights_values.groups[0]);
        reset_dst();
        const matmul primitive{tested_engine(), describe()};
        matmul::args args = arguments();
        const packed_weights packed =
            primitive.pack_weights(default_stream(), weights.view(), std::exchange(args.weights_quantization, {}));
        args.weights = packed;
        primitive.execute(default_stream(), args);
        check_by([](const auto& inputs, const auto& result) { return oracle::check_matmul(inputs, result, 3e5); });
    }

    dims grid;
};

constexpr std::array code_types{s4, u4, s8, u8};

} // namespace

TEST_CASE("each type of codes with each type of zero points, under one row and many") {
    for (const data_type codes : code_types)
        for (const data_type points : {data_type::undefined, s4, u4, s8, u8, s32})
            for (const int64_t m : {1, 2, 11}) {
                held_product problem{in_turn(f32_types),
                                     codes,
                                     {m, in_turn(std::array{40, 200, 417}), 37},
                                     in_turn(std::array{0, 32, 32, 96, 128})};
                if (points != data_type::undefined)
                    problem.with_zero_points(points);
                if (next_turn(4) == 0)
                    problem.weights_values.add_offsets({in_turn(f32_types), problem.grid});
                problem.check_held();
            }
}

TEST_CASE("so many columns under a few rows that each unit takes two blocks") {
    const int64_t n = 100 * tested_engine().query(property::cores) + 3;
    for (const data_type codes : code_types) {
        held_product problem{
            in_turn(f32_types), codes, {in_turn(std::array{1, 2}), 417, n}, in_turn(std::array{32, 128})};
        problem.check_held();
        problem.with_zero_points(codes).check_held();
    }
}

TEST_CASE("values that the columns share, and zero points without scales") {
    for (const data_type codes : code_types) {
        held_product problem{bf16, codes, {3, 96, 20}};
        problem.weights_values.add_scales({f16, {3, 1}});
        problem.weights_values.add_zero_points({codes, {}});
        problem.check_held();
        problem.weights_values.scales.reset();
        problem.check_held();
        problem.weights_values.add_scales({f32, {3, 3}});
        problem.weights_values.groups = {32, 8};
        problem.check_held();
    }
}

TEST_CASE("every number of rows in a block, in several pieces of K and with post-ops") {
    for (int64_t m = 1; m <= 50; ++m)
        if (runs_next_case()) {
            const data_type codes = in_turn(code_types);
            held_product problem{in_turn(f32_types), codes, {m, m < 9 ? 9000 : 3304, 17}};
            problem.with_zero_points(codes).with_bias({bf16, {17}}).then(gelu_erf()).then(sum(0.5F));
            problem.check_held();
        }
}

TEST_CASE("float weights that are dense along K, under a few rows of each type") {
    for (const data_type weights : f32_types)
        for (const data_type src : f32_types)
            for (const auto& [m, k, n] : {std::array{1, 136, 500}, {3, 8192, 3}, {4, 333, 40}, {16, 1000, 33}})
                if (runs_next_case())
                    product{{src, {2, m, k}},
                            {weights, {2, k, n}, {(k + 7) / 8 * 8 * n, 1, (k + 7) / 8 * 8}},
                            {src, {2, m, n}}}
                        .with_bias({f32, {n}})
                        .then(sum())
                        .check(in_turn(both_forms));
}

TEST_CASE("the terms of f32 keep a tiny src, and an infinity on either side") {
    product problem{{f32, {2, 128}}, {bf16, {128, 16}, {1, 128}}, {f32, {2, 16}}};
    problem.src.fill_uniform(1, 1e-38, 1e-37);
    problem.weights.fill_uniform(2, 1e20, 2e20);
    problem.check(weights_form::plain);
    problem.src.fill_uniform(1, 1, 1);
    set_element(problem.src, 5, -infinity);
    set_element(problem.weights, 300, infinity);
    problem.check(weights_form::plain);
}

TEST_CASE("many rows in each math mode, with scales in groups or for each column") {
    for (const math_mode math : {math_mode::strict, math_mode::tf32, math_mode::bf16})
        for (const data_type src : f32_types)
            for (const int64_t group : {0, 32})
                if (runs_next_case()) {
                    const data_type codes = in_turn(code_types);
                    held_product problem{src, codes, {260, 140, 70}, group};
                    problem.math = math;
                    problem.quantize_src = in_turn(std::array<int64_t, 4>{0, 0, 0, per_row});
                    if (problem.quantize_src == 0)
                        problem.src_values.add_scales({f32, {260, 1}});
                    problem.with_zero_points(codes).with_bias({f32, {70}}).then(mul, {f16, {260, 70}});
                    problem.check_held();
                    problem.check(weights_form::plain);
                }
}

TEST_CASE("more weights and rows than one widened piece has" * doctest::test_suite("cuda_matmul")) {
    for (const int64_t group : {0, 128}) {
        if (!runs_next_case())
            continue;
        held_product problem{group == 0 ? bf16 : f32, u4, {1500, 4100, 2701}, group};
        problem.math = math_mode::bf16;
        problem.with_zero_points(u4).with_bias({f32, {2701}}).then(add, {f32, {1500, 2701}});
        problem.check_held();
    }
}

TEST_SUITE_END();
} // namespace primlet::test
