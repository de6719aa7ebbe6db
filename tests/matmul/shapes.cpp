#include "matmul/product.hpp"

#include <cmath>
#include <span>

namespace primlet::test {
TEST_SUITE_BEGIN("float_matmul");

TEST_CASE("the bound on scratch covers batch axes that only repeated weights have") {
    product problem{{f32, {4, 4}, {0, 0}}, {bf16, {65, 16, 4, 4}, {0, 0, 4, 1}}, {f32, {65, 16, 4, 4}}};
    stream serial{tested_engine(), {.threads = 1}};
    const host_tensor scratch =
        guarded({u8, {matmul::primitive_desc{tested_engine(), problem.describe()}.scratch_size(1)}});
    problem.scratch = scratch.view();
    problem.check(weights_form::plain, serial);
}

TEST_CASE("every tile height and width") {
    for (int m = 1; m <= 17; ++m)
        for (int n = 1; n <= 290; n += n < 70 ? 1 : 11)
            for (const weights_form form : both_forms)
                if (runs_next_case())
                    product{m, 5, n}.with_bias({f32, {n}}).check(form);
}

TEST_CASE("every depth, with narrow and wide weights") {
    for (int k = 0; k <= 100; ++k)
        for (const int n : {1, 2, 3, 4, 5, 33})
            for (const weights_form form : both_forms)
                if (runs_next_case())
                    product{k % 9 + 1, k, n}.check(form);
}

TEST_CASE("depths on both sides of each cut of K") {
    for (const int k : {255, 257, 511, 513, 769, 1023, 1025, 1537, 2049, 16383, 16384, 16385, 32769})
        for (const auto& [m, n] : {std::pair{1, 300}, {2, 130}, {5, 1}, {7, 3}, {13, 70}})
            for (const weights_form form : both_forms)
                if (runs_next_case())
                    product{m, k, n}.with_bias({f32, {n}}).then(relu()).check(form);
}

TEST_CASE("random problems of many blocks") {
    oracle::random_bits random{1};
    const auto size = [&](double most) { return static_cast<std::int64_t>(std::pow(most, random.unit())); };
    const auto pick = [&](const dims& shape, bool is_input) {
        const std::vector<layout> all = every_layout(f32, shape, is_input);
        return all[random.below(2) == 0 ? 0 : random.below(std::ssize(all))];
    };
    for (int round = 0; round < 150; ++round) {
        const std::int64_t m = size(1500);
        const std::int64_t k = size(2500);
        const std::int64_t n = size(1500);
        if (m * k * n > (is_emulated() ? 10'000'000 : 200'000'000) || !runs_next_case())
            continue;
        product problem{pick({m, k}, true), pick({k, n}, true), pick({m, n}, false)};
        if (random.below(2) == 0)
            problem.with_bias({f32, {n}});
        problem.check(both_forms[random.below(2)], varied_streams()[round % varied_streams().size()]);
    }
}

TEST_CASE("whole numbers multiply exactly") {
    const product problem{37, 1100, 150};
    for (const host_tensor& input : {problem.src, problem.weights})
        for (float& value : std::span(floats(input), input.size_bytes() / sizeof(float)))
            value = std::round(value * 8);
    std::vector<float> expected(std::size_t{37} * 150);
    for (int index = 0; index < 37 * 150; ++index)
        for (int k = 0; k < 1100; ++k)
            expected[index] +=
                floats(problem.src)[index / 150 * 1100 + k] * floats(problem.weights)[k * 150 + index % 150];
    for (const weights_form form : both_forms) {
        problem.run(form);
        CHECK(std::equal(expected.begin(), expected.end(), floats(problem.dst)));
    }
}

TEST_CASE("a sum of 2^25 ones does not stall") {
    const float one = 1;
    const std::int64_t k = (1 << 25) + 64;
    for (const int n : {1, 5}) {
        if (is_emulated() || !runs_next_case())
            continue;
        std::vector<float> dst(n, nan);
        const matmul ones{tested_engine(), {.src = {f32, {1, k}}, .weights = {f32, {k, n}}}};
        ones.execute(
            default_stream(),
            {.src = view(&one, {1, k}, {0, 0}), .weights = view(&one, {k, n}, {0, 0}), .dst = view(dst, {1, n})});
        CHECK(dst == std::vector<float>(n, static_cast<float>(k)));
    }
}

TEST_CASE("K = 0 gives the bias, then the post-ops") {
    for (const weights_form form : both_forms) {
        product problem{16, 0, 16};
        problem.with_bias({f32, {16}}).then(linear(2)).run(form);
        for (int index = 0; index < 256; ++index)
            CHECK(floats(problem.dst)[index] ==
                  2 * static_cast<const float*>(problem.arguments().bias.data())[index % 16]);
    }
}

TEST_CASE("empty tensors are valid, even with null data") {
    const matmul any{tested_engine(), {.src = {f32, {dynamic, dynamic, 4}}, .weights = {f32, {4, dynamic}}}};
    std::vector<float> values(24, 1);
    float* const null = nullptr;
    CHECK_NOTHROW(
        any.execute(default_stream(),
                    {.src = view(null, {2, 0, 4}), .weights = view(values, {4, 3}), .dst = view(null, {2, 0, 3})}));
    CHECK_NOTHROW(
        any.execute(default_stream(),
                    {.src = view(null, {0, 2, 4}), .weights = view(values, {4, 3}), .dst = view(null, {0, 2, 3})}));
    const packed_weights none = any.pack_weights(default_stream(), view(null, {4, 0}));
    CHECK_NOTHROW(
        any.execute(default_stream(), {.src = view(values, {2, 3, 4}), .weights = none, .dst = view(null, {2, 3, 0})}));
}

TEST_CASE("every operand in every layout") {
    for (const auto& [m, k, n] : {std::array{19, 21, 83}, {1, 70, 270}, {3, 40, 2}, {6, 1, 17}})
        for (const layout& src : every_layout(f32, {m, k}, true))
            for (const layout& weights : every_layout(f32, {k, n}, true))
                for (const layout& dst : every_layout(f32, {m, n}, false))
                    for (const weights_form form : both_forms)
                        if (runs_next_case())
                            product{src, weights, dst}.check(form);
}

TEST_CASE("two to four tiles of rows under plain weights, whose rows are shorter or longer than a page") {
    for (const int m : {7, 8, 12, 18, 19})
        for (const int n : {333, 1100})
            product{{f32, {m, 201}}, {f32, {201, n}}, {f32, {m, n}}}.with_bias({f32, {n}}).check(weights_form::plain);
}

TEST_CASE("a few tiles of rows under plain weights that no cache holds" * doctest::test_suite("slow")) {
    product{{f32, {13, 2500}}, {f32, {2500, 3001}}, {f32, {13, 3001}}}
        .with_bias({f32, {3001}})
        .check(weights_form::plain);
}

TEST_CASE("a few rows under transposed weights, with post-ops") {
    for (int m = 1; m <= 5; ++m)
        for (const int k : {15, 16, 70, 1100})
            for (const layout& dst : every_layout(f32, {2, m, 37}, false))
                if (runs_next_case())
                    product{{f32, {2, m, k}}, {f32, {2, k, 37}, {k * 37, 1, k}}, dst}
                        .with_bias({f32, {37}})
                        .then(mul, {f32, {m, 1}})
                        .then(sum())
                        .check(weights_form::plain);
}

TEST_CASE("batches broadcast both ways, in every layout") {
    const std::vector<std::array<dims, 3>> shapes{
        {{{3, 7, 9}, {3, 9, 20}, {3, 7, 20}}},
        {{{3, 7, 9}, {9, 20}, {3, 7, 20}}},
        {{{7, 9}, {3, 9, 20}, {3, 7, 20}}},
        {{{5, 1, 9}, {1, 9, 20}, {5, 1, 20}}},
        {{{2, 1, 7, 9}, {1, 3, 9, 20}, {2, 3, 7, 20}}},
        {{{2, 3, 4, 40}, {2, 1, 40, 1}, {2, 3, 4, 1}}},
        {{{2, 1, 2, 1, 2, 1, 3, 5}, {2, 1, 2, 1, 1, 5, 4}, {2, 2, 2, 2, 2, 1, 3, 4}}}};
    for (const auto& [src_shape, weights_shape, dst_shape] : shapes)
        for (const layout& src : every_layout(f32, src_shape, true))
            for (const layout& weights : every_layout(f32, weights_shape, true))
                for (const layout& dst : every_layout(f32, dst_shape, false))
                    if (runs_next_case())
                        product{src, weights, dst}.check(
                            both_forms[(src.strides[0] + dst.strides[0]) % 2 != 0 ? 0 : 1]);
}

TEST_CASE("many tiny matrices, with steps that are the same for all or differ") {
    const int many = is_emulated() ? 2 : 41;
    for (const auto& [m, k, n] : {std::array{1, 26, 5}, {3, 3, 3}, {13, 7, 27}, {5, 40, 2}, {2, 4, 70}, {2, 33, 9}})
        for (const layout& weights : every_layout(f32, {3, many, k, n}, true))
            for (const dims& operand : {dims{n}, {3, 1, m, n}, {many, 1, n}})
                if (runs_next_case()) {
                    const std::vector<layout> dsts = every_layout(f32, {3, many, m, n}, false);
                    product problem{{f32, {3, many, m, k}}, weights, in_turn(dsts)};
                    problem.check(in_turn(both_forms));
                    problem.with_bias({f32, {n}}).check(in_turn(both_forms));
                    problem.then(relu()).then(mul, {f32, operand}).check(in_turn(both_forms));
                    problem.then(sum()).check(in_turn(both_forms));
                }
}

TEST_CASE("more than 65536 matrices") {
    if (!is_emulated())
        product{{f32, {70000, 1, 2}}, {f32, {70000, 2, 3}}, {f32, {70000, 1, 3}}}.check(weights_form::plain);
}

TEST_CASE("the stride of a size-1 dimension means nothing") {
    for (const std::int64_t stride : {std::int64_t{0}, std::int64_t{-7}, INT64_MAX}) {
        product{{f32, {1, 512}, {stride, 1}}, {f32, {512, 1}, {1, stride}}, {f32, {1, 1}, {stride, stride}}}.check(
            weights_form::plain);
        product{{f32, {9, 1}, {1, stride}}, {f32, {1, 40}, {stride, 1}}, {f32, {9, 40}}}.check(weights_form::packed);
    }
}

TEST_CASE("offsets beyond 32 bits") {
    const std::int64_t far = (std::int64_t{1} << 32) + 5;
    const host_tensor src = guarded({f32, {2, 2}, {far, 1}});
    const host_tensor weights = guarded({f32, {2, 2}, {far, 1}});
    const host_tensor dst = guarded({f32, {2, 2}, {1, far}});
    for (const int index : {0, 1, 2, 3}) {
        floats(src)[index / 2 * far + index % 2] = static_cast<float>(index + 1);
        floats(weights)[index / 2 * far + index % 2] = static_cast<float>(index + 5);
    }
    const matmul primitive{tested_engine(), {.src = src.desc(), .weights = weights.desc()}};
    const packed_weights packed = primitive.pack_weights(default_stream(), weights.view());
    for (const weights_arg& form : {weights_arg{weights.view()}, weights_arg{packed}}) {
        primitive.execute(default_stream(), {.src = src.view(), .weights = form, .dst = dst.view()});
        float* const out = floats(dst);
        CHECK(std::vector{out[0], out[far], out[1], out[far + 1]} == std::vector<float>{19, 22, 43, 50});
        out[far + 1] = 0;
    }
}

TEST_CASE("NaN and infinity reach their own row and column, and no other") {
    for (const float special : {nan, infinity})
        for (const int n : {2, 35})
            for (int place = 0; place < 35; ++place) {
                const product problem{7, 35, n};
                floats(problem.src)[place % 7 * 35 + place] = special;
                floats(problem.weights)[(34 - place) * n + place % n] = special;
                problem.check(both_forms[place % 2]);
            }
}

TEST_SUITE_END();
} // namespace primlet::test
