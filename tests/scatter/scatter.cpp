#include "oracle/scatter.hpp"
#include "support/support.hpp"

namespace primlet::test {
namespace {

constexpr std::array code_types{s8, f8_e4m3, f8_e5m2, f8_e4m3_fnuz, f8_e5m2_fnuz};

void run_scatter(const scatter::args& args, stream& on = default_stream()) {
    const bool finds = static_cast<bool>(args.found_scales);
    const tensor_desc scales = finds ? args.found_scales.desc() : args.dst_scales.desc();
    run<scatter>(on, {args.src.desc(), args.indices.desc(), args.dst.desc(), scales, finds}, args);
}

/// Random slots, so some repeat and some are -1.
struct problem {
    layout src;
    layout indices;
    layout dst;
    std::optional<layout> scales{};
    bool finds_scales = false;
};

void check_scatter(const problem& given, stream& on = default_stream()) {
    const host_tensor src = given.scales ? uniform(given.src, 1, -3, 2) : guarded(given.src);
    if (!given.scales)
        src.fill_random_bits(1);
    double slots = 1;
    for (std::size_t axis = 0; axis + given.src.shape.size() < given.dst.shape.size() + given.indices.shape.size();
         ++axis)
        slots *= static_cast<double>(given.dst.shape[axis]);
    const host_tensor indices = uniform(given.indices, 2, -1, slots - 1);
    const host_tensor dst = poisoned(given.dst);
    scatter::args args{src.view(), indices.view(), dst.view()};
    const layout scales_layout = given.scales.value_or(layout{f32, {}});
    const host_tensor scales = given.finds_scales ? poisoned(scales_layout) : uniform(scales_layout, 3, 0.004, 0.05);
    if (given.finds_scales)
        args.found_scales = scales.view();
    else if (given.scales)
        args.dst_scales = scales.view();
    INFO("src ", summary(args.src), ", indices ", summary(args.indices), ", dst ", summary(args.dst), ", scales ",
         given.scales ? summary(scales.view()) : "none", given.finds_scales ? ", found" : "");
    run_scatter(args, on);
    check_matches(oracle::check_scatter(args, 2e4));
    check_gaps_untouched(dst);
    if (given.finds_scales)
        check_gaps_untouched(scales);
}

} // namespace

TEST_SUITE_BEGIN("scatter");

TEST_CASE("a slot counts through pages and their rows, -1 is skipped, and the last of a slot wins") {
    const std::vector<float> keys{1, 2, 3, 4, 5, 6, 7, 8};
    const std::vector<std::int32_t> slots{3, -1, 0, 3};
    std::vector<float> cache(8, 0); // 2 pages, 2 heads, 2 rows a page, and a size of 1.
    run_scatter({view(keys, {4, 2, 1}), view(slots, {4}), swap_axes(view(cache, {2, 2, 2, 1}), 1, 2)});
    CHECK(cache == std::vector<float>{5, 0, 6, 0, 0, 7, 0, 8});
}

TEST_CASE("rows of every width and type") {
    for (int width = 0; width < 40000; width += width < 70 ? 1 : width)
        if (runs_next_case()) {
            const auto check = [&](data_type from, data_type to, std::optional<layout> scales = {},
                                   bool finds = false) {
                check_scatter(
                    {{from, {4, width}}, {in_turn(std::array{s32, s64}), {4}}, {to, {5, width}}, scales, finds});
            };
            const data_type type = in_turn(std::array{u8, f8_e4m3, s16, f32, s64});
            check(type, type);
            check(in_turn(float_types), in_turn(float_types));
            check(in_turn(f32_types), in_turn(code_types));
            check(in_turn(f32_types), in_turn(code_types), layout{in_turn(f32_types), {5, 1}},
                  width > 0 && width % 3 != 0);
        }
}

TEST_CASE("every layout") {
    for (const layout& src : every_layout(bf16, {2, 5, 3, 21}, true))
        for (layout dst : every_layout(in_turn(f32_types), {3, 4, 3, 21}, false))
            if (runs_next_case()) {
                const layout indices = in_turn(every_layout(s64, {2, 5}, true));
                check_scatter({src, indices, dst});
                dst.type = in_turn(code_types);
                const bool finds = next_turn(2) == 0;
                check_scatter(
                    {src, indices, dst, in_turn(every_layout(in_turn(f32_types), {3, 4, 3, 1}, !finds)), finds});
            }
}

TEST_CASE("every rank, and rows of several parts") {
    check_scatter({{f32, {3, 2000}}, {s32, {3, 2000}}, {f32, {70, 90}}});
    check_scatter({{f32, {50}}, {s32, {50}}, {s8, {7, 9}}, layout{f32, {7, 1}}});
    check_scatter({{f32, {4}}, {s32, {}}, {f16, {9, 4}}});
    check_scatter({{f32, {5, 2, 3, 4}}, {s32, {5}}, {f32, {9, 2, 3, 4}, {1, 9, 20, 70}}});
    check_scatter({{f32, {3, 150, 130}}, {s32, {3}}, {bf16, {2, 150, 130}, {130, 260, 1}}});
    check_scatter({{f16, {3, 2, 70, 9}}, {s32, {3}}, {s8, {4, 2, 70, 9}}, layout{f32, {70, 1}}});
    check_scatter({{f32, {3, 2, 5000}, {1, 3, 6}}, {s32, {3}}, {s8, {4, 2, 5000}}, layout{f16, {4, 2, 1}}, true});
    for (const dims& scales : {dims{}, dims{1}, dims{3, 1}, dims{4, 1, 1, 1}})
        check_scatter({{f32, {9, 3, 16}}, {s32, {9}}, {f8_e4m3, {4, 5, 3, 16}}, layout{f32, scales}});
    check_scatter({{f32, {0, 4}}, {s32, {0}}, {f32, {3, 4}}});
    check_scatter({{f32, {2, 4}}, {s32, {2}}, {f32, {0, 4}}});
}

TEST_CASE("the last of a repeated slot wins on any stream") {
    for (stream& on : varied_streams()) {
        check_scatter({{f32, {2500, 2, 64}}, {s32, {2500}}, {bf16, {9, 16, 2, 64}, {2048, 64, 1024, 1}}}, on);
        check_scatter({{bf16, {1100, 2, 64}}, {s64, {1100}}, {s8, {150, 2, 64}}, layout{f32, {150, 2, 1}}, true}, on);
    }
}

TEST_CASE("the last of a repeated slot wins among any number of rows") {
    for (const std::int64_t rows : {2, 33, 300, 9000, 600'000})
        for (const std::int64_t slots : {std::int64_t{3}, rows})
            if (runs_next_case()) {
                const std::int64_t width = rows > 10'000 ? 1 : in_turn(std::array{1, 64, 1000});
                check_scatter({{f32, {rows, width}}, {s32, {rows}}, {f32, {slots, width}}});
            }
}

TEST_CASE("found scales are quantize's, for zeros, tiny values, NaN and infinity too") {
    const std::vector<float> src{0, 0, 1e-7F, -2e-7F, 1, nan, -infinity, 1, 3, -0.7F, 1e-44F, 0};
    const std::vector<std::int32_t> slots{0, 1, 2, 3, 4, 5};
    for (const data_type type : f32_types) {
        const std::array codes{poisoned({s8, {6, 2}}), poisoned({s8, {6, 2}})};
        const std::array scales{poisoned({type, {6, 1}}), poisoned({type, {6, 1}})};
        run_scatter({view(src, {6, 2}), view(slots, {6}), codes[0].view(), {}, scales[0].view()});
        run<quantize>(default_stream(), {.src = {f32, {6, 2}}, .dst_quantization = {.scales = scales[1].desc()}},
                      {view(src, {6, 2}), codes[1].view(), scales[1].view()});
        CHECK(codes[0].same_bytes(codes[1]));
        CHECK(scales[0].same_bytes(scales[1]));
    }
}

TEST_CASE("offsets beyond 32 bits") {
    const host_tensor dst = guarded({u8, {(std::int64_t{1} << 32) + 2}});
    const std::int64_t slot = (std::int64_t{1} << 32) + 1;
    const std::uint8_t value = 7;
    run_scatter({view(&value, {}), view(&slot, {}), dst.view()});
    CHECK(dst.begin()[slot] == std::byte{7});
}

TEST_CASE("a slot out of range is refused on the CPU, and is skipped and reported on a GPU") {
    const bool is_cpu = tested_engine().name() == "cpu";
    const std::vector<float> src(24, 1);
    for (const std::int64_t wrong : {std::int64_t{6}, std::int64_t{-2}, std::int64_t{1} << 32, INT64_MAX, INT64_MIN}) {
        const std::vector<std::int64_t> slots{0, -1, 2, 3, wrong, 5};
        std::vector<float> dst(24, 0);
        const auto store = [&] {
            run_scatter({view(src, {2, 3, 4}), view(slots, {2, 3}), view(dst, {3, 2, 4})});
            default_stream().wait();
        };
        std::vector<float> expected(24, 0);
        if (is_cpu) {
            check_refused(store, {"scatter: indices[1, 1] is " + std::to_string(wrong), "expected -1 to 5"});
        } else {
            check_refused(store, {"scatter", "out of range in indices"});
            for (const int slot : {0, 2, 3, 5})
                std::fill_n(expected.begin() + 4 * slot, 4, 1);
        }
        CHECK(dst == expected);
    }
}

TEST_CASE("refusals") {
    const auto refuses = [](const scatter::desc& desc, std::string_view words, status as = status::invalid_argument) {
        check_refused([&] { scatter{tested_engine(), desc}; }, {words}, as);
    };
    const tensor_desc src{f32, {dynamic, 2, 4}};
    const tensor_desc slots{s32, {dynamic}};
    const tensor_desc codes{s8, {9, 2, 4}};
    refuses({src, slots}, "dst is missing");
    refuses({{f32, {3, 4}}, {s32, {4}}, {f32, {9, 4}}}, "starts with the indices' [4]");
    refuses({src, slots, {f32, {2, 4}}}, "one or more axes of slots");
    refuses({src, slots, {f32, {9, 4, 2}}}, "src's rows of [2, 4]");
    refuses({src, slots, {bf16, {9, 2, 4}}, {f32, {}}}, "only for f32, bf16 or f16 into FP8 or s8");
    refuses({src, slots, codes, {f32, {4}}}, "broadcasts to [9, 2, 1]");
    refuses({src, slots, codes, {f32, {2, 1}}, true}, "expected [9, 2, 1]");
    refuses({src, slots, codes, {}, true}, "scales are missing");
    refuses({{f32, {3}}, slots, {s8, {9}}, {f32, {1}}, true}, "elements along a last axis");
    refuses({src, {f32, {3}}, codes}, "indices is f32", status::unsupported);
    refuses({src, slots, codes, {s32, {}}}, "expected f32, bf16 or f16", status::unsupported);
    refuses({src, slots, {u8, {9, 2, 4}}}, "src is f32 and dst is u8", status::unsupported);
    refuses({{s4, {3, 4}}, slots, {s4, {9, 4}}}, "8 bits or more", status::unsupported);

    std::vector<float> cache(8);
    const std::int32_t slot = 0;
    check_refused([&] { run_scatter({view(cache.data(), {4}), view(&slot, {}), view(cache, {2, 4})}); }, {"overlap"});
}

TEST_SUITE_END();
} // namespace primlet::test
