#include "oracle/top_k.hpp"
#include "support/support.hpp"

#include <cmath>

namespace primlet::test {
namespace {

struct selection {
    std::int64_t k;
    int axis = -1;
    bool largest = next_turn(2) == 0;
};

/// The outputs take their layouts and the type of the indices in turn.
void check_top_k(const host_tensor& src, selection wanted, stream& on = default_stream()) {
    dims shape = src.desc().shape();
    shape[(wanted.axis + shape.size()) % shape.size()] = wanted.k;
    const host_tensor dst = poisoned(in_turn(every_layout(src.desc().type(), shape, false)));
    const host_tensor indices = poisoned(in_turn(every_layout(in_turn(std::array{s32, s64}), shape, false)));
    INFO(summary(src.view()), ", k ", wanted.k, ", axis ", wanted.axis, ", largest ", wanted.largest);
    const top_k::desc desc{src.desc(), {}, indices.desc(), wanted.k, wanted.axis, wanted.largest};
    const top_k::args args{src.view(), dst.view(), indices.view()};
    run<top_k>(on, desc, args);
    check_matches(oracle::check_top_k(desc, args, 1e5));
    check_gaps_untouched(dst);
    check_gaps_untouched(indices);
}

host_tensor filled(const layout& dense, const std::function<double(std::int64_t)>& value_at) {
    const host_tensor tensor = guarded(dense);
    for (std::int64_t at = 0; at < oracle::element_count(dense.shape); ++at)
        set_element(tensor, at, value_at(at));
    return tensor;
}

} // namespace

TEST_SUITE_BEGIN("top_k");

TEST_CASE("every length and k, on few rows and on many") {
    for (std::int64_t length = 1; length < 9000; length += length < 20 ? 1 : length / 3)
        for (const std::int64_t k : {std::int64_t{1}, std::int64_t{8}, std::int64_t{50}, length / 2, length})
            if (k <= length && runs_next_case()) {
                const std::int64_t rows = length > 600 ? 2 : in_turn(std::array{1, 5, 37});
                check_top_k(uniform({in_turn(f32_types), {rows, length}}, length + k), {k});
            }
}

TEST_CASE("every axis and layout") {
    for (const dims& shape : {dims{5, 19, 33}, dims{3, 700, 5}})
        for (const int axis : {0, 1, -1})
            for (const layout& src : every_layout(in_turn(f32_types), shape, true))
                if (runs_next_case())
                    check_top_k(uniform(src, 1), {3, axis}, in_turn(varied_streams()));
}

TEST_CASE("sorted input, ties and special values") {
    constexpr std::array<double, 8> special{nan, -nan, infinity, -infinity, 0.0, -0.0, 1e-40, -1e-40};
    const std::vector<std::function<double(std::int64_t)>> patterns{
        [](std::int64_t at) { return static_cast<double>(at); },
        [](std::int64_t at) { return static_cast<double>(-at); },
        [](std::int64_t /*at*/) { return 3; },
        [](std::int64_t at) { return at * 7 % 5 - 2; },
        [](std::int64_t at) { return at % 3 == 0 ? 0.0 : -0.0; },
        [](std::int64_t at) { return at % 1000 == 999 ? infinity : nan; },
        [](std::int64_t at) { return at % 701 == 30 ? -nan : -infinity; },
        [&](std::int64_t /*at*/) { return in_turn(special); }};
    for (const auto& pattern : patterns)
        for (const auto& [rows, length, k] :
             {std::array{20, 32, 8}, {1, 300, 300}, {1, 7001, 50}, {1, 2000, 200}, {2, 9000, 1100}})
            if (runs_next_case()) {
                const host_tensor src = filled({in_turn(f32_types), {rows, length}}, pattern);
                check_top_k(src, {k, -1, true});
                check_top_k(src, {k, -1, false});
            }
}

TEST_CASE("rows of several pieces, alone or shared between threads") {
    const host_tensor dense = uniform({bf16, {1, 400'003}}, 1);
    const host_tensor strided = uniform({f32, {270'001, 2}}, 2);
    for (stream& on : varied_streams())
        if (runs_next_case()) {
            check_top_k(dense, {50}, on);
            check_top_k(strided, {7, 0}, on);
        }
    if (runs_next_case())
        check_top_k(dense, {140'000});
    check_top_k(uniform({f32, {128'256}}, 3), {50});
    for (const data_type type : f32_types)
        check_top_k(uniform(in_turn(every_layout(type, {3, 40'001}, true)), 4), {in_turn(std::array{200, 1500})});
}

TEST_CASE("more rows than a GPU's scratch has lists for") {
    for (const layout& src : {layout{bf16, {720, 2000}}, layout{f32, {2, 230, 4100}, {231 * 4100, 4100, 1}}})
        if (runs_next_case())
            check_top_k(uniform(src, 1), {1990});
}

TEST_CASE("scratch does not grow with a long row") {
    for (const std::int64_t k : {1, 50, 1000, 100'000})
        CHECK(top_k::primitive_desc{tested_engine(), {.src = {f32, {3, 1 << 30}}, .k = k}}.scratch_size(1) <= 33 << 20);
}

TEST_CASE("values keep their bits") {
    const std::vector<std::uint32_t> bits{0x80000000, 0xFF800123, 0, 0x7FC00001};
    std::vector<std::uint32_t> values(4);
    std::vector<std::int64_t> indices(4);
    run<top_k>(default_stream(), {.src = {f32, {4}}, .k = 4},
               {view(bits.data(), f32, {4}), view(values.data(), f32, {4}), view(indices, {4})});
    CHECK(indices == std::vector<std::int64_t>{1, 3, 0, 2});
    CHECK(values == std::vector<std::uint32_t>{0xFF800123, 0x7FC00001, 0x80000000, 0});
}

TEST_CASE("empty results, and offsets beyond 32 bits") {
    check_top_k(uniform({f32, {3, 5}}, 1), {0});
    check_top_k(uniform({f32, {3, 0}}, 1), {0});
    check_top_k(uniform({f32, {0, 5}}, 1), {2});
    check_top_k(far_apart({3, 4}, 0), {2, 0});
    check_top_k(far_apart({2, 500}, 0), {20});
}

TEST_CASE("refusals") {
    const engine& tested = tested_engine();
    const tensor_desc rows{f32, {dynamic, dynamic}};
    CHECK(top_k::primitive_desc{tested, {.src = rows, .k = 3, .axis = 0}}.dst({{f32, {9, 4}}}) ==
          tensor_desc{f32, {3, 4}});
    check_refused([&] { top_k{tested, {.src = {f32, {2, 5}}, .k = 6}}; }, {"k is 6", "[2, 5]"});
    check_refused([&] { top_k{tested, {.src = rows, .k = -1}}; }, {"'k' is -1"});
    check_refused([&] { top_k{tested, {.src = rows, .axis = 2}}; }, {"axis is 2"});
    check_refused([&] { top_k{tested, {.src = {f32, {std::int64_t{1} << 32}}, .indices = s32}}; }, {"expected s64"});
    check_refused([&] { top_k{tested, {.src = {f64, {5}}}}; }, {"src is f64"}, status::unsupported);
    check_refused([&] { top_k{tested, {.src = rows, .dst = bf16}}; }, {"dst is bf16"}, status::unsupported);
    check_refused([&] { top_k{tested, {.src = rows, .indices = u8}}; }, {"s32 or s64"}, status::unsupported);

    const top_k three{tested, {.src = rows, .k = 3}};
    std::vector<float> x(4, 1);
    std::vector<float> y(3, 0);
    std::vector<std::int64_t> indices(3, 0);
    const auto call = [&](std::int64_t length, float* dst) {
        return [&, length, dst] {
            three.execute(default_stream(), {view(x.data(), {1, length}), view(dst, {1, 3}), view(indices, {1, 3})});
        };
    };
    check_refused(call(2, y.data()), {"k is 3", "[1, 2]"});
    check_refused(call(4, x.data()), {"overlap"});
    CHECK(y == std::vector<float>(3, 0));
    CHECK(indices == std::vector<std::int64_t>(3, 0));
}

TEST_SUITE_END();
} // namespace primlet::test
