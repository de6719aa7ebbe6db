// The recipes for operations on images, and the layouts that oneDNN may take for them.
#include "peers/onednn/recipes.hpp"

namespace primlet::perf::onednn {
namespace {

using sizes = dnnl::memory::dims;
using tag = dnnl::memory::format_tag;

constexpr dnnl::prop_kind inference = dnnl::prop_kind::forward_inference;

dnnl::memory::desc with_tag(const dnnl::memory::desc& tensor, tag order) {
    return {tensor.get_dims(), tensor.get_data_type(), order};
}

/// In oneDNN's terms, where a dense window has a dilation of 0 and the trailing padding may be negative.
struct window {
    explicit window(const nlohmann::json& op)
        : taps(op["window"].get<sizes>()), stride(op["stride"].get<sizes>()), gaps(op["dilation"].get<sizes>()),
          before(op["padding"].get<sizes>()), after(op["padding_end"].get<sizes>()) {
        for (std::int64_t& gap : gaps)
            --gap;
        for (std::size_t axis = 0; axis < op["output_padding"].size(); ++axis)
            after[axis] -= op["output_padding"][axis].get<std::int64_t>();
    }

    /// The windows of adaptive pooling, which oneDNN has only where they are all alike.
    window(const sizes& src, const sizes& dst) : gaps(src.size() - 2), before(gaps), after(gaps) {
        for (std::size_t axis = 2; axis < src.size(); ++axis) {
            if (src[axis] % dst[axis] != 0)
                skip("it has no windows of varying size");
            taps.push_back(src[axis] / dst[axis]);
        }
        stride = taps;
    }

    sizes taps;
    sizes stride;
    sizes gaps;
    sizes before;
    sizes after;
};

/// Its weights are [groups, OC / groups, IC / groups, taps...] in both forms, without the first axis for one group.
dnnl::memory::desc grouped(const dnnl::memory::desc& weights, std::int64_t groups, bool is_transposed) {
    sizes shape = weights.get_dims();
    sizes strides = weights.get_strides();
    shape[0] /= groups;
    const std::int64_t group_stride = shape[0] * strides[0];
    if (is_transposed) {
        std::swap(shape[0], shape[1]);
        std::swap(strides[0], strides[1]);
    }
    if (groups > 1) {
        shape.insert(shape.begin(), groups);
        strides.insert(strides.begin(), group_stride);
    }
    return {shape, weights.get_data_type(), strides};
}

} // namespace

std::vector<descriptors> layouts_to_try(const nlohmann::json& op, const descriptors& given) {
    const int rank = given.contains("src") ? given.at("src").get_ndims() : 0;
    if (!op.value("any_layout", false) || rank < 3)
        return {given};
    const auto all_images_as = [&](tag order) {
        descriptors changed = given;
        const sizes result = given.at(op.value("output", "dst")).get_dims();
        for (auto& [name, tensor] : changed)
            if (name == "src" || (name != "weights" && tensor.get_dims() == result))
                tensor = with_tag(tensor, order);
        return changed;
    };
    const auto of_rank = [&](std::array<tag, 3> orders) { return all_images_as(orders.at(rank - 3)); };
    // Only a convolution can choose for itself. Its choice is the best but for groups, where blocks can be 1.6 times
    // faster.
    const bool convolves = op["op"] == "convolution";
    std::vector<descriptors> all{convolves ? all_images_as(tag::any) : given};
    if (!convolves || op["groups"] > 1) {
        all.push_back(of_rank({tag::aBc16b, tag::aBcd16b, tag::aBcde16b}));
        all.push_back(of_rank({tag::aBc8b, tag::aBcd8b, tag::aBcde8b}));
    }
    if (!convolves)
        all.push_back(of_rank({tag::abc, tag::abcd, tag::abcde}));
    return all;
}

recipe convolution_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    std::map<int, std::string> slots{{DNNL_ARG_SRC, "src"}, {DNNL_ARG_WEIGHTS, "weights"}, {DNNL_ARG_DST, "dst"}};
    const std::int64_t groups = op["groups"];
    const dnnl::memory::desc plain = grouped(tensors.at("weights"), groups, op["transposed"]);
    const dnnl::memory::desc weights = op["packed"] ? with_tag(plain, tag::any) : plain;
    dnnl::memory::desc bias;
    if (tensors.contains("bias"))
        bias = tensors.at(slots[DNNL_ARG_BIAS] = "bias");
    dnnl::primitive_attr attr = attributes(op["post_ops"], tensors, slots);
    add_quantization(attr, tensors, slots, [&](const std::string& owner, const dnnl::memory::desc& values) {
        const int channels = owner == "dst" ? 2 : groups > 1 ? 3 : 1;
        return sharing{values.get_dims()[0] > 1 ? channels : 0};
    });
    set_math_mode(attr, op, tensors);
    const window own{op};
    const dnnl::memory::desc& src = tensors.at("src");
    const dnnl::memory::desc& dst = tensors.at("dst");
    if (op["transposed"])
        return {dnnl::deconvolution_forward::primitive_desc{cpu, inference, dnnl::algorithm::deconvolution_direct, src,
                                                            weights, bias, dst, own.stride, own.gaps, own.before,
                                                            own.after, attr},
                slots, plain};
    const auto algorithm =
        op["math"] == "strict" ? dnnl::algorithm::convolution_direct : dnnl::algorithm::convolution_auto;
    return {dnnl::convolution_forward::primitive_desc{cpu, inference, algorithm, src, weights, bias, dst, own.stride,
                                                      own.gaps, own.before, own.after, attr},
            slots, plain};
}

