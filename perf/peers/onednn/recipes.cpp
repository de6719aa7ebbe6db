#include "peers/onednn/recipes.hpp"

namespace primlet::perf::onednn {
namespace {

dnnl::algorithm algorithm_of(const nlohmann::json& function) {
    using dnnl::algorithm;
    static const std::map<std::string, algorithm> algorithms{
        {"relu", algorithm::eltwise_relu},
        {"gelu_erf", algorithm::eltwise_gelu_erf},
        {"gelu_tanh", algorithm::eltwise_gelu_tanh},
        {"swish", algorithm::eltwise_swish},
        {"tanh", algorithm::eltwise_tanh},
        {"logistic", algorithm::eltwise_logistic},
        {"clip", algorithm::eltwise_clip},
        {"linear", algorithm::eltwise_linear},
        {"add", algorithm::binary_add},
        {"mul", algorithm::binary_mul},
        {"sub", algorithm::binary_sub},
        {"div", algorithm::binary_div},
        {"min", algorithm::binary_min},
        {"max", algorithm::binary_max},
        {"exp", algorithm::eltwise_exp},
        {"log", algorithm::eltwise_log},
        {"sqrt", algorithm::eltwise_sqrt},
        {"abs", algorithm::eltwise_abs},
        {"square", algorithm::eltwise_square},
        {"hardsigmoid", algorithm::eltwise_hardsigmoid},
        {"hardswish", algorithm::eltwise_hardswish},
        {"mish", algorithm::eltwise_mish},
        {"elu", algorithm::eltwise_elu},
        {"softplus", algorithm::eltwise_soft_relu},
    };
    return algorithms.at(function["name"]);
}

/// Bit i is set if the tensor varies along axis i.
int mask_of(const dnnl::memory::desc& tensor) {
    int mask = 0;
    for (int axis = 0; axis < tensor.get_ndims(); ++axis)
        mask |= tensor.get_dims()[axis] > 1 ? 1 << axis : 0;
    return mask;
}

recipe matmul_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    std::map<int, std::string> slots{{DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"}, {DNNL_ARG_DST, "dst"}};
    dnnl::memory::desc weights = tensors.at("weights");
    if (op["packed"])
        weights = {weights.get_dims(), weights.get_data_type(), dnnl::memory::format_tag::any};
    dnnl::memory::desc bias;
    if (tensors.contains("bias"))
        bias = tensors.at(slots[DNNL_ARG_BIAS] = "bias");
    if (op["quantizes_src"])
        skip("it does not quantise src");
    dnnl::primitive_attr attr = attributes(op["post_ops"], tensors, slots);
    add_quantization(attr, tensors, slots, [&](const std::string& owner, const dnnl::memory::desc& values) {
        dnnl::memory::dims groups = op["groups"][owner];
        if (groups.size() > 2)
            groups.erase(groups.begin(), groups.end() - 2);
        if (groups == dnnl::memory::dims{1, 1})
            groups.clear();
        return sharing{mask_of(values) | (groups.empty() ? 0 : 3 << (values.get_ndims() - 2)), groups};
    });
    set_math_mode(attr, op, tensors);
    const dnnl::matmul::primitive_desc best{cpu, tensors.at("src"), weights, bias, tensors.at("dst"), attr};
    const dnnl::memory::desc& plain = tensors.at("weights");
    if (dnnl::reorder::primitive_desc{cpu, plain, cpu, best.weights_desc(), {}, true}) // It cannot pack every type.
        return {best, slots};
    return {dnnl::matmul::primitive_desc{cpu, tensors.at("src"), plain, bias, tensors.at("dst"), attr}, slots};
}

recipe reduction_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    using dnnl::algorithm;
    static const std::map<std::string, std::pair<algorithm, float>> algorithms{
        {"sum", {algorithm::reduction_sum, 0}},
        {"mean", {algorithm::reduction_mean, 0}},
        {"max", {algorithm::reduction_max, 0}},
        {"min", {algorithm::reduction_min, 0}},
        {"mul", {algorithm::reduction_mul, 0}},
        {"l1", {algorithm::reduction_norm_lp_sum, 1}},
        {"l2", {algorithm::reduction_norm_lp_sum, 2}},
        {"sum_of_squares", {algorithm::reduction_norm_lp_power_p_sum, 2}}};
    if (!algorithms.contains(op["algorithm"]))
        skip("it has no such reduction");
    const auto [kind, p] = algorithms.at(op["algorithm"]);
    return {dnnl::reduction::primitive_desc{cpu, kind, tensors.at("src"), tensors.at("dst"), p, 0, no_attributes()},
            {{DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}}};
}

recipe softmax_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    const dnnl::algorithm kind = op["log"] ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate;
    const dnnl::memory::desc& src = tensors.at("src");
    const std::string output = op["output"];
    if (!tensors.contains("gradient"))
        return {dnnl::softmax_forward::primitive_desc{cpu, dnnl::prop_kind::forward_inference, kind, src,
                                                      tensors.at(output), op["axis"], no_attributes()},
                {{DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, output}}};
    const dnnl::softmax_forward::primitive_desc hint{cpu,       dnnl::prop_kind::forward_training, kind, src, src,
                                                     op["axis"]};
    return {dnnl::softmax_backward::primitive_desc{cpu, kind, tensors.at(output), tensors.at("gradient"), src,
                                                   op["axis"], hint, no_attributes()},
            {{DNNL_ARG_DST, "src"}, {DNNL_ARG_DIFF_DST, "gradient"}, {DNNL_ARG_DIFF_SRC, output}}};
}

recipe reorder_recipe(const dnnl::engine& cpu, const nlohmann::json& /*op*/, const descriptors& tensors) {
    if (tensors.size() > 2)
        skip("this peer takes no scales or zero points");
    return {dnnl::reorder::primitive_desc{cpu, tensors.at("src"), cpu, tensors.at("dst"), no_attributes()},
            {{DNNL_ARG_FROM, "src"}, {DNNL_ARG_TO, "dst"}}};
}

recipe eltwise_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    const std::string output = op["output"];
    std::map<int, std::string> slots{{DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, output}};
    nlohmann::json post_ops = nlohmann::json::array();
    if (op["op"] == "gated_activation")
        post_ops.push_back({{"name", "mul"}, {"operand", "operand"}});
    const dnnl::primitive_attr attr = attributes(post_ops, tensors, slots);
    return {dnnl::eltwise_forward::primitive_desc{cpu, dnnl::prop_kind::forward_inference, algorithm_of(op),
                                                  tensors.at("src"), tensors.at(output), op["alpha"].get<float>(),
                                                  op["beta"].get<float>(), attr},
            slots};
}

