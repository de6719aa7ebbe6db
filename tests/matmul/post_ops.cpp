#include "eltwise/functions.hpp"
#include "matmul/product.hpp"

#include <bit>
#include <cmath>

namespace primlet::test {
namespace {

/// A product with 1 is exact, so this shows the activation's own error.
std::vector<float> activated(const post_op& step, const std::vector<float>& inputs) {
    const float one = 1;
    std::vector<float> outputs(inputs.size());
    const dims row{1, inputs.size()};
    const matmul primitive{tested_engine(), {.src = {f32, {1, 1}}, .weights = {f32, row}, .post_ops = {step}}};
    primitive.execute(default_stream(),
                      {.src = view(&one, {1, 1}), .weights = view(inputs, row), .dst = view(outputs, row)});
    return outputs;
}

void check_accuracy(const post_op& step, const std::vector<float>& inputs) {
    INFO("function ", step.raw.function, ", alpha ", step.raw.alpha);
    const std::vector<float> outputs = activated(step, inputs);
    oracle::mismatch found;
    for (std::size_t index = 0; index < inputs.size() && !found; ++index)
        found = oracle::apply(step.raw, {inputs[index], 0}).stored_as(f32).compare("dst", {index}, outputs[index]);
    check_matches(found);
}

/// Floats of both signs and every exponent, `step` bit patterns apart.
void check_all_activations(std::uint64_t step) {
    for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 32;) {
        std::vector<float> inputs;
        for (; inputs.size() < 1 << 20 && bits < std::uint64_t{1} << 32; bits += step)
            inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
        for (const post_op& activation : activations())
            check_accuracy(activation, inputs);
    }
}

} // namespace

TEST_CASE("activations stay within their bound on a dense sample of all floats" * doctest::test_suite("slow")) {
    check_all_activations(101);
}

TEST_SUITE_BEGIN("float_matmul");

TEST_CASE("activations stay within their bound") { check_all_activations(is_emulated() ? 1'000'003 : 100'003); }

TEST_CASE("activations keep NaN and reach their limits, in every lane") {
    for (const post_op& step : activations())
        for (const float special : {nan, infinity, -infinity, 3e38F, -3e38F, -0.0F})
            for (int lane = 0; lane < 19; ++lane) {
                std::vector<float> inputs(19, 0.25F);
                inputs[lane] = special;
                check_accuracy(step, inputs);
            }
    for (const post_op& gate : {relu(), gelu_erf(), gelu_tanh(), swish()})
        CHECK(activated(gate, {-infinity, infinity}) == std::vector<float>{0, infinity});
    CHECK(activated(tanh(), {-infinity, infinity}) == std::vector<float>{-1, 1});
    CHECK(activated(logistic(), {-infinity, infinity}) == std::vector<float>{0, 1});
    CHECK(activated(clip(-1, 6), {-infinity, infinity}) == std::vector<float>{-1, 6});
}

TEST_CASE("post-ops run in order, after the bias") {
    const float x = 3;
    const float w = 2;
    const float b = -10;
    const float y = 5;
    float dst = 100;
    const matmul chain{tested_engine(),
                       {.src = {f32, {1, 1}},
                        .weights = {f32, {1, 1}},
                        .bias = {f32, {}},
                        .post_ops = {relu(0.5F), mul({f32, {1}}), sum(2), linear(0.5F, 1), add({f32, {}})}}};
    chain.execute(default_stream(), {.src = view(&x, {1, 1}),
                                     .weights = view(&w, {1, 1}),
                                     .bias = view(&b, {}),
                                     .dst = view(&dst, {1, 1}),
                                     .post_ops = {view(&y, {1}), view(&x, {})}});
    CHECK(dst == ((3 * 2 - 10) * 0.5F * 5 + 2 * 100) * 0.5F + 1 + 3);
}

TEST_CASE("a bias or an operand may have any broadcast shape and layout") {
    for (const dims& shape :
         {dims{70}, dims{1}, dims{9, 1}, dims{9, 70}, dims{2, 1, 1}, dims{2, 1, 70}, dims{2, 9, 70}})
        for (const layout& operand : every_layout(f32, shape, true))
            for (const layout& dst : every_layout(f32, {2, 9, 70}, false))
                if (runs_next_case()) {
                    product{{f32, {2, 9, 11}}, {f32, {11, 70}}, dst}.with_bias(operand).check(weights_form::packed);
                    product{{f32, {2, 9, 11}}, {f32, {11, 70}}, dst}
                        .then(mul, operand)
                        .then(gelu_erf())
                        .then(add, operand)
                        .check(weights_form::plain);
                }
}

TEST_CASE("sum reads what dst held on entry, however K is cut") {
    for (const int k : {0, 9, 2100, 17000})
        for (const int n : {2, 70})
            for (const layout& dst : every_layout(f32, {13, n}, false))
                if (runs_next_case())
                    product{{f32, {13, k}}, {f32, {k, n}}, dst}.then(sum(0.5F)).then(tanh()).then(sum()).check(
                        weights_form::packed);
}

TEST_CASE("an operand may be exactly dst") {
    std::vector<float> residual(std::size_t{9} * 70, 1);
    const std::vector<float> twos(std::size_t{70} * 70, 2);
    const matmul primitive{tested_engine(),
                           {.src = {f32, {9, 3}}, .weights = {f32, {3, 70}}, .post_ops = {add({f32, {9, 70}})}}};
    primitive.execute(default_stream(), {.src = view(twos, {9, 3}),
                                         .weights = view(twos, {3, 70}),
                                         .dst = view(residual, {9, 70}),
                                         .post_ops = {view(residual, {9, 70})}});
    CHECK(residual == std::vector<float>(residual.size(), 13));
}

TEST_SUITE_END();
} // namespace primlet::test
