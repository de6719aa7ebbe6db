// How oneDNN is asked for each operation, from a problem's description and its tensors.
#pragma once

#include "command/errors.hpp"

#include <nlohmann/json.hpp>
#include <oneapi/dnnl/dnnl.hpp>

#include <functional>
#include <map>

namespace primlet::perf::onednn {

using descriptors = std::map<std::string, dnnl::memory::desc>;

/// A primitive, and which tensor goes in each of its slots.
struct recipe {
    [[nodiscard]] bool is_reference() const { return std::string_view{desc.impl_info_str()}.starts_with("ref"); }

    dnnl::primitive_desc_base desc;
    std::map<int, std::string> slots;
    dnnl::memory::desc weights{}; ///< The problem's weights under oneDNN's axes, if those are not primlet's.
};

/// Skips an operation that oneDNN lacks.
recipe recipe_for(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors);

/// The tensors as they are given or, if the problem leaves that open, in each layout that may be oneDNN's best.
std::vector<descriptors> layouts_to_try(const nlohmann::json& op, const descriptors& given);

recipe convolution_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors);
recipe pooling_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors);
recipe resampling_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors);
recipe group_norm_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors);

/// It adds the operands of the post-ops to `slots`.
dnnl::primitive_attr attributes(const nlohmann::json& post_ops, const descriptors& tensors,
                                std::map<int, std::string>& slots);
dnnl::primitive_attr no_attributes();

/// Which elements of a tensor share a scale or a zero point.
struct sharing {
    int mask = 0;
    dnnl::memory::dims groups{};
};

using sharing_rule = std::function<sharing(const std::string& owner, const dnnl::memory::desc& values)>;

/// Adds the scales and zero points among `tensors`, of src, the weights and dst, to `attr` and to `slots`.
void add_quantization(dnnl::primitive_attr& attr, const descriptors& tensors, std::map<int, std::string>& slots,
                      const sharing_rule& sharing_of);

void set_math_mode(dnnl::primitive_attr& attr, const nlohmann::json& op, const descriptors& tensors);

} // namespace primlet::perf::onednn
