// Weights in GGUF's block types.
#include "oracle/blocks.hpp"

#include "matmul/recipes.hpp"

#include <cstring>

namespace primlet::test {
namespace {

constexpr std::array block_types{q8_0, q4_0, q5_0, q4_k, q5_k, q6_k, iq4_nl, mxfp4};

/// How src meets the blocks.
struct mode {
    data_type src;
    std::int64_t quantize_src = 0;
    math_mode math = math_mode::strict;
};

constexpr std::array<mode, 8> modes{{{f32},
                                     {bf16},
                                     {f32, 32},
                                     {f16, 256},
                                     {f32, per_row},
                                     {f32, 16},
                                     {f32, 0, math_mode::relaxed},
                                     {f32, 0, math_mode::bf16}}};

/// K is rounded up to whole blocks.
product with_blocks(data_type type, const mode& how, std::int64_t m, std::int64_t k, std::int64_t n) {
    k = (k + block_elements(type) - 1) / block_elements(type) * block_elements(type);
    product made{{how.src, {m, k}}, oracle::blocks_along_k(type, {k, n}), {f32, {m, n}}};
    made.quantize_src = how.quantize_src;
    made.math = how.math;
    return made;
}

void for_each_mode(const std::function<void(data_type, const mode&)>& test) {
    for (const data_type type : block_types)
        for (const mode& how : modes) {
            INFO("mode ", &how - modes.data());
            test(type, how);
        }
}

} // namespace

TEST_SUITE_BEGIN("low_precision");

TEST_CASE("blocks under every height and width of tile") {
    for_each_mode([](data_type type, const mode& how) {
        for (const int m : {1, 2, 3, 4, 5, 6, 7, 8, 13, 33, 50})
            if (runs_next_case())
                with_blocks(type, how, m, 96, in_turn(std::array{1, 17, 40, 70, 150, 300})).check(in_turn(both_forms));
    });
}

TEST_CASE("blocks across each cut of K, in scratch of exactly the bound") {
    for_each_mode([](data_type type, const mode& how) {
        for (const auto& [m, k, n] : {std::array{1, 4400, 130}, {9, 17000, 3}, {35, 2300, 33}, {2, 0, 5}}) {
            if (!runs_next_case())
                continue;
            product problem = with_blocks(type, how, m, k, n);
            problem.with_bias({f32, {n}}).then(relu());
            check_in_least_scratch(problem, in_turn(both_forms), in_turn(varied_streams()));
        }
    });
}

TEST_CASE("no sum overflows where the codes of blocks and all of src are near their largest") {
    for (const data_type type : {q4_0, q5_0, q4_k, q5_k, q6_k, mxfp4})
        for (const int m : {1, 2, 7}) {
            const product problem = with_blocks(type, {f32, 32}, m, 256, 70);
            problem.src.fill_uniform(1, -1.001, -1);
            // Two bytes of all ones would be a scale of NaN.
            std::memset(problem.weights.begin(), type == mxfp4 ? 0x77 : 0xFB, problem.weights.size_bytes());
            problem.check(weights_form::packed);
        }
}

TEST_CASE("blocks with gaps between their columns, in a batch") {
    for (const data_type type : block_types) {
        const std::int64_t k = 512;
        product problem{{f32, {3, 5, k}}, {type, {3, k, 37}, {k * 2 * 40, 1, 2 * k}}, {f32, {3, 5, 37}}};
        problem.quantize_src = in_turn(std::array{0, 32});
        for (const weights_form form : both_forms)
            problem.check(form);
    }
}

TEST_CASE("a row's bits under blocks depend on neither the other rows, the threads nor packing") {
    for_each_mode([](data_type type, const mode& how) {
        if (!runs_next_case())
            return;
        const product all = with_blocks(type, how, 40, 700, 140);
        all.run(weights_form::packed);
        for (const int rows : {1, 2, 8}) {
            const product first = with_blocks(type, how, rows, 700, 140);
            std::memcpy(first.src.begin(), all.src.begin(), first.src.size_bytes());
            first.run(in_turn(both_forms), in_turn(varied_streams()));
            CHECK(std::memcmp(first.dst.begin(), all.dst.begin(), first.dst.size_bytes()) == 0);
        }
    });
}

TEST_CASE("packed blocks unpack to their own bytes, whatever those are, and take at most a tenth more room") {
    for (const data_type type : block_types) {
        const product problem = with_blocks(type, modes[0], 1, 1280, 515);
        problem.weights.fill_random_bits(1);
        const packed_weights packed =
            matmul{tested_engine(), problem.describe()}.pack_weights(in_turn(varied_streams()), problem.weights.view());
        const host_tensor restored = poisoned(problem.weights.arrangement());
        packed.unpack(in_turn(varied_streams()), restored.view());
        CHECK(restored.same_bytes(problem.weights));
        CHECK(static_cast<double>(packed.size_bytes()) <= 1.1 * static_cast<double>(restored.size_bytes()));
    }
}

TEST_SUITE_END();
} // namespace primlet::test
