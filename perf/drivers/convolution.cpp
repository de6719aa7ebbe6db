// The drivers of convolution and of its transposed form.
#include "oracle/convolution.hpp"
#include "drivers/attributes.hpp"
#include "drivers/image.hpp"
#include "drivers/product.hpp"

#include <primlet/convolution.hpp>

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

bool permits_winograd(const std::string& word) {
    return read_choice(without_prefix(word, "convolution deconvolution"), "direct wino winograd auto") != "direct";
}

/// benchdnn's --alg=wino and --alg=auto permit what the mode `relaxed` does.
math_mode math_of(const option_values& values) {
    const math_mode math = read_math_mode(values.at("attr-fpmath"));
    return math == math_mode::strict && permits_winograd(values.at("alg")) ? math_mode::relaxed : math;
}

/// A tag orders oneDNN's axes, which are [groups, OC / groups, IC / groups, taps...] in both forms, and lack the first
/// unless the descriptor has a g. primlet's weights merge the groups with one of the next two.
dims weights_strides(const image_descriptor& given, const dims& taps, const std::string& tag, bool is_transposed) {
    const std::int64_t groups = given.number("g", 1);
    dims shape = given.has("g") ? dims{groups} : dims{};
    const std::size_t outputs = shape.size();
    for (const dims& sizes : {dims{given.number("oc") / groups, given.number("ic") / groups}, taps})
        for (const std::int64_t size : sizes)
            shape.push_back(size);
    const dims all = oracle::dense_strides(shape, read_tag(tag, shape.size()));
    const std::size_t merged = outputs + (is_transposed ? 1 : 0);
    if (groups > 1 && shape[merged] > 1 && (all[0] % all[merged] != 0 || all[0] / all[merged] != shape[merged]))
        skip("in primlet's weights, the groups lie just outside the ", is_transposed ? "input" : "output", " channels");
    dims strides{all[groups > 1 && shape[merged] == 1 ? 0 : merged], all[outputs + (is_transposed ? 0 : 1)]};
    for (std::size_t axis = outputs + 2; axis < all.size(); ++axis)
        strides.push_back(all[axis]);
    return strides;
}

class convolution_problem : public product_problem {
public:
    [[nodiscard]] workload cost() const final {
        const std::int64_t group_inputs = src().shape[1] / geometry_.groups;
        auto multiply_adds = static_cast<double>(src().shape[0] * group_inputs) * static_cast<double>(dst().shape[1]);
        for (std::size_t axis = 0; axis < window_.taps.size(); ++axis)
            multiply_adds *= static_cast<double>(taps_inside(axis));
        return cost_of(multiply_adds);
    }

    [[nodiscard]] nlohmann::json describe() const final {
        nlohmann::json op = description_of("convolution");
        op.update({{"transposed", geometry_.is_transposed}, {"groups", geometry_.groups}, {"any_layout", any_layout_}});
        window_.describe(op);
        return op;
    }

protected:
    convolution_problem(const option_values& values, const image_descriptor& given, const settings& how,
                        bool is_transposed)
        : product_problem(values, channel_axis::second, math_of(values)), window_(given, is_transposed),
          geometry_{is_transposed,       window_.stride,         window_.dilation,    window_.padding,
                    window_.padding_end, window_.output_padding, given.number("g", 1)},
          any_layout_(leaves_layouts_open(values, how)) {
        const std::int64_t inputs = given.number("ic");
        const std::int64_t outputs = given.number("oc");
        const std::int64_t groups = geometry_.groups;
        if (inputs % groups != 0 || outputs % groups != 0)
            refuse("ic is ", inputs, " and oc is ", outputs, ", expected multiples of the ", groups, " groups");
        if (given.spatial_rank() == 0)
            refuse("expected an image and a kernel, as in ic3ih224oc64kh7");
        dims shape = is_transposed ? dims{inputs, outputs / groups} : dims{outputs, inputs / groups};
        for (const std::int64_t size : window_.taps)
            shape.push_back(size);

        const std::vector<data_type> types = read_types(values.at("dt"), 3);
        std::vector<dims> strides = read_strides(values.at("strides"), 3);
        const std::string& weights_tag = values.at("wtag");
        packed_ = weights_tag == "packed" || (weights_tag == "any" && strides[1].empty());
        if (!packed_ && strides[1].empty())
            strides[1] = weights_strides(given, window_.taps, weights_tag, is_transposed);
        const std::string& dst_tag = values.at(values.at("dtag") == "any" ? "stag" : "dtag");
        operands_ = {
            {"src", image_layout("src", types[0], given.src_shape(), values.at("stag"), strides[0])},
            {"weights", layout_of("the weights", types[1], shape, "any", strides[1])},
            {"dst", image_layout("dst", types[2], given.shape(outputs, window_.output), dst_tag, strides[2]), true}};
    }

