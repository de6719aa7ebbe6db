#include "oracle/matmul.hpp"
#include "drivers/attributes.hpp"
#include "drivers/driver.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

constexpr const char* supported_attributes = "attr-post-ops attr-scales";

/// S, or S:W:D.
std::array<data_type, 3> read_types(const std::string& word) {
    const std::vector<std::string> names = split(word, ':');
    if (names.size() != 1 && names.size() != 3)
        refuse("got '", word, "', expected one type or three, as in f32 or u8:s8:f32");
    return {read_type(names.front()), read_type(names[names.size() / 2]), read_type(names.back())};
}

data_type read_bias_type(const std::string& word) { return word == "undef" ? data_type::undefined : read_type(word); }
std::int64_t read_bits(const std::string& word) { return read_integer(word, 0, 4095); }

std::array<std::int64_t, 2> read_runtime_masks(const std::string& word) {
    const std::vector<std::string> masks = split(word, ':');
    if (masks.size() > 2)
        refuse("got '", word, "', expected a mask for src and one for the weights, as in 1:0");
    return {read_bits(masks.front()), read_bits(masks.back())};
}

tensor_desc with_dynamic(const oracle::layout& tensor, std::int64_t mask) {
    dims shape = tensor.shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if ((mask >> axis & 1) != 0)
            shape[axis] = dynamic;
    return {tensor.type, shape};
}

dims product_shape(const std::vector<dims>& shapes) {
    if (shapes.size() != 2 && shapes.size() != 3)
        refuse("expected the shapes of src and of the weights, as in 64x128:128x32");
    const dims& src = shapes[0];
    const dims& weights = shapes[1];
    if (src.size() < 2 || src.size() != weights.size())
        refuse("src has ", src.size(), " dimensions and the weights have ", weights.size(),
               ", expected the same number, 2 or more");
    dims dst = oracle::broadcast_shape(src, weights);
    dst[dst.size() - 2] = src[dst.size() - 2];
    dst[dst.size() - 1] = weights[dst.size() - 1];
    if (shapes.size() == 3 && shapes[2] != dst)
        refuse("dst is ", oracle::to_text(shapes[2]), ", expected ", oracle::to_text(dst));
    return dst;
}

std::string operand_name(std::size_t post_op_index) { return text("post_op_", post_op_index); }

class matmul_problem final : public problem {
public:
    matmul_problem(const option_values& values, const problem_shapes& given, const settings& how) {
        const dims dst = product_shape(given.shapes);
        const std::array<data_type, 3> types = read_types(values.at("dt"));
        const std::vector<dims> strides = read_strides(values.at("strides"), 3);
        const std::array<std::int64_t, 2> runtime = read_runtime_masks(values.at("runtime_dims_masks"));
        const std::string& weights_tag = values.at("wtag");
        require_no_attributes(values, supported_attributes);

        operands_ = {{"src", layout_of("src", types[0], given.shapes[0], values.at("stag"), strides[0])},
                     {"weights", layout_of("the weights", types[1], given.shapes[1], weights_tag, strides[1])},
                     {"dst", layout_of("dst", types[2], dst, values.at("dtag"), strides[2]), true}};
        packed_ = weights_tag == "packed" ||
                  (weights_tag == "any" && dst.size() == 2 && strides[1].empty() && runtime[1] == 0);
        desc_ = {.src = with_dynamic(operands_[0].arrangement, runtime[0]),
                 .weights = with_dynamic(operands_[1].arrangement, runtime[1]),
                 .dst = types[2],
                 .src_quantization = {read_scale(values, "src", given.shapes[0], "src_scales")},
                 .weights_quantization = {read_scale(values, "wei", given.shapes[1], "weights_scales")},
                 .math = values.at("attr-fpmath").starts_with("strict") ? math_mode::strict : math_mode::tf32,
                 .rotate = how.rotate,
                 .grid = how.grid};
        if (read_quantization(values.at("attr-scales"), "dst", dst, f32).desc)
            skip("primlet's matmul has no scales for dst");

        if (const data_type type = read_bias_type(values.at("bia-dt")); type != data_type::undefined) {
            desc_.bias = {type, masked_shape(dst, read_bits(values.at("bia_mask")))};
            operands_.push_back({"bias", {type, desc_.bias.shape()}});
        }
        post_ops_ = read_post_ops(values.at("attr-post-ops"), dst);
        for (const auto& [name, op] : post_ops_) {
            if (op.operand)
                operands_.push_back({operand_name(desc_.post_ops.size()), {op.operand.type(), op.operand.shape()}});
            desc_.post_ops.push_back(op);
        }
    }

    [[nodiscard]] std::vector<operand> operands() const override { return operands_; }

    [[nodiscard]] workload cost() const override {
        const dims& src = operands_[0].arrangement.shape;
        const auto outputs = static_cast<double>(oracle::element_count(operands_[2].arrangement.shape));
        return {.flops = 2 * outputs * static_cast<double>(src[src.size() - 1]), .bytes = bytes_of(operands_)};
    }

