#include "oracle/eltwise.hpp"
#include "eltwise/functions.hpp"
#include "matmul/product.hpp"
#include "oracle/conversion.hpp"

#include <bit>
#include <cmath>
#include <numeric>

namespace primlet::test {
namespace {

constexpr std::array binary_functions{binary_function::add,  binary_function::sub, binary_function::mul,
                                      binary_function::div,  binary_function::min, binary_function::max,
                                      binary_function::prelu};

post_op as_post_op(binary_function function) { return {{static_cast<primlet_function>(function), 0, 0}}; }

/// eltwise without a y, and with one binary or gated_activation, as the function says.
void run_function(stream& on, const post_op& function, const const_view& x, const const_view& y,
                  const mutable_view& dst) {
    const primlet_function id = function.raw.function;
    if (!y)
        run<eltwise>(on, {x.desc(), dst.type(), function}, {x, dst});
    else if (std::ranges::count(binary_functions, binary_function{id}) != 0)
        run<binary>(on, {x.desc(), y.desc(), dst.type(), binary_function{id}}, {x, y, dst});
    else
        run<gated_activation>(on, {x.desc(), y.desc(), dst.type(), function}, {x, y, dst});
}

void check_function(const post_op& function, const const_view& x, const const_view& y, const layout& output,
                    stream& on = default_stream()) {
    const host_tensor dst = poisoned(output);
    INFO("function ", function.raw.function, ", x ", summary(x), ", y ", summary(y), ", dst ", summary(dst.view()));
    run_function(on, function, x, y, dst.view());
    check_matches(oracle::check_eltwise(function.raw, x, y, dst.view(), 2e4));
    check_gaps_untouched(dst);
}

post_op any_function_of_two() {
    return next_turn(3) == 0 ? in_turn(functions_of_one()) : as_post_op(in_turn(binary_functions));
}

/// Floats of both signs and every exponent, `step` bit patterns apart.
void check_on_all_floats(const std::vector<post_op>& functions, std::uint64_t step) {
    for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 32;) {
        std::vector<float> x;
        for (; x.size() < 1 << 20 && bits < std::uint64_t{1} << 32; bits += step)
            x.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
        std::vector<float> y(x.size());
        for (const post_op& function : functions) {
            CAPTURE(function.raw.function);
            run_function(default_stream(), function, view(x, {x.size()}), {}, view(y, {y.size()}));
            check_matches(oracle::check_eltwise(function.raw, view(x, {x.size()}), {}, view(y, {y.size()}), 1e9));
        }
    }
}

} // namespace

TEST_CASE("exp and log stay within 4 ULP on a dense sample of all floats" * doctest::test_suite("slow")) {
    check_on_all_floats({exp(), log()}, 211);
}

TEST_CASE("the rarer activations stay within their bound on a dense sample of all floats" *
          doctest::test_suite("slow")) {
    check_on_all_floats({hardsigmoid(), hardswish(), mish(), elu(), elu(-20), softplus(), softplus(0.3F)}, 1009);
}

TEST_SUITE_BEGIN("eltwise");

