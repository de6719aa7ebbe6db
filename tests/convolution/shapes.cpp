// Windows, channels, groups and layouts.
#include "convolution/layer.hpp"

#include <span>

namespace primlet::test {
namespace {

template <class... Values>
std::int64_t any_of(Values... values) {
    return in_turn(std::array{static_cast<std::int64_t>(values)...});
}

/// Fills in the image and the windows at random, until they leave an output.
layer_shape with_any_window(layer_shape shape, std::size_t axes) {
    do {
        for (dims* list : {&shape.image, &shape.taps, &shape.stride, &shape.dilation, &shape.padding,
                           &shape.padding_end, &shape.output_padding})
            *list = {};
        for (std::size_t axis = 0; axis < axes; ++axis) {
            shape.image.push_back(1 + static_cast<std::int64_t>(next_turn(axes == 1 ? 40 : axes == 2 ? 11 : 5)));
            shape.taps.push_back(axes == 3 ? any_of(1, 2, 3) : any_of(1, 2, 3, 3, 4, 5, 7));
            shape.stride.push_back(any_of(1, 1, 1, 2, 2, 3, 4));
            shape.dilation.push_back(any_of(1, 1, 1, 2, 3));
            shape.padding.push_back(any_of(0, 0, 1, 1, 2, 5));
            shape.padding_end.push_back(any_of(0, 0, 1, 1, 2, 6));
            if (shape.is_transposed)
                shape.output_padding.push_back(any_of(0, 0, 1, 2, 4));
        }
    } while (!shape.fits());
    return shape;
}

/// With a bias, and now and then channels-first.
void check_shape(const layer_shape& shape, const layer_types& types = {}) {
    if (!runs_next_case())
        return;
    layer problem{shape, types};
    problem.with_bias({types.dst == s32 ? s32 : f32, {shape.outputs}});
    if (next_turn(4) == 0) {
        problem.rearrange(&layer::src, {types.src, shape.src()});
        problem.rearrange(&layer::dst, {types.dst, shape.dst()});
    }
    problem.check();
}

std::vector<float> result_of(const layer_shape& shape, std::vector<float> src, std::vector<float> weights) {
    std::vector<float> dst(oracle::element_count(shape.dst()));
    layer{shape}.execute(
        {.src = view(src, shape.src()), .weights = view(weights, shape.weights()), .dst = view(dst, shape.dst())});
    return dst;
}

} // namespace

TEST_SUITE_BEGIN("convolution");

TEST_CASE("small convolutions give what their definitions do") {
    using values = std::vector<float>;
    CHECK(result_of({.image = {4}, .taps = 2, .padding = 1, .padding_end = 0}, {1, 2, 3, 4}, {10, 1}) ==
          values{1, 12, 23, 34});
    CHECK(result_of({.image = {5}, .taps = 2, .stride = 2, .dilation = 2}, {1, 2, 3, 4, 5}, {10, 1}) == values{13, 35});
    CHECK(result_of({.inputs = 2, .outputs = 4, .image = {1}, .groups = 2}, {1, 10}, {1, 2, 3, 4}) ==
          values{1, 2, 30, 40});
    CHECK(result_of({.image = {2}, .taps = 3, .stride = 2, .output_padding = 1, .is_transposed = true}, {1, 10},
                    {1, 2, 3}) == values{1, 2, 13, 20, 30, 0});
    CHECK(result_of({.inputs = 2, .outputs = 2, .image = {1}, .is_transposed = true}, {1, 10}, {1, 2, 3, 4}) ==
          values{31, 42});
}

TEST_CASE("any windows in one to three dimensions, in both forms") {
    for (const bool is_transposed : {false, true})
        for (const std::size_t axes : {1, 2, 2, 3})
            for (int turn = 0; turn < 24; ++turn) {
                const std::int64_t groups = any_of(1, 1, 1, 2, 3);
                check_shape(with_any_window({.batch = any_of(1, 2, 3),
                                             .inputs = groups * any_of(1, 2, 3, 5, 8, 17),
                                             .outputs = groups * any_of(1, 2, 3, 7, 16, 19),
                                             .groups = groups,
                                             .is_transposed = is_transposed},
                                            axes),
                            in_turn(usual_types));
            }
}

TEST_CASE("any windows over depthwise layers, with and without a channel multiplier") {
    for (const bool is_transposed : {false, false, true})
        for (const std::size_t axes : {1, 2, 2, 3})
            for (int turn = 0; turn < 10; ++turn) {
                const std::int64_t channels = any_of(2, 3, 4, 7, 8, 16, 17, 33);
                check_shape(with_any_window({.batch = any_of(1, 2),
                                             .inputs = channels,
                                             .outputs = channels * any_of(1, 1, 1, 2, 3),
                                             .groups = channels,
                                             .is_transposed = is_transposed},
                                            axes),
                            in_turn(usual_types));
            }
}

TEST_CASE("every width of a depthwise row, on channels around each vector's length") {
    for (const std::int64_t taps : {3, 5, 7})
        for (const std::int64_t stride : {1, 2})
            for (std::int64_t width = 1; width <= 19; ++width) {
                const std::int64_t channels = any_of(3, 4, 9, 15, 16, 17, 32, 47, 64, 65, 130);
                check_shape({.inputs = channels,
                             .outputs = channels,
                             .image = {any_of(1, 2, 3, 5), width},
                             .taps = taps,
                             .stride = stride,
                             .padding = taps / 2,
                             .groups = channels},
                            in_turn(usual_types));
            }
}

TEST_CASE("square depthwise windows with any padding, also on long rows and when transposed") {
    for (int turn = 0; turn < 120; ++turn) {
        const std::int64_t channels = any_of(2, 8, 17, 70);
        layer_shape shape{.inputs = channels, .outputs = channels, .groups = channels, .is_transposed = turn % 6 == 0};
        do {
            shape.image = {any_of(1, 2, 3, 4, 7, 10), any_of(1, 2, 5, 6, 9, 23, 131, 270)};
            shape.taps = any_of(3, 3, 5, 7);
            shape.stride = any_of(1, 2);
            shape.padding = {any_of(0, 1, 2, 3, 9), any_of(0, 1, 2, 3, 9)};
            shape.padding_end = {any_of(0, 1, 2, 3, 8), any_of(0, 1, 2, 3, 8, 140)};
        } while (!shape.fits());
        check_shape(shape, next_turn(2) == 0 ? layer_types{f32}
                                             : in_turn(std::array{layer_types{bf16}, layer_types{u8, s8, f32}}));
    }
}

TEST_CASE("groups that share a vector, in either form and with any taps") {
    for (int turn = 0; turn < 72; ++turn) {
        const std::int64_t groups = any_of(2, 3, 9, 20);
        const std::int64_t channels = groups * any_of(2, 4, 8, 16);
        check_shape({.inputs = channels,
                     .outputs = channels,
                     .image = {any_of(3, 6), any_of(3, 7, 14)},
                     .taps = any_of(1, 3, 3),
                     .stride = any_of(1, 1, 2),
                     .padding = any_of(0, 1),
                     .groups = groups,
                     .is_transposed = turn % 5 == 0},
                    turn % 2 == 0 ? layer_types{f32} : in_turn(usual_types));
    }
}

TEST_CASE("channels around each tile's width, also within groups") {
    for (const std::int64_t channels : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 63, 64, 65, 97, 129})
        for (const std::int64_t groups : {1, 2}) {
            const std::int64_t taps = any_of(1, 3, 3);
            const std::int64_t other = groups * any_of(3, 16, 21);
            layer_shape shape{.image = {3, any_of(4, 7, 13)}, .taps = taps, .padding = taps / 2, .groups = groups};
            for (const bool varies_inputs : {true, false}) {
                shape.inputs = varies_inputs ? groups * channels : other;
                shape.outputs = varies_inputs ? other : groups * channels;
                check_shape(shape, in_turn(usual_types));
            }
        }
}