recipe pooling_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    const dnnl::memory::desc& src = tensors.at("src");
    const dnnl::memory::desc& dst = tensors.at("dst");
    const window own = op.contains("window") ? window{op} : window{src.get_dims(), dst.get_dims()};
    const auto algorithm = op["algorithm"] == "max"       ? dnnl::algorithm::pooling_max
                           : op["algorithm"] == "average" ? dnnl::algorithm::pooling_avg_exclude_padding
                                                          : dnnl::algorithm::pooling_avg_include_padding;
    return {dnnl::pooling_forward::primitive_desc{cpu, inference, algorithm, src, dst, own.stride, own.taps, own.gaps,
                                                  own.before, own.after, no_attributes()},
            {{DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}}};
}

recipe resampling_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    if (op["coordinates"] != "half_pixel")
        skip("its coordinates are half_pixel");
    const auto algorithm =
        op["algorithm"] == "linear" ? dnnl::algorithm::resampling_linear : dnnl::algorithm::resampling_nearest;
    return {dnnl::resampling_forward::primitive_desc{cpu, inference, algorithm, tensors.at("src"), tensors.at("dst"),
                                                     no_attributes()},
            {{DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, "dst"}}};
}

recipe group_norm_recipe(const dnnl::engine& cpu, const nlohmann::json& op, const descriptors& tensors) {
    using flag = dnnl::normalization_flags;
    const std::string output = op["output"];
    std::map<int, std::string> slots{{DNNL_ARG_SRC, "src"}, {DNNL_ARG_DST, output}};
    flag flags = flag::none;
    for (const auto& [slot, name, bit] :
         {std::tuple{DNNL_ARG_SCALE, "scale", flag::use_scale}, {DNNL_ARG_SHIFT, "shift", flag::use_shift}})
        if (tensors.contains(name)) {
            slots[slot] = name;
            if (tensors.at(name).get_data_type() != dnnl::memory::data_type::f32)
                skip("its scale and shift are f32");
            flags |= bit;
        }
    const dnnl::primitive_attr attr = attributes(op["post_ops"], tensors, slots);
    return {dnnl::group_normalization_forward::primitive_desc{cpu, inference, tensors.at("src"), tensors.at(output),
                                                              op["groups"].get<std::int64_t>(),
                                                              op["epsilon"].get<float>(), flags, attr},
            slots};
}

} // namespace primlet::perf::onednn
