#include "oracle/norm.hpp"
#include "oracle/sampling.hpp"
#include "support/staging.hpp"
#include "support/support.hpp"

#include <cmath>

namespace primlet::test {
namespace {

template <class Norm>
void run_as(stream& on, const layer_norm::args& a, double epsilon) {
    run<Norm>(on,
              {a.src.desc(), a.residual.desc(), a.scale.desc(), a.shift.desc(), a.dst.desc(), a.sum.desc(), epsilon},
              {a.src, a.residual, a.scale, a.shift, a.dst, a.sum});
}

void run_norm(bool centres, const layer_norm::args& args, stream& on = default_stream(), double epsilon = 1e-5) {
    centres ? run_as<layer_norm>(on, args, epsilon) : run_as<rms_norm>(on, args, epsilon);
}

void check_norm(bool centres, const layer_norm::args& args, double epsilon = 1e-5) {
    INFO("centres ", centres, ", src ", summary(args.src), ", residual ", summary(args.residual), ", dst ",
         summary(args.dst));
    run_norm(centres, args, default_stream(), epsilon);
    check_matches(oracle::check_norm(centres, epsilon, args, 5e4));
}

/// With or without each optional tensor, in any type and layout.
void check_with_any_options(const layout& input, const layout& output) {
    const auto any = [](const dims& shape, bool is_input) {
        return in_turn(every_layout(in_turn(f32_types), shape, is_input));
    };
    const auto perhaps = [](const host_tensor& tensor) { return next_turn(2) == 0 ? tensor.view() : mutable_view{}; };
    const dims row{input.shape[input.shape.size() - 1]};
    const host_tensor src = uniform(input, 1, -2, 3);
    const host_tensor residual = uniform(any(next_turn(4) == 0 ? row : input.shape, true), 2);
    const host_tensor scale = uniform(any(row, true), 3);
    const host_tensor shift = uniform(any(row, true), 4);
    const host_tensor dst = poisoned(output);
    const host_tensor sum = poisoned(any(input.shape, false));
    layer_norm::args args{src.view(), perhaps(residual), perhaps(scale), perhaps(shift), dst.view()};
    args.sum = args.residual ? perhaps(sum) : mutable_view{};
    check_norm(next_turn(2) == 0, args);
    check_gaps_untouched(dst);
    check_gaps_untouched(sum);
}

} // namespace

TEST_SUITE_BEGIN("norm");

TEST_CASE("every width, in any mix of types") {
    for (int width = 0; width < 9000; width += width < 140 ? 1 : width / 3)
        for (const data_type type : f32_types)
            if (runs_next_case())
                check_with_any_options({type, {3, width}}, {in_turn(f32_types), {3, width}});
}

TEST_CASE("many rows of each kind of kernel") {
    for (const int width : {11, 12, 15, 16, 17, 23, 64, 128, 192, 200, 512, 576})
        for (const data_type type : f32_types)
            if (runs_next_case()) {
                const int rows = in_turn(std::array{45, 203, 700'000 / width});
                check_with_any_options({type, {rows, width}}, {in_turn(f32_types), {rows, width}});
            }
}

TEST_CASE("every layout") {
    for (const dims& shape :
         {dims{2, 37, 67}, dims{300, 1}, dims{2, 301, 7}, dims{70, 131}, dims{35, 4200}, dims{0, 8}})
        for (const layout& input : every_layout(in_turn(f32_types), shape, true))
            for (const layout& output : every_layout(in_turn(f32_types), shape, false))
                if (runs_next_case())
                    check_with_any_options(input, output);
}

TEST_CASE("long rows that run across memory") {
    for (const auto& [rows, width] : {std::pair{37, 9001}, {19, 70'001}, {131, 16'385}, {3, 40'960}})
        for (const data_type type : f32_types)
            if (runs_next_case())
                check_with_any_options({type, {rows, width}, {1, rows}},
                                       {in_turn(f32_types), {rows, width}, {1, rows}});
}

TEST_CASE("a few very long rows, in any layout") {
    for (const dims& shape : {dims{1, 200'003}, dims{2, 3, 65'539}})
        for (const layout& input : every_layout(in_turn(f32_types), shape, true))
            if (runs_next_case())
                check_with_any_options(input, in_turn(every_layout(in_turn(f32_types), shape, false)));
}

TEST_CASE("a long row has the same bits alone, among many, and across memory") {
    for (const int width : {16'384, 32'769, 70'001})
        for (const data_type type : f32_types) {
            if (!runs_next_case())
                continue;
            const bool centres = next_turn(4) != 0;
            const double mean = in_turn(std::array{0.0, 50.0});
            const std::int64_t rows = width < 70'000 ? 70 : 19;
            const host_tensor row = uniform({type, {width}}, 1, mean - 1, mean + 1);
            const host_tensor scale = uniform({type, {width}}, 2);
            const host_tensor expected = poisoned(row.arrangement());
            check_norm(centres, {.src = row.view(), .scale = scale.view(), .dst = expected.view()});
            const const_view repeated{row.begin(), {type, {rows, width}}, {0, 1}};
            for (const dims& strides : {dims{width, 1}, dims{1, rows}}) {
                const host_tensor both = poisoned({type, {rows, width}, strides});
                const host_tensor last = poisoned({type, {1, width}});
                run<reorder>(default_stream(), {.src = repeated.desc(), .dst = both.desc()}, {repeated, both.view()});
                run_norm(centres, {.src = both.view(), .scale = scale.view(), .dst = both.view()},
                         in_turn(varied_streams()));
                run<reorder>(default_stream(), {.src = last.desc(), .dst = last.desc()},
                             {slice(both.view(), 0, rows - 1, 1), last.view()});
                CHECK(last.same_bytes(expected));
            }
        }
}

TEST_CASE("long rows fit scratch of exactly the bound") {
    for (const layout& all : {layout{f32, {64, 16'384}, {1, 64}}, layout{bf16, {9, 65'536}}})
        for (stream& on : varied_streams()) {
            if (!runs_next_case())
                continue;
            const host_tensor src = uniform(all, 1);
            const host_tensor dst = poisoned(all);
            const layer_norm norm{tested_engine(), {.src = src.desc(), .residual = src.desc()}};
            const host_tensor scratch = guarded({u8, {norm.descriptor().scratch_size(on.threads())}});
            scratch.poison();
            const layer_norm::args args{
                .src = src.view(), .residual = src.view(), .dst = dst.view(), .scratch = scratch.view()};
            norm.execute(on, args);
            check_matches(oracle::check_norm(true, 1e-5, args, 5e4));
        }
}

TEST_CASE("variance does not cancel, and long sums do not stall") {
    std::vector<float> x{40000, 40001, 40002, 40003};
    run_norm(true, {.src = view(x, {4}), .dst = view(x, {4})});
    for (int index = 0; index < 4; ++index)
        CHECK(x[index] == doctest::Approx((index - 1.5) * 0.8944).epsilon(1e-4));

    for (const double mean : {0.3, 0.8, 0.9, 1.0, 3.0, 1e3, -1e6})
        for (const int width : {5, 100, 768, 5000})
            if (runs_next_case())
                for (const bool centres : {true, false})
                    check_norm(centres,
                               {.src = uniform({f32, {width}}, 1, mean - 1, mean + 1).view(),
                                .dst = poisoned({f32, {width}}).view()},
                               1e-12);
    for (const bool centres : {true, false})
        if (runs_next_case())
            check_norm(centres, {.src = uniform({f32, {3'000'000}}, 1, 0, 2).view(),
                                 .dst = poisoned({f32, {3'000'000}}).view()});
    for (const int width : {7, 15, 31, 333, 1000}) {
        const layout row{f32, {width}};
        const host_tensor nearly_constant = uniform(row, 1, 7777.7, 7777.7);
        *floats(nearly_constant) = std::nextafter(*floats(nearly_constant), 0.0F);
        check_norm(true, {.src = nearly_constant.view(), .dst = poisoned(row).view()}, 1e-12);
        for (const double constant : {0.0, 0.1, 12345.678, 1e12, 1e30})
            check_norm(true, {.src = uniform(row, 1, constant, constant).view(), .dst = poisoned(row).view()});
    }
}

TEST_CASE("a scale one element past a 16-byte boundary") {
    const host_tensor src = uniform({bf16, {2, 1024}}, 1);
    const host_tensor longer{{bf16, {1025}}};
    const host_tensor aligned{{bf16, {1024}}};
    longer.fill_uniform(2);
    std::copy_n(longer.begin() + 2, 2048, aligned.begin());
    const std::array results{poisoned(src.arrangement()), poisoned(src.arrangement())};
    check_norm(true, {.src = src.view(), .scale = slice(longer.view(), 0, 1, 1024), .dst = results[0].view()});
    check_norm(true, {.src = src.view(), .scale = aligned.view(), .dst = results[1].view()});
    CHECK(results[0].same_bytes(results[1]));
}

TEST_CASE("squares beyond the range of f32") {
    for (const bool centres : {false, true})
        for (const auto& [size, epsilon] : {std::pair{2e19F, 1e-5}, {3e38F, 1e-5}, {1e-30F, 0.0}, {1e-44F, 1e-100}}) {
            std::array x{size, -size};
            run_norm(centres, {.src = view(x, {2}), .dst = view(x, {2})}, default_stream(), epsilon);
            CHECK(x == std::array<float, 2>{1, -1});
        }
}

TEST_CASE("huge and tiny rows are right in every kernel, and change no other row's bits") {
    for (const dims& shape : {dims{37, 5}, dims{37, 20}, dims{37, 128}, dims{37, 333}, dims{37, 1500}, dims{5, 70'001},
                              dims{beyond_cache_bytes() / 8 / 128, 128}})
        for (const bool centres : {false, true})
            for (int turn = 0; turn < (shape[0] > 100 ? 1 : 12); ++turn) {
                if (!runs_next_case())
                    continue;
                const layout arrangement = turn % 2 == 0
                                               ? layout{f32, shape}
                                               : in_turn(every_layout(in_turn(std::array{f32, bf16}), shape, false));
                const host_tensor src = uniform(arrangement, 1, 0.5, 1);
                const host_tensor residual = uniform(arrangement, 2, 0.5, 1);
                const host_tensor scale = uniform({f32, {shape[1]}}, 3);
                const host_tensor dst = poisoned(arrangement);
                layer_norm::args args{src.view(), turn % 3 == 2 ? residual.view() : const_view{}, scale.view(),
                                      turn % 4 == 3 ? scale.view() : const_view{}, dst.view()};
                run_norm(centres, args, default_stream(), 0);
                const host_tensor plain = dst.clone();

                // With the residual, the largest of these overflows in the sum.
                const std::array<double, 3> factors{1e20, 3.3e38, 1e-30};
                const auto is_extreme = [&](std::int64_t row) { return row % 17 == 1 || row == 3 || row == 4; };
                for (std::int64_t row = 0; row < shape[0]; ++row)
                    for (std::int64_t column = 0; is_extreme(row) && column < shape[1]; ++column)
                        for (const host_tensor& each : {src, residual}) {
                            const std::int64_t at = row * arrangement.strides[0] + column * arrangement.strides[1];
                            set_element(each, at,
                                        oracle::element_reader{each.view()}[at] * factors[(row + row / 4) % 3]);
                        }
                check_norm(centres, args, 0);
                for (std::int64_t row = 0; row < std::min<std::int64_t>(shape[0], 100); ++row)
                    if (!is_extreme(row))
                        REQUIRE(oracle::strided_values{dst.view(), shape}.row({row, 0}, 1) ==
                                oracle::strided_values{plain.view(), shape}.row({row, 0}, 1));

                const host_tensor expected = dst.clone();
                args.dst = src.view();
                run_norm(centres, args, in_turn(varied_streams()), 0);
                for (const std::int64_t row : {1, 3, 4})
                    REQUIRE(oracle::strided_values{src.view(), shape}.row({row, 0}, 1) ==
                            oracle::strided_values{expected.view(), shape}.row({row, 0}, 1));
            }
}

TEST_CASE("NaN and infinity spoil only their own row, from every lane") {
    for (int lane = 0; lane < 70; ++lane)
        for (const float special : {nan, infinity, -infinity}) {
            const host_tensor src = uniform({f32, {3, 70}}, 1);
            floats(src)[70 + lane] = special;
            check_norm(lane % 2 == 0, {.src = src.view(), .dst = poisoned({f32, {3, 70}}).view()});
            check_norm(lane % 2 == 0, {.src = view(floats(src), {42, 5}), .dst = poisoned({f32, {42, 5}}).view()});
        }
}

TEST_CASE("threads, other rows and working in place change no bit") {
    for (const auto& [type, width] :
         {std::pair{f32, 390}, {bf16, 390}, {f16, 390}, {f32, 128}, {f32, 14}, {bf16, 13}}) {
        const layout all{type, {203, width}};
        const std::array inputs{uniform(all, 1), uniform(all, 2)};
        const std::array expected{poisoned(all), poisoned(all)};
        const host_tensor scale = uniform({type, {width}}, 3);
        const bool centres = type != bf16;
        check_norm(centres,
                   {inputs[0].view(), inputs[1].view(), scale.view(), {}, expected[0].view(), expected[1].view()});
        for (stream& on : varied_streams()) {
            const std::array own{inputs[0].clone(), inputs[1].clone()};
            const std::size_t dst = next_turn(2);
            for (const auto& [first, count] : {std::pair{0, 1}, {1, 202}}) {
                const std::array part{slice(own[0].view(), 0, first, count), slice(own[1].view(), 0, first, count)};
                run_norm(centres, {part[0], part[1], scale.view(), {}, part[dst], part[1 - dst]}, on);
            }
            CHECK(own[dst].same_bytes(expected[0]));
            CHECK(own[1 - dst].same_bytes(expected[1]));
        }
    }
}

TEST_CASE("a row has the same bits among few rows and among many, in any mix of types") {
    for (const int width : {8, 60, 128, 768, 1000, 2048, 4096, 5120})
        for (const data_type type : f32_types) {
            if (!runs_next_case())
                continue;
            const std::int64_t rows = is_real_gpu() ? 1000 : 20;
            const host_tensor src = uniform({type, {rows, width}}, 1, -2, 3);
            const host_tensor scale = uniform({in_turn(f32_types), {width}}, 2);
            const host_tensor shift = uniform({in_turn(f32_types), {width}}, 3);
            const host_tensor together = poisoned({next_turn(2) == 0 ? type : in_turn(f32_types), {rows, width}});
            const bool centres = next_turn(2) == 0;
            check_norm(centres, {src.view(), {}, scale.view(), shift.view(), together.view()});
            const host_tensor again = together.clone();
            for (const auto& [first, count] : {std::pair{0, 1}, {1, 7}})
                run_norm(centres, {slice(src.view(), 0, first, count),
                                   {},
                                   scale.view(),
                                   shift.view(),
                                   slice(again.view(), 0, first, count)});
            CHECK(again.same_bytes(together));
        }
}

TEST_CASE("an f32 RMS row has the same bits alone, in place, and in an output beyond the caches") {
    for (const int width : {17, 64, 97, 176, 771, 1024}) {
        if (!runs_next_case())
            continue;
        const std::int64_t rows = beyond_cache_bytes() / 8 / width;
        const host_tensor row = uniform({f32, {1, width}}, 1);
        const host_tensor scale = uniform({f32, {width}}, 2);
        const host_tensor alone = poisoned(row.arrangement());
        check_norm(false, {.src = row.view(), .scale = scale.view(), .dst = alone.view()});

        const host_tensor all = poisoned({f32, {rows, width}});
        for (std::int64_t index = 0; index < rows; ++index)
            std::copy_n(floats(row), width, floats(all) + index * width);
        const host_tensor apart = poisoned(all.arrangement());
        run_norm(false, {.src = all.view(), .scale = scale.view(), .dst = apart.view()});
        run_norm(false, {.src = all.view(), .scale = scale.view(), .dst = all.view()});
        CHECK(all.same_bytes(apart));
        std::int64_t differing = 0;
        for (std::int64_t index = 0; index < rows; ++index)
            differing += std::equal(floats(alone), floats(alone) + width, floats(apart) + index * width) ? 0 : 1;
        CHECK(differing == 0);
    }
}

TEST_CASE("outputs beyond the caches, at any alignment") {
    for (const auto& [width, type] : {std::pair{4099, f32}, {128, bf16}, {771, f16}, {255, f32}})
        if (runs_next_case()) {
            const dims shape{beyond_cache_bytes() / 4 / width, width};
            check_with_any_options({bf16, shape}, {type, shape});
        }
}

TEST_CASE("f32 rows beyond the caches that end with a few whole lines") {
    for (const int width : {80, 176, 1023})
        if (runs_next_case()) {
            const dims shape{beyond_cache_bytes() / 8 / width, width};
            check_with_any_options({f32, shape}, {f32, shape});
        }
}

TEST_CASE("offsets beyond 32 bits") {
    check_norm(true, {.src = far_apart({2, 70}, 0).view(), .dst = far_apart({2, 70}, 0).view()});
    check_norm(false, {.src = far_apart({70, 2}, 1).view(), .dst = far_apart({70, 2}, 1).view()});
}

TEST_CASE("refusals") {
    const engine& tested = tested_engine();
    const tensor_desc src{f32, {dynamic, 8}};
    check_refused([&] { layer_norm{tested, {.src = {f32, {}}}}; }, {"layer_norm", "rank 0"});
    check_refused([&] { rms_norm{tested, {.src = src, .scale = {f32, {7}}}}; },
                  {"rms_norm", "scale has shape [7]", "[8]"});
    check_refused([&] { rms_norm{tested, {.src = src, .residual = {f32, {2, 7}}}}; }, {"residual has shape [2, 7]"});
    check_refused([&] { rms_norm{tested, {.src = src, .sum = f32}}; }, {"sum", "without a residual"});
    check_refused([&] { layer_norm{tested, {.src = src, .epsilon = -1}}; }, {"'epsilon' is -1"});
    check_refused([&] { layer_norm{tested, {.src = src, .dst = s8}}; }, {"dst is s8"}, status::unsupported);
    std::vector<float> x(8);
    const mutable_view row = view(x, {1, 8});
    check_refused([&] { run_norm(true, {row, row, {}, {}, row, row}); }, {"dst overlaps sum"});
}

TEST_SUITE_END();
} // namespace primlet::test