TEST_CASE("a transposed layer with few outputs, whose phases have few taps or many") {
    for (const std::int64_t outputs : {1, 2, 3, 4, 5})
        for (const std::int64_t inputs : {3, 8, 17, 32, 64})
            check_shape(
                {.inputs = inputs, .outputs = outputs, .image = {5, 6}, .taps = 3, .stride = 2, .is_transposed = true});
}

TEST_CASE("one pixel, one output, windows over nothing but padding, and strides beyond the kernel") {
    for (const layer_shape& edge : std::vector<layer_shape>{
             {.image = {1}},
             {.batch = 5, .image = {1, 1}},
             {.image = {1, 1}, .taps = 3, .padding = 1},
             {.image = {1, 1, 1}, .taps = 3, .padding = 2},
             {.image = {3, 3}, .taps = 3},
             {.image = {2, 3}, .padding = 3},
             {.image = {2, 2}, .taps = 3, .padding = {5, 0}, .padding_end = {0, 7}},
             {.image = {2, 2}, .taps = 2, .dilation = 5, .padding = 2},
             {.image = {9, 14}, .taps = 2, .stride = 5},
             {.image = {3}, .taps = 2, .stride = 1000, .padding = 2000},
             {.image = {4, 4}, .taps = 2, .stride = 1 << 24},
             {.image = {2, 2}, .taps = 2, .dilation = 1 << 24, .padding = 1 << 24, .padding_end = 0},
             {.image = {300}, .taps = 128, .padding = 64},
             {.image = {1, 1}, .taps = 4, .is_transposed = true},
             {.image = {1, 1}, .stride = 1 << 24, .is_transposed = true},
             {.image = {3, 2}, .stride = 4, .output_padding = 9, .is_transposed = true},
             {.image = {3, 3}, .taps = 3, .stride = 2, .dilation = 2, .is_transposed = true},
             {.image = {6, 7}, .taps = 2, .stride = 2, .padding = 5, .is_transposed = true},
             {.image = {2}, .padding = 3, .padding_end = 0, .output_padding = 4, .is_transposed = true}})
        for (const std::int64_t groups : {1, 18}) {
            layer_shape shape = edge;
            shape.inputs = shape.outputs = 18;
            shape.groups = groups;
            check_shape(shape, in_turn(usual_types));
        }
}