recipe binary_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    const std::string output = op["output"];
    if (op["name"] == "prelu")
        return {dnnl::prelu_forward::primitive_desc{cpu, dnnl::prop_kind::forward_inference, tensors.at("src"),
                                                    tensors.at("operand"), tensors.at(output), no_attributes()},
                {{DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "operand"}, {DNNL_ARG_DST, output}}};
    return {dnnl::binary::primitive_desc{cpu, algorithm_of(op), tensors.at("src"), tensors.at("operand"),
                                         tensors.at(output), no_attributes()},
            {{DNNL_ARG_SRC_0, "src"}, {DNNL_ARG_SRC_1, "operand"}, {DNNL_ARG_DST, output}}};
}

recipe norm_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    using flag = dnnl::normalization_flags;
    if (tensors.contains("residual"))
        skip("it adds no residual");
    const std::string output = op["output"];
    std::map<int, std::string> slots{{DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, output}};
    flag flags = op["centres"] ? flag::none : flag::rms_norm;
    auto row_type = dnnl::memory::data_type::f32;
    for (const auto& [slot, name, bit] :
         {std::tuple{DNNL_ARG_SCALE, "scale", flag::use_scale}, {DNNL_ARG_SHIFT, "shift", flag::use_shift}})
        if (tensors.contains(name)) {
            row_type = tensors.at(slots[slot] = name).get_data_type();
            flags |= bit;
        }
    return {dnnl::layer_normalization_forward::primitive_desc{cpu, dnnl::prop_kind::forward_inference,
                                                              tensors.at("src"), tensors.at(output), row_type,
                                                              op["epsilon"].get<float>(), flags, no_attributes()},
            slots};
}

} // namespace

