// What only the GPUs' matmul has: its pairs of types, its tiles, and on CUDA its use of cuBLASLt.
#include "eltwise/functions.hpp"
#include "matmul/product.hpp"

namespace primlet::test {
namespace {

/// The low three bits of `turned` give src, the weights and dst dense columns.
product turned_product(data_type type, data_type result, std::array<int, 3> sizes, int turned) {
    const auto matrix = [&](data_type own, int rows, int columns, int bit) {
        return layout{own, {rows, columns}, (turned & bit) != 0 ? dims{1, rows + 8} : dims{columns, 1}};
    };
    const auto [m, k, n] = sizes;
    return {matrix(type, m, k, 1), matrix(type, k, n, 2), matrix(result, m, n, 4)};
}

constexpr std::array input_types{f32, f16, bf16, f8_e4m3, f8_e5m2, f8_e4m3_fnuz, f8_e5m2_fnuz};

/// A batch of matrices that start on vectors and have dense rows or columns, padded to whole vectors.
layout padded(data_type type, std::int64_t batch, std::int64_t rows, std::int64_t columns, bool has_dense_rows) {
    const std::int64_t pitch = ((has_dense_rows ? columns : rows) + 15) / 16 * 16;
    return {
        type, {batch, rows, columns}, has_dense_rows ? dims{rows * pitch, pitch, 1} : dims{columns * pitch, 1, pitch}};
}

std::int64_t units() { return tested_engine().query(property::cores); }

} // namespace

TEST_SUITE_BEGIN("gpu_matmul");

TEST_CASE("PRIMLET_VENDOR_GEMM=0 chooses our tiles") {
    const auto implementation = [] {
        return matmul::primitive_desc{tested_engine(), product{2, 2, 2}.describe()}.implementation();
    };
    const scoped_variable ours{"PRIMLET_VENDOR_GEMM", "0"};
    CHECK(implementation().starts_with("tiles:"));
    const scoped_variable either{"PRIMLET_VENDOR_GEMM", "1"};
    CHECK(implementation().starts_with(tested_engine().name().starts_with("cuda") ? "cublaslt:" : "tiles:"));
    const scoped_variable wrong{"PRIMLET_VENDOR_GEMM", "no"};
    check_refused(implementation, {"PRIMLET_VENDOR_GEMM is 'no'", "0 or 1"});
}

TEST_CASE("every pair of input types, with dense rows or columns on each side") {
    for (const data_type src : input_types)
        for (const data_type weights : input_types)
            for (const auto& [m, k, n] : {std::array{16, 80, 48}, {37, 61, 13}})
                for (int turned = 0; turned < 4; ++turned)
                    if (runs_next_case())
                        product{padded(src, 1, m, k, turned % 2 == 0),
                                padded(weights, 1, k, n, turned / 2 == 0),
                                {in_turn(f32_types), {1, m, n}}}
                            .check(in_turn(both_forms));
}

TEST_CASE("every FP8 code keeps its value beside every wider type") {
    for (const data_type src : std::span{input_types}.subspan(3))
        for (const data_type weights : f32_types) {
            const product problem{{src, {256, 64}}, {weights, {64, 1}}, {f32, {256, 1}}};
            problem.src.fill_uniform(0, 0, 0);
            for (int code = 0; code < 256; ++code)
                problem.src.begin()[code * 64 + code % 64] = static_cast<std::byte>(code);
            problem.check(weights_form::plain);
        }
}

TEST_CASE("16-bit and FP8 inputs in every layout") {
    for (const auto& [src_type, weights_type] : {std::pair{bf16, bf16}, {f16, f8_e4m3}, {f32, f16}})
        for (const layout& src : every_layout(src_type, {2, 9, 72}, true))
            for (const layout& weights : every_layout(weights_type, {2, 72, 24}, true))
                if (runs_next_case() &&
                    (src.strides[2] != 0 || weights.strides[1] != 0)) // The bound needs random products.
                    product{src, weights, in_turn(every_layout(in_turn(f32_types), {2, 9, 24}, false))}.check(
                        weights_form::plain);
}

TEST_CASE("large tiles, whole and cut short, over one or many steps of K, or slices of it") {
    const scoped_variable ours{"PRIMLET_VENDOR_GEMM", "0"};
    const std::int64_t batch = units() / 4; // Then large tiles fill the device.
    for (const auto& [src, weights] :
         {std::pair{f32, f32}, {bf16, bf16}, {f16, f16}, {f32, bf16}, {f16, f8_e4m3}, {f8_e5m2, f8_e4m3}})
        for (const auto& [m, k, n] : {std::array{136, 264, 144}, {131, 75, 197}, {255, 7, 129}, {129, 2056, 130}})
            for (int turned = 0; turned < 4; ++turned)
                if (runs_next_case())
                    product{padded(src, batch, m, k, turned % 2 == 0),
                            padded(weights, batch, k, n, turned / 2 == 0),
                            {in_turn(f32_types), {batch, m, n}}}
                        .with_bias({f32, {n}})
                        .then(sum(0.5F))
                        .check(weights_form::plain);
    for (const data_type type : {f32, bf16}) // It has two bands of tiles, of which the second is lower.
        if (runs_next_case())
            product{{type, {batch, 1300, 8}}, {type, {batch, 8, 130}}, {type, {batch, 1300, 130}}}.check(
                weights_form::plain);
}

TEST_CASE("a long K of positive products, split or not, stays within the bound, and gives the same bits again") {
    const scoped_variable ours{"PRIMLET_VENDOR_GEMM", "0"};
    // Tensor cores drift on such data, and exceed the bound at a K of 40003 or less. See docs/contracts.md.
    const std::int64_t k = is_emulated() ? 4203 : 100'003;
    for (const data_type type : f32_types)
        for (const std::int64_t batch : {std::int64_t{1}, 2 * units() + 1}) {
            if (batch > 1 && !runs_next_case())
                continue;
            product problem{{type, {2, k}}, {type, {batch, k, 3}, {1, batch, 0}}, {f32, {batch, 2, 3}}};
            problem.src.fill_uniform(1, 0.5, 1);
            problem.weights.fill_uniform(2, 0.5, 1);
            problem.with_bias({bf16, {3}}).check(weights_form::plain);
            const host_tensor first = problem.dst.clone();
            problem.run(weights_form::plain, varied_streams().back());
            CHECK(problem.dst.same_bytes(first));
        }
}

TEST_CASE("every post-op, on operands of every type") {
    const auto problem = [] {
        const data_type type = in_turn(f32_types);
        return product{{type, {5, 8}}, {type, {8, 22}}, {in_turn(f32_types), {5, 22}}};
    };
    for (const post_op& step : functions_of_one())
        problem().then(step).check(in_turn(both_forms));
    for (const auto make : {add, sub, mul, div, min, max, prelu})
        for (const data_type type : f32_types)
            problem()
                .then(make, {type, in_turn(std::array{dims{22}, dims{5, 1}, dims{5, 22}})})
                .check(in_turn(both_forms));
}

TEST_CASE("scales for each tensor, row or column, with a bias and the most post-ops") {
    for (const data_type type : {f32, bf16, f8_e4m3})
        for (const dims& of_src : {dims{}, dims{2, 20, 1}})
            for (const dims& of_weights : {dims{}, dims{32}})
                for (const dims& dst_strides : {dims{640, 32, 1}, dims{640, 1, 20}}) {
                    product problem{{type, {2, 20, 48}}, {type, {48, 32}, {1, 48}}, {f32, {2, 20, 32}, dst_strides}};
                    problem.src_values.add_scales({in_turn(std::array{f32, f32, bf16}), of_src});
                    problem.weights_values.add_scales({in_turn(std::array{f32, f32, f16}), of_weights});
                    if (!runs_next_case())
                        continue;
                    problem.check(in_turn(both_forms));
                    problem.dst_values.add_scales({f32, of_weights});
                    problem.with_bias({f32, {32}}).post_ops.assign(8, linear(0.5F, 1));
                    problem.check(in_turn(both_forms));
                }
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

TEST_CASE("what a GPU does not multiply is refused with what would work") {
    const auto refused = [](const product& problem, std::initializer_list<std::string_view> words) {
        check_refused([&] { problem.run(weights_form::plain); }, words, status::unsupported);
    };
    refused({{s8, {4, 4}}, {f32, {4, 4}}, {f32, {4, 4}}}, {"src is s8", "FP8"});
    refused({{f32, {4, 4}}, {f32, {4, 4}}, {s8, {4, 4}}}, {"dst is s8", "f32, f16 or bf16"});
    product in_groups{{f8_e4m3, {4, 64}}, {f8_e4m3, {64, 4}}, {f32, {4, 4}}};
    in_groups.weights_values.add_scales({f32, {2, 4}});
    in_groups.weights_values.groups = {32, 1};
    refused(in_groups, {"scales", "vary along K"});
    in_groups.weights_values.add_scales({f32, {1, 2}});
    in_groups.weights_values.groups = {1, 2};
    refused(in_groups, {"scales", "in groups"});
    refused({{s8, {4, 4}}, {s4, {4, 4}}, {f32, {4, 4}}}, {"src is s8", "f32, f16 or bf16"});

    const product problem{4, 4, 4};
    stream on_cpu{engine{}};
    matmul::args args = problem.arguments();
    const packed_weights packed = matmul{engine{}, problem.describe()}.pack_weights(on_cpu, problem.weights.view());
    args.weights = packed;
    check_refused([&] { matmul{tested_engine(), problem.describe()}.execute(default_stream(), args); },
                  {"packed on cpu", tested_engine().name()});
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("cuda_matmul");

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
}

TEST_SUITE_END();
} // namespace primlet::test
