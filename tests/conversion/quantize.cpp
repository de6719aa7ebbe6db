#include "matmul/product.hpp"
#include "oracle/quantization.hpp"

#include <cmath>

namespace primlet::test {
namespace {

struct quantization_case {
    quantization_case(const layout& src_layout, const layout& dst_layout, const layout& scales, const dims& groups = {})
        : src(guarded(src_layout)), dst(guarded(dst_layout)), values{guarded(scales), {}, {}, groups} {
        src.fill_uniform(next_turn(1000), -1, 3);
    }

    void check(stream& on = default_stream()) const {
        INFO(summary(src.view()), " to ", summary(dst.view()), ", groups ", oracle::to_text(values.groups));
        dst.poison();
        run<quantize>(
            on, {.src = src.desc(), .dst = dst.desc().type(), .dst_quantization = values.describe(), .recipe = recipe},
            {.src = src.view(),
             .dst = dst.view(),
             .scales = values.scales_view(),
             .zero_points = values.zero_points ? values.zero_points->view() : mutable_view{}});
        const oracle::quantized_view done{dst.view(), values.arguments(), values.groups};
        check_matches(recipe == quantize_recipe::range ? oracle::check_quantize(src.view(), done, 2e3)
                                                       : oracle::check_least_error(src.view(), done, 100));
    }

    /// Of all the elements, as the last call left them.
    [[nodiscard]] double squared_error() const {
        double sum = 0;
        const quantization_args found = values.arguments();
        check_matches(oracle::check_elements(src.view(), 1e9, [&](const dims& index) -> oracle::mismatch {
            const double zero_point =
                found.zero_points ? oracle::value_for(found.zero_points, values.groups, index) : 0;
            const double kept = (oracle::value_for(dst.view(), {}, index) - zero_point) *
                                oracle::value_for(found.scales, values.groups, index);
            sum += std::pow(kept - oracle::value_for(src.view(), {}, index), 2);
            return {};
        }));
        return sum;
    }

