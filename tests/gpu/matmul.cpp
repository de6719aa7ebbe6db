// What only the CUDA matmul has: its types, and cuBLASLt's limits.
#include "matmul/product.hpp"

namespace primlet::test {
TEST_SUITE_BEGIN("cuda_matmul");
namespace {

/// The low three bits of `turned` give src, the weights and dst dense columns.
product turned_product(data_type type, data_type result, std::array<int, 3> sizes, int turned) {
    const auto matrix = [&](data_type own, int rows, int columns, int bit) {
        return layout{own, {rows, columns}, (turned & bit) != 0 ? dims{1, rows + 8} : dims{columns, 1}};
    };
    const auto [m, k, n] = sizes;
    return {matrix(type, m, k, 1), matrix(type, k, n, 2), matrix(result, m, n, 4)};
}

} // namespace

TEST_CASE("every type and math mode, with dense rows or columns on each side") {
    for (const data_type type : {f32, f16, bf16})
        for (const auto& [m, k, n] : {std::array{1, 64, 48}, {37, 61, 13}, {128, 256, 192}, {5, 1, 1}, {16, 0, 16}})
            for (int turned = 0; turned < 8; ++turned) {
                const data_type result = in_turn(std::array{type, type, f32, bf16});
                product problem = turned_product(type, result, {m, k, n}, turned);
                if (next_turn(2) == 0)
                    problem.with_bias({in_turn(std::array{result, f32}), {n}});
                for (const math_mode math : {math_mode::strict, math_mode::relaxed, math_mode::tf32, math_mode::bf16})
                    if (problem.math = math; runs_next_case())
                        problem.check(in_turn(both_forms));
            }
}

TEST_CASE("a 16-bit dst is rounded once, with or without a bias, whatever the alignment") {
    for (const auto& [type, result] : {std::pair{bf16, bf16}, {f16, f16}, {f32, bf16}, {f32, f16}})
        for (const auto& [m, k, n] :
             {std::array{1, 64, 480}, {480, 64, 1}, {37, 61, 13}, {40, 64, 13}, {37, 64, 16}, {8, 2048, 64}})
            for (int turned = 0; turned < 16; ++turned) {
                product problem = turned_product(type, result, {m, k, n}, turned);
                problem.math = math_mode::bf16;
                if (turned >= 8)
                    problem.with_bias({result, {n}});
                if (runs_next_case())
                    problem.check(in_turn(both_forms));
            }
}

TEST_CASE("batches that broadcast, and more of them than a grid has") {
    for (const weights_form form : both_forms) {
        product{{bf16, {3, 1, 20, 32}}, {bf16, {4, 32, 24}}, {bf16, {3, 4, 20, 24}}}
            .with_bias({bf16, {24}})
            .check(form);
        product{{f16, {3, 4, 9, 7}}, {f16, {3, 1, 7, 5}}, {f16, {3, 4, 9, 5}}}.then(mul, {f32, {4, 9, 1}}).check(form);
        product many{{f32, {70'000, 2, 3}}, {f32, {70'000, 3, 2}}, {f32, {70'000, 2, 2}}};
        for (const math_mode math : {math_mode::strict, math_mode::bf16}) {
            many.math = math;
            many.check(form);
        }
    }
}

TEST_CASE("post-ops see the product before it is rounded, in any number of blocks") {
    for (const auto& [m, n] : {std::pair{70, 200}, {2500, 3001}, {9000, 1000}, {2, 4'000'001}})
        if (runs_next_case())
            product{{bf16, {m, 16}}, {bf16, {16, n}}, {bf16, {m, n}}}
                .with_bias({bf16, {n}})
                .then(add, {f16, {m, 1}})
                .then(gelu_erf())
                .then(sum(0.5F))
                .check(weights_form::packed);
    product{{f16, {64, 64}}, {f16, {64, 64}}, {f16, {64, 64}}}
        .with_bias({f16, {64}})
        .then(sum(2))
        .check(weights_form::plain);
    product{{f32, {9, 8}}, {f32, {8, 7}}, {f32, {9, 7}, {-14, 2}}}.check(weights_form::plain);
}

TEST_CASE("packed weights unpack to their own bits") {
    for (const data_type type : {f32, bf16, f8_e4m3}) {
        const host_tensor weights{{type, {3, 37, 20}}};
        weights.fill_random_bits(1);
        const packed_weights packed =
            matmul{tested_engine(), {.src = {type, {1, 37}}, .weights = weights.desc()}}.pack_weights(default_stream(),
                                                                                                      weights.view());
        const memory unpacked{tested_engine(), packed.desc()};
        packed.unpack(default_stream(), unpacked.view());
        const host_tensor restored = poisoned(weights.arrangement());
        unpacked.read(default_stream(), restored.begin(), restored.size_bytes());
        CHECK(restored.same_bytes(weights));
    }
}

TEST_CASE("f32 is rounded only in the modes tf32 and bf16") {
    product problem{256, 256, 256};
    problem.check(weights_form::packed);
    const host_tensor strict = problem.dst.clone();
    for (const math_mode math : {math_mode::tf32, math_mode::relaxed, math_mode::bf16, math_mode::strict}) {
        problem.math = math;
        problem.check(weights_form::packed);
        CHECK(problem.dst.same_bytes(strict) == (math == math_mode::strict || math == math_mode::relaxed));
    }
}

TEST_CASE("the outputs of cast_transpose multiply with their scales") {
    constexpr int m = 48;
    constexpr int k = 128;
    constexpr int n = 64;
    if (tested_engine().isa() < "sm_89" && tested_engine().isa().size() == 5) {
        MESSAGE("Skipped: FP8 needs sm_89 or later.");
        return;
    }
    for (const data_type gradients : {f8_e4m3, f8_e5m2})
        for (const weights_form form : both_forms) {
            product problem{{gradients, {m, k}}, {f8_e4m3, {k, n}, {1, k}}, {in_turn(std::array{bf16, f32}), {m, n}}};
            const product wide{m, k, n};
            const std::array scales{90.0F, 333.0F};
            problem.src_values.add_scales({f32, {}});
            problem.weights_values.add_scales({f32, {}});
            run<cast_transpose>(default_stream(), {.src = wide.src.desc(), .dst = gradients},
                                {.src = wide.src.view(),
                                 .scale = view(scales.data(), {}),
                                 .dst = problem.src.view(),
                                 .scale_inverse = problem.src_values.scales_view()});
            run<cast_transpose>(default_stream(), {.src = wide.weights.desc()},
                                {.src = wide.weights.view(),
                                 .scale = view(&scales[1], {}),
                                 .dst_transposed = view(problem.weights.begin(), f8_e4m3, {n, k}),
                                 .scale_inverse = problem.weights_values.scales_view()});
            problem.with_bias({bf16, {n}}).check(form);
            problem.then(swish()).check(form);
        }

    // The worst case: each small product is just under the last bit that the tensor cores keep of a large one.
    const product spiked{{f8_e4m3, {m, k}}, {f8_e4m3, {k, n}, {1, k}}, {f32, {m, n}}};
    spiked.src.fill_uniform(0, 1.875, 1.875);
    spiked.weights.fill_uniform(0, 1, 1);
    set_element(spiked.src, 0, 256);
    set_element(spiked.weights, 0, 64);
    spiked.run(weights_form::plain);
    const double exact = 256 * 64 + (k - 1) * 1.875;
    CHECK(std::abs(*floats(spiked.dst) - exact) <= 0x1p-6 * exact);

    check_refused([] { product{{f8_e4m3, {m, 30}}, {f8_e4m3, {30, n}}, {f32, {m, n}}}.run(weights_form::plain); },
                  {"FP8 needs", "dense along K", "multiples of 16"}, status::unsupported);
}

TEST_CASE("what cuBLASLt cannot take is refused with what would work, and nothing is written") {
    const product gapped{{f32, {4, 4}, {8, 2}}, {f32, {4, 4}}, {f32, {4, 4}}};
    check_refused([&] { gapped.run(weights_form::plain); }, {"dense rows or dense columns", "reorder"},
                  status::unsupported);
    CHECK(std::ranges::count(gapped.dst.begin(), gapped.dst.begin() + 64, std::byte{0xFF}) == 64);
    check_refused([] { product{{f32, {4, 4}}, {f16, {4, 4}}, {f32, {4, 4}}}.run(weights_form::plain); },
                  {"src is f32", "weights are f16"}, status::unsupported);
    check_refused([] { product{{f32, {4, 4}}, {s4, {4, 4}}, {f32, {4, 4}}}.run(weights_form::plain); },
                  {"weights are s4"}, status::unsupported);
    for (const post_op& step : {exp(), hardsigmoid(), hardswish(), mish(), elu(), softplus()})
        check_refused([&] { product{4, 4, 4}.then(step).run(weights_form::plain); }, {"post-op is", "on a GPU"},
                      status::unsupported);
    check_refused([] { product{4, 4, 4}.then(prelu, {f32, {4}}).run(weights_form::plain); }, {"post-op is prelu"},
                  status::unsupported);
    product scaled{4, 4, 4};
    scaled.dst_values.add_scales({f32, {}});
    check_refused([&] { scaled.run(weights_form::plain); }, {"scales"}, status::unsupported);
    check_refused(
        [] { const quantize refused{tested_engine(), {.src = {f32, {4, 4}}, .dst_quantization = {{f32, {4}}}}}; },
        {"quantize"}, status::unsupported);

    const product problem{4, 4, 4};
    stream on_cpu{engine{}};
    matmul::args args = problem.arguments();
    const packed_weights packed = matmul{engine{}, problem.describe()}.pack_weights(on_cpu, problem.weights.view());
    args.weights = packed;
    check_refused([&] { matmul{tested_engine(), problem.describe()}.execute(default_stream(), args); },
                  {"packed on cpu", tested_engine().name()});
}

TEST_SUITE_END();
} // namespace primlet::test
