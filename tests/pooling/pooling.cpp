#include "oracle/pooling.hpp"
#include "pooling/images.hpp"

namespace primlet::test {
namespace {

using enum pooling_kind;
constexpr std::array kinds{pooling_kind::max, average, average_with_padding};

void pool(stream& on, pooling::desc desc, const const_view& src, const mutable_view& dst) {
    desc.src = src.desc();
    run<pooling>(on, desc, {src, dst});
}

void check_pooling(const pooling::desc& desc, const const_view& src, const layout& output) {
    const host_tensor dst = poisoned(output);
    INFO("kind ", static_cast<int>(desc.kind), ", window ", oracle::to_text(desc.window), ", stride ",
         oracle::to_text(desc.stride), ", dilation ", oracle::to_text(desc.dilation), ", padding ",
         oracle::to_text(desc.padding), ", src ", summary(src), ", dst ", summary(dst.view()));
    pool(default_stream(), desc, src, dst.view());
    check_matches(oracle::check_pooling(desc, {src, dst.view()}, 3e5));
    check_gaps_untouched(dst);
}

/// Both tensors are channels-last, and then both are channels-first.
void check_both_layouts(const pooling::desc& desc, data_type type, const dims& shape) {
    for (const bool is_interleaved : {true, false})
        if (runs_next_case())
            check_pooling(desc, random_image(image_layout(type, shape, is_interleaved)).view(),
                          image_layout(type, oracle::pooled_shape(desc, shape), is_interleaved));
}

template <class T>
std::vector<T> pooled(const pooling::desc& desc, const std::vector<T>& row) {
    const dims shape{1, 1, row.size()};
    std::vector<T> result(oracle::pooled_shape(desc, shape)[2]);
    pool(default_stream(), desc, view(row, shape), view(result, {1, 1, result.size()}));
    return result;
}

std::int64_t any_from(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(next_turn(most - least + 1));
}

} // namespace

TEST_SUITE_BEGIN("pooling");

TEST_CASE("results worked out by hand") {
    using row = std::vector<float>;
    const row x{-1, -2, -6, -4, -5};
    CHECK(pooled({.window = {2}}, x) == row{-1, -4});
    CHECK(pooled({.window = {2}, .ceil_mode = true}, x) == row{-1, -4, -5});
    CHECK(pooled({.window = {2}, .stride = {1}, .dilation = {3}}, x) == row{-1, -2});
    CHECK(pooled({.kind = average, .window = {2}, .padding = {1}}, x) == row{-1, -4, -4.5});
    CHECK(pooled({.kind = average_with_padding, .window = {2}, .padding = {1}}, x) == row{-0.5, -4, -4.5});
    CHECK(pooled({.output_size = {3}}, x) == row{-1, -2, -4});

    // The last window would start in the padding, so it is dropped.
    CHECK(pooled({.window = {2}, .padding = {1}, .ceil_mode = true}, x) == row{-1, -2, -4});
    // What lies beyond the padding is not counted.
    CHECK(pooled({.kind = average_with_padding, .window = {4}, .padding = {0}, .padding_end = {1}, .ceil_mode = true},
                 x) == row{-3.25, -2.5});
    // These windows see only padding.
    CHECK(pooled({.window = {2}, .padding = {2}}, row{3, 4}) == row{-infinity, 4, -infinity});
    CHECK(pooled({.kind = average, .window = {2}, .padding = {2}}, row{3, 4}) == row{0, 3.5, 0});
    CHECK(pooled<std::int8_t>({.window = {1}, .padding = {1}}, {-7}) == std::vector<std::int8_t>{-128, -7, -128});
}

TEST_CASE("averages of integers round ties to even") {
    for (const int channels : {1, 70})
        for (const int taps : {6, 14, 82}) {
            const host_tensor src = guarded(interleaved(u8, {1, channels, 255 * taps}));
            const host_tensor dst = poisoned(interleaved(u8, {1, channels, 255}));
            for (int index = 0; index < 255 * taps * channels; ++index)
                src.begin()[index] = static_cast<std::byte>(index / channels / taps + index / channels % 2);
            pool(default_stream(), {.kind = average, .window = {taps}}, src.view(), dst.view());
            int wrong = 0;
            for (int index = 0; index < 255 * channels; ++index)
                wrong += static_cast<int>(dst.begin()[index]) != (index / channels + 1) / 2 * 2 ? 1 : 0;
            CHECK(wrong == 0);
        }
}

TEST_CASE("random windows, in one to three dimensions") {
    for (int round = 0; round < 500; ++round) {
        pooling::desc desc{.kind = in_turn(kinds), .ceil_mode = next_turn(2) == 0};
        dims shape{any_from(1, 2), in_turn(std::array{1, 2, 3, 7, 17, 40})};
        const std::int64_t axes = any_from(1, 3);
        for (std::int64_t axis = 0; axis < axes; ++axis) {
            desc.window.push_back(any_from(1, 5));
            desc.stride.push_back(in_turn(std::array{1, 1, 1, 2, 2, 3, 7}));
            desc.dilation.push_back(in_turn(std::array{1, 1, 1, 2, 9}));
            desc.padding.push_back(in_turn(std::array{0, 1, 2, 6}));
            desc.padding_end.push_back(in_turn(std::array{0, 1, 2, 6}));
            const std::int64_t least =
                (desc.window[axis] - 1) * desc.dilation[axis] + 1 - desc.padding[axis] - desc.padding_end[axis];
            shape.push_back(std::max<std::int64_t>(least, 1) + any_from(0, axis + 1 < axes ? 5 : 90 / axes));
        }
        check_both_layouts(desc, in_turn(pixel_types), shape);
    }
}

TEST_CASE("adaptive windows, down to one pixel and up from it") {
    for (int round = 0; round < 150; ++round) {
        pooling::desc desc{.kind = in_turn(kinds)};
        dims shape{2, in_turn(std::array{1, 3, 20, 70})};
        for (std::int64_t axes = any_from(1, 3), axis = 0; axis < axes; ++axis) {
            shape.push_back(any_from(1, 90 / axes / axes));
            desc.output_size.push_back(round % 3 == 0 ? 1 : any_from(1, 40 / axes / axes));
        }
        check_both_layouts(desc, in_turn(pixel_types), shape);
    }
}

TEST_CASE("every count of channels, and every width") {
    for (int size = 1; size < 420; size += size < 70 ? 1 : 23)
        for (const pooling_kind kind : {pooling_kind::max, average}) {
            const pooling::desc desc{.kind = kind, .window = {3}, .stride = {any_from(1, 2)}, .padding = {1}};
            check_both_layouts(desc, in_turn(pixel_types), {1, size, 3, 4});
            check_both_layouts(desc, in_turn(pixel_types), {1, 2, 3, size});
        }
}

TEST_CASE("every layout of each tensor") {
    const std::array<pooling::desc, 3> all{
        {{.window = {3}, .stride = {2}, .padding = {1}}, {.window = {3}, .stride = {1}}, {.output_size = {1}}}};
    for (const dims& shape : {dims{2, 3, 5, 37}, dims{2, 19, 8, 35}, dims{1, 9, 3, 70}})
        for (std::size_t input = 0; input < every_image_layout(f32, shape, true).size(); ++input)
            for (std::size_t output = 0; output < every_image_layout(f32, shape, false).size(); ++output)
                if (runs_next_case()) {
                    pooling::desc desc = in_turn(all);
                    desc.kind = in_turn(kinds);
                    const data_type type = in_turn(pixel_types);
                    check_pooling(desc, random_image(every_image_layout(type, shape, true)[input]).view(),
                                  every_image_layout(type, oracle::pooled_shape(desc, shape), false)[output]);
                }
}

TEST_CASE("NaN and infinities reach the windows that hold them, and no others") {
    for (const data_type type : f32_types)
        for (const dims& shape : {dims{1, 2, 6, 40}, dims{1, 150, 5, 6}})
            for (const bool is_interleaved : {true, false})
                for (const double top : {-0.5, 1.0})
                    if (runs_next_case()) {
                        const host_tensor src = uniform(image_layout(type, shape, is_interleaved), 1, -1, top);
                        for (int count = 0; count < 40; ++count)
                            set_element(src, any_from(0, shape[1] * shape[2] * shape[3] - 1),
                                        in_turn(std::array{nan, -nan, infinity, -infinity}));
                        for (const pooling_kind kind : kinds) {
                            const pooling::desc desc{
                                .kind = kind, .window = {3}, .stride = {any_from(1, 2)}, .padding = {1}};
                            check_pooling(desc, src.view(),
                                          image_layout(type, oracle::pooled_shape(desc, shape), is_interleaved));
                        }
                    }
}

TEST_CASE("max orders any bits of 16") {
    for (const data_type type : {bf16, f16}) {
        const host_tensor src = guarded(interleaved(type, {1, 100, 90}));
        src.fill_random_bits(3);
        check_pooling({.window = {3}}, src.view(), interleaved(type, {1, 100, 30}));
    }
}

TEST_CASE("windows on either side of the longest list of taps") {
    for (const dims& window : {dims{7, 8}, dims{3, 19}, dims{28, 28}, dims{28, 29}})
        for (const int stride : {1, 30})
            for (const data_type type : pixel_types)
                check_both_layouts({.kind = in_turn(kinds), .window = window, .stride = {stride}, .padding = {1}}, type,
                                   {1, in_turn(std::array{2, 40, 450}), 30, 70});
}

TEST_CASE("long sums stay within their bound") {
    for (const dims& shape : {dims{1, 3, 300, 400}, dims{1, 9, 200'000}, dims{1, 20, 30, 31, 32}})
        for (const int size : {1, 2})
            for (const bool is_interleaved : {true, false})
                if (runs_next_case()) {
                    const pooling::desc desc{.kind = average, .output_size = {size}};
                    check_pooling(desc, uniform(image_layout(f32, shape, is_interleaved), 1, 0.1, 0.100001).view(),
                                  image_layout(f32, oracle::pooled_shape(desc, shape), is_interleaved));
                }
}

TEST_CASE("long rows, and windows that fit no buffer") {
    for (const pooling_kind kind : {pooling_kind::max, average}) {
        for (const int channels : {1, 3, 20})
            check_both_layouts({.kind = kind, .window = {2, 5}, .stride = {1}, .padding = {1}}, in_turn(pixel_types),
                               {1, channels, 3, 2500});
        check_both_layouts({.kind = kind, .window = {2, 5}, .stride = {1}}, f32, {1, 1100, 3, 60});
        check_both_layouts({.kind = kind, .window = {2, 700}, .stride = {1, 90}}, in_turn(pixel_types),
                           {1, 2, 600, 900});
        check_both_layouts({.kind = kind, .window = {3}, .stride = {1}, .dilation = {150'000}}, f32, {1, 3, 300'020});
    }
}

TEST_CASE("images beyond the caches") {
    const dims shape{1, 64, beyond_cache_bytes() / 4 / 64 / 100, 100};
    check_both_layouts({.window = {3}, .stride = {2}, .padding = {1}}, f32, shape);
}

TEST_CASE("neither the threads nor the batch change a bit") {
    const std::array<pooling::desc, 3> all{{{.kind = average, .window = {3}, .stride = {2}},
                                            {.kind = average, .window = {5}, .stride = {1}},
                                            {.kind = average, .output_size = {1}}}};
    for (const pooling::desc& desc : all)
        for (const dims& shape :
             {dims{3, 384, 7, 7}, dims{3, 385, 7, 7}, dims{3, 9, 16, 17}, dims{2, 48, 40, 41}, dims{2, 3, 90, 200}})
            for (const bool is_interleaved : {true, false})
                if (runs_next_case())
                    check_same_bits(
                        random_image(image_layout(f32, shape, is_interleaved)),
                        image_layout(f32, oracle::pooled_shape(desc, shape), is_interleaved),
                        [&](stream& on, const const_view& src, const mutable_view& dst) { pool(on, desc, src, dst); });
}

TEST_CASE("one primitive serves every size, within the scratch of the largest") {
    const pooling primitive{tested_engine(), {.src = {f32, {dynamic, 20, dynamic, dynamic}}, .window = {2}}};
    const auto scratch_for = [&](const dims& shape) {
        return primitive.descriptor().scratch_size(default_stream().threads(), {.src = {f32, shape}});
    };
    CHECK(scratch_for({64, 20, 100'000, 100'000}) <= std::size_t{8 << 20} * default_stream().threads());
    const host_tensor scratch = guarded({u8, {scratch_for({2, 20, 30, 50})}});
    for (const dims& shape : {dims{0, 20, 4, 4}, dims{1, 20, 2, 2}, dims{2, 20, 30, 9}, dims{2, 20, 30, 50}}) {
        const host_tensor src = random_image({f32, shape});
        const host_tensor dst = poisoned({f32, {shape[0], 20, shape[2] / 2, shape[3] / 2}});
        primitive.execute(default_stream(), {src.view(), dst.view(), scratch.view()});
        check_matches(oracle::check_pooling({.window = {2}}, {src.view(), dst.view()}));
    }
}

TEST_CASE("offsets beyond 32 bits") {
    for (std::size_t axis = 0; axis < 4; ++axis) {
        const host_tensor src = far_apart({2, 2, 2, 2}, axis);
        const host_tensor dst = far_apart({2, 2, 2, 2}, axis);
        const pooling::desc desc{.kind = average, .window = {3}, .stride = {1}, .padding = {1}};
        pool(default_stream(), desc, src.view(), dst.view());
        check_matches(oracle::check_pooling(desc, {src.view(), dst.view()}));
    }
}

TEST_CASE("refusals") {
    const engine& cpu = tested_engine();
    const tensor_desc image{f32, {1, 2, 4, 4}};
    const auto refused = [&](const pooling::desc& desc, std::initializer_list<std::string_view> words,
                             status expected = status::invalid_argument) {
        check_refused([&] { pooling{cpu, desc}; }, words, expected);
    };
    refused({.src = image}, {"'window' and 'output_size'", "missing"});
    refused({.src = image, .window = {2}, .output_size = {2}}, {"'window' is given with"});
    refused({.src = image, .output_size = {2}, .ceil_mode = true}, {"'ceil_mode' is given with"});
    refused({.src = image, .window = {2, 2, 2}}, {"[2, 2, 2]", "2 spatial axes"});
    refused({.src = image, .window = {0}}, {"'window' is [0]"});
    refused({.src = image, .window = {2}, .padding = {-1}}, {"'padding' is [-1]"});
    refused({.src = image, .window = {2, 7}, .padding = {1}}, {"[1, 2, 4, 4]", "6 pixels along axis 3", "at least 7"});
    refused({.src = image, .kind = pooling_kind{4}, .window = {2}}, {"'algorithm' is 4"});
    refused({.src = {f32, {4, 4}}, .window = {2}}, {"[4, 4]", "spatial axes"});
    refused({.src = {f32, {1, 2, 0}}, .output_size = {1}}, {"[1, 2, 0]", "one pixel"});
    refused({.src = image, .dst = {f32, {1, 2, 3, 3}}, .window = {2}}, {"[1, 2, 3, 3]", "[1, 2, 2, 2]"});
    refused({.src = {s32, {1, 2, 4}}, .window = {2}}, {"src is s32"}, status::unsupported);
    refused({.src = image, .dst = bf16, .window = {2}}, {"dst is bf16", "f32"}, status::unsupported);

    const pooling any_length{cpu, {.src = {f32, {1, 1, dynamic}}, .window = {3}, .stride = {1}}};
    std::vector<float> x{1, 2, 3, 4};
    std::vector<float> y{7, 7, 7};
    const auto call = [&](const const_view& src, const mutable_view& dst) {
        return [=] { any_length.execute(default_stream(), {src, dst}); };
    };
    check_refused(call(view(x.data(), {1, 1, 2}), view(y.data(), {1, 1, 1})), {"[1, 1, 2]", "at least 3"});
    check_refused(call(view(x, {1, 1, 4}), view(y, {1, 1, 3})), {"[1, 1, 3]", "[1, 1, 2]"});
    check_refused(call(view(x, {1, 1, 4}), view(x.data(), {1, 1, 2})), {"dst overlaps src"});
    CHECK(x == std::vector<float>{1, 2, 3, 4});
    CHECK(y == std::vector<float>{7, 7, 7});
}

TEST_SUITE_END();
} // namespace primlet::test
