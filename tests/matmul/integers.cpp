// Integer products at the edges of their range, and what a quantised matmul refuses.
#include "matmul/recipes.hpp"

#include <cmath>

namespace primlet::test {
namespace {

auto creating(const matmul::desc& desc) {
    return [=] { const matmul refused{tested_engine(), desc}; };
}

} // namespace

TEST_SUITE_BEGIN("low_precision");

TEST_CASE("two products of the largest bytes do not saturate") {
    const std::array<std::uint8_t, 2> src{255, 255};
    const std::array<std::int8_t, 2> weights{127, 127};
    std::int32_t dst = 0;
    run<matmul>(default_stream(), {.src = {u8, {1, 2}}, .weights = {s8, {2, 1}}, .dst = s32},
                {.src = view(src, {1, 2}), .weights = view(weights, {2, 1}), .dst = view(&dst, {1, 1})});
    CHECK(dst == 64770);
}

TEST_CASE("the longest sums of the extreme values are exact") {
    for (const auto& [src_type, value, k] : {std::tuple{u8, 255, 65793}, {s8, -128, 131071}, {s8, 127, 131071}})
        for (const int weight : {-128, 127})
            for (const int m : {1, 20})
                if (runs_next_case()) {
                    const product problem{{src_type, {m, k}}, {s8, {k, 17}}, {s32, {m, 17}}};
                    problem.src.fill_uniform(0, value, value);
                    problem.weights.fill_uniform(0, weight, weight);
                    problem.run(in_turn(both_forms));
                    const auto* const sums = static_cast<const std::int32_t*>(problem.dst.view().data());
                    CHECK(std::count(sums, sums + std::ptrdiff_t{m} * 17, value * weight * k) == m * 17);
                }
}

TEST_CASE("runs of the extreme values do not saturate") {
    for (const data_type weights : {s8, u8, s4, u4})
        for (const double src_value : {-128, 127})
            for (const double weight : {-1000, 1000}) {
                const product problem = recipe{{s8}, {weights, spread::per_group, spread::none, 512}, {f32}}.make(
                    in_turn(std::array{1, 20}), 1024, 20);
                problem.src.fill_uniform(0, src_value, src_value);
                problem.weights.fill_uniform(0, weight, weight);
                problem.check(weights_form::packed);
            }
}

TEST_CASE("an integer bias is added exactly, and saturates") {
    const std::array<std::int8_t, 1> src{3};
    const std::array<std::int8_t, 3> weights{1, 1, -1};
    const std::array<std::int32_t, 3> bias{100'000'000, INT32_MAX - 1, INT32_MIN + 1};
    std::array<std::int32_t, 3> dst{};
    run<matmul>(default_stream(), {.src = {s8, {1, 1}}, .weights = {s8, {1, 3}}, .bias = {s32, {3}}, .dst = s32},
                {.src = view(src, {1, 1}),
                 .weights = view(weights, {1, 3}),
                 .bias = view(bias, {3}),
                 .dst = view(dst, {1, 3})});
    CHECK(dst == std::array{100'000'003, INT32_MAX, INT32_MIN});
}

TEST_CASE("a zero point may take a sum beyond s32") {
    for (const int m : {1, 40}) {
        product problem{{u8, {m, 4096}}, {s8, {4096, 35}}, {f32, {m, 35}}};
        problem.src.fill_uniform(0, 200, 200);
        problem.weights.fill_uniform(0, 100, 100);
        problem.src_values.zero_points.emplace(guarded({s32, {}})).fill_uniform(0, -6000, -6000);
        problem.run(in_turn(both_forms));
        CHECK(std::count(floats(problem.dst), floats(problem.dst) + m * 35, 6200.0F * 100 * 4096) == m * 35);
    }
}

TEST_CASE("zero points of any size give the exact sum, or saturate") {
    constexpr std::array<double, 4> limits{100, 7000, 3e6, 2147483647};
    for (const data_type dst : {f32, bf16, s32})
        for (const double src_limit : limits)
            for (const double weights_limit : limits) {
                if (!runs_next_case())
                    continue;
                const std::int64_t m = in_turn(std::array{1, 5, 70});
                const std::int64_t k = in_turn(std::array{1, 30, 700});
                product problem{
                    {in_turn(std::array{s8, u8}), {m, k}}, {in_turn(std::array{s8, u8}), {k, 300}}, {dst, {m, 300}}};
                problem.src_values.zero_points.emplace(guarded({s32, {m, 1}})).fill_uniform(1, -src_limit, src_limit);
                problem.weights_values.zero_points.emplace(guarded({s32, {300}}))
                    .fill_uniform(2, -weights_limit, weights_limit);
                if (src_limit > 1e9)
                    set_element(*problem.src_values.zero_points, 0, in_turn(std::array{INT32_MIN, INT32_MAX}));
                if (next_turn(2) == 0)
                    problem.with_bias({dst, {300}});
                if (dst != s32 && next_turn(2) == 0)
                    problem.then(relu()).weights_values.add_scales({f32, {300}});
                problem.check(in_turn(both_forms), in_turn(varied_streams()));
            }
}

TEST_CASE("a small zero point of the other sign takes the longest sum beyond s32") {
    product problem{{u8, {1, 65793}}, {s8, {65793, 1}}, {f32, {1, 1}}};
    problem.src.fill_uniform(0, 255, 255);
    problem.weights.fill_uniform(0, -128, -128);
    problem.src_values.zero_points.emplace(guarded({s8, {}})).fill_uniform(0, -128, -128);
    problem.run(weights_form::packed);
    CHECK(*floats(problem.dst) == static_cast<float>(-383.0 * 128 * 65793));
}

TEST_CASE("an s32 dst stays exact under its own zero point, and under a bias for each matrix") {
    for (const dims& shape : {dims{}, dims{40}, dims{3, 1, 1}})
        for (const bool has_bias : {false, true}) {
            product problem{{s8, {3, 1, 50}}, {s8, {50, 40}}, {s32, {3, 1, 40}}};
            problem.dst_values.zero_points.emplace(guarded({s32, shape})).fill_uniform(1, -2e9, 2e9);
            if (has_bias)
                problem.bias.emplace(guarded({s32, {3, 1, 40}})).fill_uniform(2, -2e9, 2e9);
            problem.check(weights_form::packed);
            problem.dst_values = {};
            problem.check(weights_form::packed);
        }
}

TEST_CASE("one row of int8 with a row stride of 0") {
    for (const weights_form form : both_forms)
        product{{s8, {1, 512}, {0, 1}}, {s8, {512, 40}}, {s32, {1, 40}}}.check(form);
}

TEST_CASE("nibbles are stored low first") {
    const std::array<float, 2> src{1, 100};
    const std::array<std::uint8_t, 2> weights{0x21, 0x8F}; // [[1, 2], [-1, -8]]
    std::array<float, 2> dst{};
    run<matmul>(default_stream(), {.src = {f32, {1, 2}}, .weights = {s4, {2, 2}}},
                {.src = view(src, {1, 2}), .weights = view(weights.data(), s4, {2, 2}), .dst = view(dst, {1, 2})});
    CHECK(dst == std::array<float, 2>{-99, -798});
}

TEST_CASE("quantize_src gives a row of zeros the bias, and a row with infinity NaN") {
    for (const std::int64_t group : {per_row, std::int64_t{32}}) {
        product problem = recipe{{f32}, {s8, spread::per_line}, {f32}, group}.make(3, 64, 5);
        std::fill_n(floats(problem.src), 64, 0.0F);
        floats(problem.src)[100] = infinity;
        problem.with_bias({f32, {5}}).check(weights_form::packed);
        CHECK(floats(problem.dst)[2] == static_cast<const float*>(problem.arguments().bias.data())[2]);
        CHECK(std::isnan(floats(problem.dst)[7]));
        CHECK(std::isfinite(floats(problem.dst)[12]));
    }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("api");

TEST_CASE("bad quantisation is refused with the sizes involved") {
    const tensor_desc src{f32, {4, 96}};
    const tensor_desc weights{s4, {96, 10}};
    const auto with = [&](const quantization& values) {
        return creating({.src = src, .weights = weights, .weights_quantization = values});
    };
    check_refused(with({.scales = {f32, {3, 10}}, .groups = {64, 1}}), {"scales", "[3, 10]", "[2, 10]"});
    check_refused(with({.scales = {f32, {2, 10}}, .groups = {32, 1}}), {"scales", "[2, 10]", "[3, 10]", "[96, 10]"});
    check_refused(with({.scales = {f32, {9}}}), {"scales", "[9]", "[96, 10]"});
    check_refused(with({.zero_points = {s8, {3, 9}}, .groups = {32, 1}}), {"zero points", "[3, 9]", "[3, 10]"});
    check_refused(creating({.src = src,
                            .weights = weights,
                            .weights_quantization = {.scales = {f32, {12, 10}}, .groups = {8, 1}},
                            .quantize_src = 32}),
                  {"every 8", "multiple of 16"}, status::unsupported);
    check_refused(with({.zero_points = {f32, {}}}), {"zero points are f32"}, status::unsupported);
    check_refused(creating({.src = src, .weights = weights, .quantize_src = 48}), {"48", "power of two"},
                  status::unsupported);
    check_refused(creating({.src = src, .weights = {bf16, {96, 10}}, .quantize_src = per_row}),
                  {"quantize_src", "bf16"});
    check_refused(creating({.src = src, .weights = weights, .src_quantization = {.zero_points = {s8, {}}}}),
                  {"src is f32", "zero points"}, status::unsupported);
    check_refused(creating({.src = {s8, {4, 96}}, .weights = weights, .dst = s32}), {"s32", "exact"},
                  status::unsupported);
}

TEST_CASE("a K that could overflow s32 is refused, at creation or at execute") {
    check_refused(creating({.src = {u8, {1, 65794}}, .weights = {s8, {65794, 1}}}), {"K is 65794", "65793", "overflow"},
                  status::unsupported);
    const matmul any_depth{tested_engine(), {.src = {u8, {1, dynamic}}, .weights = {s8, {dynamic, 1}}}};
    const product problem{{u8, {1, 70000}}, {s8, {70000, 1}}, {f32, {1, 1}}};
    check_refused([&] { any_depth.execute(default_stream(), problem.arguments()); }, {"K is 70000"},
                  status::unsupported);
}

TEST_SUITE_END();
} // namespace primlet::test
