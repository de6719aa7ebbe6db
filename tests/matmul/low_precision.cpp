// Every recipe keeps what f32 has: any shape and layout, batches, post-ops and the same bits.
#include "matmul/recipes.hpp"

#include <cmath>
#include <cstring>

namespace primlet::test {
namespace {

/// Calls test(recipe), with the recipe's number in any failure. The emulator has time for fewer.
void for_each_recipe(const std::function<void(const recipe&)>& test) {
    for (const recipe& each : all_recipes()) {
        INFO(each.name());
        if (each.suits_tested_engine() && (!is_emulated() || runs_next_case()))
            test(each);
    }
}

/// The last `rows` rows of a matrix. A scalar, or a row that is broadcast, stays whole.
const_view last_rows(const const_view& matrix, std::int64_t rows) {
    if (!matrix || matrix.shape().size() < 2 || matrix.shape()[0] == 1)
        return matrix;
    const std::int64_t skipped_bits = (matrix.shape()[0] - rows) * matrix.strides()[0] * bits_of(matrix.type());
    return {static_cast<const std::byte*>(matrix.data()) + skipped_bits / 8,
            {matrix.type(), {rows, matrix.shape()[1]}},
            matrix.strides()};
}

} // namespace

TEST_SUITE_BEGIN("low_precision");

TEST_CASE("every tile height and width") {
    for_each_recipe([](const recipe& each) {
        for (const int m : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 16, 17, 31, 32, 33, 47, 48, 70})
            for (int n = 1 + static_cast<int>(next_turn(16)); n < 300; n += n < 70 ? 16 : 67)
                if (runs_next_case())
                    each.make(m, in_turn(std::array{9, 9, 64}), n).with_bias({f32, {n}}).check(in_turn(both_forms));
    });
}

TEST_CASE("every depth") {
    for_each_recipe([](const recipe& each) {
        for (std::int64_t k = 0; k <= 200; k += k < 70 || each.weights.group == 1 ? 1 : 13)
            if (runs_next_case())
                each.make(in_turn(std::array{1, 3, 10, 18, 21}), k, in_turn(std::array{1, 16, 35}))
                    .check(in_turn(both_forms));
    });
}

TEST_CASE("a short K under many columns") {
    for_each_recipe([](const recipe& each) {
        for (const auto& [m, k, n] :
             {std::array{1, 7, 2999}, {2, 33, 1000}, {5, 128, 777}, {53, 3, 4500}, {250, 20, 330}, {40, 250, 1100}})
            for (const weights_form form : both_forms)
                if (runs_next_case())
                    each.make(m, k, n).with_bias({f32, {n}}).check(form, in_turn(varied_streams()));
    });
}

TEST_CASE("a few rows under wide weights that are not packed") {
    for_each_recipe([](const recipe& each) {
        for (const auto& [m, k, n] :
             {std::array{1, 701, 256}, {5, 1030, 2100}, {12, 70, 1111}, {2, 3, 4500}, {33, 385, 303}, {64, 600, 530}})
            if (runs_next_case())
                each.make(m, k, n).with_bias({f32, {n}}).check(weights_form::plain, in_turn(varied_streams()));
    });
}

TEST_CASE("a few rows under short rows of weights that are not packed, and that L2 does not hold" *
          doctest::test_suite("slow")) {
    for_each_recipe([](const recipe& each) {
        for (const auto& [m, k, n] : {std::array{1, 32001, 70}, {4, 23003, 199}})
            if (runs_next_case())
                each.make(m, k, n).check(weights_form::plain, in_turn(varied_streams()));
    });
}

TEST_CASE("many rows under few columns") {
    for_each_recipe([](const recipe& each) {
        for (const auto& [m, k, n] : {std::array{700, 333, 50},
                                      {130, 1021, 33},
                                      {2100, 1088, 17},
                                      {75, 63, 64},
                                      {13, 1, 8},
                                      {400, 1, 5},
                                      {301, 6, 16}})
            if (runs_next_case())
                each.make(m, k, n).with_bias({f32, {n}}).check(in_turn(both_forms), in_turn(varied_streams()));
    });
}

TEST_CASE("depths on both sides of each cut of K") {
    for_each_recipe([](const recipe& each) {
        for (const int k : {511, 1025, 2049, 4097, 6200, 16384, 16385, 32769})
            for (const auto& [m, n] : {std::pair{1, 130}, {9, 3}, {35, 40}})
                if (runs_next_case())
                    each.make(m, k, n).with_bias({f32, {n}}).check(in_turn(both_forms));
    });
}

