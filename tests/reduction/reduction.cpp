#include "oracle/reduction.hpp"
#include "oracle/formats.hpp"
#include "reduction/reduced.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

namespace primlet::test {
namespace {

constexpr std::array algorithms{reduce::sum,     reduce::mean,  reduce::max, reduce::min,
                                reduce::product, reduce::l1,    reduce::l2,  reduce::sum_of_squares,
                                reduce::argmax,  reduce::argmin};

dims reduced_shape(dims shape, const dims& axes) {
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis)
        if (axes.empty() || std::ranges::count(axes, axis) != 0)
            shape[axis] = 1;
    return shape;
}

host_tensor input_for(reduce algorithm, const layout& arrangement) {
    host_tensor src = guarded(arrangement);
    algorithm == reduce::product ? src.fill_uniform(1, 0.9995, 1.0005) : src.fill_uniform(1, -0.9, 1);
    return src;
}

/// Returns dst, which keeps the reduced axes. `dst_layout` picks among every_layout.
host_tensor checked(reduce algorithm, const const_view& src, const dims& axes, stream& on = default_stream(),
                    data_type dst_type = data_type::undefined, std::size_t dst_layout = 0) {
    const data_type type = algorithm >= reduce::argmax ? s64 : dst_type == data_type::undefined ? src.type() : dst_type;
    const std::vector<layout> layouts = every_layout(type, reduced_shape(src.shape(), axes), false);
    host_tensor dst = guarded(layouts[dst_layout % layouts.size()]);
    INFO("algorithm ", static_cast<int>(algorithm), ", src ", summary(src), ", dst ", summary(dst.view()), ", threads ",
         on.threads());
    dst.poison();
    run<reduction>(on, {.src = src.desc(), .dst = type, .algorithm = algorithm, .axes = axes, .keep_dims = true},
                   {.src = src, .dst = dst.view()});
    check_matches(oracle::check_reduction(algorithm, src, dst.view(), 2e6));
    check_gaps_untouched(dst);
    return dst;
}

} // namespace

TEST_CASE("an index beyond 2^32" * doctest::test_suite("slow")) {
    const std::int64_t length = (std::int64_t{1} << 32) + 77;
    const host_tensor zeros = guarded({bf16, {length}});
    oracle::encode(bf16, 1, zeros.begin() + (length - 2) * 2);
    CHECK(reduced<std::int64_t>(reduce::argmax, zeros.view()) == std::vector{length - 2});
}

TEST_SUITE_BEGIN("reduction");

TEST_CASE("every width, along rows and down columns") {
    for (const reduce algorithm : algorithms)
        for (const data_type type : float_types)
            for (int width = 1; width <= 140; width += width < 36 ? 1 : 13)
                for (const int axis : {0, 1})
                    if (runs_next_case())
                        checked(algorithm, input_for(algorithm, {type, {width % 2 == 0 ? 51 : 2, width}}).view(),
                                {axis});
}

TEST_CASE("every number of rows, which are dealt to streams in quarters") {
    for (const int width : {2, 4, 7, 13, 40, 300})
        for (int rows = 1; rows <= 270; rows += rows < 70 ? 1 : 11)
            for (const int axis : {0, 1})
                if (runs_next_case()) {
                    const host_tensor few_values = guarded({in_turn(float_types), {rows, width}});
                    few_values.fill_uniform(rows, 0.98, 1);
                    checked(in_turn(std::array{reduce::sum, reduce::argmax}), few_values.view(), {axis});
                }
}

