// The math modes keep their error bounds, their bits, and strict's range and special values.
#include "oracle/math_modes.hpp"
#include "matmul/recipes.hpp"
#include "oracle/formats.hpp"

#include <cmath>
#include <cstring>

namespace primlet::test {
namespace {

constexpr std::array all_modes{math_mode::strict, math_mode::relaxed, math_mode::tf32, math_mode::bf16};
constexpr double most_f32 = std::numeric_limits<float>::max();

/// Calls test(recipe) for each pair of types that the bf16 units may multiply in each mode. dst is f32.
void for_each_pair(const std::function<void(const recipe&)>& test) {
    for (const data_type src : {f32, f16, bf16, f8_e4m3})
        for (const data_type weights : {f32, bf16, f16, f8_e5m2, s8, u8, s4, u4})
            for (const math_mode math : all_modes) {
                const bool is_in_strict_too = src == bf16 && oracle::is_integer(weights);
                if ((math == math_mode::strict && !is_in_strict_too) || (src == bf16 && weights == bf16))
                    continue;
                INFO(name_of(src), " x ", name_of(weights), " in mode ", static_cast<int>(math));
                test({.src = {src}, .weights = {weights}, .dst = {f32}, .math = math});
            }
}

std::string implementation_of(const product& problem) {
    return matmul::primitive_desc{tested_engine(), problem.describe()}.implementation();
}

bool uses_bf16_units(const product& problem) { return implementation_of(problem).starts_with("gemm_bf16"); }

/// The elements of a dense matrix become change(value, row, column).
void rewrite(const host_tensor& matrix, const std::function<double(double, std::int64_t, std::int64_t)>& change) {
    const oracle::element_reader values{matrix.view()};
    const dims shape = matrix.desc().shape();
    for (std::int64_t place = 0; place < shape[0] * shape[1]; ++place)
        set_element(matrix, place, change(values[place], place / shape[1], place % shape[1]));
}

/// The power of two that lies this share of the way from a float type's least value to its largest.
double power_within(data_type type, double share) {
    const int lowest = std::ilogb(oracle::ulp(type, 0));
    const int highest = std::ilogb(oracle::largest_finite(type));
    return std::ldexp(1, static_cast<int>(std::lround(std::lerp(lowest, highest, share))));
}

host_tensor converted(const host_tensor& matrix, data_type type) {
    const host_tensor copy{{type, matrix.desc().shape()}};
    const oracle::element_reader values{matrix.view()};
    for (std::int64_t place = 0; place < oracle::element_count(matrix.desc().shape()); ++place)
        set_element(copy, place, values[place]);
    return copy;
}

/// What strict makes of the same values in an f32 src, which is never on the bf16 units.
host_tensor strict_result(product problem) {
    problem.math = math_mode::strict;
    problem.src = converted(problem.src, f32);
    problem.dst = host_tensor{problem.dst.arrangement()};
    problem.run(weights_form::packed);
    return problem.dst;
}

/// Of a dst for a bare product, on the elements that the oracle samples.
double error_of(const product& problem, const host_tensor& dst) {
    oracle::take_measured_error();
    check_matches(oracle::check_matmul(
        {.src = {problem.src.view()}, .weights = {problem.weights.view()}, .math = problem.math}, {dst.view()}, 2e6));
    return oracle::take_measured_error().relative;
}

/// What strict makes of inputs that were rounded to bf16.
host_tensor rounded_result(product problem) {
    problem.src = converted(problem.src, bf16);
    problem.weights = converted(problem.weights, bf16);
    return strict_result(problem);
}

/// Whether one element of a bare product is within the mode's bound. Unlike the oracle's, it lets each term underflow.
bool is_within_bound(const product& problem, std::int64_t row, std::int64_t column) {
    const oracle::element_reader src{problem.src.view()};
    const oracle::element_reader weights{problem.weights.view()};
    const std::int64_t k = problem.weights.desc().shape()[0];
    const std::int64_t n = problem.weights.desc().shape()[1];
    double exact = 0;
    double magnitude = 0;
    for (std::int64_t step = 0; step < k; ++step) {
        exact += src[row * k + step] * weights[step * n + column];
        magnitude += std::abs(src[row * k + step] * weights[step * n + column]);
    }
    const double relative =
        (8 + 2 * std::sqrt(k)) * oracle::epsilon +
        oracle::splitting_error(problem.math, problem.src.desc().type(), problem.weights.desc().type());
    return std::abs(floats(problem.dst)[row * n + column] - exact) <= relative * magnitude + std::ldexp(k, -149);
}

/// For dense matrices. NaN and each infinity are where strict puts them, and any other result is finite.
void check_against_strict(const product& problem) {
    const host_tensor expected = strict_result(problem);
    const std::int64_t n = expected.desc().shape()[1];
    const weights_form form = in_turn(both_forms);
    problem.run(form, in_turn(varied_streams()));
    for (std::int64_t place = 0; place < expected.desc().shape()[0] * n; ++place) {
        const float wanted = floats(expected)[place];
        const float got = floats(problem.dst)[place];
        const bool agrees = std::isnan(wanted)         ? std::isnan(got)
                            : std::isinf(wanted)       ? got == wanted
                            : problem.post_ops.empty() ? is_within_bound(problem, place / n, place % n)
                                                       : std::isfinite(got);
        if (!agrees) {
            FAIL_CHECK("dst at [", place / n, ", ", place % n, "] is ", got, ", and strict's is ", wanted, ", packed ",
                       form == weights_form::packed);
            return;
        }
    }
}

/// Some rows of dst, from a primitive that knows of no others.
host_tensor rows_alone(const product& problem, std::int64_t first, std::int64_t count, weights_form form,
                       stream& on = default_stream()) {
    const host_tensor part = poisoned({f32, {count, problem.dst.desc().shape()[1]}});
    matmul::desc desc = problem.describe();
    matmul::args args = problem.arguments();
    args.src = slice(args.src, 0, first, count);
    args.dst = part.view();
    desc.src = args.src.desc();
    const matmul primitive{tested_engine(), desc};
    packed_weights packed;
    if (form == weights_form::packed)
        args.weights = packed = primitive.pack_weights(default_stream(), problem.weights.view());
    primitive.execute(on, args);
    return part;
}

bool is_amd() {
#ifdef __x86_64__
    return static_cast<bool>(__builtin_cpu_is("amd"));
#else
    return false;
#endif
}

} // namespace

TEST_SUITE_BEGIN("low_precision");

TEST_CASE("math modes: every pair of types, with any quantisation and ragged sizes") {
    using enum spread;
    const std::vector<std::array<int, 3>> shapes{{1, 545, 33}, {2, 32, 32},   {7, 33, 130},  {16, 1100, 47},
                                                 {17, 63, 64}, {33, 200, 97}, {70, 129, 49}, {5, 577, 260}};
    for_each_pair([&](recipe each) {
        const bool is_integer = oracle::is_integer(each.weights.type);
        for (const int group : {-1, 0, 1, 16, 32, 96, 128, 512, 21}) {
            if ((group > 1 && each.weights.type == f32) || !runs_next_case())
                continue;
            each.weights.group = std::max(group, 1);
            each.weights.scales = group < 0 ? none : group == 0 ? one : group == 1 ? per_line : per_group;
            each.weights.zero_points = is_integer ? in_turn(std::array{none, one, each.weights.scales}) : none;
            each.src.scales = in_turn(std::array{none, none, one, per_line});
            each.dst.type = in_turn(std::array{f32, f32, f32, bf16});
            const auto [m, k, n] = in_turn(shapes);
            product problem = each.make(m, k, n);
            if (auto& zero_points = problem.weights_values.zero_points; zero_points && next_turn(3) == 0) {
                problem.weights_values.add_zero_points({s32, zero_points->desc().shape()});
                const double farthest = in_turn(std::array{300, 70'000, 9'000'000});
                zero_points->fill_uniform(1, -farthest, farthest);
            }
            INFO("groups of ", group);
            problem.check(in_turn(both_forms), in_turn(varied_streams()));
        }
    });
}

TEST_CASE("math modes: empty, narrow and very long products") {
    for_each_pair([](const recipe& each) {
        for (const auto& shapes : {std::array<std::array<int, 3>, 3>{{{3, 0, 40}, {40, 1, 40}, {9, 31, 33}}},
                                   std::array<std::array<int, 3>, 3>{{{20, 100, 1}, {35, 64, 31}, {0, 64, 64}}},
                                   std::array<std::array<int, 3>, 3>{{{1, 16'385, 33}, {2, 9001, 64}, {17, 4097, 32}}}})
            if (const auto [m, k, n] = in_turn(shapes); runs_next_case())
                each.make(m, k, n).with_bias({f32, {n}}).check(in_turn(both_forms), in_turn(varied_streams()));
    });
}

TEST_CASE("math modes: any layout, batches that broadcast and post-ops, in scratch of exactly the bound") {
    for_each_pair([](const recipe& each) {
        for (const auto& [src_batch, weights_batch] : {std::pair{3, 3}, {1, 3}, {3, 1}}) {
            if (!runs_next_case())
                continue;
            const auto [m, k, n] =
                in_turn(std::array<std::array<int, 3>, 3>{{{4, 70, 50}, {19, 97, 35}, {45, 40, 66}}});
            product problem = each.make(in_turn(every_layout(each.src.type, {src_batch, m, k}, true)),
                                        in_turn(every_layout(each.weights.type, {weights_batch, k, n}, true)),
                                        in_turn(every_layout(f32, {3, m, n}, false)));
            problem.with_bias({f32, {n}})
                .then(in_turn(std::array{relu(), gelu_erf(), sum(0.5F)}))
                .then(mul, {bf16, {m, n}});
            stream& on = in_turn(varied_streams());
            check_in_least_scratch(problem, in_turn(both_forms), on);
        }
    });
}

TEST_CASE("math modes: the relative error on random data") {
    for_each_pair([](const recipe& each) {
        if (each.src.type != f32 && !runs_next_case())
            return;
        const product problem = each.make(20, in_turn(std::array{64, 768, 3072}), 48);
        problem.run(weights_form::packed);
        const double error = error_of(problem, problem.dst);
        if (each.math == math_mode::bf16)
            CHECK(error <= 1.01 * error_of(problem, rounded_result(problem)) + 3e-6);
        else
            CHECK(error <= (each.math == math_mode::tf32 ? 2e-5 : 3e-6));
        if (each.src.type == f32 && uses_bf16_units(problem)) { // The name is not all that has changed.
            CHECK_FALSE(problem.dst.same_bytes(strict_result(problem)));
            CHECK((error > 1e-4) == (each.math == math_mode::bf16));
        }
    });
}

TEST_CASE("math modes: the bf16 units are used wherever they are faster") {
    const std::string units = implementation_of(recipe{{bf16}, {bf16}, {f32}}.make(64, 64, 64));
    for_each_pair([&](const recipe& each) {
        const int products = std::max(oracle::bf16_products(each.math, each.src.type, each.weights.type), 1);
        const std::string name = implementation_of(each.make(64, 64, 64));
        const std::string on_amx = products == 1 ? "gemm_bf16:amx" : "gemm_bf16x" + std::to_string(products) + ":amx";
        if (units == "gemm_bf16:amx") // More than three products need not beat FMA.
            CHECK((name == on_amx || (products > 3 && name.starts_with("gemm_f32:"))));
        else if (units == "gemm_bf16:avx512_bf16" && products == 1 && is_amd())
            CHECK(name == units);
        else
            CHECK(name.starts_with("gemm_f32:"));
        CHECK_FALSE(uses_bf16_units(each.make(64, 31, 64)));
        CHECK_FALSE(uses_bf16_units(each.make(64, 64, 31)));
    });
    CHECK_FALSE(uses_bf16_units(product{64, 64, 64}));
}

TEST_CASE("math modes: a row's bits depend on neither the other rows, the threads nor the form of the weights") {
    for_each_pair([](recipe each) {
        if (!runs_next_case())
            return;
        if (oracle::is_integer(each.weights.type))
            each.weights =
                in_turn(std::array<quantized_type, 2>{{{each.weights.type, spread::per_line},
                                                       {each.weights.type, spread::per_group, spread::per_group, 64}}});
        const auto [k, n] = in_turn(std::array<std::array<int, 2>, 3>{{{100, 150}, {700, 70}, {4500, 33}}});
        const int m = 50;
        product problem = each.make(m, k, n);
        problem.with_bias({f32, {n}}).run(weights_form::packed);
        const host_tensor clean = problem.dst.clone();
        const auto has_bits_of = [&](const host_tensor& whole, const float* rows, std::int64_t first,
                                     std::int64_t count) {
            return std::memcmp(rows, floats(whole) + first * n, count * n * sizeof(float)) == 0;
        };

        // These rows may be computed again in another way, which must not reach their neighbours.
        set_element(problem.src, std::int64_t{40} * k + 5, nan);
        set_element(problem.src, std::int64_t{41} * k - 1 + k, oracle::largest_finite(each.src.type) / 4096);
        problem.run(weights_form::packed);
        CHECK(has_bits_of(clean, floats(problem.dst), 0, 40));
        CHECK(has_bits_of(clean, floats(problem.dst) + std::int64_t{42} * n, 42, m - 42));
        std::copy_n(floats(problem.dst) + std::int64_t{41} * n, n, floats(clean) + std::int64_t{41} * n);

        for (const auto& [first, count] : {std::pair{7, 1}, {41, 1}, {44, 2}, {41, 6}, {3, 16}, {11, 17}, {0, 33}}) {
            INFO(count, " rows from ", first);
            const weights_form form = uses_bf16_units(problem) ? in_turn(both_forms) : weights_form::packed;
            CHECK(has_bits_of(clean, floats(rows_alone(problem, first, count, form)), first, count));
        }
        for (const thread_grid grid : {thread_grid{}, {1, 3}, {4, 2}}) {
            problem.grid = grid;
            problem.run(in_turn(both_forms), in_turn(varied_streams()));
            CHECK(has_bits_of(clean, floats(problem.dst), 0, 40));
            CHECK(has_bits_of(clean, floats(problem.dst) + std::int64_t{41} * n, 41, m - 41));
        }
    });
}

TEST_CASE("math modes: a few rows have the bits of many, however their float weights lie") {
    constexpr int m = 17;
    for_each_pair([](const recipe& each) {
        if (each.src.type != f32 || bits_of(each.weights.type) < 16)
            return;
        // These have one step, each width of a last panel, chunks of K, and rows that are long enough for bands.
        for (const auto& [k, n] :
             {std::pair{32, 32}, {96, 112}, {64, 530}, {576, 64}, {1120, 144}, {2112, 41}, {1056, 272}, {16'448, 32}})
            for (const layout& arrangement : every_layout(each.weights.type, {k, n}, true)) {
                if (!runs_next_case())
                    continue;
                product problem = each.make({f32, {m, k}}, arrangement, {f32, {m, n}});
                set_element(problem.src, std::int64_t{m} * k - 3, infinity);
                problem.with_bias({f32, {n}}).run(weights_form::packed);
                for (const weights_form form : both_forms) {
                    if (form == weights_form::plain && !uses_bf16_units(problem))
                        continue;
                    const int count = in_turn(std::array{1, 2, 16, 1, 5});
                    const int first = in_turn(std::array{0, 0, m - count});
                    INFO(count, " rows from ", first, " under ", summary(problem.weights.view()));
                    const host_tensor part = rows_alone(problem, first, count, form, in_turn(varied_streams()));
                    CHECK(std::memcmp(floats(part), floats(problem.dst) + std::int64_t{first} * n,
                                      sizeof(float) * count * n) == 0);
                }
            }
    });
}

TEST_CASE("math modes: a pack made in any mode, for any src, serves the others") {
    for_each_pair([](const recipe& each) {
        const product problem = each.make(9, 70, 50);
        problem.run(weights_form::packed);
        const host_tensor expected = problem.dst.clone();
        for (const math_mode math : all_modes) {
            const matmul packer{
                tested_engine(),
                {.src = {in_turn(f32_types), {dynamic, 70}}, .weights = problem.weights.desc(), .math = math}};
            const packed_weights packed = packer.pack_weights(default_stream(), problem.weights.view());
            matmul::args args = problem.arguments();
            args.weights = packed;
            problem.dst.poison();
            matmul{tested_engine(), problem.describe()}.execute(default_stream(), args);
            CHECK(problem.dst.same_bytes(expected));
        }
    });
}

TEST_CASE("math modes: rows and columns from subnormal to near overflow") {
    constexpr int m = 36;
    constexpr int k = 70;
    constexpr int n = 40;
    using share_at = double (*)(double row, double column);
    struct scaling {
        const char* name;
        share_at src;
        share_at weights;
    };
    const std::array<scaling, 7> scalings{
        {{"rows", [](double row, double) { return row / (m - 1); }, nullptr},
         {"columns", nullptr, [](double, double column) { return column / (n - 1); }},
         {"small columns", nullptr, [](double, double column) { return column / (3 * n); }},
         {"both", [](double row, double) { return row / (m - 1); },
          [](double, double column) { return column / (n - 1); }},
         {"tiny times huge", [](double row, double) { return row / (8 * m); }, [](double, double) { return 0.95; }},
         {"huge times tiny", [](double row, double) { return 1 - row / (4 * m); },
          [](double, double column) { return column / (8 * n); }},
         {"opposed along K", [](double, double step) { return step / k; },
          [](double step, double) { return 1 - step / k; }}}};
    for_each_pair([&](const recipe& each) {
        for (const scaling& how : scalings) {
            const bool scales_weights = how.weights != nullptr && !oracle::is_integer(each.weights.type);
            if ((how.src == nullptr && !scales_weights) || !runs_next_case())
                continue;
            INFO(std::string{how.name});
            const product problem = each.make(m, k, n);
            const auto scale = [](const host_tensor& matrix, share_at share) {
                rewrite(matrix, [&](double value, std::int64_t row, std::int64_t column) {
                    return value * power_within(matrix.desc().type(),
                                                share(static_cast<double>(row), static_cast<double>(column)));
                });
            };
            if (how.src != nullptr)
                scale(problem.src, how.src);
            if (scales_weights)
                scale(problem.weights, how.weights);
            check_against_strict(problem);
        }
    });
}

TEST_CASE("math modes: identity weights keep each element of a row of mixed magnitudes") {
    for_each_pair([](const recipe& each) {
        if (bits_of(each.weights.type) < 8 || !runs_next_case())
            return;
        oracle::random_bits random{1};
        const product problem = each.make(20, 64, 64);
        rewrite(problem.weights,
                [](double /*value*/, std::int64_t row, std::int64_t column) { return row == column ? 1 : 0; });
        rewrite(problem.src, [&](double value, std::int64_t row, std::int64_t /*column*/) {
            return value * power_within(each.src.type, random.unit() * static_cast<double>(row + 1) / 20);
        });
        check_against_strict(problem);
    });
}

TEST_CASE("math modes: rows and columns of zeros give zeros") {
    for_each_pair([](const recipe& each) {
        if (bits_of(each.weights.type) < 8 || !runs_next_case())
            return;
        const product problem = each.make(20, 50, 40);
        rewrite(problem.src,
                [](double value, std::int64_t row, std::int64_t /*column*/) { return row % 3 == 0 ? 0 : value; });
        rewrite(problem.weights,
                [](double value, std::int64_t /*row*/, std::int64_t column) { return column % 7 == 0 ? 0 : value; });
        problem.check(in_turn(both_forms));
        CHECK(floats(problem.dst)[1] == 0);
        CHECK(floats(problem.dst)[47] == 0);
    });
}

TEST_CASE("math modes: NaN and infinities land where strict puts them, also under post-ops") {
    for_each_pair([](const recipe& each) {
        for (const bool in_weights : {false, true}) {
            if (bits_of(in_weights ? each.weights.type : each.src.type) < 16 || !runs_next_case())
                continue;
            const std::int64_t k = in_turn(std::array{45, 1100, 4200});
            const std::int64_t n = 40;
            product problem = each.make(in_turn(std::array{5, 35}), k, n);
            // Lines 0 to 3 get a NaN, each infinity, and both. One infinity meets a zero.
            for (const auto& [line, step, value] : {std::tuple<int, std::int64_t, float>{0, k - 1, nan},
                                                    {1, 0, infinity},
                                                    {2, k / 2, -infinity},
                                                    {3, 1, infinity},
                                                    {3, k - 2, -infinity}})
                in_weights ? set_element(problem.weights, step * n + line, value)
                           : set_element(problem.src, line * k + step, value);
            if (in_weights || bits_of(each.weights.type) >= 8)
                set_element(in_weights ? problem.src : problem.weights, 0, 0);
            INFO("K is ", k, ", in the weights ", in_weights);
            check_against_strict(problem);
            problem.with_bias({f32, {n}}).then(in_turn(std::array{relu(), clip(-1, 1), sum(0.5F)})).then(sum(2));
            check_against_strict(problem);
            problem.check(in_turn(both_forms));
        }
    });
}

TEST_CASE("math modes: the largest values stay finite, and an overflow that would cancel does as in strict") {
    for_each_pair([](const recipe& each) {
        if (oracle::largest_finite(each.src.type) < most_f32 / 2 || bits_of(each.weights.type) < 8 || !runs_next_case())
            return;
        const double most = oracle::largest_finite(each.src.type);
        const std::vector<std::array<double, 4>> starts{{most, 0, 0, 0},
                                                        {-most, 0, 0, 0},
                                                        {most, -most, most, -most},
                                                        {most, most, -most, -most},
                                                        {most / 2, most / 4, 0, 0}};
        product problem = each.make(20, 64, 40);
        rewrite(problem.src, [&](double value, std::int64_t row, std::int64_t step) {
            return row < std::ssize(starts) && step < 4 ? starts[row][step] : value;
        });
        rewrite(problem.weights, [](double value, std::int64_t step, std::int64_t column) {
            return step < 4 ? static_cast<double>(column % 3) : value;
        });
        check_against_strict(problem);
        CHECK(floats(problem.dst)[1] == most);
        check_against_strict(problem.then(linear(0.5F, 0)));
    });
}

TEST_CASE("math modes: an operand may be dst, even in a row that is not finite") {
    for_each_pair([](const recipe& each) {
        if (!runs_next_case())
            return;
        const std::int64_t k = in_turn(std::array{70, 2100});
        product problem = each.make(35, k, 50);
        problem.then(mul, {f32, {35, 50}}).then(clip(-1e4F, 1e4F));
        set_element(problem.src, 18 * k + 3, infinity);
        problem.check(weights_form::plain);
        const host_tensor in_place = problem.operands[0].clone();
        matmul::args args = problem.arguments();
        args.dst = in_place.view();
        args.post_ops = {in_place.view()};
        matmul{tested_engine(), problem.describe()}.execute(in_turn(varied_streams()), args);
        CHECK(in_place.same_bytes(problem.dst));
    });
}

TEST_CASE("math modes: scratch is at most 4 MiB a thread") {
    for_each_pair([](const recipe& each) {
        for (const auto& [m, k, n] : {std::array{1'000'000, 100'000, 100'000}, {1, 100'000, 64}, {12'544, 3072, 768}})
            for (const int threads : {1, 2, 16}) {
                const matmul::primitive_desc desc{
                    tested_engine(),
                    {.src = {each.src.type, {m, k}}, .weights = {each.weights.type, {k, n}}, .math = each.math}};
                CHECK(desc.scratch_size(threads) <= threads * (std::size_t{4} << 20));
            }
    });
}

TEST_CASE("math modes: an unknown one is refused") {
    for (const primlet_math unknown : {0, 5, -1}) {
        product problem{4, 8, 8};
        problem.math = math_mode{unknown};
        check_refused([&] { problem.run(weights_form::plain); }, {"math"});
    }
}

TEST_SUITE_END();
} // namespace primlet::test