    void create(const engine& where) const override { const matmul dropped{where, desc_}; }

    void fill(const tensor_set& tensors) const override {
        std::uint64_t seed = 0;
        for (const auto& [name, tensor] : tensors)
            if (scales_.contains(name))
                tensor.fill_uniform(0, scales_.at(name), scales_.at(name));
            else if (name != "dst")
                tensor.fill_uniform(++seed);
        fill_dst(tensors.at("dst"));
    }

    [[nodiscard]] std::unique_ptr<contender> prepare(stream& on) const override {
        const matmul primitive{on.engine(), desc_};
        return contender_on(on, primitive.descriptor().implementation(),
                            [this, primitive, &on](const tensor_set& tensors) {
                                matmul::args args{.src = tensors.at("src").view(),
                                                  .weights = tensors.at("weights").view(),
                                                  .bias = view_or_absent(tensors, "bias"),
                                                  .dst = tensors.at("dst").view(),
                                                  .src_quantization = {view_or_absent(tensors, "src_scales")},
                                                  .weights_quantization = {view_or_absent(tensors, "weights_scales")}};
                                for (std::size_t index = 0; index < post_ops_.size(); ++index)
                                    if (const const_view operand = view_or_absent(tensors, operand_name(index)))
                                        args.post_ops.push_back(operand);
                                packed_weights packed;
                                if (packed_)
                                    args.weights = packed = primitive.pack_weights(on, args.weights.plain);
                                return [primitive, &on, args, packed] { primitive.execute(on, args); };
                            });
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        oracle::matmul_inputs inputs{tensors.at("src").view(), tensors.at("weights").view(),
                                     view_or_absent(tensors, "bias")};
        inputs.allows_tf32 = desc_.math == math_mode::tf32;
        for (const auto& [name, value] : scales_)
            inputs.scale *= static_cast<float>(value);
        std::optional<oracle::host_tensor> old_dst;
        if (reads_dst())
            fill_dst(old_dst.emplace(tensors.at("dst").arrangement()));
        for (const post_op& step : desc_.post_ops)
            inputs.steps.push_back({step.raw, step.raw.function == PRIMLET_SUM && old_dst
                                                  ? old_dst->view()
                                                  : view_or_absent(tensors, operand_name(inputs.steps.size()))});
        return oracle::check_matmul(inputs, tensors.at("dst").view(), thorough ? 2e7 : 2e6);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        nlohmann::json chain = nlohmann::json::array();
        for (const auto& [name, op] : post_ops_)
            chain.push_back({{"name", name},
                             {"alpha", op.raw.alpha},
                             {"beta", op.raw.beta},
                             {"operand", operand_name(chain.size())}});
        return {{"op", "matmul"}, {"packed", packed_}, {"post_ops", chain}, {"tf32", desc_.math == math_mode::tf32}};
    }

private:
    /// Also adds its operand.
    tensor_desc read_scale(const option_values& values, const char* tensor, const dims& shape,
                           const std::string& name) {
        const quantization_values given = read_quantization(values.at("attr-scales"), tensor, shape, f32);
        if (!given.desc)
            return {};
        if (oracle::element_count(given.desc.shape()) != 1)
            skip("primlet's matmul has one scale for a tensor");
        operands_.push_back({name, {given.desc.type(), given.desc.shape()}});
        scales_[name] = given.common.value_or(0.75);
        return given.desc;
    }

    [[nodiscard]] bool reads_dst() const {
        return std::ranges::any_of(desc_.post_ops,
                                   [](const post_op& step) { return step.raw.function == PRIMLET_SUM; });
    }

    void fill_dst(const oracle::host_tensor& dst) const { reads_dst() ? dst.fill_uniform(0) : dst.poison(); }

    std::vector<operand> operands_;
    std::vector<named_post_op> post_ops_;
    std::map<std::string, double> scales_;
    matmul::desc desc_;
    bool packed_ = false;
};

} // namespace

driver matmul_driver() {
    const auto check_tag = [](const std::string& tag) { read_tag(tag, 0); };
    std::vector<option> options{
        {"dt", "f32", "S[:W:D]\tTypes of src, the weights and dst", read_types},
        tag_option("stag", "src"),
        {"wtag", "any", "TAG\tLayout of the weights; any packs 2-D weights, and packed packs all", check_tag},
        tag_option("dtag", "dst"),
        strides_option("S:W:D"),
        {"bia-dt", "undef", "DT\tType of the bias", read_bias_type},
        {"bia_mask", "2", "MASK\tBit i is set if the bias spans dimension i", read_bits},
        {"runtime_dims_masks", "0", "S:W\tBit i is set if dimension i is dynamic", read_runtime_masks},
    };
    return {"matmul", "[Bx]MxK:[Bx]KxN", with_attributes(options, supported_attributes), make_problem<matmul_problem>};
}

} // namespace primlet::perf