    host_tensor src;
    host_tensor dst;
    quantized_values values;
    quantize_recipe recipe = quantize_recipe::range;
};

} // namespace

TEST_SUITE_BEGIN("quantize");

TEST_CASE("every type, layout and axis of groups") {
    const std::vector<std::array<dims, 3>> shapes{
        {{{64, 200}, {2, 200}, {32, 1}}},  {{{70, 33}, {33}, {}}},
        {{{2101, 5}, {3, 5}, {1025, 1}}},  {{{5, 96}, {5, 3}, {1, 32}}},
        {{{2, 131, 37}, {2, 131, 1}, {}}}, {{{3, 50, 7}, {3, 4, 7}, {1, 15, 1}}},
        {{{1203, 9}, {38, 9}, {32, 1}}}};
    for (const auto& [shape, grid, groups] : shapes)
        for (const data_type codes : {s8, u8, s4, u4})
            for (const layout& dst : every_layout(codes, shape, false)) {
                if (!runs_next_case())
                    continue;
                quantization_case problem{in_turn(every_layout(in_turn(std::array{f32, bf16, f16}), shape, true)), dst,
                                          in_turn(every_layout(in_turn(std::array{f32, bf16, f16}), grid, false)),
                                          groups};
                if (codes == u8 || codes == u4 || next_turn(2) == 0)
                    problem.values.add_zero_points(in_turn(every_layout(in_turn(std::array{codes, s32}), grid, false)));
                problem.check(in_turn(varied_streams()));
                problem.recipe = quantize_recipe::least_error;
                problem.check(in_turn(varied_streams()));
            }
}

TEST_CASE("groups that lie along memory, into rows or columns") {
    for (const std::int64_t group : {16, 19, 32, 130, 300, 4099})
        for (const std::int64_t columns : {1, 3, 37})
            for (const bool transposes : {false, true}) {
                if (!runs_next_case())
                    continue;
                const std::int64_t groups = group < 100 ? 35 : 3;
                const dims shape{group * groups - (next_turn(2) == 0 ? 0 : 9), columns};
                const dims along_columns{1, shape[0]};
                const data_type codes = in_turn(std::array{s8, u4, s4});
                quantization_case problem{{in_turn(std::array{f32, bf16, f16, f32}), shape, along_columns},
                                          transposes ? layout{codes, shape} : layout{codes, shape, along_columns},
                                          {f32, {groups, columns}},
                                          {group, 1}};
                if (codes != s8)
                    problem.values.add_zero_points({codes, {groups, columns}});
                problem.check(in_turn(varied_streams()));
            }
}

TEST_CASE("a NaN anywhere in a group reaches its scale, and no other") {
    constexpr std::int64_t rows = 70;
    constexpr std::int64_t columns = 3;
    for (const dims& strides : {dims{columns, 1}, dims{1, rows}})
        for (std::int64_t row = 0; row < rows; ++row) {
            const quantization_case problem{{f32, {rows, columns}, strides}, {s8, {rows, columns}}, {f32, {columns}}};
            floats(problem.src)[row * strides[0] + strides[1]] = nan;
            problem.check();
            const oracle::element_reader scales{problem.values.arguments().scales};
            for (std::int64_t column = 0; column < columns; ++column)
                CHECK(std::isnan(scales[column]) == (column == 1));
        }
}

TEST_CASE("threads do not share a byte of nibbles") {
    for (const layout& dst : every_layout(u4, {1023, 1025}, false))
        if (runs_next_case()) {
            quantization_case problem{{f32, {1023, 1025}}, dst, {f32, {31, 1025}}, {33, 1}};
            problem.values.add_zero_points({u4, {31, 1025}});
            problem.check(varied_streams().front());
            const host_tensor expected = problem.dst.clone();
            problem.check();
            CHECK(problem.dst.same_bytes(expected));
        }
}

TEST_CASE("threads that share the rows of a long group give the same bits as one") {
    const std::vector<std::pair<dims, std::int64_t>> shapes{
        {{9001, 6}, 9001}, {{4100, 30}, 4100}, {{2003, 100}, 2003}, {{3010, 50}, 3000}};
    for (const auto& [shape, group] : shapes)
        for (const layout& dst : every_layout(in_turn(std::array{s8, u4}), shape, false)) {
            if (!runs_next_case())
                continue;
            const dims grid{(shape[0] + group - 1) / group, shape[1]};
            quantization_case problem{{f32, shape}, dst, {f32, grid}, {group, 1}};
            problem.values.add_zero_points({s32, grid});
            floats(problem.src)[(group - 1) * shape[1]] = nan;
            floats(problem.src)[group / 2 * shape[1] + 1] = -70;
            problem.check(varied_streams().front());
            const host_tensor expected = problem.dst.clone();
            for (stream& on : varied_streams()) {
                problem.check(on);
                CHECK(problem.dst.same_bytes(expected));
            }
        }
}

TEST_CASE("a group of zeros gets the scale 1, a tiny one the least scale, and NaN stays in its group") {
    const quantization_case problem{{f32, {2, 4}}, {s8, {2, 4}}, {f16, {4}}};
    std::ranges::copy(std::array<float, 8>{0, 1e-12F, nan, 255, 0, 0, 1, -51}, floats(problem.src));
    problem.check();
    const oracle::element_reader scales{problem.values.arguments().scales};
    CHECK(scales[0] == 1);
    CHECK(scales[1] == 0x1p-24);
    CHECK(std::isnan(scales[2]));
    CHECK(scales[3] == 2);
    CHECK(oracle::element_reader{problem.dst.view()}[7] == -26);
}

TEST_CASE("a scale that its type rounds down clips no element by more than one step") {
    for (const data_type scale_type : f32_types)
        for (const data_type codes : {s8, u8, s4, u4})
            for (const double top : {1e-42, 1e-39, 3e-8, 1.1e-5, 1e-3, 1.0}) {
                constexpr std::int64_t columns = 64;
                quantization_case problem{{f32, {32, columns}}, {codes, {32, columns}}, {scale_type, {columns}}};
                for (std::int64_t row = 0; row < 32; ++row)
                    for (std::int64_t column = 0; column < columns; ++column)
                        set_element(problem.src, row * columns + column,
                                    top * (1 + static_cast<double>(column) / 61) *
                                        (static_cast<double>(row) / 15.5 - 1));
                if (codes == u8 || codes == u4)
                    problem.values.add_zero_points({codes, {columns}});
                problem.check();
                const quantization_args found = problem.values.arguments();
                check_matches(oracle::check_elements(problem.src.view(), 1e9, [&](const dims& index) {
                    const auto at = [&](const const_view& tensor) {
                        return tensor ? oracle::value_for(tensor, {}, index) : 0;
                    };
                    return oracle::estimate{at(problem.src.view()), at(found.scales)}.compare(
                        "the weight", index, (at(problem.dst.view()) - at(found.zero_points)) * at(found.scales));
                }));
            }
}

TEST_CASE("elements beside the middle between two codes round as a division does, at any magnitude") {
    constexpr std::int64_t rows = 4;
    constexpr std::int64_t columns = 400;
    const quantization_case problem{{f32, {rows, columns}, {1, rows}}, {s8, {rows, columns}}, {f32, {columns}}};
    oracle::random_bits random{1};
    for (std::int64_t column = 0; column < columns; ++column) {
        const auto top = static_cast<float>(std::ldexp(1 + random.unit(), static_cast<int>(column % 260) - 133));
        const float middle = top / 127.5F * (static_cast<float>(random.below(127)) + 0.5F);
        std::ranges::copy(std::array{top, middle, std::nextafter(middle, 0.0F), -std::nextafter(middle, infinity)},
                          floats(problem.src) + column * rows);
    }
    problem.check();
}

TEST_CASE("the search lowers the error of bell-shaped weights, with the same bits on any threads") {
    constexpr std::int64_t rows = 512;
    constexpr std::int64_t columns = 134;
    for (const auto& [codes, group, share] :
         {std::tuple{s4, 32, 0.9}, {u4, 32, 0.93}, {s8, 32, 0.85}, {s4, 512, 0.85}}) {
        if (!runs_next_case())
            continue;
        const dims grid{rows / group, columns};
        quantization_case problem{{f32, {rows, columns}, {1, rows}}, {codes, {rows, columns}}, {f16, grid}, {group, 1}};
        oracle::random_bits random{1};
        std::generate_n(floats(problem.src), rows * columns, [&] {
            double sum = -3;
            for (int term = 0; term < 6; ++term)
                sum += random.unit();
            return static_cast<float>(sum);
        });
        if (codes == u4)
            problem.values.add_zero_points({u4, grid});
        problem.check();
        const double covering = problem.squared_error();
        problem.recipe = quantize_recipe::least_error;
        problem.check(varied_streams().front());
        CHECK(problem.squared_error() < share * covering);
        const host_tensor expected = problem.dst.clone();
        for (stream& on : varied_streams()) {
            problem.check(on);
            CHECK(problem.dst.same_bytes(expected));
        }
    }
}

TEST_CASE("the search keeps weights that are codes already, and leaves zeros, NaN and infinity to the range") {
    quantization_case problem{{f32, {4, 5}}, {s4, {4, 5}}, {f16, {5}}};
    std::ranges::copy(std::array<float, 20>{4, 0, nan, infinity, 1e-12F, -3.5, 0, 1, 1, 0, 0.5, 0, 2, 2, 0, -1},
                      floats(problem.src));
    problem.recipe = quantize_recipe::least_error;
    problem.check();
    const oracle::element_reader scales{problem.values.arguments().scales};
    CHECK(scales[0] == -0.5);
    CHECK(oracle::element_reader{problem.dst.view()}[0] == -8);
    CHECK(scales[1] == 1);
    CHECK(std::isnan(scales[2]));
    CHECK(std::isinf(scales[3]));
    CHECK(scales[4] == 0x1p-24);
}

TEST_CASE("a matmul takes groups of any size, also where the last one is short") {
    constexpr std::int64_t k = 4304;
    for (const std::int64_t group : {32, 128, 24, 1000, 8192})
        for (const data_type codes : {s8, s4}) {
            const quantization_case weights{
                {f32, {k, 20}}, {codes, {k, 20}}, {f16, {(k + group - 1) / group, 20}}, {group, 1}};
            weights.check();
            product layer{{f32, {3, k}}, {codes, {k, 20}}, {f32, {3, 20}}};
            layer.weights = weights.dst;
            layer.weights_values = weights.values;
            layer.check(weights_form::packed);
            layer.quantize_src = group % 16 == 0 ? 32 : 0;
            layer.check(weights_form::plain);
        }
}

TEST_CASE("what it writes, a matmul takes, and each weight is within half a step") {
    quantization_case weights{{f32, {64, 20}}, {u4, {64, 20}}, {f32, {2, 20}}, {32, 1}};
    weights.values.add_zero_points({u4, {2, 20}});
    weights.check();
    product identity{{f32, {64, 64}}, {u4, {64, 20}}, {f32, {64, 20}}};
    for (int index = 0; index < 64 * 64; ++index)
        floats(identity.src)[index] = index % 65 == 0 ? 1 : 0;
    identity.weights = weights.dst;
    identity.weights_values = weights.values;
    identity.run(weights_form::packed);
    for (int index = 0; index < 64 * 20; ++index)
        CHECK(std::abs(floats(identity.dst)[index] - floats(weights.src)[index]) <= 0.501F * 4 / 15);
}

TEST_CASE("quantize refuses what it cannot describe") {
    const auto create = [](data_type dst, const quantization& values) {
        return [=] {
            const quantize refused{tested_engine(), {.src = {f32, {64, 10}}, .dst = dst, .dst_quantization = values}};
        };
    };
    check_refused(create(s8, {}), {"scales are missing"});
    check_refused([] { quantize{tested_engine(), {.src = {f32, {64, 10}}, .recipe = quantize_recipe{3}}}; },
                  {"'algorithm' is 3", "1 to 2"});
    check_refused(create(bf16, {.scales = {f32, {10}}}), {"dst is bf16", "s8, u8, s4 or u4"});
    check_refused(create(u4, {.scales = {f32, {10}}}), {"u4", "zero points"});
    check_refused(create(u8, {.scales = {f32, {10}}, .zero_points = {s8, {10}}}), {"zero points are s8", "u8"});
    check_refused(create(s8, {.scales = {f32, {3, 10}}, .groups = {32, 1}}), {"[3, 10]", "[2, 10]"});
    check_refused(create(s8, {.scales = {f32, {}}}), {"only one of the last two axes"}, status::unsupported);
}

TEST_SUITE_END();
} // namespace primlet::test
