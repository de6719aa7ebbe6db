#include "conversion/inputs.hpp"
#include "oracle/conversion.hpp"

#include <bit>

namespace primlet::test {
namespace {

struct cast_options {
    data_type fp8 = f8_e4m3;
    float scale = 1;
    bool saturate = true;
    std::size_t layouts = 0; ///< Picks the copies' layouts, and which are left out.
    double samples = 1e5;
};

void check_cast(const const_view& src, const cast_options& options, stream& on = default_stream()) {
    const dims shape = src.shape();
    const std::vector<layout> straight = every_layout(options.fp8, shape, false);
    const std::vector<layout> crossed = every_layout(options.fp8, {shape[1], shape[0]}, false);
    const std::array copies{guarded(straight[options.layouts % straight.size()]),
                            guarded(crossed[options.layouts / 2 % crossed.size()])};
    const std::array wanted{options.layouts % 5 != 3, options.layouts % 7 != 4};
    INFO("src ", summary(src), ", dst ", summary(copies[0].view()), ", transposed ", summary(copies[1].view()),
         ", saturate ", options.saturate);
    float amax = 0.25F;
    float inverse = nan;
    copies[0].poison();
    copies[1].poison();
    run<cast_transpose>(on, {.src = src.desc(), .dst = options.fp8, .saturate = options.saturate},
                        {.src = src,
                         .scale = view(&options.scale, {}),
                         .dst = wanted[0] ? copies[0].view() : mutable_view{},
                         .dst_transposed = wanted[1] ? copies[1].view() : mutable_view{},
                         .amax = view(&amax, {}),
                         .scale_inverse = view(&inverse, {})});

    check_matches(oracle::estimate{oracle::amax_of(src, 0.25)}.compare("amax", {}, amax));
    CHECK(inverse == 1 / options.scale);
    for (const int which : {0, 1}) {
        const const_view copy = which == 0 ? const_view{copies[0].view()} : oracle::transposed(copies[1].view());
        if (wanted[which])
            check_matches(oracle::check_fp8_copy(src, options.scale, copy, options.saturate, options.samples));
        check_gaps_untouched(copies[which]);
    }
}

host_tensor random_matrix(const layout& arrangement) {
    host_tensor src = guarded(arrangement);
    src.fill_uniform(1, -5, 4);
    return src;
}

std::vector<std::uint8_t> codes_of(const std::vector<float>& values, bool saturate = true) {
    std::vector<std::uint8_t> codes(values.size());
    const dims shape{1, values.size()};
    run<cast_transpose>(default_stream(), {.src = {f32, shape}, .saturate = saturate},
                        {.src = view(values, shape), .dst = view(codes.data(), f8_e4m3, shape)});
    return codes;
}

} // namespace

TEST_SUITE_BEGIN("conversion");

TEST_CASE("cast_transpose of all 65536 f16 and bf16 values, and of both sides of every boundary in f32") {
    for (const data_type fp8 : fp8_types)
        for (const bool saturate : {true, false}) {
            const std::vector<float> boundaries = rounding_boundaries<float>(fp8);
            check_cast(view(boundaries, {2, boundaries.size() / 2}), {fp8, 1, saturate});
            for (const data_type type : {f16, bf16})
                for (const float scale : {1.0F, -0.37F})
                    if (runs_next_case())
                        check_cast(every_code(type).view(), {fp8, scale, saturate});
        }
}

TEST_CASE("known E4M3 codes") {
    using codes = std::vector<std::uint8_t>;
    CHECK(codes_of({1.8131605F}) == codes{0x3F});
    CHECK(codes_of({448, 464, 465, 1000, -infinity}) == codes{0x7E, 0x7E, 0x7E, 0x7E, 0xFE});
    CHECK(codes_of({448, 464, 465, 1000}, false) == codes{0x7E, 0x7E, 0x7F, 0x7F});
    CHECK(codes_of({0x1p-10F, std::nextafter(0x1p-10F, 1.0F), 0x1.8p-9F}) == codes{0x00, 0x01, 0x02});
    CHECK(codes_of({std::bit_cast<float>(0x7FA00000)}) == codes{0x7F});
}

TEST_CASE("amax keeps NaN, from any lane or from before") {
    for (const data_type type : {f32, bf16, f16})
        for (const float special : {std::bit_cast<float>(0x7FA00000), -infinity, -77.0F})
            for (int place = 0; place < 2 * 83; place += 5) {
                const host_tensor src = random_matrix({type, {2, 83}});
                set_element(src, place, special);
                check_cast(src.view(), {});
            }
    const std::vector<float> zero_and_infinity{0, 1, infinity, 1};
    check_cast(view(zero_and_infinity.data(), {1, 2}), {f8_e4m3, infinity});
    check_cast(view(&zero_and_infinity[2], {1, 2}), {f8_e5m2, 0});
    float amax = nan;
    const float one = 1;
    run<cast_transpose>(default_stream(), {.src = {f32, {1, 1}}}, {.src = view(&one, {1, 1}), .amax = view(&amax, {})});
    CHECK(std::isnan(amax));
}

TEST_CASE("cast_transpose of every small shape") {
    for (int rows = 0; rows <= 70; rows += rows < 3 ? 1 : 7)
        for (int columns = 0; columns <= 140; columns += columns < 35 ? 1 : 15)
            if (runs_next_case())
                check_cast(random_matrix({in_turn(std::array{f32, f16, bf16}), {rows, columns}}).view(),
                           {in_turn(fp8_types), 90});
}

TEST_CASE("cast_transpose of narrow and flat matrices") {
    for (const int narrow : {1, 2, 3, 8, 15, 17, 24, 25, 42, 65})
        for (const dims& shape : {dims{narrow, 9001}, dims{9001, narrow}})
            if (runs_next_case())
                check_cast(random_matrix({in_turn(std::array{f32, f16, bf16}), shape}).view(),
                           {in_turn(fp8_types), 90});
}

TEST_CASE("cast_transpose of aligned shapes, in tiles of every size") {
    for (const data_type type : {f32, f16, bf16})
        for (const dims& shape : {dims{16, 16}, dims{48, 80}, dims{144, 208}, dims{528, 1040}, dims{2064, 2192}})
            if (shape[0] < 2000 || runs_next_case())
                for (const std::size_t layouts : {0, 28}) // Both copies dense, and the transposed one alone.
                    check_cast(random_matrix({type, shape}).view(), {in_turn(fp8_types), 90, true, layouts, 3e4});
}

TEST_CASE("cast_transpose of ragged shapes, in tiles of every size") {
    for (const dims& shape : {dims{67, 131}, dims{531, 1042}, dims{1042, 531}, dims{2171, 2299}, dims{250, 20'001}})
        for (const data_type type : {f32, in_turn(std::array{f16, bf16})})
            if (runs_next_case())
                check_cast(random_matrix({type, shape}).view(), {in_turn(fp8_types), 90, true, 0, 3e4});
}

TEST_CASE("cast_transpose in every layout, with either copy left out") {
    std::size_t layouts = 0;
    for (const dims& shape :
         {dims{1, 3221}, dims{3221, 1}, dims{75, 90}, dims{300, 677}, dims{3, 50'000}, dims{50'000, 3}})
        for (const layout& src : every_layout(f16, shape, true))
            for (int turn = 0; turn < 3; ++turn, ++layouts)
                if (runs_next_case())
                    check_cast(random_matrix({in_turn(std::array{f32, f16}), shape, src.strides}).view(),
                               {in_turn(fp8_types), 90, true, layouts, 2e4}, in_turn(varied_streams()));
}

TEST_CASE("cast_transpose of a matrix larger than the caches") {
    check_cast(random_matrix({f32, {2100, 2051}}).view(), {f8_e5m2, 9});
}

TEST_CASE("cast_transpose refuses bad input, and writes nothing") {
    const auto create = [](const cast_transpose::desc& desc) {
        return [=] { const cast_transpose refused{tested_engine(), desc}; };
    };
    check_refused(create({.src = {f16, {2, 3, 4}}}), {"cast_transpose", "expected a matrix"});
    check_refused(create({.src = {f16, {2, 3}}, .dst = s8}), {"dst is s8", "f8_e4m3"});
    check_refused(create({.src = {f64, {2, 3}}}), {"src is f64"}, status::unsupported);

    const std::vector<float> src(6, 9);
    std::vector<std::uint8_t> codes(6, 7);
    float amax = 1;
    const cast_transpose any{tested_engine(), {.src = {f32, {dynamic, dynamic}}}};
    const auto call = [&](const dims& dst, const dims& transposed) {
        return [&] {
            any.execute(default_stream(), {.src = view(src, {2, 3}),
                                           .dst = dst.empty() ? mutable_view{} : view(codes.data(), f8_e4m3, dst),
                                           .dst_transposed = view(codes.data(), f8_e4m3, transposed),
                                           .amax = view(&amax, {})});
        };
    };
    check_refused(call({}, {2, 3}), {"dst_transposed has shape [2, 3]", "expected [3, 2]"});
    check_refused(call({2, 3}, {3, 2}), {"dst overlaps dst_transposed"});
    CHECK(codes == std::vector<std::uint8_t>(6, 7));
    CHECK(amax == 1);
}

TEST_SUITE_END();
} // namespace primlet::test
