#include "matmul/product.hpp"

#include <cstring>
#include <thread>

namespace primlet::test {
namespace {

std::vector<product> varied_products() {
    std::vector<product> all;
    for (const auto& [m, k, n] : {std::array{150, 1300, 200}, {40, 17000, 20}, {300, 2500, 2}, {33, 64, 700}})
        all.push_back(product{m, k, n}.with_bias({f32, {n}}).then(gelu_erf()));
    all.push_back(product{17, 9000, 100}.with_bias({f32, {100}})); // Tasks share K.
    all.emplace_back(40, 100, 900);                                // Each task copies the rows that it shares.
    all.push_back(product{70, 300, 130}.with_bias({f32, {130}}));
    for (const math_mode math : {math_mode::relaxed, math_mode::tf32, math_mode::bf16}) {
        all.push_back(product{40, 2100, 70}.with_bias({f32, {70}}).then(gelu_erf()));
        all.back().math = math;
    }
    return all;
}

} // namespace

TEST_SUITE_BEGIN("matmul");

TEST_CASE("the bits depend on neither the executor, the thread count nor the form of the weights") {
    std::vector<product> all = varied_products();
    all.push_back({{f32, {400, 3, 9}}, {f32, {400, 9, 5}}, {f32, {400, 3, 5}}}); // They go in series.
    for (const product& problem : all) {
        problem.check(weights_form::packed);
        const host_tensor expected = problem.dst.clone();
        for (stream& on : varied_streams())
            for (const weights_form form : both_forms)
                if (runs_next_case()) {
                    problem.run(form, on);
                    CHECK(problem.dst.same_bytes(expected));
                }
    }
}

TEST_CASE("a few rows under plain weights give the same bits whether or not tasks share K") {
    for (const auto& [m, k, n] : {std::array{1, 1024, 700}, {4, 5001, 333}, {2, 70'000, 129}}) {
        if (!runs_next_case())
            continue;
        const product problem = product{m, k, n}.with_bias({f32, {n}});
        problem.check(weights_form::plain);
        const host_tensor expected = problem.dst.clone();
        for (stream& on : varied_streams()) {
            problem.run(weights_form::plain, on);
            CHECK(problem.dst.same_bytes(expected));
        }
    }
}

TEST_CASE("the bits depend on neither the grid nor the rotation") {
    stream on = reversed_stream(6);
    product problem{500, 700, 260};
    problem.check(weights_form::packed);
    const host_tensor expected = problem.dst.clone();
    for (const thread_grid grid : {thread_grid{1, 1}, {1, 4}, {2, 3}, {6, 1}, {5, 5}, {64, 64}})
        for (const bool rotate : {true, false})
            if (runs_next_case()) {
                problem.grid = grid;
                problem.rotate = rotate;
                problem.run(weights_form::packed, on);
                CHECK(problem.dst.same_bytes(expected));
            }
}

TEST_CASE("a row does not depend on how many others there are") {
    for (const product& problem : varied_products()) {
        problem.run(weights_form::packed);
        const std::int64_t m = problem.src.desc().shape()[0];
        const std::int64_t k = problem.src.desc().shape()[1];
        const std::int64_t n = problem.dst.desc().shape()[1];
        matmul::desc any_rows = problem.describe();
        any_rows.src = {f32, {dynamic, k}};
        const matmul primitive{tested_engine(), any_rows};
        const packed_weights packed = primitive.pack_weights(default_stream(), problem.weights.view());
        for (std::int64_t rows = 1; rows <= 17; ++rows) {
            std::vector<float> part(rows * n, nan);
            primitive.execute(default_stream(), {.src = view(floats(problem.src) + (m - rows) * k, {rows, k}),
                                                 .weights = packed,
                                                 .bias = problem.arguments().bias,
                                                 .dst = view(part, {rows, n})});
            CHECK(std::memcmp(part.data(), floats(problem.dst) + (m - rows) * n, part.size() * sizeof(float)) == 0);
        }
    }
}

TEST_CASE("threads execute one primitive at once, each on its own stream" * doctest::test_suite("float_matmul")) {
    const product problem{60, 600, 200};
    problem.check(weights_form::packed);
    const matmul shared{tested_engine(), problem.describe()};
    const packed_weights packed = shared.pack_weights(default_stream(), problem.weights.view());
    std::array<int, 4> matches{};
    {
        std::vector<std::jthread> threads;
        threads.reserve(matches.size());
        for (int& matched : matches)
            threads.emplace_back([&] {
                stream own{tested_engine()};
                const host_tensor dst{problem.dst.arrangement()};
                for (int call = 0; call < 5; ++call) {
                    dst.poison();
                    shared.execute(own, {.src = problem.src.view(), .weights = packed, .dst = dst.view()});
                    matched += dst.same_bytes(problem.dst) ? 1 : 0;
                }
            });
    }
    CHECK(matches == std::array{5, 5, 5, 5});
}

TEST_CASE("packed weights are a copy that any matmul of their shape accepts") {
    product problem{5, 40, 30};
    problem.then(relu()).check(weights_form::plain);
    const host_tensor expected = problem.dst.clone();
    const packed_weights packed = matmul{engine{}, {.src = {f32, {99, 40}}, .weights = {f32, {40, 30}}}}.pack_weights(
        default_stream(), problem.weights.view());
    problem.weights.poison();
    problem.dst.poison();
    matmul{tested_engine(), problem.describe()}.execute(
        default_stream(), {.src = problem.src.view(), .weights = packed, .dst = problem.dst.view()});
    CHECK(problem.dst.same_bytes(expected));
    CHECK(packed.size_bytes() >= problem.weights.size_bytes());
}

TEST_CASE("the scratch bound covers smaller shapes in any layout, whatever the scratch holds" *
          doctest::test_suite("float_matmul")) {
    const matmul::primitive_desc any{tested_engine(),
                                     {.src = {f32, {dynamic, dynamic}}, .weights = {f32, {dynamic, dynamic}}}};
    stream on = tested_engine_name == "cpu" ? reversed_stream(3) : stream{tested_engine()};
    for (const auto& [m, k, n] : {std::array{200, 1600, 150}, {3, 17000, 20}, {7, 30, 3}}) {
        const host_tensor scratch =
            guarded({u8, {any.scratch_size(3, {.src = {f32, {m, k}}, .weights = {f32, {k, n}}})}});
        for (const int shrink : {1, 3})
            for (const layout& src : every_layout(f32, {m / shrink, k / shrink}, true))
                if (runs_next_case()) {
                    product problem{src, {f32, {k / shrink, n}, {1, k}}, {f32, {m / shrink, n}}};
                    scratch.poison();
                    problem.scratch = scratch.view();
                    problem.check(weights_form::plain, on);
                }
    }
}

TEST_CASE("scratch is at most 2 MiB a thread, whatever the shape") {
    const matmul::primitive_desc any{tested_engine(),
                                     {.src = {f32, {dynamic, 100'000}}, .weights = {f32, {100'000, 100'000}}}};
    for (const int threads : {1, 2, 64})
        CHECK(any.scratch_size(threads, {.src = {f32, {1'000'000'000, 100'000}}}) <= threads * (std::size_t{2} << 20));
}

TEST_SUITE_END();
} // namespace primlet::test
