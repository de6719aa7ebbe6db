#include "matmul/product.hpp"

#include <utility>

namespace primlet::test {
namespace {

host_tensor random_input(const layout& arrangement, std::uint64_t seed) {
    host_tensor tensor = guarded(arrangement);
    tensor.fill_typical(seed);
    return tensor;
}

bool is_sum(const post_op& step) { return step.raw.function == PRIMLET_SUM; }

} // namespace

void quantized_values::add_scales(const layout& arrangement) {
    scales.emplace(guarded(arrangement)).fill_uniform(next_turn(1000), 0.25, 4);
}

void quantized_values::add_zero_points(const layout& arrangement) {
    zero_points.emplace(guarded(arrangement)).fill_uniform(next_turn(1000), -9, 9);
}

void quantized_values::add_offsets(const layout& arrangement) {
    offsets.emplace(guarded(arrangement)).fill_uniform(next_turn(1000), -9, 9);
}

quantization quantized_values::describe() const {
    const auto desc_of = [](const std::optional<host_tensor>& values) {
        return values ? values->desc() : tensor_desc{};
    };
    return {desc_of(scales), desc_of(zero_points), groups, desc_of(offsets)};
}

quantization_args quantized_values::arguments() const {
    const auto view_of = [](const std::optional<host_tensor>& values) {
        return values ? values->view() : const_view{};
    };
    return {view_of(scales), view_of(zero_points), view_of(offsets)};
}

product::product(const layout& src_layout, const layout& weights_layout, const layout& dst_layout)
    : src(random_input(src_layout, 1)), weights(random_input(weights_layout, 2)), dst(guarded(dst_layout)) {}

product& product::with_bias(const layout& arrangement) {
    bias = random_input(arrangement, 3);
    return *this;
}

product& product::then(const post_op& step) {
    post_ops.push_back(step);
    return *this;
}

product& product::then(post_op (*make)(const tensor_desc&), const layout& operand) {
    operands.push_back(random_input(operand, 4 + operands.size()));
    return then(make(operands.back().desc()));
}

matmul::desc product::describe() const {
    return {.src = src.desc(),
            .weights = weights.desc(),
            .bias = bias ? bias->desc() : tensor_desc{},
            .dst = dst.desc().type(),
            .post_ops = post_ops,
            .src_quantization = src_values.describe(),
            .weights_quantization = weights_values.describe(),
            .dst_quantization = dst_values.describe(),
            .quantize_src = quantize_src,
            .math = math,
            .rotate = rotate,
            .grid = grid};
}

matmul::args product::arguments() const {
    matmul::args args{.src = src.view(),
                      .weights = weights.view(),
                      .bias = bias ? bias->view() : const_view{},
                      .dst = dst.view(),
                      .src_quantization = src_values.arguments(),
                      .weights_quantization = weights_values.arguments(),
                      .dst_quantization = dst_values.arguments(),
                      .scratch = scratch};
    for (const host_tensor& operand : operands)
        args.post_ops.push_back(operand.view());
    return args;
}

void product::reset_dst() const { std::ranges::any_of(post_ops, is_sum) ? dst.fill_typical(0) : dst.poison(); }

void product::run(weights_form form, stream& on) const {
    reset_dst();
    const matmul primitive{on.engine(), describe()};
    matmul::args args = arguments();
    packed_weights packed;
    if (form == weights_form::packed) {
        const bool holds_values = next_turn(2) == 0;
        args.weights = packed = primitive.pack_weights(
            on, weights.view(), holds_values ? std::exchange(args.weights_quantization, {}) : quantization_args{});
    }
    primitive.execute(on, args);
}

void product::check(weights_form form, stream& on) const {
    INFO("src ", summary(src.view()), ", weights ", summary(weights.view()), ", dst ", summary(dst.view()), ", packed ",
         form == weights_form::packed, ", threads ", on.threads());
    run(form, on);
    check_by([](const auto& inputs, const auto& result) { return oracle::check_matmul(inputs, result, 2e6); });
}

void product::check_by(const oracle_check& compare) const {
    const host_tensor old_dst{dst.arrangement()};
    old_dst.fill_typical(0);
    oracle::product_inputs inputs{.src = {src.view(), src_values.arguments(), src_values.groups},
                                  .weights = {weights.view(), weights_values.arguments(), weights_values.groups},
                                  .bias = arguments().bias,
                                  .quantize_src = quantize_src,
                                  .math = math,
                                  .on_gpu = tested_engine_name != "cpu"};
    auto operand = operands.begin();
    for (const post_op& step : post_ops)
        inputs.steps.push_back({step.raw, step.operand ? operand++->view() : old_dst.view()});
    check_matches(compare(inputs, {dst.view(), dst_values.arguments()}));
    if (std::ranges::none_of(post_ops, is_sum))
        check_gaps_untouched(dst);
}

} // namespace primlet::test
