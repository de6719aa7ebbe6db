#include "oracle/resampling.hpp"
#include "pooling/images.hpp"

namespace primlet::test {
namespace {

using enum coordinate_map;
constexpr std::array kinds{interpolation::nearest, interpolation::linear};
constexpr std::array coordinate_maps{half_pixel, align_corners, asymmetric};

void resample(stream& on, resampling::desc desc, const const_view& src, const mutable_view& dst) {
    desc.src = src.desc();
    run<resampling>(on, desc, {src, dst});
}

void check_resampling(const resampling::desc& desc, const const_view& src, const layout& output) {
    const host_tensor dst = poisoned(output);
    INFO("kind ", static_cast<int>(desc.kind), ", coordinates ", static_cast<int>(desc.coordinates), ", src ",
         summary(src), ", dst ", summary(dst.view()));
    resample(default_stream(), desc, src, dst.view());
    check_matches(oracle::check_resampling(desc, {src, dst.view()}, 3e3));
    check_gaps_untouched(dst);
}

/// Both tensors are channels-last, and then both are channels-first.
void check_both_layouts(const resampling::desc& desc, data_type type, const dims& shape) {
    for (const bool is_interleaved : {true, false})
        if (runs_next_case())
            check_resampling(desc, random_image(image_layout(type, shape, is_interleaved)).view(),
                             image_layout(type, oracle::resampled_shape(desc, shape), is_interleaved));
}

using row = std::vector<float>;

row resampled(const resampling::desc& desc, const row& x) {
    const dims shape{1, 1, x.size()};
    row result(oracle::resampled_shape(desc, shape)[2]);
    resample(default_stream(), desc, view(x, shape), view(result, {1, 1, result.size()}));
    return result;
}

} // namespace

TEST_SUITE_BEGIN("resampling");

TEST_CASE("results worked out by hand") {
    const row x{0, 4, 8};
    const interpolation linear = interpolation::linear;
    CHECK(resampled({.output_size = {5}}, x) == row{0, 0, 4, 8, 8});
    CHECK(resampled({.output_size = {5}, .coordinates = asymmetric}, x) == row{0, 0, 4, 4, 8});
    CHECK(resampled({.output_size = {5}, .coordinates = align_corners}, x) == row{0, 4, 4, 8, 8});
    CHECK(resampled({.kind = linear, .scale_factor = {2}}, x) == row{0, 1, 3, 5, 7, 8});
    CHECK(resampled({.kind = linear, .scale_factor = {2}, .coordinates = asymmetric}, x) == row{0, 2, 4, 6, 8, 8});
    CHECK(resampled({.kind = linear, .output_size = {5}, .coordinates = align_corners}, x) == row{0, 2, 4, 6, 8});

    // The factor maps the coordinates, and not the ratio of the sizes.
    CHECK(resampled({.kind = linear, .scale_factor = {0.5}}, x) == row{2});
    CHECK(resampled({.kind = linear, .output_size = {1}}, x) == row{4});

    // A tap without weight is not read.
    CHECK(resampled({.kind = linear, .output_size = {3}, .coordinates = align_corners}, {1, infinity}) ==
          row{1, infinity, infinity});
}

TEST_CASE("random sizes and factors, in one to three dimensions") {
    for (int round = 0; round < 400; ++round) {
        resampling::desc desc{.kind = in_turn(kinds), .coordinates = in_turn(coordinate_maps)};
        dims shape{1 + next_turn(2), in_turn(std::array{1, 2, 3, 7, 17, 40})};
        for (std::size_t axes = 1 + next_turn(3), axis = 0; axis < axes; ++axis) {
            const std::size_t most = axis + 1 < axes ? 5 : 120 / axes;
            shape.push_back(1 + static_cast<std::int64_t>(next_turn(most)));
            const double factor = in_turn(std::array{0.05, 0.3, 0.5, 1.0, 1.01, 1.7, 2.0, 3.0});
            if (round % 2 == 0)
                desc.output_size.push_back(1 + static_cast<std::int64_t>(next_turn(most)));
            else
                desc.scale_factor.push_back(factor * static_cast<double>(shape[2 + axis]) < 1 ? 1 : factor);
        }
        check_both_layouts(desc, in_turn(pixel_types), shape);
    }
}

TEST_CASE("every count of channels, and every width") {
    for (int size = 1; size < 420; size += size < 70 ? 1 : 23)
        for (const interpolation kind : kinds) {
            check_both_layouts({.kind = kind, .output_size = {3, in_turn(std::array{2, 9})}}, in_turn(pixel_types),
                               {1, size, 2, 3});
            check_both_layouts({.kind = kind, .output_size = {3, size}}, in_turn(pixel_types), {1, 2, 2, 50});
        }
}

TEST_CASE("every layout of each tensor") {
    for (const dims& shape : {dims{2, 3, 5, 37}, dims{2, 19, 3, 11}})
        for (std::size_t input = 0; input < every_image_layout(f32, shape, true).size(); ++input)
            for (std::size_t output = 0; output < every_image_layout(f32, shape, false).size(); ++output)
                if (runs_next_case()) {
                    const resampling::desc desc{.kind = in_turn(kinds), .output_size = {4, 30}};
                    const data_type type = in_turn(pixel_types);
                    check_resampling(desc, random_image(every_image_layout(type, shape, true)[input]).view(),
                                     every_image_layout(type, oracle::resampled_shape(desc, shape), false)[output]);
                }
}

TEST_CASE("NaN and infinities reach only their neighbours") {
    for (const int channels : {2, 20})
        for (const bool is_interleaved : {true, false}) {
            const data_type type = in_turn(f32_types);
            const host_tensor src = uniform(image_layout(type, {1, channels, 4, 9}, is_interleaved), 1);
            for (const float special : {nan, infinity, -infinity})
                set_element(src, static_cast<std::int64_t>(next_turn(channels * 36)), special);
            for (const interpolation kind : kinds)
                check_resampling({.kind = kind, .output_size = {7, 20}}, src.view(),
                                 image_layout(type, {1, channels, 7, 20}, is_interleaved));
        }
}

TEST_CASE("long axes, shrunk and stretched a long way") {
    for (const interpolation kind : kinds)
        for (const int channels : {1, 3, 20}) {
            check_both_layouts({.kind = kind, .output_size = {2, 7}}, in_turn(pixel_types), {1, channels, 3, 20'000});
            check_both_layouts({.kind = kind, .output_size = {3, 5000}}, in_turn(pixel_types), {1, channels, 2, 7});
            check_both_layouts({.kind = kind, .output_size = {700, 3}}, in_turn(pixel_types), {1, channels, 900, 2});
        }
}

TEST_CASE("outputs beyond the caches") {
    for (const auto& [type, kind] : {std::pair{f32, interpolation::linear}, {u8, interpolation::nearest}}) {
        const std::int64_t rows = beyond_cache_bytes() * 8 / bits_of(type) / (64 * 512);
        for (const int channels : {64, 67})
            check_both_layouts({.kind = kind, .output_size = {rows, 512}}, type, {1, channels, 9, 50});
    }
}

TEST_CASE("neither the threads nor the batch change a bit") {
    for (const double factor : {0.7, 2.0})
        for (const dims& shape : {dims{3, 200, 5, 5}, dims{2, 48, 20, 21}, dims{2, 3, 50, 100}})
            for (const bool is_interleaved : {true, false})
                if (runs_next_case()) {
                    const resampling::desc desc{.kind = interpolation::linear, .scale_factor = {factor}};
                    check_same_bits(random_image(image_layout(f32, shape, is_interleaved)),
                                    image_layout(f32, oracle::resampled_shape(desc, shape), is_interleaved),
                                    [&](stream& on, const const_view& src, const mutable_view& dst) {
                                        resample(on, desc, src, dst);
                                    });
                }
}

TEST_CASE("one primitive serves every size") {
    const resampling::desc desc{.src = {f32, {dynamic, dynamic, dynamic, dynamic}}, .scale_factor = {1.5, 2}};
    const resampling primitive{tested_engine(), desc};
    CHECK(primitive.descriptor().scratch_size(1, {.src = {f32, {64, 20, 100'000, 100'000}}}) <= 8 << 20);
    for (const dims& shape : {dims{0, 3, 4, 4}, dims{2, 0, 4, 4}, dims{1, 1, 1, 1}, dims{2, 20, 5, 9}}) {
        const host_tensor src = random_image({f32, shape});
        const host_tensor dst = poisoned({f32, {shape[0], shape[1], shape[2] * 3 / 2, shape[3] * 2}});
        primitive.execute(default_stream(), {src.view(), dst.view()});
        check_matches(oracle::check_resampling(desc, {src.view(), dst.view()}));
    }
}

TEST_CASE("refusals") {
    const engine& cpu = tested_engine();
    const tensor_desc image{f32, {1, 2, 4, 4}};
    const auto refused = [&](const resampling::desc& desc, std::initializer_list<std::string_view> words,
                             status expected = status::invalid_argument) {
        check_refused([&] { resampling{cpu, desc}; }, words, expected);
    };
    refused({.src = image}, {"'output_size' and 'scale_factor'", "missing"});
    refused({.src = image, .output_size = {2}, .scale_factor = {2}}, {"both given"});
    refused({.src = image, .output_size = {0}}, {"'output_size' is [0]"});
    refused({.src = image, .scale_factor = {2, 2, 2}}, {"3 entries", "2 spatial axes"});
    for (const double factor : {0.0F, -1.0F, nan, infinity})
        refused({.src = image, .scale_factor = {factor}}, {"'scale_factor'", "above 0"});
    refused({.src = image, .scale_factor = {1, 0.2}}, {"[1, 2, 4, 4]", "0 pixels along axis 3"});
    refused({.src = image, .scale_factor = {1e300}}, {"pixels along axis 2"});
    refused({.src = image, .output_size = {2}, .coordinates = coordinate_map{4}}, {"'coordinates' is 4"});
    refused({.src = {f64, {1, 2, 4}}, .output_size = {2}}, {"src is f64"}, status::unsupported);

    const resampling doubling{cpu, {.src = {f32, {1, 1, dynamic}}, .scale_factor = {2}}};
    const row x{1, 2};
    row y{7, 7, 7};
    check_refused([&] { doubling.execute(default_stream(), {view(x, {1, 1, 2}), view(y, {1, 1, 3})}); },
                  {"[1, 1, 3]", "[1, 1, 4]"});
    CHECK(y == row{7, 7, 7});
}

TEST_SUITE_END();
} // namespace primlet::test
