#include "oracle/matmul.hpp"
#include "drivers/attributes.hpp"
#include "drivers/product.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

std::int64_t read_quantize_src(const std::string& word) {
    return word == "none" ? 0 : word == "row" ? per_row : read_integer(word, 1, INT32_MAX);
}

/// [SRC][:WEIGHTS]
std::array<std::int64_t, 2> read_runtime_masks(const std::string& word) {
    std::vector<std::string> masks = split(word, ':');
    if (masks.size() > 2)
        refuse("got '", word, "', expected a mask for src and one for the weights, as in 1:0");
    masks.resize(2);
    return {masks[0].empty() ? 0 : read_mask(masks[0]), masks[1].empty() ? 0 : read_mask(masks[1])};
}

/// AXIS:COUNT:SIZE+SIZE...[:LARGEST]
void check_grouped(const std::string& word) {
    const std::vector<std::string> fields = split(word, ':');
    if (fields.size() < 3 || fields.size() > 4)
        refuse("got '", word, "', expected an axis, a count and the sizes, as in 0:2:8+24");
    for (const std::string& field : fields)
        for (const std::string& number : split(field, '+'))
            read_integer(number, 0);
    skip("primlet has no grouped matmul");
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

class matmul_problem final : public product_problem {
public:
    matmul_problem(const option_values& values, const problem_shapes& given, const settings& how)
        : product_problem(values, channel_axis::last, read_math_mode(values.at("attr-fpmath"))),
          on_gpu_(how.engine != "cpu") {
        const dims dst = product_shape(given.shapes);
        const std::vector<data_type> types = read_types(values.at("dt"), 3);
        const std::vector<dims> strides = read_strides(values.at("strides"), 3);
        const std::array<std::int64_t, 2> runtime = read_runtime_masks(values.at("runtime_dims_masks"));
        const std::string& weights_tag = values.at("wtag");

        operands_ = {{"src", layout_of("src", types[0], given.shapes[0], values.at("stag"), strides[0])},
                     {"weights", layout_of("the weights", types[1], given.shapes[1], weights_tag, strides[1])},
                     {"dst", layout_of("dst", types[2], dst, values.at("dtag"), strides[2]), true}};
        packed_ = weights_tag == "packed" ||
                  (weights_tag == "any" && dst.size() == 2 && strides[1].empty() && runtime[1] == 0);
        desc_ = {.src = {types[0], with_dynamic(given.shapes[0], runtime[0])},
                 .weights = {types[1], with_dynamic(given.shapes[1], runtime[1])},
                 .dst = types[2],
                 .src_quantization = quantized_.read(values, "src", operands_),
                 .weights_quantization = quantized_.read(values, "weights", operands_),
                 .dst_quantization = quantized_.read(values, "dst", operands_),
                 .quantize_src = read_quantize_src(values.at("quantize-src")),
                 .math = math_,
                 .rotate = how.rotate,
                 .grid = how.grid};

        if (const data_type type = read_optional_type(values.at("bia-dt")); type != data_type::undefined) {
            desc_.bias = {type, masked_shape(dst, read_mask(values.at("bia_mask")))};
            operands_.push_back({"bias", {type, desc_.bias.shape()}});
        }
        desc_.post_ops = add_post_ops(values);
    }

    [[nodiscard]] workload cost() const override {
        const std::int64_t depth = src().shape[src().shape.size() - 1];
        return cost_of(static_cast<double>(oracle::element_count(dst().shape)) * static_cast<double>(depth),
                       desc_.quantize_src != 0);
    }

    void create(const engine& where) const override { const matmul dropped{where, desc_}; }

    [[nodiscard]] std::unique_ptr<contender> prepare(stream& on) const override {
        return contender_for(matmul{on.engine(), desc_}, on);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        nlohmann::json op = description_of("matmul");
        op["quantizes_src"] = desc_.quantize_src != 0;
        op["groups"] = {
            {"src", desc_.src_quantization.groups}, {"weights", desc_.weights_quantization.groups}, {"dst", dims{}}};
        return op;
    }

private:
    [[nodiscard]] oracle::mismatch compare(oracle::product_inputs inputs, const oracle::quantized_view& result,
                                           double budget) const override {
        inputs.src.groups = desc_.src_quantization.groups;
        inputs.weights.groups = desc_.weights_quantization.groups;
        inputs.quantize_src = desc_.quantize_src;
        inputs.on_gpu = on_gpu_;
        return oracle::check_matmul(inputs, result, budget);
    }

    matmul::desc desc_;
    bool on_gpu_;
};

std::string replay(const traced_call& call) {
    const std::size_t rank = call.tensor("dst").rank();
    const std::vector<std::string> tensors{"src", "weights", "dst"};
    std::string options =
        text("--dt=", call.types(tensors), " --strides=", call.strides(tensors, rank), replay_post_ops(call, rank),
             replay_quantization(call, rank), " --rotate=", call.truth("rotate"));
    if (call.tensor("weights").is_packed)
        options += " --wtag=packed";
    if (const traced_tensor* bias = call.find_tensor("bias"))
        options += text(" --bia-dt=", bias->type, " --bia_mask=", bias->mask(rank));
    if (const std::int64_t group = read_integer(call.option("quantize_src")); group != 0)
        options += " --quantize-src=" + (group == PRIMLET_PER_ROW ? "row" : text(group));
    if (const std::string& math = call.option("math"); math != "strict")
        options += " --attr-fpmath=" + math;
    const std::string& rows = call.option("grid_rows");
    return text(options, " --grid=", rows == "0" ? "auto" : text(rows, 'x', call.option("grid_columns")), ' ',
                call.tensor("src").shape_word(rank), ':', call.tensor("weights").shape_word(rank));
}

} // namespace

driver matmul_driver() {
    const auto check_tag = [](const std::string& tag) { read_tag(tag, 0); };
    std::vector<option> options{
        types_option("dt", "S:W:D", "src, the weights and dst"),
        tag_option("stag", "src"),
        {"wtag", "any", "TAG\tLayout of the weights; any packs 2-D weights, and packed packs all", check_tag},
        tag_option("dtag", "dst"),
        strides_option("S:W:D"),
        {"bia-dt", "undef", "DT\tType of the bias", read_optional_type},
        {"bia_mask", "2", "MASK\tBit i is set if the bias spans dimension i", read_mask, "bia-dt"},
        {"quantize-src", "none", "none|row|N\tRounds a float src to int8, with a scale for each row or N of K",
         read_quantize_src},
        {"runtime_dims_masks", "0", "S:W\tBit i is set if dimension i is dynamic", read_runtime_masks},
        {"grouped", "", "", check_grouped},
    };
    return {"matmul", "[Bx]MxK:[Bx]KxN", with_attributes(options, product_problem::attributes),
            make_problem<matmul_problem>, replay};
}

} // namespace primlet::perf