TEST_CASE("every function stays within its bound") { check_on_all_floats(functions_of_one(), 200'003); }

TEST_CASE("tanh keeps its relative precision near 0, and reaches 1 without passing it") {
    std::vector<float> x{0.0F, 1e-42F, infinity};
    for (float next = 1e-37F; next < 100; next *= 1.002F)
        x.push_back(next);
    std::vector<float> y(x.size());
    run_function(default_stream(), tanh(), view(x, {x.size()}), {}, view(y, {y.size()}));
    for (std::size_t index = 0; index < x.size(); ++index)
        if (const double exact = std::tanh(double{x[index]}); !(std::abs(y[index] - exact) <= 0x1p-22 * exact))
            FAIL("tanh ", x[index], " is ", y[index]);
    CHECK(std::ranges::max(y) == 1);
    CHECK(y[2] == 1);
}

TEST_CASE("every width, in any mix of types") {
    for (int width = 1; width < 700; width += width < 140 ? 1 : 31)
        for (const int rows : {1, 3})
            if (runs_next_case()) {
                const host_tensor x = uniform({in_turn(f32_types), {rows, width}, {width + 5, 1}}, 1, -6, 6);
                const host_tensor y = uniform({in_turn(f32_types), {rows, width}}, 2);
                check_function(in_turn(functions_of_one()), x.view(), {}, {in_turn(f32_types), {rows, width}});
                check_function(any_function_of_two(), x.view(), y.view(), {in_turn(f32_types), {rows, width}});
            }
}

TEST_CASE("one type throughout, with a value for each row") {
    for (const data_type type : f32_types)
        for (int width = 1; width < 200; ++width)
            if (runs_next_case()) {
                const host_tensor x = uniform({type, {3, width}}, 1, -6, 6);
                check_function(in_turn(functions_of_one()), x.view(), {}, x.arrangement());
                check_function(any_function_of_two(), x.view(), x.view(), x.arrangement());
                check_function(as_post_op(in_turn(binary_functions)), x.view(), uniform({type, {3, 1}}, 2).view(),
                               x.arrangement());
            }
}

TEST_CASE("every bf16 value gives what it does through f32") {
    std::vector<std::uint16_t> codes(65536);
    std::iota(codes.begin(), codes.end(), 0);
    const const_view x = view(codes.data(), bf16, {256, 256});
    const const_view y = view(codes.data(), bf16, {256, 1}, {255, 1});
    const auto check_same = [&](const post_op& function, const const_view& other) {
        CAPTURE(function.raw.function);
        const host_tensor wide{{f32, {256, 256}}};
        const host_tensor direct{{bf16, {256, 256}}};
        run_function(default_stream(), function, x, other, wide.view());
        run_function(default_stream(), function, x, other, direct.view());
        check_matches(oracle::check_reorder({wide.view()}, {direct.view()}, true, 1e9));
    };
    for (const post_op& function : functions_of_one())
        check_same(function, {});
    for (const binary_function function : binary_functions)
        check_same(as_post_op(function), y);
}

TEST_CASE("every layout of each tensor") {
    for (const dims& shape : {dims{2, 37, 67}, dims{3, 600}, dims{5, 128}, dims{2100}})
        for (const layout& input : every_layout(in_turn(f32_types), shape, true))
            for (const layout& output : every_layout(in_turn(f32_types), shape, false))
                if (runs_next_case()) {
                    const host_tensor x = uniform(input, 1);
                    const host_tensor y = uniform(in_turn(every_layout(in_turn(f32_types), shape, true)), 2);
                    check_function(in_turn(functions_of_one()), x.view(), {}, output);
                    check_function(any_function_of_two(), x.view(), y.view(), output);
                }
}

TEST_CASE("either input broadcasts") {
    for (const int width : {3, 64, 197, 530}) {
        const std::array shapes{dims{}, dims{width}, dims{70, 1}, dims{70, width}, dims{2, 1, 1}, dims{2, 1, width}};
        for (const dims& left : shapes)
            for (const dims& right : shapes)
                if (runs_next_case())
                    check_function(any_function_of_two(), uniform({in_turn(f32_types), left}, 1).view(),
                                   uniform({in_turn(f32_types), right}, 2).view(),
                                   {in_turn(f32_types), oracle::broadcast_shape(left, right)});
    }
    check_function(as_post_op(binary_function::add), uniform({f32, {0, 1}}, 1).view(), uniform({f32, {5}}, 2).view(),
                   {f32, {0, 5}});
}

TEST_CASE("short axes between long ones, broadcast or transposed") {
    for (const dims& shape : {dims{2001, 3, 5}, dims{301, 7, 70}, dims{3, 7001, 2}})
        for (const layout& x : every_layout(f32, shape, true))
            if (runs_next_case()) {
                dims broadcast = shape;
                broadcast[next_turn(3)] = 1;
                check_function(as_post_op(binary_function::sub), uniform(x, 1).view(),
                               uniform({in_turn(f32_types), broadcast}, 2).view(), {f32, shape});
            }
}

TEST_CASE("sqrt is correctly rounded, for every significand") {
    for (const float power : {1.0F, 2.0F, 0x1p-100F, 0x1p99F}) {
        std::vector<float> x(1 << 23);
        if (!runs_next_case())
            continue;
        for (std::uint32_t index = 0; index < x.size(); ++index)
            x[index] = std::bit_cast<float>(std::bit_cast<std::uint32_t>(power) + index);
        std::vector<float> roots(x.size());
        run_function(default_stream(), sqrt(), view(x, {x.size()}), {}, view(roots, {x.size()}));
        CHECK(std::ranges::equal(x, roots, {}, [](float value) { return std::sqrt(value); }));
    }
}

TEST_CASE("special values, in every lane") {
    const std::array specials{nan, infinity, -infinity, 0.0F, -0.0F, 1e-42F, 3e38F};
    for (int lane = 0; lane < 70; ++lane)
        for (const float special : specials)
            if (runs_next_case()) {
                std::vector<float> x(70, 0.25F);
                std::vector<float> y(70, in_turn(specials));
                x[lane] = special;
                for (const post_op& function : functions_of_one())
                    check_function(function, view(x, {70}), {}, {f32, {70}});
                for (const binary_function function : binary_functions)
                    check_function(as_post_op(function), view(x, {70}), view(y, {70}), {f32, {70}});
            }
    std::vector<float> x{-infinity, 0, 1, infinity};
    run_function(default_stream(), exp(), view(x, {4}), {}, view(x, {4}));
    CHECK((x[0] == 0 && x[1] == 1 && x[3] == infinity));
    run_function(default_stream(), log(), view(x, {4}), {}, view(x, {4}));
    CHECK((x[0] == -infinity && x[1] == 0 && x[3] == infinity));
}

TEST_CASE("activations reach their limits exactly") {
    const auto limits_of = [](const post_op& function) {
        std::vector<float> x{-infinity, infinity};
        run_function(default_stream(), function, view(x, {2}), {}, view(x, {2}));
        return x;
    };
    for (const post_op& gate : {hardswish(), mish(), softplus(), softplus(1e-3F)})
        CHECK(limits_of(gate) == std::vector<float>{0, infinity});
    CHECK(limits_of(softplus(-1)) == std::vector<float>{-infinity, 0});
    CHECK(limits_of(elu(1.5F)) == std::vector<float>{-1.5F, infinity});
    CHECK(limits_of(hardsigmoid()) == std::vector<float>{0, 1});
    CHECK(limits_of(hardsigmoid(0, 0.25F)) == std::vector<float>{0.25F, 0.25F});
}

TEST_CASE("in place, layouts and threads change no bit") {
    for (const data_type type : f32_types) {
        const layout dense{type, {301, 531}};
        const host_tensor x = uniform(dense, 1);
        const host_tensor y = uniform(dense, 2);
        const host_tensor expected = poisoned(dense);
        run_function(default_stream(), gelu_erf(), x.view(), y.view(), expected.view());
        for (stream& on : varied_streams()) {
            const std::array inputs{x.clone(), y.clone()};
            const host_tensor& target = in_turn(inputs);
            for (const auto& [first, count] : {std::pair{0, 3}, {3, 528}})
                run_function(on, gelu_erf(), slice(inputs[0].view(), 1, first, count),
                             slice(inputs[1].view(), 1, first, count), slice(target.view(), 1, first, count));
            CHECK(target.same_bytes(expected));
        }
    }
}

TEST_CASE("f32 rows may start anywhere in a cache line, in place or not") {
    for (const int width : {64, 65, 97, 127, 512, 600, 4200})
        for (const post_op& function : {exp(), as_post_op(binary_function::sub)}) {
            if (!runs_next_case())
                continue;
            const layout rows{f32, {16, width}, {width + 17 - width % 16, 1}};
            const host_tensor x = uniform(rows, 1);
            const host_tensor y = uniform({f32, {width}}, 2);
            const const_view second = function.raw.function == PRIMLET_SUB ? y.view() : const_view{};
            check_function(function, x.view(), second, rows);

            const host_tensor expected = x.clone();
            run_function(default_stream(), function, x.view(), second, expected.view());
            for (int row = 0; row < 16; ++row)
                run_function(default_stream(), function, slice(x.view(), 0, row, 1), second,
                             slice(x.view(), 0, row, 1));
            CHECK(x.same_bytes(expected));
        }
}

TEST_CASE("outputs beyond the caches, at any alignment") {
    for (const auto& [width, type] : {std::pair{4099, f32}, {1024, bf16}, {197, f32}})
        if (runs_next_case()) {
            const dims shape{beyond_cache_bytes() / 6 / width, width};
            check_function(as_post_op(binary_function::sub), uniform({f16, shape}, 1).view(),
                           uniform({f32, {width}}, 2).view(), {type, shape, {width + (width == 1024 ? 32 : 0), 1}});
            check_function(relu(), uniform({bf16, shape}, 1).view(), {}, {f32, shape});
        }
}

TEST_CASE("large tensors with ragged, sliced or transposed rows") {
    const dims shape{531, 1003};
    for (const dims& strides : {dims{1003, 1}, dims{1008, 1}, dims{1, 531}})
        for (const data_type other : {bf16, f32})
            if (runs_next_case())
                check_function(any_function_of_two(), uniform({bf16, shape, strides}, 1).view(),
                               uniform({other, in_turn(std::array{dims{}, dims{531, 1}, dims{1003}})}, 2).view(),
                               strides[1] == 1 ? layout{f16, shape, strides} : layout{f16, shape});
}

TEST_CASE("offsets beyond 32 bits") {
    const std::array tensors{far_apart({2, 70}, 0), far_apart({2, 70}, 0)};
    run_function(default_stream(), square(), tensors[0].view(), {}, tensors[1].view());
    check_matches(oracle::check_eltwise(square().raw, tensors[0].view(), {}, tensors[1].view(), 1e3));
}

TEST_CASE("matmul takes the same functions as post-ops") {
    const layout dst{f32, {9, 70}};
    for (const post_op& function : functions_of_one())
        product{9, 11, 70}.then(function).check(weights_form::packed);
    for (const auto with_operand : {sub, div, min, max, prelu})
        product{{f32, {9, 11}}, {f32, {11, 70}}, dst}.then(with_operand, {f32, {70}}).check(weights_form::plain);
}

TEST_CASE("overlap is refused, and nothing is written") {
    std::vector<float> a{0, 1, 2, 3};
    const mutable_view whole = view(a, {2, 2});
    check_refused(
        [&] { run_function(default_stream(), as_post_op(binary_function::add), whole, swap_axes(whole, 0, 1), whole); },
        {"binary", "dst overlaps operand"});
    check_refused([&] { run_function(default_stream(), exp(), view(a, {3}, {0}), {}, view(a, {3}, {0})); },
                  {"overlaps itself"});
    CHECK(a == std::vector<float>{0, 1, 2, 3});
}

TEST_CASE("refusals") {
    const engine& cpu = tested_engine();
    const tensor_desc row{f32, {4}};
    check_refused([&] { eltwise{cpu, {.src = row}}; }, {"function is missing"});
    check_refused([&] { eltwise{cpu, {.src = row, .function = add(row)}}; }, {"add", "of one value"});
    check_refused([&] { gated_activation{cpu, {.gate = row, .src = row, .function = sum()}}; },
                  {"sum", "of one value"});
    check_refused([&] { eltwise{cpu, {.src = row, .function = clip(1, 0)}}; }, {"low <= high"});
    check_refused([&] { eltwise{cpu, {.src = row, .function = softplus(0)}}; }, {"softplus", "other than 0"});
    check_refused([&] { eltwise{cpu, {.src = row, .function = elu(infinity)}}; }, {"elu", "finite"});
    check_refused([&] { eltwise{cpu, {.src = row, .function = relu(nan)}}; }, {"'alpha' is nan"});
    check_refused([&] { binary{cpu, {.src = row, .operand = row, .function = binary_function{PRIMLET_EXP}}}; },
                  {"exp", "add, sub"});
    check_refused([&] { binary{cpu, {.src = row, .operand = {f32, {3}}}}; }, {"operand has shape [3]", "[4]"});
    check_refused([&] { binary{cpu, {.src = row, .operand = {s32, {4}}}}; }, {"operand is s32", "f16"},
                  status::unsupported);
}

TEST_SUITE_END();
} // namespace primlet::test
