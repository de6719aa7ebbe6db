#include "matmul/product.hpp"

namespace primlet::test {
namespace {

host_tensor random_input(const layout& arrangement, std::uint64_t seed) {
    host_tensor tensor = guarded(arrangement);
    tensor.fill_uniform(seed);
    return tensor;
}

bool is_sum(const post_op& step) { return step.raw.function == PRIMLET_SUM; }

} // namespace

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
            .src_quantization = {scales ? tensor_desc{f32, {}} : tensor_desc{}},
            .weights_quantization = {scales ? tensor_desc{f32, {}} : tensor_desc{}},
            .math = math,
            .rotate = rotate,
            .grid = grid};
}

matmul::args product::arguments() const {
    matmul::args args{.src = src.view(),
                      .weights = weights.view(),
                      .bias = bias ? bias->view() : const_view{},
                      .dst = dst.view(),
                      .scratch = scratch};
    if (scales) {
        args.src_quantization.scales = view(&scales->front(), {});
        args.weights_quantization.scales = view(&scales->back(), {});
    }
    for (const host_tensor& operand : operands)
        args.post_ops.push_back(operand.view());
    return args;
}

void product::run(weights_form form, stream& on) const {
    std::ranges::any_of(post_ops, is_sum) ? dst.fill_uniform(0) : dst.poison();
    const matmul primitive{on.engine(), describe()};
    matmul::args args = arguments();
    packed_weights packed;
    if (form == weights_form::packed)
        args.weights = packed = primitive.pack_weights(on, weights.view());
    primitive.execute(on, args);
}

void product::check(weights_form form, stream& on) const {
    INFO("src ", summary(src.view()), ", weights ", summary(weights.view()), ", dst ", summary(dst.view()), ", packed ",
         form == weights_form::packed, ", threads ", on.threads());
    run(form, on);

    const host_tensor old_dst{dst.arrangement()};
    old_dst.fill_uniform(0);
    oracle::matmul_inputs inputs{src.view(), weights.view(), arguments().bias};
    inputs.scale = scales ? double{scales->front()} * scales->back() : 1;
    inputs.allows_tf32 = math == math_mode::tf32;
    auto operand = operands.begin();
    for (const post_op& step : post_ops)
        inputs.steps.push_back({step.raw, step.operand ? operand++->view() : old_dst.view()});
    check_matches(oracle::check_matmul(inputs, dst.view(), 2e6));
    if (std::ranges::none_of(post_ops, is_sum))
        check_gaps_untouched(dst);
}

} // namespace primlet::test
