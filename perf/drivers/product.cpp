#include "drivers/product.hpp"

#include "drivers/weights.hpp"
#include "oracle/math_modes.hpp"

#include <nlohmann/json.hpp>

#include <utility>

namespace primlet::perf {

void product_problem::fill(const tensor_set& tensors) const {
    std::uint64_t seed = 0;
    for (const auto& [name, tensor] : tensors)
        if (++seed; name != "dst" && !quantized_.fill(name, tensor, seed))
            tensor.fill_typical(seed);
    fill_dst(tensors.at("dst"));
}

oracle::mismatch product_problem::check(const tensor_set& tensors, bool thorough) const {
    const matmul::args done = arguments(tensors);
    oracle::product_inputs inputs{.src = {done.src, done.src_quantization},
                                  .weights = {done.weights.plain, done.weights_quantization},
                                  .bias = done.bias,
                                  .math = math_};
    std::optional<oracle::host_tensor> old_dst;
    if (reads_dst())
        fill_dst(old_dst.emplace(dst()));
    for (const named_post_op& step : post_ops_)
        inputs.steps.push_back({step.op.raw, step.op.raw.function == PRIMLET_SUM && old_dst
                                                 ? old_dst->view()
                                                 : view_or_absent(tensors, operand_name(inputs.steps.size()))});
    return compare(inputs, {done.dst, done.dst_quantization}, thorough ? 2e7 : 2e6);
}

std::vector<post_op> product_problem::add_post_ops(const option_values& values, const std::string& usual_tag) {
    post_ops_ = read_post_ops(values.at("attr-post-ops"), {dst().type, dst().shape}, usual_tag);
    std::vector<post_op> chain;
    for (const auto& [name, op, steps] : post_ops_) {
        if (op.operand)
            operands_.push_back({operand_name(chain.size()), {op.operand.type(), op.operand.shape(), steps}});
        chain.push_back(op);
    }
    return chain;
}

workload product_problem::cost_of(double multiply_adds, bool quantizes_src) const {
    return {.flops = 2 * multiply_adds,
            .bytes = bytes_of(operands_),
            .multiplies = multiplied_type(src().type, weights().type, quantizes_src),
            .bf16_products = oracle::bf16_products(math_, src().type, weights().type)};
}

nlohmann::json product_problem::description_of(const char* op) const {
    return {{"op", op},
            {"packed", packed_},
            {"post_ops", describe_post_ops(post_ops_)},
            {"math", names::find(names::math_modes, static_cast<primlet_math>(math_))->name}};
}

matmul::args product_problem::arguments(const tensor_set& tensors) const {
    matmul::args args{.src = tensors.at("src").view(),
                      .weights = tensors.at("weights").view(),
                      .bias = view_or_absent(tensors, "bias"),
                      .dst = tensors.at("dst").view(),
                      .src_quantization = quantization_operands::arguments(tensors, "src"),
                      .weights_quantization = quantization_operands::arguments(tensors, "weights"),
                      .dst_quantization = quantization_operands::arguments(tensors, "dst")};
    for (std::size_t index = 0; index < post_ops_.size(); ++index)
        if (const const_view operand = view_or_absent(tensors, operand_name(index)))
            args.post_ops.push_back(operand);
    return args;
}

quantization_args product_problem::take_packed_values(matmul::args& args) const {
    return packs_values_ ? std::exchange(args.weights_quantization, {}) : quantization_args{};
}

bool product_problem::reads_dst() const {
    return std::ranges::any_of(post_ops_,
                               [](const named_post_op& step) { return step.op.raw.function == PRIMLET_SUM; });
}

void product_problem::fill_dst(const oracle::host_tensor& tensor) const {
    reads_dst() ? tensor.fill_typical(0) : tensor.poison();
}

} // namespace primlet::perf