TEST_CASE("rows of src that end within a word, with gaps or transposed, and a last piece of under one word") {
    for_each_recipe([](const recipe& each) {
        for (const int wanted : {1, 2, 3, 5, 6, 7, 67, 16385, 16387}) {
            const std::int64_t k = wanted;
            for (const dims& strides : {dims{k + 6, 1}, dims{1, 15}})
                if (runs_next_case())
                    each.make({each.src.type, {15, k}, strides}, {each.weights.type, {k, 139}},
                              {each.dst.type, {15, 139}})
                        .check(in_turn(both_forms));
        }
    });
}

TEST_CASE("a long K under a small dst, which tasks share, in a batch and with post-ops") {
    for_each_recipe([](const recipe& each) {
        for (const auto& [m, n] : {std::pair{1, 2}, {5, 100}, {37, 20}}) {
            if (!runs_next_case())
                continue;
            const std::int64_t k = 9001;
            product problem =
                each.make({each.src.type, {2, m, k}}, {each.weights.type, {2, k, n}}, {each.dst.type, {2, m, n}});
            problem.with_bias({f32, {n}}).then(sum(0.5F)).then(mul, {f32, {m, n}});
            problem.check(in_turn(both_forms), varied_streams().back());
        }
    });
}

TEST_CASE("random problems in any layout, with batches and post-ops, in scratch of exactly the bound") {
    oracle::random_bits random{1};
    const bool on_cpu = tested_engine_name == "cpu";
    const auto size = [&](double most) { return static_cast<std::int64_t>(std::pow(most, random.unit())); };
    const auto pick = [&](data_type type, const dims& shape, bool is_input) {
        const std::vector<layout> all = every_layout(type, shape, is_input);
        return all[random.below(3) == 0 ? 0 : random.below(std::ssize(all))];
    };
    for_each_recipe([&](const recipe& each) {
        for (int round = 0; round < 40; ++round) {
            const std::int64_t batch = random.below(2) == 0 ? 1 : 3;
            const std::int64_t m = size(900);
            const std::int64_t k = size(3000);
            const std::int64_t n = size(round == 0 ? 9000 : 900);
            if (batch * (m + 30) * k * n > (is_emulated() ? 6'000'000 : 60'000'000) || !runs_next_case())
                continue;
            const layout src = pick(each.src.type, {batch, m, k}, true);
            const dims weights_shape = random.below(2) == 0 ? dims{k, n} : dims{batch, k, n};
            layout weights = pick(each.weights.type, weights_shape, true);
            // If both repeated along K, a sum would add one product K times. The bound is for random ones.
            const auto repeats = [](const layout& own, int from_end) {
                return !own.strides.empty() && own.strides[own.strides.size() - from_end] == 0;
            };
            if (repeats(src, 1) && repeats(weights, 2))
                weights = {each.weights.type, weights_shape};
            product problem = each.make(src, weights, pick(each.dst.type, {batch, m, n}, false));
            if (random.below(2) == 0)
                problem.with_bias(pick(in_turn(std::array{f32, bf16, on_cpu ? s32 : f16}),
                                       in_turn(std::array{dims{n}, dims{m, 1}}), true));
            if (random.below(3) == 0)
                problem.then(in_turn(std::array{relu(), gelu_erf(), sum(0.5F)}));
            if (random.below(3) == 0)
                problem.then(in_turn(std::array{add, mul}),
                             pick(in_turn(std::array{f32, bf16, on_cpu ? s8 : f16}), {m, n}, true));
            stream& on = in_turn(varied_streams());
            check_in_least_scratch(problem, in_turn(both_forms), on);
        }
    });
}

TEST_CASE("the bits depend on neither the threads, the grid nor the form of the weights on a CPU") {
    for_each_recipe([](const recipe& each) {
        for (const auto& [m, k, n] : {std::array{150, 300, 200}, {40, 5000, 70}, {3, 17000, 40}}) {
            if (!runs_next_case())
                continue;
            product problem = each.make(m, k, n);
            problem.with_bias({f32, {n}}).check(weights_form::packed);
            const host_tensor expected = problem.dst.clone();
            for (stream& on : varied_streams()) {
                problem.grid = in_turn(std::array<thread_grid, 4>{{{}, {}, {1, 3}, {4, 2}}});
                problem.run(in_turn(both_forms), on);
                CHECK(problem.dst.same_bytes(expected));
            }
        }
    });
}

