#include "convolution/layer.hpp"

#include "oracle/image.hpp"

#include <sstream>

namespace primlet::test {

oracle::convolution_geometry layer_shape::geometry() const {
    return {is_transposed, stride, dilation, padding, padding_end, output_padding, groups};
}

dims layer_shape::src() const {
    dims sizes{batch, inputs};
    for (const std::int64_t size : image)
        sizes.push_back(size);
    return sizes;
}

dims layer_shape::weights() const {
    dims sizes = is_transposed ? dims{inputs, outputs / groups} : dims{outputs, inputs / groups};
    for (std::size_t axis = 0; axis < image.size(); ++axis)
        sizes.push_back(oracle::along(taps, axis, 1));
    return sizes;
}

dims layer_shape::dst() const { return oracle::convolved_shape(geometry(), src(), weights()); }

bool layer_shape::fits() const {
    const dims sizes = dst();
    return std::all_of(sizes.begin() + 2, sizes.end(), [](std::int64_t size) { return size > 0; });
}

const std::vector<layer_shape>& kinds_of_layer() {
    static const std::vector<layer_shape> kinds{
        {.batch = 2, .inputs = 40, .outputs = 35, .image = {5, 7}},
        {.batch = 2, .inputs = 33, .outputs = 18, .image = {7, 8}, .stride = 2},
        {.batch = 2, .inputs = 32, .outputs = 48, .image = {13, 14}, .taps = 3, .padding = 1},
        {.batch = 2, .inputs = 21, .outputs = 37, .image = {9, 8}, .taps = 3, .stride = 2, .padding = 1},
        {.batch = 2, .inputs = 3, .outputs = 24, .image = {15, 21}, .taps = 7, .stride = 2, .padding = 3},
        {.batch = 2, .inputs = 3, .outputs = 20, .image = {8, 12}, .taps = 4, .stride = 4},
        {.batch = 2, .inputs = 15, .outputs = 21, .image = {6, 7}, .taps = 3, .padding = 1, .groups = 3},
        {.batch = 2, .inputs = 35, .outputs = 35, .image = {7, 19}, .taps = 3, .padding = 1, .groups = 35},
        {.batch = 2, .inputs = 48, .outputs = 48, .image = {9, 11}, .taps = 5, .stride = 2, .padding = 2, .groups = 48},
        {.batch = 2, .inputs = 76, .outputs = 76, .image = {5, 9}, .taps = 3, .padding = 1, .groups = 19},
        {.batch = 2, .inputs = 9, .outputs = 27, .image = {5, 6}, .taps = 3, .padding = 1, .groups = 9},
        {.batch = 2,
         .inputs = 20,
         .outputs = 17,
         .image = {41},
         .taps = 3,
         .dilation = 4,
         .padding = 8,
         .padding_end = 0},
        {.batch = 2, .inputs = 6, .outputs = 19, .image = {4, 5, 6}, .taps = {3, 2, 3}, .padding = 1},
        {.batch = 2,
         .inputs = 34,
         .outputs = 19,
         .image = {4, 5},
         .taps = 4,
         .stride = 2,
         .padding = 1,
         .is_transposed = true},
        {.batch = 2,
         .inputs = 10,
         .outputs = 14,
         .image = {9},
         .taps = 2,
         .stride = 3,
         .output_padding = 2,
         .groups = 2,
         .is_transposed = true},
        {.batch = 2,
         .inputs = 19,
         .outputs = 19,
         .image = {4, 6},
         .taps = 3,
         .stride = 2,
         .padding = 1,
         .output_padding = 1,
         .groups = 19,
         .is_transposed = true},
    };
    return kinds;
}

layout channels_last(data_type type, const dims& shape) {
    dims order{0};
    for (std::size_t axis = 2; axis < shape.size(); ++axis)
        order.push_back(static_cast<std::int64_t>(axis));
    order.push_back(1);
    return {type, shape, oracle::dense_strides(shape, order)};
}

layer::layer(const layer_shape& sizes, const layer_types& types)
    : product(channels_last(types.src, sizes.src()), {types.weights, sizes.weights()},
              channels_last(types.dst, sizes.dst())),
      shape(sizes) {}

void layer::rearrange(host_tensor product::* tensor, const layout& arrangement) {
    this->*tensor = guarded(arrangement);
    (this->*tensor).fill_typical(next_turn(1000));
}

packed_weights layer::pack(stream& on) const {
    return with_primitive([&](const auto& primitive) { return primitive.pack_weights(on, weights.view()); });
}

std::size_t layer::scratch_size(int threads) const {
    return with_primitive([&](const auto& primitive) { return primitive.descriptor().scratch_size(threads); });
}

void layer::execute(const convolution::args& args, stream& on) const {
    with_primitive([&](const auto& primitive) { primitive.execute(on, args); });
}

void layer::run(weights_form form, stream& on) const {
    reset_dst();
    convolution::args args = arguments();
    packed_weights packed;
    if (form == weights_form::packed)
        args.weights = packed = pack(on);
    const host_tensor own_scratch = guarded({u8, {scratch_size(on.threads())}});
    if (next_turn(2) == 0) {
        if (own_scratch.size_bytes() < 4 << 20)
            own_scratch.poison();
        args.scratch = own_scratch.view();
    }
    execute(args, on);
}

void layer::check_result(double budget) const {
    INFO(summary());
    check_by([&](const oracle::product_inputs& inputs, const oracle::quantized_view& result) {
        return oracle::check_convolution(shape.geometry(), inputs, result, budget);
    });
}

void layer::check(weights_form form, stream& on) const {
    INFO("packed ", form == weights_form::packed, ", threads ", on.threads());
    {
        INFO(summary());
        CHECK_NOTHROW(run(form, on));
    }
    check_result();
}

std::string layer::summary() const {
    using oracle::to_text;
    std::ostringstream text;
    text << (shape.is_transposed ? "transposed, " : "") << "src " << test::summary(src.view()) << ", weights "
         << test::summary(weights.view()) << ", dst " << test::summary(dst.view()) << ", stride ["
         << to_text(shape.stride) << "], dilation [" << to_text(shape.dilation) << "], padding ["
         << to_text(shape.padding) << "] and [" << to_text(shape.padding_end) << "], output padding ["
         << to_text(shape.output_padding) << "], groups " << shape.groups << ", math " << static_cast<int>(math);
    return text.str();
}

} // namespace primlet::test
