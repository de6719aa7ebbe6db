#include "cases.hpp"

#include <cmath>

namespace primlet::test {
namespace {

constexpr std::array modes{math_mode::relaxed, math_mode::tf32, math_mode::bf16};

/// Of the query, the key, the value and dst. Over a cache in bf16, even `relaxed` uses AMX.
using four_types = std::array<data_type, 4>;
constexpr four_types all_f32{f32, f32, f32, f32};
constexpr four_types bf16_cache{f32, bf16, bf16, f32};

std::vector<double> values_of(const host_tensor& tensor) {
    std::vector<double> values(oracle::element_count(tensor.desc().shape()));
    const oracle::element_reader elements{tensor.view()};
    for (std::int64_t index = 0; index < std::ssize(values); ++index)
        values[index] = elements[index];
    return values;
}

void multiply(const host_tensor& tensor, double factor) {
    for (std::int64_t index = 0; const double value : values_of(tensor))
        set_element(tensor, index++, value * factor);
}

std::vector<double> result_of(const attention_case& problem, const attention::desc& how) {
    problem.dst.poison();
    run_attention(how, problem.args);
    return values_of(problem.dst);
}

/// Against `strict`, whose own error is far smaller than any bound here.
double relative_error(const attention_case& problem, attention::desc how) {
    const std::vector<double> actual = result_of(problem, how);
    how.math = math_mode::strict;
    const std::vector<double> expected = result_of(problem, how);
    double errors = 0;
    double norm = 0;
    for (std::size_t index = 0; index < actual.size(); ++index) {
        errors += std::pow(actual[index] - expected[index], 2);
        norm += std::pow(expected[index], 2);
    }
    return std::sqrt(errors / norm);
}

/// In `bf16`, four operands are rounded.
double bound_of(math_mode mode) { return mode == math_mode::relaxed ? 3e-6 : mode == math_mode::tf32 ? 2e-5 : 0x1p-7; }

bool has_amx() { return tested_engine().isa() == "avx512_amx"; }

} // namespace

TEST_SUITE_BEGIN("attention");

TEST_CASE("every math mode on every mix of types") {
    for (const math_mode mode : modes)
        for (const data_type query : f32_types)
            for (const data_type key : f32_types)
                for (const data_type value : f32_types)
                    attention_case{{.group = 2, .queries = 21, .keys = 133, .size = 35, .value_size = 41},
                                   {query, key, value, next_turn(2) == 0 ? f32 : value}}
                        .check({.math = mode});
}

TEST_CASE("math modes at any size, length, layout and mask") {
    int index = 0;
    for (const int queries : {2, 7, 16, 17, 33, 70})
        for (const int keys : {0, 1, 2, 31, 33, 127, 128, 129, 300})
            for (const math_mode mode : modes) {
                ++index;
                if (!runs_next_case())
                    continue;
                attention_case problem{{2, 1, 1 + index % 2, queries, keys, index * 7 % 101, 1 + index * 11 % 83},
                                       index % 7 == 0 ? attention_case::any_bf16_layout : attention_case::any_layout};
                const data_type type = next_turn(2) == 0 ? boolean : f32;
                const host_tensor mask = guarded({type, {index % 5 < 2 ? queries : 1, keys}});
                type == boolean ? mask.fill_mask(4, 0.6, true) : mask.fill_uniform(4, -5, 5);
                problem.args.mask = index % 5 < 3 ? mask.view() : const_view{};
                problem.check({.causal = causal_masks[index / 3 % 3],
                               .scale = in_turn(std::array<std::optional<double>, 4>{std::nullopt, -0.25, 0.0, 0.1}),
                               .math = mode});
            }
}

TEST_CASE("each math mode meets its error on random data, and only AMX leaves strict") {
    for (const math_mode mode : modes)
        for (const four_types& types : {all_f32, bf16_cache, {f32, f16, f16, f32}, {bf16, bf16, bf16, f32}}) {
            const attention_case problem{{.queries = 40, .keys = 600, .size = 64}, types};
            const double error = relative_error(problem, {.math = mode});
            INFO("math ", static_cast<int>(mode), ", key ", summary(problem.args.key));
            CHECK(error <= (has_amx() ? bound_of(mode) : 0));
            if (has_amx() && (mode != math_mode::relaxed || types[1] == bf16))
                CHECK(error > bound_of(mode) / 100);
        }
}

TEST_CASE("a few queries give strict's bits in any math mode") {
    for (const math_mode mode : modes)
        for (const auto& [group, queries] : {std::pair{1, 16}, {4, 4}, {5, 3}, {40, 1}})
            CHECK(relative_error(attention_case{{.group = group, .queries = queries, .keys = 200}}, {.math = mode}) ==
                  0);
}

TEST_CASE("math modes keep their errors on tiny and huge operands") {
    struct factors {
        double query, key, value, scale;
    };
    for (const factors& each : {factors{1e-38, 1e38, 1, 0.2},
                                {1e38, 1e-38, 1, 0.2},
                                {1e25, 1e-40, 1, 2e14},
                                {1e-40, 1e18, 1, 2e21},
                                {1e-35, 1e18, 1, 2e16},
                                {1e8, 1e8, 1, 2e-17},
                                {1e14, 1e14, 1, 2e-29},
                                {1, 1, 1e-37, 0.2},
                                {1, 1, 1e-38, 0.2},
                                {1, 1, 1e18, 0.2},
                                {1, 1, 1e22, 0.2},
                                {1, 1, 1e38, 0.2}})
        for (const math_mode mode : modes) {
            const attention_case problem{{.queries = 17, .keys = 140}, mode == modes[0] ? bf16_cache : all_f32};
            multiply(problem.query, each.query);
            multiply(problem.key, each.key);
            multiply(problem.value, each.value);
            INFO(each.query, ' ', each.key, ' ', each.value, ", math ", static_cast<int>(mode));
            // Results that are subnormal have few bits in any mode.
            const double rounding = 0x1p-144 / each.value;
            CHECK(relative_error(problem, {.scale = each.scale, .math = mode}) <= bound_of(mode) + rounding);
        }
}

TEST_CASE("math modes take queries and columns of values that each have their own magnitude") {
    for (const math_mode mode : modes) {
        const attention_case problem{{.queries = 20, .keys = 140, .size = 19}, mode == modes[0] ? bf16_cache : all_f32};
        for (std::int64_t index = 0; const double value : values_of(problem.value)) {
            set_element(problem.value, index, value * std::pow(1e3, index % 19 - 12));
            ++index;
        }
        for (int index = 0; index < 20 * 19; ++index)
            floats(problem.query)[index] *= std::ldexp(1.0F, -7 * (index / 19));
        problem.check({.math = mode});
    }
}

TEST_CASE("NaN and infinity land where strict puts them, in any math mode") {
    const auto kind_of = [](double x) { return std::isnan(x) ? 1 : std::isinf(x) ? x : 0; };
    for (const math_mode mode : modes)
        for (const float special : {nan, infinity, -infinity, 3e38F})
            for (const auto tensor : {&attention_case::query, &attention_case::key, &attention_case::value}) {
                const attention_case problem{
                    {.queries = 20, .keys = 140},
                    in_turn(std::array{all_f32, bf16_cache, four_types{bf16, bf16, bf16, bf16}})};
                set_element(problem.*tensor, (tensor == &attention_case::query ? 9 : 130) * 16 + 3, special);
                const causal_mask causal = next_turn(2) == 0 ? causal_mask::none : causal_mask::bottom_right;
                CHECK(std::ranges::equal(result_of(problem, {.causal = causal, .math = mode}),
                                         result_of(problem, {.causal = causal}), {}, kind_of, kind_of));
            }
}

TEST_CASE("the largest f16 stays finite in any math mode") {
    const attention_case problem{{.queries = 20, .keys = 40}, {f16, f16, f16, f16}};
    problem.value.fill_uniform(1, 65504, 65504);
    for (const math_mode mode : modes)
        CHECK(result_of(problem, {.math = mode}) == std::vector<double>(320, 65504));
}

TEST_CASE("hidden keys and values change no bit in any math mode, however large") {
    constexpr int keys = 200;
    for (const math_mode mode : modes)
        for (const double hiding : {0.0, -double{infinity}, -10'000.0}) {
            attention_case problem{{.queries = 40, .keys = keys}, mode == modes[0] ? bf16_cache : all_f32};
            const host_tensor mask = guarded({hiding == 0 ? u8 : f32, {keys}});
            for (int key = 0; key < keys; ++key)
                set_element(mask, key, key % 3 == 0 ? hiding : 1);
            problem.args.mask = mask.view();
            const auto result_with = [&](float hidden) {
                for (int key = 0; key < keys; key += 3)
                    for (const host_tensor& each : {problem.key, problem.value})
                        set_element(each, key * 16 + key % 16, hidden);
                return result_of(problem, {.math = mode});
            };
            const std::vector<double> expected = result_with(0);
            for (const float hidden : {nan, -infinity, 1e38F, -1e25F, 1e19F})
                if (hiding != -10'000 || !std::isfinite(hidden))
                    CHECK(result_with(hidden) == expected);
        }
}

TEST_CASE("a huge value still counts under a finite bias, in any math mode") {
    attention_case problem{{.queries = 20, .keys = 40}, bf16_cache};
    const host_tensor mask = uniform({f32, {40}}, 0, -1000, -1000);
    problem.args.mask = mask.view();
    set_element(problem.value, 5, 1e38);
    for (const math_mode mode : modes)
        problem.check({.math = mode});
}

TEST_CASE("in any math mode, a sequence has the same bits alone and on any threads") {
    const std::vector<std::int32_t> query_lengths{150, 9, 40};
    const std::vector<std::int32_t> key_lengths{150, 131, 77};
    for (const math_mode mode : modes) {
        const attention::desc how{.causal = causal_mask::bottom_right, .math = mode};
        attention_case padded{{3, 1, 2, 150, 150, 32}, mode == modes[0] ? bf16_cache : all_f32};
        // Only the last queries of the first sequence see these.
        set_element(padded.value, 145 * 32, 1e20);
        set_element(padded.key, 148 * 32, 1e30);
        padded.args.query_lengths = view(query_lengths, {3});
        padded.args.key_lengths = view(key_lengths, {3});
        run_attention(how, padded.args);
        const host_tensor expected = padded.dst.clone();
        for (stream& on : varied_streams()) {
            run_attention(how, padded.args, on);
            CHECK(padded.dst.same_bytes(expected));
        }
        for (int sequence = 0; sequence < 3; ++sequence) {
            const auto own = [&](const host_tensor& tensor, const std::vector<std::int32_t>& lengths) {
                return slice(slice(tensor.view(), 0, sequence, 1), 2, 0, lengths[sequence]);
            };
            const host_tensor alone = poisoned({f32, {1, 2, query_lengths[sequence], 32}});
            run_attention(how, {own(padded.query, query_lengths), own(padded.key, key_lengths),
                                own(padded.value, key_lengths), alone.view()});
            CHECK(same_values(alone.view(), own(expected, query_lengths)));
        }
    }
}

TEST_CASE("scratch stays small in any math mode, on a CPU") {
    const auto bytes = [](math_mode mode, data_type cache) {
        const auto of = [](data_type type, std::int64_t length) { return tensor_desc{type, {4, 8, length, 64}}; };
        const attention::primitive_desc described{
            tested_engine(),
            {.query = of(f32, dynamic), .key = of(cache, dynamic), .value = of(cache, dynamic), .math = mode}};
        return described.scratch_size(2, {of(f32, 2048), of(cache, 2048), of(cache, 2048)});
    };
    // Three terms take half as much room again as an f32.
    for (const math_mode mode : modes)
        for (const data_type cache : f32_types)
            CHECK(bytes(mode, cache) < (mode == math_mode::relaxed ? 3 << 19 : 1 << 20));
}

TEST_SUITE_END();
} // namespace primlet::test
