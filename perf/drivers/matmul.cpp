// The driver of matmul and grouped_matmul.
#include "oracle/matmul.hpp"
#include "drivers/attributes.hpp"
#include "drivers/groups.hpp"
#include "drivers/product.hpp"
#include "drivers/weights.hpp"
#include "oracle/experts.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

/// [SRC][:WEIGHTS]
std::array<std::int64_t, 2> read_runtime_masks(const std::string& word) {
    std::vector<std::string> masks = split(word, ':');
    if (masks.size() > 2)
        refuse("got '", word, "', expected a mask for src and one for the weights, as in 1:0");
    masks.resize(2);
    return {masks[0].empty() ? 0 : read_mask(masks[0]), masks[1].empty() ? 0 : read_mask(masks[1])};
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
          on_gpu_(how.engine != "cpu"), times_packing_(values.at("timed") == "packing") {
        if (const std::string& word = values.at("grouped"); !word.empty())
            groups_.emplace(word, given.shapes);
        const dims dst = groups_ ? groups_->dst_shape() : product_shape(given.shapes);
        const std::vector<data_type> types = read_types(values.at("dt"), 3);
        const std::vector<dims> strides = read_strides(values.at("strides"), 3);
        const std::array<std::int64_t, 2> runtime = read_runtime_masks(values.at("runtime_dims_masks"));
        const std::string& weights_tag = values.at("wtag");

        operands_ = {{"src", layout_of("src", types[0], given.shapes[0], values.at("stag"), strides[0])},
                     {"weights", weights_layout(types[1], given.shapes[1], weights_tag, strides[1])},
                     {"dst", layout_of("dst", types[2], dst, values.at("dtag"), strides[2]), true}};
        packed_ = weights_tag == "packed" ||
                  (weights_tag == "any" && dst.size() == 2 && strides[1].empty() && runtime[1] == 0);
        packs_values_ = read_bool(values.at("pack-scales"));
        if (times_packing_ && (on_gpu_ || groups_))
            skip("--timed=packing is for the cpu engine, and without --grouped");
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
            const dims target = groups_ ? dims{given.shapes[1][0], dst[1]} : dst;
            desc_.bias = {type, masked_shape(target, read_mask(values.at("bia_mask")))};
            operands_.push_back({"bias", {type, desc_.bias.shape()}});
        }
        desc_.post_ops = add_post_ops(values);
    }

    [[nodiscard]] workload cost() const override {
        if (times_packing_)
            return {.bytes = bytes_of(packed_operands())};
        const std::int64_t depth = src().shape[src().shape.size() - 1];
        workload work = cost_of(static_cast<double>(oracle::element_count(dst().shape)) * static_cast<double>(depth),
                                desc_.quantize_src != 0);
        if (groups_)
            work.bytes -= groups_->empty_share() * bytes_of({{"weights", weights()}});
        return work;
    }

    void create(const engine& where) const override {
        if (groups_)
            const grouped_matmul dropped{where, groups_->added_to(desc_)};
        else
            const matmul dropped{where, desc_};
    }

    [[nodiscard]] std::unique_ptr<contender> prepare(stream& on) const override {
        if (groups_)
            return contender_for(grouped_matmul{on.engine(), groups_->added_to(desc_)}, on,
                                 [&groups = *groups_](const matmul::args& args) { return groups.added_to(args); });
        const matmul product{on.engine(), desc_};
        return times_packing_ ? packing_contender(product, on) : contender_for(product, on);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        if (times_packing_ || desc_.weights_quantization.offsets)
            skip(times_packing_ ? "its packing is not timed" : "it takes no offsets");
        if (groups_)
            skip("it takes no groups");
        nlohmann::json op = description_of("matmul");
        op["weights_type"] = name_of(weights().type);
        op["quantizes_src"] = desc_.quantize_src != 0;
        op["groups"] = {
            {"src", desc_.src_quantization.groups}, {"weights", desc_.weights_quantization.groups}, {"dst", dims{}}};
        return op;
    }

private:
    [[nodiscard]] std::vector<operand> packed_operands() const {
        std::vector<operand> sources = operands_;
        std::erase_if(sources, [&](const operand& each) {
            return packs_values_ ? !each.name.starts_with("weights") : each.name != "weights";
        });
        return sources;
    }

    /// Each call packs into the same memory, so page faults do not count. One product beforehand gives the check a dst.
    [[nodiscard]] std::unique_ptr<contender> packing_contender(const matmul& product, stream& on) const {
        const auto binder = [this, product, &on](const tensor_set& tensors) {
            matmul::args args = arguments(tensors);
            const const_view source = args.weights.plain;
            const quantization_args values = take_packed_values(args);
            const quantization held = packs_values_ ? desc_.weights_quantization : quantization{};
            const oracle::host_tensor memory{{u8, {product.packed_size(source.desc(), held)}}};
            const auto pack = [=, &on] { return product.pack_weights(on, source, values, memory.view()); };
            const packed_weights packed = pack();
            args.weights = packed;
            product.execute(on, args);
            return [pack] { pack(); };
        };
        return contender_on(on, "packing for " + product.descriptor().implementation(), binder);
    }

    [[nodiscard]] oracle::mismatch compare(oracle::product_inputs inputs, const oracle::quantized_view& result,
                                           double budget) const override {
        inputs.src.groups = desc_.src_quantization.groups;
        inputs.weights.groups = desc_.weights_quantization.groups;
        inputs.quantize_src = desc_.quantize_src;
        inputs.on_gpu = on_gpu_;
        return groups_ ? oracle::check_grouped_matmul(inputs, groups_->sizes(), result, budget)
                       : oracle::check_matmul(inputs, result, budget);
    }

    matmul::desc desc_;
    bool on_gpu_;
    bool times_packing_;
    std::optional<row_groups> groups_;
};

std::string replay(const traced_call& call) {
    const std::size_t rank = call.tensor("dst").rank();
    const std::vector<std::string> tensors{"src", "weights", "dst"};
    std::string options =
        text("--dt=", call.types(tensors), " --strides=", call.strides(tensors, rank), replay_post_ops(call, rank),
             replay_quantization(call, rank), replay_weights_options(call));
    if (const traced_tensor* bias = call.find_tensor("bias"))
        options += text(" --bia-dt=", bias->type, " --bia_mask=", bias->mask(rank));
    if (call.op() == "grouped_matmul") {
        options += replay_groups(call);
    } else {
        const std::string& rows = call.option("grid_rows");
        options += text(" --rotate=", call.truth("rotate"),
                        " --grid=", rows == "0" ? "auto" : text(rows, 'x', call.option("grid_columns")));
    }
    return text(options, ' ', call.tensor("src").shape_word(rank), ':', call.tensor("weights").shape_word(rank));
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
        {"timed", "product", "product|packing\tTimes the product, or the packing of its weights",
         [](const std::string& word) { read_choice(word, "product packing"); }},
        {"runtime_dims_masks", "0", "S:W\tBit i is set if dimension i is dynamic", read_runtime_masks},
        {"grouped", "", "0:G:SIZE+SIZE...\tGives each group of rows its own weights, as in MxK:GxKxN", check_grouped},
    };
    return {"matmul", "[Bx]MxK:[Bx]KxN", with_attributes(with_weights_options(options), product_problem::attributes),
            make_problem<matmul_problem>, replay};
}

driver grouped_matmul_driver() { return matmul_driver(); }

} // namespace primlet::perf