TEST_CASE("an empty batch needs no data") {
    for (layer_shape shape : kinds_of_layer()) {
        shape.batch = 0;
        const layer problem{shape};
        float* const nothing = nullptr;
        INFO(problem.summary());
        CHECK_NOTHROW(problem.execute(
            {.src = view(nothing, shape.src()), .weights = problem.weights.view(), .dst = view(nothing, shape.dst())}));
    }
}

TEST_CASE("layers that take several blocks of pixels, of channels or of taps") {
    for (const layer_shape& shape : std::vector<layer_shape>{
             {.inputs = 3, .outputs = 32, .image = {131, 150}, .taps = 7, .stride = 2, .padding = 3},
             {.batch = 3, .inputs = 16, .outputs = 24, .image = {45, 61}, .taps = 3, .padding = 1},
             {.inputs = 530, .outputs = 70, .image = {7, 7}, .taps = 3, .padding = 1},
             {.inputs = 40, .outputs = 1100, .image = {9, 9}, .stride = 2},
             {.inputs = 5000, .outputs = 10, .image = {2, 3}},
             {.inputs = 24, .outputs = 16, .image = {9000}, .taps = 5, .dilation = 3, .padding = 6},
             {.inputs = 24, .outputs = 24, .image = {3, 5000}, .taps = 3, .padding = 1, .groups = 24},
             {.inputs = 1100, .outputs = 1100, .image = {14, 14}, .taps = 7, .padding = 3, .groups = 1100},
             {.inputs = 256, .outputs = 256, .image = {14, 14}, .taps = 3, .padding = 1, .groups = 32},
             {.inputs = 8, .outputs = 16, .image = {12, 20, 22}, .taps = 3, .padding = 1},
             {.inputs = 70, .outputs = 20, .image = {30, 33}, .taps = 4, .stride = 2, .is_transposed = true}})
        for (const layer_types& types : {layer_types{f32}, in_turn(std::span{usual_types}.subspan(1))})
            check_shape(shape, types);
}

TEST_CASE("src, the weights and dst each work in every layout") {
    for (const layer_shape& shape : kinds_of_layer())
        for (host_tensor product::* tensor : {&layer::src, &layer::weights, &layer::dst}) {
            layer problem{shape, in_turn(usual_types)};
            const tensor_desc desc = (problem.*tensor).desc();
            std::vector<layout> layouts = every_layout(desc.type(), desc.shape(), tensor != &layer::dst);
            // Channels-last with a gap after each pixel, as in a slice of a concatenation, and with reversed channels.
            dims wider = desc.shape();
            wider[1] += 5;
            layouts.emplace_back(desc.type(), desc.shape(), channels_last(desc.type(), wider).strides);
            layouts.push_back(channels_last(desc.type(), desc.shape()));
            layouts.back().strides[1] = -1;
            for (const layout& arrangement : layouts)
                if (next_turn(2) == 0 && runs_next_case()) {
                    problem.rearrange(tensor, arrangement);
                    problem.math = in_turn(math_modes);
                    problem.check();
                }
        }
}

TEST_CASE("offsets have 64 bits") {
    for (const std::int64_t groups : {1, 2})
        for (std::size_t axis = 0; axis < 4; ++axis) {
            if (!runs_next_case())
                continue;
            const layer_shape shape{
                .batch = 2, .inputs = 2, .outputs = 2, .image = {2, 2}, .taps = 3, .padding = 1, .groups = groups};
            const host_tensor src = far_apart(shape.src(), axis);
            const host_tensor weights = far_apart(shape.weights(), axis);
            const host_tensor dst = far_apart(shape.dst(), axis);
            layer{shape}.execute({.src = src.view(), .weights = weights.view(), .dst = dst.view()});
            check_matches(oracle::check_convolution(shape.geometry(), {{src.view()}, {weights.view()}}, {dst.view()}));
        }
}

TEST_SUITE_END();
} // namespace primlet::test