TEST_CASE("long, skinny and wide shapes give the same bits on every executor") {
    for (const dims& shape : {dims{1, 300'007}, dims{3, 33'000}, dims{40'001, 7}, dims{2100, 64}, dims{1100, 129},
                              dims{70, 4100}, dims{9, 8193}, dims{2, 70'000}})
        for (const reduce algorithm : algorithms)
            for (const dims& axes : {dims{0}, dims{1}, dims{}}) {
                if (!runs_next_case())
                    continue;
                const host_tensor src =
                    input_for(algorithm, {algorithm == reduce::product ? f64 : in_turn(float_types), shape});
                const data_type wide = src.desc().type() == f64 ? f64 : f32;
                const host_tensor expected = checked(algorithm, src.view(), axes, default_stream(), wide);
                const host_tensor dst{expected.arrangement()};
                for (stream& on : varied_streams()) {
                    dst.poison();
                    run<reduction>(
                        on,
                        {.src = src.desc(), .dst = dst.desc(), .algorithm = algorithm, .axes = axes, .keep_dims = true},
                        {.src = src.view(), .dst = dst.view()});
                    CHECK(dst.same_bytes(expected));
                }
            }
}

TEST_CASE("any axes, in every layout") {
    for (const dims& shape : {dims{3, 5, 4}, dims{9, 40, 33}, dims{700, 2, 3}, dims{2, 3, 2, 150}, dims{5, 3, 64}})
        for (const layout& arrangement : every_layout(f32, shape, true))
            for (unsigned set = 1; set < 1U << shape.size(); ++set) {
                dims axes;
                for (int axis = 0; axis < std::ssize(shape); ++axis)
                    if ((set >> axis & 1) != 0)
                        axes.push_back(axis);
                const bool allows_index = axes.size() == 1 || axes.size() == shape.size();
                const layout typed{in_turn(float_types), shape, arrangement.strides};
                for (const reduce algorithm : {reduce::sum, allows_index ? reduce::argmax : reduce::l2})
                    if (runs_next_case())
                        checked(algorithm, input_for(algorithm, typed).view(), axes, in_turn(varied_streams()),
                                in_turn(float_types), set);
            }
}

TEST_CASE("a short middle axis, under any width") {
    for (const reduce algorithm : algorithms)
        for (const dims& shape : {dims{700, 4, 3}, dims{130, 32, 17}, dims{2, 2, 70}, dims{19, 7, 384}, dims{90, 33, 5},
                                  dims{9, 64, 3}, dims{21, 96, 41}})
            if (runs_next_case())
                checked(algorithm, input_for(algorithm, {in_turn(float_types), shape}).view(), {1},
                        in_turn(varied_streams()), in_turn(float_types), next_turn(100));
}

TEST_CASE("columns of a wider matrix give the bits that they have in the whole of it") {
    for (const reduce algorithm : algorithms)
        for (const std::int64_t rows : {65, 1027}) {
            if (!runs_next_case())
                continue;
            const host_tensor src = input_for(algorithm, {f32, {rows, 60}});
            const host_tensor whole = checked(algorithm, src.view(), {0});
            for (const std::int64_t width : {9, 24, 41}) {
                const host_tensor part = checked(algorithm, view(floats(src), {rows, width}, {60, 1}), {0});
                CHECK(std::memcmp(part.begin(), whole.begin(), part.size_bytes()) == 0);
            }
        }
}

TEST_CASE("an f64 dst sums in f64") {
    for (const data_type type : {f32, bf16, f16})
        for (const dims& shape : {dims{5, 20'000}, dims{3000, 5}, dims{50, 3000}})
            for (const int axis : {0, 1})
                checked(reduce::sum, input_for(reduce::sum, {type, shape}).view(), {axis}, in_turn(varied_streams()),
                        f64);
}

TEST_CASE("a row does not depend on how many others there are") {
    for (const int length : {3, 4, 7, 8, 100, 5000, 40'000})
        for (const dims& strides : {dims{length, 1}, dims{length + 1, 1}, dims{1, 40}, dims{1, 200}})
            for (const reduce algorithm : {reduce::sum, reduce::l2}) {
                if (!runs_next_case())
                    continue;
                const host_tensor src = input_for(algorithm, {f32, {40, length}, strides});
                const std::vector<float> all = reduced<float>(algorithm, src.view(), {1});
                for (const int rows : {1, 2, 17})
                    CHECK(reduced<float>(algorithm,
                                         view(floats(src) + (40 - rows) * strides[0], {rows, length}, strides),
                                         {-1}) == std::vector(all.end() - rows, all.end()));
            }
}

TEST_CASE("many short rows give the same bits whether or not they adjoin") {
    for (const data_type type : {f32, bf16})
        for (const int length : {2, 7, 8, 13, 16}) {
            const host_tensor dense = input_for(reduce::sum, {type, {4100, length}});
            const host_tensor gapped = guarded({type, {4100, length}, {length + 1, 1}});
            run<reorder>(default_stream(), {.src = dense.desc()}, {.src = dense.view(), .dst = gapped.view()});
            const reduce algorithm = in_turn(std::array{reduce::sum, reduce::mean, reduce::min});
            CHECK(checked(algorithm, dense.view(), {1}, default_stream(), f32)
                      .same_bytes(checked(algorithm, gapped.view(), {1}, default_stream(), f32)));
        }
}

TEST_CASE("short rows beyond the caches give the bits that they have in a small tensor") {
    for (const int width : {7, 24, 100}) {
        if (!runs_next_case())
            continue;
        const std::int64_t rows = beyond_cache_bytes() / 4 / width + 77;
        const host_tensor src = input_for(reduce::sum, {f32, {rows, width}});
        const std::vector<float> whole = reduced<float>(reduce::sum, src.view(), {1});
        for (std::int64_t first = 0; first < rows; first += 5000) {
            const std::vector<float> part = reduced<float>(
                reduce::sum, slice(src.view(), 0, first, std::min<std::int64_t>(5000, rows - first)), {1});
            CHECK(std::equal(part.begin(), part.end(), whole.begin() + first));
        }
    }
}

TEST_CASE("a sum of negative zeros has one sign, wherever its row lies") {
    for (const int width : {2, 4, 8, 16, 64}) {
        const std::vector<float> zeros(std::size_t{100} * width, -0.0F);
        const std::vector<float> sums = reduced<float>(reduce::sum, view(zeros, {100, width}), {1});
        CHECK(std::ranges::none_of(sums, [](float sum) { return std::signbit(sum); }));
    }
}

TEST_CASE("long sums do not stall, on any axis") {
    const std::vector<float> ones(3, 1);
    CHECK(reduced<float>(reduce::mean, view(ones, {1 << 25, 3}, {0, 1}), {0}) == ones);
    std::vector<float> tiny_after_one(1 << 21, 0x1p-25F);
    std::fill_n(tiny_after_one.begin(), 512, 1.0F);
    for (const int width : {1, 4, 512})
        checked(reduce::sum, view(tiny_after_one, {(1 << 21) / width, width}), {0});
}

TEST_CASE("NaN and infinity in every lane") {
    for (const reduce algorithm : algorithms)
        for (const float special : {nan, infinity, -infinity})
            for (const int size : {3, 83}) {
                const host_tensor src = input_for(algorithm, {in_turn(float_types), {size, size}});
                for (int place = 0; place < size; ++place)
                    set_element(src, place * size + place, special);
                checked(algorithm, src.view(), {0});
                checked(algorithm, src.view(), {1});
                checked(algorithm, src.view(), {});
            }
    const std::vector<float> mostly_nan{nan, nan, nan, 42};
    const std::vector<float> lowest{-infinity, -infinity};
    CHECK(std::isnan(reduced<float>(reduce::max, view(mostly_nan, {4})).front()));
    CHECK(reduced<float>(reduce::max, view(lowest, {2})) == std::vector{-infinity});
    CHECK(reduced<std::int64_t>(reduce::argmax, view(lowest, {2})) == std::vector<std::int64_t>{0});
}

TEST_CASE("a result in range is found, whatever happens on the way") {
    const auto of = []<class Real>(reduce algorithm, const std::vector<Real>& x) {
        const host_tensor src = guarded({type_of<Real>, {std::ssize(x)}});
        std::memcpy(src.begin(), x.data(), src.size_bytes());
        return reduced<Real>(algorithm, src.view()).front();
    };
    using doctest::Approx;
    using floats = std::vector<float>;
    using doubles = std::vector<double>;
    CHECK(of(reduce::mean, floats{3e38F, 3e38F}) == 3e38F);
    CHECK(of(reduce::mean, doubles{1.5e308, 1.5e308}) == 1.5e308);
    CHECK(of(reduce::sum, floats{3e38F, 3e38F, 3e38F, 3e38F, -3e38F, -3e38F, -3e38F}) / 3e38F == Approx(1));
    CHECK(of(reduce::l2, floats{3e19F, 4e19F}) / 5e19F == Approx(1));
    CHECK(of(reduce::l2, floats{3e-30F, 4e-30F}) / 5e-30F == Approx(1));
    CHECK(of(reduce::l2, doubles{3e200, 4e200}) / 5e200 == Approx(1));
    CHECK(of(reduce::l2, doubles{3e-320, 4e-320}) == 5e-320);
    CHECK(of(reduce::l2, floats{0, 0}) == 0);
    CHECK(of(reduce::sum_of_squares, floats(1 << 20, 0x1p-80F)) == 0x1p-140F);
    CHECK(of(reduce::sum, floats{3e38F, 3e38F}) == infinity);

    floats counting(57);
    std::iota(counting.begin(), counting.end(), 0.0F);
    CHECK(of(reduce::product, counting) == 0);
    floats alternating(100, 10);
    for (std::size_t index = 1; index < alternating.size(); index += 2)
        alternating[index] = 0.1F;
    CHECK(of(reduce::product, alternating) == Approx(1));
    CHECK(of(reduce::product, floats{0x1p-140F, -0x1p-20F, 0x1p100F, 0x1p63F}) == -8);
    CHECK(of(reduce::product, floats{1e30F, -1e30F}) == -infinity);
    CHECK(std::isnan(of(reduce::product, floats{1e-30F, 1e-30F, 0, infinity})));
}

TEST_CASE("huge and tiny outputs are right in every plan, and change no other output's bits") {
    const std::vector<std::pair<dims, std::size_t>> shapes{{{37, 6}, 1},     {{37, 100}, 1},  {{5, 70'000}, 1},
                                                           {{100, 37}, 0},   {{9000, 7}, 0},  {{3000, 70}, 0},
                                                           {{40, 6, 10}, 1}, {{3, 20, 6}, 2}, {{2, 300'000}, 1}};
    for (const reduce algorithm : {reduce::sum, reduce::mean, reduce::l2, reduce::sum_of_squares, reduce::product})
        for (const data_type type : {f32, bf16, f64})
            for (const auto& [shape, axis] : shapes) {
                if (!runs_next_case())
                    continue;
                const layout arrangement =
                    next_turn(3) > 0 ? layout{type, shape} : in_turn(every_layout(type, shape, false));
                const host_tensor src = input_for(algorithm, arrangement);
                const dims axes{static_cast<std::int64_t>(axis)};
                const data_type result = type == f64 ? f64 : f32;
                const host_tensor plain = checked(algorithm, src.view(), axes, default_stream(), result);

                // Every third output grows or shrinks. Its second half undoes the first, or a sum would be infinite.
                const int range = type == f64 ? 1022 : 126;
                const auto output_of = [&](dims index) {
                    index[axis] = 0;
                    return oracle::offset_of(index, plain.arrangement().strides);
                };
                std::ignore = oracle::check_elements(src.view(), 1e9, [&](const dims& index) {
                    const std::int64_t at = oracle::offset_of(index, arrangement.strides);
                    const double x = oracle::element_reader{src.view()}[at];
                    const int half = 2 * index[axis] < shape[axis] ? 1 : -1;
                    const int way = output_of(index) % 2 == 0 ? -1 : 1;
                    if (output_of(index) % 3 != 1 && output_of(index) != 0)
                        return oracle::mismatch{};
                    set_element(src, at,
                                algorithm == reduce::product ? std::ldexp(x, way * half * range * 2 / 3)
                                : algorithm == reduce::sum   ? std::ldexp(half * 1.5, range + 1)
                                : algorithm == reduce::mean  ? std::ldexp(std::abs(x) + 0.9, range + 1)
                                                             : std::ldexp(x, way * (range / 2 + 8)));
                    return oracle::mismatch{};
                });
                const host_tensor extreme = checked(algorithm, src.view(), axes, default_stream(), result);
                CHECK(checked(algorithm, src.view(), axes, in_turn(varied_streams()), result).same_bytes(extreme));
                for (std::int64_t output = 1; output < oracle::element_count(plain.desc().shape()); ++output)
                    if (output % 3 != 1)
                        REQUIRE(oracle::element_reader{extreme.view()}[output] ==
                                oracle::element_reader{plain.view()}[output]);
            }
}

TEST_CASE("the first index wins a tie") {
    std::vector<float> ones(12, 1);
    ones[4] = 0;
    CHECK(reduced<std::int64_t>(reduce::argmax, view(ones, {3, 4}), {1}) == std::vector<std::int64_t>{0, 1, 0});
    for (const layout& arrangement : every_layout(f32, {3000, 40}, true)) {
        for (const auto& [type, first_whole] : {std::pair{f32, 0x1p23}, std::pair{bf16, 0x1p7}}) {
            const host_tensor few_values = guarded({type, arrangement.shape, arrangement.strides});
            few_values.fill_uniform(1, first_whole, first_whole + 20);
            for (const dims& axes : {dims{0}, dims{1}, dims{}})
                checked(in_turn(std::array{reduce::argmax, reduce::argmin}), few_values.view(), axes,
                        in_turn(varied_streams()));
        }
    }
}

TEST_CASE("empty and rank-0 tensors") {
    const const_view none{nullptr, {f32, {2, 0}}};
    CHECK(reduced<float>(reduce::sum, none, {1}) == std::vector<float>{0, 0});
    CHECK(reduced<float>(reduce::product, none, {1}) == std::vector<float>{1, 1});
    CHECK(reduced<float>(reduce::max, none) == std::vector{-infinity});
    CHECK(std::isnan(reduced<double>(reduce::mean, none).front()));
    CHECK(reduced<std::int64_t>(reduce::argmin, none, {0}).empty());
    const float one = -3;
    CHECK(reduced<float>(reduce::l2, view(&one, {})) == std::vector<float>{3});
}

TEST_CASE("offsets beyond 32 bits") {
    const std::int64_t far = (std::int64_t{1} << 32) + 5;
    const host_tensor src = guarded({f32, {2, 2}, {far, 1}});
    floats(src)[1] = 1;
    floats(src)[far + 1] = 2;
    CHECK(reduced<float>(reduce::sum, src.view(), {0}) == std::vector<float>{0, 3});
    CHECK(reduced<float>(reduce::sum, src.view(), {1}) == std::vector<float>{1, 2});
    CHECK(reduced<std::int64_t>(reduce::argmax, src.view()) == std::vector<std::int64_t>{3});
}

TEST_CASE("a CPU's scratch does not grow with the input") {
    const reduction::primitive_desc any{engine{}, {.src = {f32, {dynamic, dynamic}}, .axes = {0}}};
    CHECK(any.scratch_size(2, {.src = {f32, {100'000, 100'000}}}) < 3 << 20);
}

TEST_CASE("reduction refuses bad input, and writes nothing") {
    const auto create = [](const reduction::desc& desc) {
        return [=] { const reduction refused{tested_engine(), desc}; };
    };
    const tensor_desc cube{f32, {2, 3, 4}};
    check_refused(create({.src = cube, .axes = {3}}), {"reduction", "axis is 3", "-3 to 2"});
    check_refused(create({.src = cube, .axes = {2, -1}}), {"axes are [2, -1]", "at most once"});
    check_refused(create({.src = cube, .dst = {f32, {2, 1, 4}}, .axes = {1}}),
                  {"dst has shape [2, 1, 4]", "expected [2, 4]"});
    check_refused(create({.src = cube, .algorithm = reduce::argmax, .axes = {0, 1}}), {"one axis or all"});
    check_refused(create({.src = cube, .dst = s32, .algorithm = reduce::argmax}), {"dst is s32", "expected s64"});
    check_refused(create({.src = cube, .algorithm = static_cast<reduce>(99)}), {"'algorithm' is 99"});
    check_refused(create({.src = {s8, {4}}}), {"src is s8"}, status::unsupported);

    std::vector<std::int64_t> dst(3, 7);
    const reduction argmax{tested_engine(),
                           {.src = {f32, {dynamic, dynamic}}, .algorithm = reduce::argmax, .axes = {1}}};
    const std::vector<float> src(6);
    check_refused([&] { argmax.execute(default_stream(), {.src = view(src, {3, 0}), .dst = view(dst, {3})}); },
                  {"empty along axis 1"});
    check_refused([&] { argmax.execute(default_stream(), {.src = view(src, {2, 3}), .dst = view(dst, {3})}); },
                  {"dst has shape [3]", "expected [2]"});
    check_refused(
        [&] { argmax.execute(default_stream(), {.src = view(dst.data(), f32, {3, 2}), .dst = view(dst, {3})}); },
        {"dst overlaps src"});
    CHECK(dst == std::vector<std::int64_t>(3, 7));
}

TEST_SUITE_END();
} // namespace primlet::test