dnnl::primitive_attr attributes(const nlohmann::json& post_ops, const descriptors& tensors,
                                std::map<int, std::string>& slots) {
    dnnl::post_ops chain;
    for (const nlohmann::json& step : post_ops) {
        if (step["name"] == "sum") {
            chain.append_sum(step["alpha"]);
        } else if (step["name"] == "prelu") {
            const dnnl::memory::desc& slopes = tensors.at(step["operand"]);
            if (slopes.get_data_type() != dnnl::memory::data_type::f32)
                skip("its slopes are f32");
            slots[DNNL_ARG_ATTR_MULTIPLE_POST_OP(chain.len()) | DNNL_ARG_WEIGHTS] = step["operand"];
            chain.append_prelu(mask_of(slopes));
        } else if (tensors.contains(step["operand"])) {
            slots[DNNL_ARG_ATTR_MULTIPLE_POST_OP(chain.len()) | DNNL_ARG_SRC_1] = step["operand"];
            chain.append_binary(algorithm_of(step), tensors.at(step["operand"]));
        } else {
            chain.append_eltwise(algorithm_of(step), step["alpha"], step["beta"]);
        }
    }
    dnnl::primitive_attr result;
    result.set_post_ops(chain);
    result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return result;
}

dnnl::primitive_attr no_attributes() {
    std::map<int, std::string> unused;
    return attributes(nlohmann::json::array(), {}, unused);
}

void add_quantization(dnnl::primitive_attr& attr, const descriptors& tensors, std::map<int, std::string>& slots,
                      const sharing_rule& sharing_of) {
    for (const auto& [slot, owner] :
         {std::pair<int, std::string>{DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"}, {DNNL_ARG_DST, "dst"}})
        for (const auto& [kind, ending] :
             {std::pair{DNNL_ARG_ATTR_SCALES, "_scales"}, {DNNL_ARG_ATTR_ZERO_POINTS, "_zero_points"}}) {
            const std::string name = owner + ending;
            if (!tensors.contains(name))
                continue;
            const dnnl::memory::desc& values = tensors.at(slots[kind | slot] = name);
            const sharing shared = sharing_of(owner, values);
            if (kind == DNNL_ARG_ATTR_SCALES)
                attr.set_scales(slot, shared.mask, shared.groups, values.get_data_type());
            else
                attr.set_zero_points(slot, shared.mask, shared.groups, values.get_data_type());
        }
}

void set_math_mode(dnnl::primitive_attr& attr, const nlohmann::json& op, const descriptors& tensors) {
    using type = dnnl::memory::data_type;
    const type src = tensors.at("src").get_data_type();
    // Its own tf32 is far coarser than primlet's on the CPU, so only bf16 is passed on.
    const auto math = src == type::bf16 || op["math"] == "bf16" ? dnnl::fpmath_mode::bf16 : dnnl::fpmath_mode::strict;
    const bool widens_weights = src != tensors.at("weights").get_data_type();
    if (src == type::f32 || (src == type::bf16 && widens_weights))
        attr.set_fpmath_mode(math, widens_weights);
}

recipe recipe_for(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    static const std::map<std::string, decltype(&matmul_recipe)> by_operation{
        {"matmul", matmul_recipe},           {"reduction", reduction_recipe},
        {"softmax", softmax_recipe},         {"reorder", reorder_recipe},
        {"eltwise", eltwise_recipe},         {"gated_activation", eltwise_recipe},
        {"binary", binary_recipe},           {"norm", norm_recipe},
        {"convolution", convolution_recipe}, {"pooling", pooling_recipe},
        {"resampling", resampling_recipe},   {"group_norm", group_norm_recipe}};
    if (!by_operation.contains(op["op"]))
        skip("it has no such operation");
    recipe found = by_operation.at(op["op"])(cpu, op, tensors);
    if (op.value("math", "") != "bf16" || !found.is_reference())
        return found;
    nlohmann::json strict = op; // It may do better in f32.
    strict["math"] = "strict";
    return recipe_for(cpu, strict, tensors);
}

} // namespace primlet::perf::onednn