TEST_CASE("a row does not depend on how many others there are on a CPU") {
    for_each_recipe([](const recipe& each) {
        for (const auto& [k, n] : {std::pair{100, 300}, {256, 150}, {4500, 70}}) {
            if (!runs_next_case())
                continue;
            product problem = each.make(70, k, n);
            if (problem.src_values.zero_points) // A view cannot start in the middle of a byte.
                problem.src_values.add_zero_points({s8, problem.src_values.zero_points->desc().shape()});
            problem.with_bias({f32, {n}}).run(weights_form::packed);
            matmul::desc any_rows = problem.describe();
            for (tensor_desc* tensor :
                 {&any_rows.src, &any_rows.src_quantization.scales, &any_rows.src_quantization.zero_points})
                if (*tensor && tensor->shape().size() == 2)
                    *tensor = {tensor->type(), {dynamic, tensor->shape()[1]}};
            const matmul primitive{tested_engine(), any_rows};
            const packed_weights packed = primitive.pack_weights(default_stream(), problem.weights.view());
            for (const int rows : {1, 2, 3, 4, 6, 7, 8, 9, 16, 17, 32, 33}) {
                const host_tensor part = guarded({each.dst.type, {rows, n}});
                matmul::args args = problem.arguments();
                for (const_view* tensor :
                     {&args.src, &args.src_quantization.scales, &args.src_quantization.zero_points})
                    *tensor = last_rows(*tensor, rows);
                args.weights = packed;
                args.dst = part.view();
                primitive.execute(default_stream(), args);
                CHECK(std::memcmp(part.begin(), last_rows(problem.dst.view(), rows).data(), part.size_bytes()) == 0);
            }
        }
    });
}

TEST_CASE("NaN and infinity in src reach their own row, and no other") {
    for_each_recipe([](const recipe& each) {
        if (bits_of(each.src.type) < 16 || bits_of(each.dst.type) < 16)
            return;
        for (const float special : {nan, each.weights.offsets == spread::none ? infinity : nan})
            for (const int m : {3, 35}) {
                const product problem = each.make(m, 35, 40);
                const std::int64_t k = 35;
                set_element(problem.src, in_turn(std::array{k - 1, k, k + 17}), special);
                problem.check(in_turn(both_forms));
            }
    });
}

TEST_CASE("a huge src under tiny scales stays finite") {
    const recipe in_groups{{f32}, {s8, spread::per_group, spread::none, 32}, {f32}, 32};
    for (const int m : {1, 40}) {
        product problem = in_groups.make(m, 64, 20);
        problem.src.fill_uniform(1, 1e36, 2e36);
        problem.weights.fill_uniform(2, 100, 127);
        problem.weights_values.scales = uniform({f32, {2, 20}}, 3, 1e-6, 2e-6);
        problem.check(weights_form::packed);
    }
}

TEST_CASE("packed weights stay compressed, and scratch is at most 4 MiB a thread on a CPU") {
    for_each_recipe([](const recipe& each) {
        const product problem = each.make(1, 513, 513);
        const matmul primitive{tested_engine(), problem.describe()};
        const std::size_t bytes = primitive.pack_weights(default_stream(), problem.weights.view()).size_bytes();
        CHECK(static_cast<double>(bytes) <= 1.05 * static_cast<double>(problem.weights.size_bytes()));

        matmul::desc huge = problem.describe();
        const std::int64_t k = 30'000;
        huge.src = {each.src.type, {1'000'000, k}};
        huge.weights = {each.weights.type, {k, 100'000}};
        for (quantization* side : {&huge.src_quantization, &huge.weights_quantization, &huge.dst_quantization})
            for (tensor_desc* values : {&side->scales, &side->zero_points, &side->offsets})
                if (*values && !values->shape().empty())
                    *values = {values->type(),
                               {values->shape()[0] == 1 ? 1 : dynamic, values->shape()[1] == 1 ? 1 : dynamic}};
        CHECK(matmul::primitive_desc{tested_engine(), huge}.scratch_size(1) <= 4 << 20);
    });
}

TEST_CASE("the implementation names the best instructions that the engine has on a CPU") {
    const auto name_for = [](data_type src, data_type weights) {
        return matmul::primitive_desc{tested_engine(), {.src = {src, {64, 64}}, .weights = {weights, {64, 64}}}}
            .implementation();
    };
    const std::string isa = tested_engine().isa();
    CHECK(name_for(u8, s8).starts_with("gemm_int8:"));
    CHECK(name_for(f32, s4).starts_with("gemm_f32:"));
    CHECK((name_for(bf16, bf16) == "gemm_bf16:amx") == (isa == "avx512_amx"));
    CHECK((name_for(u8, s8) == "gemm_int8:amx") == (isa == "avx512_amx"));
    CHECK((name_for(u8, s8) == "gemm_int8:avx2_vnni") == (isa == "avx2_vnni"));
    CHECK((name_for(u8, s8) == "gemm_int8:neon_dotprod") == (isa == "neon_dotprod"));
    CHECK((name_for(u8, s8) == "gemm_int8:neon_i8mm") == (isa == "neon_i8mm" || isa == "neon_bf16"));
    CHECK((name_for(bf16, bf16) == "gemm_bf16:neon_bf16") == (isa == "neon_bf16"));
}

TEST_SUITE_END();
} // namespace primlet::test
