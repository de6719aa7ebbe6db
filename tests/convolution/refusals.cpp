#include "convolution/layer.hpp"

namespace primlet::test {
namespace {

template <class Primitive = convolution>
std::function<void()> create(const typename Primitive::desc& desc) {
    return [=] { const Primitive refused{tested_engine(), desc}; };
}

bool is_poisoned(const host_tensor& tensor) { return tensor.same_bytes(poisoned(tensor.arrangement())); }

} // namespace

TEST_SUITE_BEGIN("api");

TEST_CASE("a convolution refuses channels and groups that do not fit, with their counts") {
    const tensor_desc src{f32, {2, 36, 19, 23}};
    const auto weights = [](std::int64_t first, std::int64_t second) {
        return tensor_desc{f32, {first, second, 3, 3}};
    };
    check_refused(create({.src = src}), {"weights"});
    check_refused(create({.src = src, .weights = weights(40, 35)}), {"36", "35"});
    check_refused(create({.src = src, .weights = weights(40, 36), .groups = 4}), {"36", "4"});
    check_refused(create({.src = src, .weights = weights(35, 5), .groups = 7}), {"36", "7"});
    check_refused(create({.src = src, .weights = weights(41, 9), .groups = 4}), {"41", "4"});
    check_refused(create({.src = src, .weights = weights(40, 36), .groups = 0}), {"groups", "0"});
    check_refused(create({.src = src, .weights = weights(40, 36), .bias = {f32, {39}}}), {"bias", "39", "40"});
    check_refused(create<transposed_convolution>({.src = src, .weights = weights(40, 36)}), {"36", "40"});
    check_refused(create<transposed_convolution>({.src = src, .weights = weights(36, 5), .groups = 7}), {"36", "7"});
    check_refused(
        create<transposed_convolution>({.src = src, .weights = weights(36, 11), .bias = {f32, {11}}, .groups = 4}),
        {"bias", "11", "44"});
}

TEST_CASE("a convolution refuses a bad rank or window, with the sizes") {
    const tensor_desc src{f32, {2, 8, 19, 23}};
    const tensor_desc weights{f32, {8, 8, 3, 5}};
    check_refused(create({.src = {f32, {2, 8}}, .weights = {f32, {8, 8}}}), {"src", "[2, 8]"});
    check_refused(create({.src = {f32, {1, 1, 2, 2, 2, 2}}, .weights = {f32, {1, 1, 1, 1, 1, 1}}}),
                  {"src", "2, 2, 2, 2"});
    check_refused(create({.src = src, .weights = {f32, {8, 8, 3}}}), {"weights", "[8, 8, 3]"});
    check_refused(create({.src = src, .weights = {f32, {8, 8, 0, 3}}}), {"weights", "0"});
    check_refused(create({.src = {f32, {2, 8, 0, 23}}, .weights = weights, .padding = 4}), {"src", "0"});
    check_refused(create({.src = src, .weights = {f32, {8, 8, 3, 27}}}), {"23", "27"});
    check_refused(create({.src = src, .weights = weights, .dilation = 7}), {"23"});
    check_refused(create({.src = src, .weights = weights, .stride = 0}), {"stride", "0"});
    check_refused(create({.src = src, .weights = weights, .stride = {1, 2, 3}}), {"stride", "[1, 2, 3]"});
    check_refused(create({.src = src, .weights = weights, .dilation = 0}), {"dilation", "0"});
    check_refused(create({.src = src, .weights = weights, .padding = -1}), {"padding", "-1"});
    check_refused(create({.src = src, .weights = weights, .padding_end = INT64_MAX}), {"padding_end"});
    check_refused(create({.src = src, .weights = weights, .output_padding = 1}), {"output_padding"});
    check_refused(create({.src = src, .weights = weights, .dst = {f32, {2, 8, 19, 23}}}), {"dst", "[2, 8, 17, 19]"});
    check_refused(create({.src = src, .weights = weights, .post_ops = {add({f32, {8}})}}), {"post-op 0", "[8]"});
    check_refused(create<transposed_convolution>({.src = src, .weights = weights, .padding = 11}), {"19"});
    check_refused(create<transposed_convolution>(
                      {.src = {f32, {1, 1, std::int64_t{1} << 45}}, .weights = {f32, {1, 1, 1}}, .stride = 1 << 24}),
                  {"convolution"});
}

TEST_CASE("a convolution refuses types and quantisation that it lacks") {
    const tensor_desc src{u8, {2, 8, 19}};
    const tensor_desc weights{s8, {12, 8, 3}};
    for (const data_type type : {f64, f8_e4m3, s4, s32}) {
        check_refused(create({.src = {type, src.shape()}, .weights = weights}), {name_of(type)}, status::unsupported);
        check_refused(create({.src = src, .weights = {type, weights.shape()}}), {name_of(type)}, status::unsupported);
    }
    check_refused(create({.src = src, .weights = weights, .weights_quantization = {.scales = {f32, {11}}}}),
                  {"11", "12"});
    check_refused(create({.src = src, .weights = weights, .dst = s8, .dst_quantization = {.zero_points = {s32, {17}}}}),
                  {"17", "12"});
    CHECK_THROWS_AS(create({.src = src, .weights = weights, .src_quantization = {.scales = {f32, {8}}}})(), error);
    CHECK_THROWS_AS(
        create(
            {.src = src, .weights = weights, .weights_quantization = {.scales = {f32, {12}}, .groups = {1, 4, 1}}})(),
        error);
    // The channels alone could not overflow s32, but with the taps they could.
    CHECK_THROWS_AS(create({.src = {u8, {1, 8192, 3, 3}}, .weights = {s8, {1, 8192, 3, 3}}, .dst = s32})(), error);
}

TEST_CASE("a convolution refuses bad arguments, and writes nothing") {
    layer problem{{.batch = 2, .inputs = 12, .outputs = 12, .image = {9, 11}, .taps = 5}};
    problem.with_bias({f32, {12}});
    problem.dst.poison();
    convolution::desc desc = problem.describe();
    desc.src = {f32, {dynamic, dynamic, dynamic, dynamic}};
    const convolution primitive{tested_engine(), desc};
    const auto with = [&](auto member, const auto& value) {
        return [&, member] {
            convolution::args args = problem.arguments();
            args.*member = value;
            primitive.execute(default_stream(), args);
        };
    };
    using args = convolution::args;
    const const_view src = problem.src.view();
    const host_tensor little = guarded({u8, {16}});
    check_refused(with(&args::src, slice(src, 1, 0, 10)), {"10", "12"});
    check_refused(with(&args::src, slice(src, 2, 0, 4)), {"4", "5"});
    check_refused(with(&args::src, slice(src, 3, 0, 10)), {"dst", "[2, 12, 5, 7]", "[2, 12, 5, 6]"});
    check_refused(with(&args::src, slice(src, 0, 0, 1)), {"dst", "[1, 12, 5, 7]"});
    check_refused(with(&args::weights, slice(problem.weights.view(), 3, 0, 3)), {"weights", "[12, 12, 5, 3]"});
    check_refused(with(&args::bias, const_view{}), {"bias"});
    check_refused(with(&args::bias, view(floats(problem.dst), {12})), {"overlaps"});
    check_refused(with(&args::dst, view(floats(problem.src), {2, 12, 5, 7})), {"overlaps"});
    check_refused(with(&args::dst, view(floats(problem.dst), {2, 12, 5, 7}, {0, 35, 7, 1})), {"overlaps itself"});
    check_refused(with(&args::scratch, little.view()), {"scratch", "16"});
    CHECK(is_poisoned(problem.dst));
}

TEST_CASE("a convolution refuses a zero point that src's type cannot hold, and writes nothing") {
    layer problem{{.inputs = 4, .outputs = 4, .image = {9}, .taps = 3, .padding = 1}, {u8, s8, f32}};
    problem.src_values.zero_points = uniform({s32, {}}, 0, 300, 300);
    check_refused([&] { problem.run(weights_form::packed); }, {"zero point", "300", "255"});
    CHECK(is_poisoned(problem.dst));
}

TEST_CASE("a pack is refused by another operation, shape or number of groups, and nothing is written") {
    const layer_shape plain{.inputs = 8, .outputs = 8, .image = {9, 9}, .taps = 3};
    const auto check_pack_refused = [](const layer_shape& packer, const layer_shape& user) {
        const packed_weights packed = layer{packer}.pack();
        const layer problem{user};
        problem.dst.poison();
        convolution::args args = problem.arguments();
        args.weights = packed;
        INFO(problem.summary());
        check_refused([&] { problem.execute(args); }, {"packed"});
        CHECK(is_poisoned(problem.dst));
    };
    const auto changed = [](layer_shape shape, auto member, auto value) {
        shape.*member = value;
        return shape;
    };
    const layer_shape transposed = changed(plain, &layer_shape::is_transposed, true);
    check_pack_refused(plain, changed(plain, &layer_shape::taps, 2));
    check_pack_refused(plain, changed(changed(plain, &layer_shape::groups, 2), &layer_shape::inputs, 16));
    check_pack_refused(plain, transposed);
    check_pack_refused(transposed, plain);
    check_pack_refused(transposed, changed(transposed, &layer_shape::stride, 2));
    check_pack_refused(changed(transposed, &layer_shape::stride, 2),
                       changed(changed(transposed, &layer_shape::stride, 2), &layer_shape::dilation, 2));

    // A batch of matrices may have the very shape of a convolution's weights.
    const layer problem{plain};
    const product matrices{{f32, {8, 8, 2, 3}}, {f32, {8, 8, 3, 3}}, {f32, {8, 8, 2, 3}}};
    const matmul multiply{tested_engine(), matrices.describe()};
    const packed_weights of_matmul = multiply.pack_weights(default_stream(), matrices.weights.view());
    const packed_weights of_convolution = problem.pack();
    check_refused(
        [&] { problem.execute({.src = problem.src.view(), .weights = of_matmul, .dst = problem.dst.view()}); },
        {"packed"});
    check_refused(
        [&] {
            multiply.execute(default_stream(),
                             {.src = matrices.src.view(), .weights = of_convolution, .dst = matrices.dst.view()});
        },
        {"packed"});
}

TEST_CASE("a convolution's descriptor answers questions about dynamic sizes") {
    const convolution::primitive_desc desc{
        tested_engine(), {.src = {f32, {dynamic, 3, dynamic, 20}}, .weights = {f32, {8, 3, 3, 3}}, .stride = 2}};
    CHECK(desc.dst() == tensor_desc{f32, {dynamic, 8, dynamic, 9}});
    CHECK(desc.dst({.src = {f32, {5, 3, 11, 20}}}) == tensor_desc{f32, {5, 8, 5, 9}});
    check_refused([&] { std::ignore = desc.dst({.src = {f32, {5, 3, 2, 20}}}); }, {"2", "3"});
    check_refused([&] { std::ignore = desc.scratch_size(1); }, {"src", "largest shape"});
}

TEST_SUITE_END();
} // namespace primlet::test
