#include "oracle/group_norm.hpp"
#include "eltwise/functions.hpp"
#include "pooling/images.hpp"

namespace primlet::test {
namespace {

void normalise(stream& on, group_norm::desc desc, const group_norm::args& args) {
    desc.src = args.src.desc();
    desc.dst = args.dst.type();
    desc.scale = args.scale ? args.scale.desc() : tensor_desc{};
    desc.shift = args.shift ? args.shift.desc() : tensor_desc{};
    run<group_norm>(on, desc, args);
}

/// The scale and the shift are there or not by turns, in any type and layout.
void check_group_norm(const group_norm::desc& desc, const const_view& src, const layout& output,
                      stream& on = default_stream()) {
    const host_tensor scale = uniform(in_turn(every_layout(in_turn(f32_types), {src.shape()[1]}, true)), 2);
    const host_tensor shift = uniform(in_turn(every_layout(in_turn(f32_types), {src.shape()[1]}, true)), 3);
    const host_tensor dst = poisoned(output);
    const group_norm::args args{src, next_turn(3) == 0 ? const_view{} : scale.view(),
                                next_turn(3) == 0 ? const_view{} : shift.view(), dst.view()};
    INFO("groups ", desc.groups, ", epsilon ", desc.epsilon, ", src ", summary(src), ", dst ", summary(dst.view()));
    normalise(on, desc, args);
    check_matches(oracle::check_group_norm(desc, args, 3e3));
    check_gaps_untouched(dst);
}

/// Both tensors are channels-last, and then both are channels-first.
void check_both_layouts(const group_norm::desc& desc, const dims& shape) {
    for (const bool is_interleaved : {true, false})
        if (runs_next_case())
            check_group_norm(desc, uniform(image_layout(in_turn(f32_types), shape, is_interleaved), 1).view(),
                             image_layout(in_turn(f32_types), shape, is_interleaved), in_turn(varied_streams()));
}

/// Changes each element of one channel of the first image, in a tensor of f32 with one spatial axis.
template <class Change>
void change_channel(const host_tensor& image, std::int64_t channel, Change change) {
    const layout& arrangement = image.arrangement();
    for (std::int64_t pixel = 0; pixel < arrangement.shape[2]; ++pixel) {
        float& x = floats(image)[channel * arrangement.strides[1] + pixel * arrangement.strides[2]];
        x = change(x);
    }
}

} // namespace

TEST_SUITE_BEGIN("group_norm");

TEST_CASE("a result worked out by hand") {
    std::vector<float> x{1, 3, 1, 3, -10, -10, 10, 10};
    const std::vector<float> scale{1, 2, 3, 4};
    const std::vector<float> shift{0, 1, 0, 1};
    normalise(default_stream(), {.groups = 2, .epsilon = 0, .post_ops = {clip(-2, 9)}},
              {view(x, {1, 4, 2}), view(scale, {4}), view(shift, {4}), view(x, {1, 4, 2})});
    CHECK(x == std::vector<float>{-1, 1, -1, 3, -2, -2, 5, 5});
}

TEST_CASE("every size of group, and every count of pixels") {
    for (int size = 1; size < 300; size += size < 70 ? 1 : 23) {
        const int groups = in_turn(std::array{1, 2, 3});
        check_both_layouts({.groups = groups}, {2, groups * size, 13});
        check_both_layouts({.groups = size}, {1, size, 5, 7});
        check_both_layouts({.groups = groups}, {2, groups * 2, size});
    }
}

TEST_CASE("any rank, and images of many chunks") {
    check_both_layouts({.groups = 3}, {5, 12});
    check_both_layouts({.groups = 2}, {2, 6, 3, 4, 5});
    for (const auto& [groups, channels] : {std::pair{1, 1}, {1, 3}, {3, 24}, {17, 17}, {1, 64}, {32, 160}})
        for (const int batch : {1, 3})
            check_both_layouts({.groups = groups}, {batch, channels, 7, 40'000 / channels + 1});
    check_both_layouts({.groups = 32}, {1, 1280, 8, 8});
    check_both_layouts({.groups = 40'000}, {1, 40'000, 13});
}

TEST_CASE("every layout of each tensor") {
    for (const dims& shape : {dims{2, 6, 5, 150}, dims{2, 150, 40, 2}})
        for (const layout& input : every_image_layout(in_turn(f32_types), shape, true))
            for (const layout& output : every_image_layout(in_turn(f32_types), shape, false))
                if (runs_next_case())
                    check_group_norm({.groups = 3}, uniform(input, 1).view(), output);
}

TEST_CASE("each function is a post-op") {
    for (const post_op& function : functions_of_one())
        check_both_layouts({.groups = 2, .post_ops = {function}}, {1, 70, 71});
    check_both_layouts({.groups = 2, .post_ops = {linear(2, 1), swish(), square()}}, {1, 70, 71});
}

TEST_CASE("a mean far from 0 does not cancel the variance") {
    for (const double mean : {1.5, 100.0, -1e4, 3e6})
        for (const dims& shape : {dims{2, 6, 50}, dims{1, 6, 30'000}})
            for (const bool is_interleaved : {true, false})
                if (runs_next_case()) {
                    const host_tensor src = uniform(image_layout(f32, shape, is_interleaved), 1, mean - 1, mean + 1);
                    check_group_norm({.groups = 3}, src.view(), src.arrangement(), in_turn(varied_streams()));
                }
}

TEST_CASE("a group may have any range, and changes no bit of another") {
    const std::vector<float (*)(float)> changes{
        [](float x) { return x * 3e38F; },          [](float x) { return x < -0.9F ? -3e38F : 3e38F; },
        [](float x) { return x * 1e20F; },          [](float x) { return x * 1e10F + 1e15F; },
        [](float x) { return x * 1e-12F; },         [](float x) { return x * 1e-25F; },
        [](float x) { return x * 1e-43F; },         [](float /*x*/) { return 0.0F; },
        [](float /*x*/) { return 0.1F; },           [](float /*x*/) { return 3e38F; },
        [](float x) { return x > 0.9F ? nan : x; }, [](float x) { return x > 0.9F ? infinity : x; }};
    for (const auto change : changes)
        for (const double epsilon : {1e-5, 1e-20, 1e-90, 0.0})
            for (const bool is_interleaved : {true, false})
                if (runs_next_case()) {
                    const group_norm::desc desc{.groups = 3, .epsilon = epsilon};
                    const layout image = image_layout(f32, {1, 3, in_turn(std::array{64, 64, 8192})}, is_interleaved);
                    const host_tensor src = uniform(image, 1);
                    const host_tensor before = poisoned(image);
                    const host_tensor after = poisoned(image);
                    normalise(default_stream(), desc, {.src = src.view(), .dst = before.view()});
                    change_channel(src, 1, change);
                    check_group_norm(desc, src.view(), image);
                    normalise(default_stream(), desc, {.src = src.view(), .dst = after.view()});
                    for (const host_tensor& result : {before, after})
                        change_channel(result, 1, [](float /*x*/) { return 0.0F; });
                    CHECK(after.same_bytes(before));
                }
}

TEST_CASE("neither the threads, the batch nor working in place changes a bit") {
    const group_norm::desc desc{.groups = 4, .post_ops = {swish()}};
    for (const dims& shape : {dims{3, 520, 6, 6}, dims{3, 40, 90, 91}, dims{2, 4, 100'000}})
        for (const layout& image : {interleaved(f32, shape), layout{f32, shape}, every_layout(f32, shape, false)[1]})
            if (runs_next_case()) {
                const host_tensor src = uniform(image, 1, in_turn(std::array{-1, 0}), 1);
                check_same_bits(src, image, [&](stream& on, const const_view& from, const mutable_view& to) {
                    normalise(on, desc, {.src = from, .dst = to});
                });
                const host_tensor expected = src.clone();
                normalise(default_stream(), desc, {.src = src.view(), .dst = expected.view()});
                normalise(default_stream(), desc, {.src = src.view(), .dst = src.view()});
                CHECK(src.same_bytes(expected));
            }
}

TEST_CASE("outputs beyond the caches, at any alignment") {
    for (const bool is_interleaved : {true, false})
        if (runs_next_case()) {
            const dims shape{1, 64, beyond_cache_bytes() / 6 / 64 + 3};
            check_group_norm({.groups = 8}, uniform(image_layout(bf16, shape, is_interleaved), 1).view(),
                             image_layout(f32, shape, is_interleaved));
        }
}

TEST_CASE("one primitive serves every size, within the scratch of the largest") {
    const group_norm::desc desc{.src = {f32, {dynamic, dynamic, dynamic}}, .groups = 4};
    const group_norm primitive{tested_engine(), desc};
    const auto scratch_for = [&](const dims& shape) {
        return primitive.descriptor().scratch_size(default_stream().threads(), {.src = {f32, shape}});
    };
    CHECK(scratch_for({64, 4096, 1'000'000'000}) <= std::size_t{8 << 20} * default_stream().threads());
    const host_tensor scratch = guarded({u8, {scratch_for({2, 40, 3000})}});
    for (const dims& shape : {dims{0, 4, 4}, dims{1, 4, 0}, dims{1, 4, 1}, dims{1, 12, 3000}, dims{2, 40, 3000}}) {
        const host_tensor src = uniform(interleaved(f32, shape), 1);
        const host_tensor dst = poisoned(src.arrangement());
        const group_norm::args args{.src = src.view(), .dst = dst.view(), .scratch = scratch.view()};
        primitive.execute(default_stream(), args);
        check_matches(oracle::check_group_norm(desc, args, 3e3));
    }
}

TEST_CASE("offsets beyond 32 bits") {
    for (std::size_t axis = 0; axis < 3; ++axis) {
        const host_tensor src = far_apart({2, 2, 2}, axis);
        const host_tensor dst = far_apart({2, 2, 2}, axis);
        normalise(default_stream(), {}, {.src = src.view(), .dst = dst.view()});
        check_matches(oracle::check_group_norm({}, {.src = src.view(), .dst = dst.view()}));
    }
}

TEST_CASE("refusals") {
    const engine& cpu = tested_engine();
    const tensor_desc image{f32, {1, 6, 4}};
    const auto refused = [&](const group_norm::desc& desc, std::initializer_list<std::string_view> words,
                             status expected = status::invalid_argument) {
        check_refused([&] { group_norm{cpu, desc}; }, words, expected);
    };
    refused({.src = image, .groups = 4}, {"[1, 6, 4]", "4 groups"});
    refused({.src = image, .groups = 0}, {"'groups' is 0"});
    refused({.src = image, .epsilon = -1}, {"'epsilon' is -1"});
    refused({.src = image, .scale = {f32, {4}}}, {"scale has shape [4]", "[6]"});
    refused({.src = {f32, {6}}}, {"[6]", "[N, C]"});
    refused({.src = {s8, {1, 6, 4}}}, {"src is s8"}, status::unsupported);
    refused({.src = image, .post_ops = {sum()}}, {"sum", "of one value"}, status::unsupported);
    refused({.src = image, .post_ops = {add(image)}}, {"add", "of one value"}, status::unsupported);

    const group_norm pairs{cpu, {.src = {f32, {1, dynamic}}, .groups = 2}};
    std::vector<float> x{1, 2, 3};
    check_refused([&] { pairs.execute(default_stream(), {.src = view(x, {1, 3}), .dst = view(x, {1, 3})}); },
                  {"[1, 3]", "2 groups"});
    check_refused([&] { pairs.execute(default_stream(), {.src = view(x.data(), {1, 2}), .dst = view(&x[1], {1, 2})}); },
                  {"dst overlaps src"});
    CHECK(x == std::vector<float>{1, 2, 3});
}

TEST_SUITE_END();
} // namespace primlet::test
