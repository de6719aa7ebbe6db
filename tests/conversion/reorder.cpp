#include "conversion/inputs.hpp"
#include "oracle/conversion.hpp"

#include <cmath>

namespace primlet::test {
namespace {

constexpr std::array all_types{f64, f32, bf16, f16, f8_e4m3, f8_e5m2, f8_e4m3_fnuz, f8_e5m2_fnuz, s32, s8, u8};

quantization describe(const oracle::quantized_view& side) {
    return {side.values.scales.desc(), side.values.zero_points.desc(), side.groups};
}

void check_reorder(const oracle::quantized_view& src, const layout& dst_layout, oracle::quantized_view dst = {},
                   bool saturate = true, stream& on = default_stream()) {
    const host_tensor result = guarded(dst_layout);
    dst.tensor = result.view();
    INFO("src ", summary(src.tensor), ", dst ", summary(dst.tensor), ", saturate ", saturate, ", threads ",
         on.threads());
    result.poison();
    run<reorder>(
        on,
        {.src = src.tensor.desc(),
         .dst = dst_layout.type,
         .src_quantization = describe(src),
         .dst_quantization = describe(dst),
         .saturate = saturate},
        {.src = src.tensor, .dst = result.view(), .src_quantization = src.values, .dst_quantization = dst.values});
    check_matches(oracle::check_reorder(src, dst, saturate,
                                        src.tensor.shape().size() == 1 || src.tensor.shape()[0] == 256 ? 1e6 : 1e4));
    check_gaps_untouched(result);
}

host_tensor random_tensor(const layout& arrangement, double low = -150, double high = 150) {
    host_tensor tensor = guarded(arrangement);
    tensor.fill_uniform(tensor.size_bytes(), low, high);
    return tensor;
}

} // namespace

TEST_SUITE_BEGIN("conversion");

TEST_CASE("reorder between every pair of types, on every code or on random bits") {
    for (const data_type from : all_types)
        for (const data_type to : all_types) {
            const host_tensor src = bits_of(from) <= 16 ? every_code(from) : guarded({from, {5001}});
            if (bits_of(from) > 16)
                src.fill_random_bits(1);
            if (runs_next_case())
                check_reorder({src.view()}, {to, src.desc().shape()}, {}, in_turn(std::array{true, false}));
        }
}

TEST_CASE("reorder rounds once, from f32 and from f64") {
    for (const data_type to : all_types)
        if (bits_of(to) <= 16 && runs_next_case()) {
            const std::vector<float> narrow = rounding_boundaries<float>(to);
            const std::vector<double> wide = rounding_boundaries<double>(to);
            check_reorder({view(narrow, {narrow.size()})}, {to, {narrow.size()}}, {}, false);
            check_reorder({view(wide, {wide.size()})}, {to, {wide.size()}});
        }
    const std::vector<double> edges{0.5, 1.5, -2.5, 2147483646.5, 2147483647.5, -2147483648.5, 1e300, 16777217};
    const std::vector<std::int32_t> just_over_a_tie{0x1010001, 0x1010000, INT32_MAX, INT32_MIN};
    check_reorder({view(edges, {8})}, {s32, {8}});
    check_reorder({view(just_over_a_tie, {4})}, {bf16, {4}});
}

TEST_CASE("reorder of every small matrix, straight and transposed") {
    for (const data_type type : {u8, f16, f32, s64})
        for (int rows = 0; rows <= 70; rows += rows < 5 ? 1 : 6)
            for (int columns = 1; columns <= 70; columns += columns < 18 ? 1 : 13) {
                if (!runs_next_case())
                    continue;
                const host_tensor src = guarded({type, {rows, columns}});
                src.fill_random_bits(1);
                check_reorder({src.view()}, {type, {rows, columns}, {1, rows}});
                check_reorder({random_tensor({in_turn(all_types), {rows, columns}}).view()},
                              {in_turn(all_types), {rows, columns}, {columns + 1, 1}});
            }
}

TEST_CASE("large transposes of bytes, into columns that start anywhere in a cache line") {
    for (const dims& shape :
         {dims{1, 1536, 1500}, dims{3, 897, 831}, dims{140, 224, 63}, dims{17, 447, 250}, dims{70, 201, 125}})
        for (const std::int64_t gap : {0, 1, 32, 35})
            for (const std::int64_t direction : {1, -1}) {
                if (!runs_next_case())
                    continue;
                const std::int64_t column = shape[1] + gap;
                const host_tensor src = guarded({u8, shape, {shape[1] * shape[2], direction * shape[2], 1}});
                src.fill_random_bits(1);
                check_reorder({src.view()}, {u8, shape, {column * shape[2], 1, direction * column}});
            }
}

TEST_CASE("transposes of whole cache lines, where the rows of either side alias") {
    for (const data_type type : {u8, f16, f32, s64})
        for (const dims& shape : {dims{64, 64}, dims{65, 79}, dims{127, 129}, dims{200, 191}})
            for (const auto& [row, column] : {std::pair{192, 201}, {1024, 201}, {2049, 200}, {192, 1024}, {1024, 2049}})
                if (runs_next_case()) {
                    const std::int64_t direction = in_turn(std::array{1, -1});
                    const host_tensor src = guarded({type, shape, {direction * row, 1}});
                    src.fill_random_bits(1);
                    check_reorder({src.view()}, {type, shape, {1, column}});
                }
}

TEST_CASE("reorder splits and joins any number of channels") {
    for (const data_type type : {u8, f16, f32, s64})
        for (int channels = 2; channels <= 17; ++channels)
            for (const int pixels : {16, 23, 24, 64, 71, 72, 73, 256}) {
                if (!runs_next_case())
                    continue;
                const layout planes{type, {pixels, channels}, {1, pixels + 1}};
                const layout interleaved{type, {pixels, channels}};
                for (const auto& [from, to] : {std::pair{planes, interleaved}, std::pair{interleaved, planes}}) {
                    const host_tensor src = guarded(from);
                    src.fill_random_bits(1);
                    check_reorder({src.view()}, to);
                }
            }
}

TEST_CASE("reorder of cells and padded rows of every length") {
    for (int bytes = 1; bytes <= 130; ++bytes) {
        if (!runs_next_case())
            continue;
        const host_tensor src = guarded({u8, {9, 5, bytes}});
        src.fill_random_bits(1);
        check_reorder({src.view()}, {u8, {9, 5, bytes}, {bytes, 9 * bytes, 1}});
        check_reorder({src.view()}, {u8, {9, 5, bytes}, {5 * (bytes + 1), bytes + 1, 1}});
    }
}

TEST_CASE("reorder between every pair of layouts") {
    for (const dims& shape : {dims{2, 3, 5}, dims{3, 70, 33}, dims{300, 1100}, dims{40'000, 3}})
        for (const layout& src : every_layout(f32, shape, true))
            for (const layout& dst : every_layout(f32, shape, false))
                if (runs_next_case())
                    check_reorder({random_tensor({in_turn(all_types), shape, src.strides}).view()},
                                  {in_turn(all_types), shape, dst.strides}, {}, true, in_turn(varied_streams()));
}

TEST_CASE("reorder into every order of axes, some of them short") {
    for (const dims& shape : {dims{15, 7, 401, 4}, dims{70, 67, 3, 8}, dims{2, 3, 2, 3001}, dims{1500, 2, 5, 3}}) {
        std::array order{0, 1, 2, 3};
        do {
            dims strides = shape;
            std::int64_t step = 1;
            for (const int axis : order)
                strides[axis] = std::exchange(step, step * shape[axis]);
            const data_type from = in_turn(std::array{f32, u8, bf16, f64, f16});
            if (runs_next_case())
                check_reorder({random_tensor({from, shape}).view()}, {in_turn(std::array{from, f32}), shape, strides},
                              {}, true, in_turn(varied_streams()));
        } while (std::ranges::next_permutation(order).found);
    }
}

TEST_CASE("reorder of several short axes, between random orders with gaps, reversals and repeats") {
    oracle::random_bits random{1};
    const auto shuffled = [&](data_type type, const dims& shape, bool is_input) {
        std::vector<int> order;
        for (int axis = 0; axis < std::ssize(shape); ++axis)
            order.insert(order.begin() + random.below(axis + 1), axis);
        dims strides = shape;
        std::int64_t step = 1;
        for (const int axis : order) {
            const std::int64_t oddity = random.below(30);
            step += oddity == 0 ? 1 : 0;
            strides[axis] = is_input && oddity == 1 ? -step : is_input && oddity == 2 ? 0 : step;
            step *= shape[axis];
        }
        return layout{type, shape, strides};
    };
    for (int round = 0; round < 3000; ++round) {
        dims shape;
        std::int64_t elements = 1;
        for (std::int64_t rank = 3 + random.below(3); std::ssize(shape) < rank; elements *= shape[shape.size() - 1])
            shape.push_back(1 + static_cast<std::int64_t>(std::pow(random.below(6) == 0 ? 600 : 40, random.unit())));
        const data_type from = std::array{u8, bf16, f32, f64}[random.below(4)];
        const layout src = shuffled(from, shape, true);
        const layout dst =
            shuffled(random.below(3) == 0 ? std::array{s8, f16, f32}[random.below(3)] : from, shape, false);
        if (elements <= 60'000 && runs_next_case())
            check_reorder({random_tensor(src, 0, 250).view()}, dst, {}, true, in_turn(varied_streams()));
    }
}

TEST_CASE("transposes that widen or narrow, on every executor") {
    for (const auto& [from, to] : {std::pair{u8, f32}, {bf16, f32}, {f32, bf16}, {f32, s8}, {f32, f32}})
        for (const dims& shape : {dims{107, 1024}, dims{311, 257}, dims{5, 9001}, dims{9001, 7}, dims{1300, 100}})
            for (stream& on : varied_streams())
                if (runs_next_case())
                    check_reorder({random_tensor({from, shape}).view()}, {to, shape, {1, shape[0]}}, {}, true, on);
}

TEST_CASE("transposes of a few megabytes whose stores straddle cache lines") {
    for (const data_type type : {u8, bf16, f32, f64})
        for (const dims& shape : {dims{1481, 677}, dims{33, 30'001}, dims{30'001, 33}})
            if (runs_next_case())
                check_reorder({random_tensor({type, shape}).view()}, {type, shape, {1, shape[0] + 2}}, {}, true,
                              in_turn(varied_streams()));
}

TEST_CASE("reorder of tensors larger than the caches") {
    const host_tensor src = random_tensor({f64, {1501, 1499}});
    check_reorder({src.view()}, {f32, {1501, 1499}, {1, 1503}});
    check_reorder({src.view()}, {f64, {1501, 1499}, {1500, 1}});
    const std::int64_t count = beyond_cache_bytes() / 8 + 3;
    check_reorder({random_tensor({f32, {count}}).view()}, {f32, {count}});
}

TEST_CASE("scales and zero points for the tensor, an axis or groups") {
    struct scheme {
        dims values;
        dims groups;
    };
    const std::vector<scheme> schemes{{{}, {}},
                                      {{100}, {}},
                                      {{70, 1}, {}},
                                      {{2, 1, 1}, {}},
                                      {{2, 70, 100}, {}},
                                      {{3, 100}, {1, 32, 1}},
                                      {{2, 70, 15}, {1, 1, 7}},
                                      {{1, 5, 2}, {2, 16, 64}}};
    const dims shape{2, 70, 100};
    for (const scheme& first : schemes)
        for (const scheme& second : schemes)
            for (const dims& strides : {dims{7000, 100, 1}, dims{7000, 1, 70}, dims{1, 200, 2}}) {
                if (!runs_next_case())
                    continue;
                const host_tensor src = random_tensor({in_turn(all_types), shape});
                const std::array scales{random_tensor({in_turn(std::array{f32, bf16, f16}), first.values}, 0.1, 3),
                                        random_tensor({f32, second.values}, 0.1, 3)};
                const std::array points{random_tensor({in_turn(std::array{s32, s8, u8}), first.values}),
                                        random_tensor({s32, second.values})};
                check_reorder(
                    {src.view(), {scales[0].view(), points[0].view()}, first.groups},
                    {in_turn(all_types), shape, strides},
                    {{}, {scales[1].view(), strides[0] == 1 ? const_view{} : points[1].view()}, second.groups}, true,
                    in_turn(varied_streams()));
            }
}

TEST_CASE("quantising 2^32 saturates") {
    const float huge = 0x1p32F;
    const float scale = 0.5F;
    const std::int32_t zero_point = 1;
    std::uint8_t result = 0;
    run<reorder>(default_stream(), {.src = {f32, {}}, .dst = u8, .dst_quantization = {{f32, {}}, {s32, {}}}},
                 {.src = view(&huge, {}),
                  .dst = view(&result, {}),
                  .dst_quantization = {view(&scale, {}), view(&zero_point, {})}});
    CHECK(result == 255);
}

TEST_CASE("conversions at offsets beyond 32 bits") {
    const std::int64_t far = (std::int64_t{1} << 32) + 5;
    const host_tensor src = guarded({f32, {2, 2}, {far, 1}});
    const host_tensor dst = guarded({f8_e4m3, {2, 2}, {far, 1}});
    floats(src)[far + 1] = 1;
    run<reorder>(default_stream(), {.src = src.desc(), .dst = f8_e4m3}, {.src = src.view(), .dst = dst.view()});
    CHECK(dst.begin()[far + 1] == std::byte{0x38});
    floats(src)[1] = 2;
    run<cast_transpose>(default_stream(), {.src = src.desc()}, {.src = src.view(), .dst_transposed = dst.view()});
    CHECK(dst.begin()[far] == std::byte{0x40});
}

TEST_CASE("reorder refuses bad input, and writes nothing") {
    const auto create = [](const reorder::desc& desc) { return [=] { const reorder refused{tested_engine(), desc}; }; };
    const tensor_desc matrix{f32, {64, 10}};
    check_refused(create({.src = matrix, .dst = {s8, {10, 64}}}), {"reorder", "dst has shape [10, 64]"});
    check_refused(create({.src = matrix, .dst_quantization = {.scales = {f32, {64}}}}),
                  {"dst's scales have shape [64]", "[64, 10]"});
    check_refused(create({.src = matrix, .src_quantization = {.scales = {f32, {3, 10}}, .groups = {32, 1}}}),
                  {"src's scales", "[2, 10]"});
    check_refused(create({.src = matrix, .src_quantization = {.scales = {f32, {}}, .groups = {0, 1}}}),
                  {"groups are [0, 1]"});
    check_refused(create({.src = matrix, .src_quantization = {.groups = {2, 1}}}), {"expected scales or zero points"});
    check_refused(create({.src = matrix, .src_quantization = {.zero_points = {f32, {}}}}), {"zero points are f32"},
                  status::unsupported);
    check_refused(create({.src = matrix, .dst = s64}), {"dst is s64"}, status::unsupported);

    std::vector<float> a{0, 1, 2, 3};
    const reorder scaled{tested_engine(), {.src = {f32, {2}}, .src_quantization = {.scales = {f32, {}}}}};
    check_refused([&] { scaled.execute(default_stream(), {.src = view(a, {2}), .dst = view(&a[2], {2})}); },
                  {"src's scales is missing"});
    check_refused(
        [&] {
            run<reorder>(default_stream(), {.src = {f32, {2, 2}}},
                         {.src = view(a, {2, 2}), .dst = view(a, {2, 2}, {1, 2})});
        },
        {"dst overlaps src"});
    CHECK(a == std::vector<float>{0, 1, 2, 3});
}

TEST_SUITE_END();
} // namespace primlet::test