    /// It adds the remaining operands, so it is called once.
    template <class Desc>
    Desc read_desc(const option_values& values) {
        Desc desc{.src = {src().type, src().shape},
                  .weights = {weights().type, weights().shape},
                  .dst = {dst().type, dst().shape},
                  .stride = window_.stride,
                  .dilation = window_.dilation,
                  .padding = window_.padding,
                  .padding_end = window_.padding_end,
                  .output_padding = window_.output_padding,
                  .groups = geometry_.groups,
                  .math = math_};
        const std::int64_t outputs = dst().shape[1];
        data_type bias = read_optional_type(values.at("bia-dt"));
        if (bias == data_type::undefined && lower_case(values.at("dir")) == "fwd_b")
            bias = f32;
        if (bias != data_type::undefined) {
            desc.bias = {bias, {outputs}};
            operands_.push_back({"bias", {bias, {outputs}}});
        }
        desc.post_ops = add_post_ops(values, dst().strides[1] == 1 ? "axb" : "abx");
        desc.src_quantization = quantized_.read_for_channels(values, "src", outputs, operands_);
        desc.weights_quantization = quantized_.read_for_channels(values, "weights", outputs, operands_);
        desc.dst_quantization = quantized_.read_for_channels(values, "dst", outputs, operands_);
        return desc;
    }

private:
    [[nodiscard]] oracle::mismatch compare(oracle::product_inputs inputs, const oracle::quantized_view& result,
                                           double budget) const final {
        return oracle::check_convolution(geometry_, inputs, result, budget);
    }

    /// As in benchdnn, the taps over the padding do not count as work.
    [[nodiscard]] std::int64_t taps_inside(std::size_t axis) const {
        const std::int64_t strided = (geometry_.is_transposed ? src() : dst()).shape[axis + 2];
        const std::int64_t dense = (geometry_.is_transposed ? dst() : src()).shape[axis + 2];
        std::int64_t count = 0;
        for (std::int64_t place = 0; place < strided; ++place)
            for (std::int64_t tap = 0; tap < window_.taps[axis]; ++tap) {
                const std::int64_t other =
                    place * window_.stride[axis] + tap * window_.dilation[axis] - window_.padding[axis];
                count += other >= 0 && other < dense ? 1 : 0;
            }
        return count;
    }

    sliding_window window_;
    oracle::convolution_geometry geometry_;
    bool any_layout_;
};

template <class Primitive>
class problem_of final : public convolution_problem {
public:
    problem_of(const option_values& values, const problem_shapes& given, const settings& how)
        : convolution_problem(values, {values, given}, how, std::is_same_v<Primitive, transposed_convolution>),
          desc_(read_desc<typename Primitive::desc>(values)) {}

    void create(const engine& where) const override { const Primitive dropped{where, desc_}; }

    [[nodiscard]] std::unique_ptr<contender> prepare(stream& on) const override {
        return contender_for(Primitive{on.engine(), desc_}, on);
    }

private:
    typename Primitive::desc desc_;
};

std::string replay(const traced_call& call) {
    const traced_tensor& dst = call.tensor("dst");
    const std::vector<std::string> tensors{"src", "weights", "dst"};
    const traced_tensor* const bias = call.find_tensor("bias");
    const std::string& groups = call.option("groups");
    return text("--dir=FWD_I --dt=", call.types(tensors), " --strides=", call.strides(tensors),
                " --bia-dt=", bias != nullptr ? bias->type : "undef", replay_post_ops(call, dst.rank()),
                replay_channel_quantization(call), " --attr-fpmath=", call.option("math"), ' ',
                groups == "1" ? "" : 'g' + groups, replay_image(call, false), "oc", dst.shape[1],
                axis_entries('o', spatial_sizes(dst)), replay_window(call, spatial_sizes(call.tensor("weights")), {1}));
}

template <class Primitive>
driver driver_named(const char* name) {
    const auto check_tag = [](const std::string& tag) { read_tag(tag, 0); };
    option direction = direction_option();
    direction.fallback = "FWD_B";
    direction.usage = "FWD_B|FWD_I\tFWD_B adds an f32 bias";
    const std::vector<option> options{
        direction,
        types_option("dt", "S:W:D", "src, the weights and dst"),
        {"stag", "any", "TAG\tLayout of src; any is channels-last", check_tag},
        {"wtag", "any", "TAG\tLayout of the weights, such as oihw or hwigo; any packs them", check_tag},
        {"dtag", "any", "TAG\tLayout of dst; any follows src", check_tag},
        strides_option("S:W:D"),
        {"bia-dt", "undef", "DT\tType of the bias", read_optional_type},
        {"alg", "direct", "direct|wino|auto\tThe last two turn the math mode strict into relaxed", permits_winograd},
        minibatch_option(),
        {"cfg", "", "", [](const std::string& /*word*/) { skip("primlet-perf takes --dt in place of --cfg"); }}};
    return {name,
            "[gN][mbN]icNihNocN[ohN]khN[shN][phN][dhN]",
            with_attributes(options, product_problem::attributes),
            make_problem<problem_of<Primitive>>,
            replay,
            "g oc " + window_keys};
}

} // namespace

driver convolution_driver() { return driver_named<convolution>("conv"); }
driver transposed_convolution_driver() { return driver_named<transposed_convolution>("deconv"); }

} // namespace primlet::perf
