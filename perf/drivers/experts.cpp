#include "oracle/experts.hpp"
#include "drivers/attributes.hpp"
#include "drivers/post_ops.hpp"
#include "drivers/quantization.hpp"
#include "drivers/weights.hpp"
#include "oracle/blocks.hpp"
#include "oracle/math_modes.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <utility>

namespace primlet::perf {
namespace {

using std::int64_t;

/// The operands start with these. --cold-cache=wei rotates all that are named as "weights*".
enum operand_place { src_place, gate_up_place, down_place };

class experts_problem final : public problem {
public:
    experts_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/)
        : quantized_(values, "wei wei_down", channel_axis::last) {
        if (given.shapes.size() != 2 || given.shapes[0].size() != 2 || given.shapes[1].size() != 3)
            refuse("expected TOKENSxCHOSEN:EXPERTSxHxI, as in 16x8:32x1024x512");
        const dims& choices = given.shapes[0];
        const dims rows{choices[0], given.shapes[1][1]};
        const dims down{given.shapes[1][0], given.shapes[1][2], rows[1]};
        if (std::max(down[0], down[1]) > INT32_MAX || (down[0] == 0 && choices[1] > 0))
            refuse("got ", down[0], " experts with I = ", down[1], ", expected 1 to ", INT32_MAX, " of each");
        const dims gate_up{down[0], rows[1], 2 * down[1]};
        const std::vector<data_type> types = read_types(values.at("dt"), 3);
        const data_type down_type = read_optional_type(values.at("down-dt"));
        const std::vector<dims> strides = read_strides(values.at("strides"), 4);
        const std::string& tag = values.at("wtag");
        operands_ = {{"src", layout_of("src", types[0], rows, "any", strides[0])},
                     {"weights", weights_layout(types[1], gate_up, tag, strides[1])},
                     {"weights_down",
                      weights_layout(down_type != data_type::undefined ? down_type : types[1], down, tag, strides[2])},
                     {"indices", {read_type(values.at("index-dt")), choices}},
                     {"routing", {read_type(values.at("routing-dt")), choices}},
                     {"dst", layout_of("dst", types[2], rows, "any", strides[3]), true}};
        packs_gate_up_ = is_one_of(tag, "any packed") && strides[1].empty();
        packs_down_ = is_one_of(tag, "any packed") && strides[2].empty();
        packs_values_ = read_bool(values.at("pack-scales"));

        const auto desc_of = [&](int place) {
            return tensor_desc{operands_[place].arrangement.type, operands_[place].arrangement.shape};
        };
        desc_ = {.src = desc_of(src_place),
                 .weights = desc_of(gate_up_place),
                 .down_weights = desc_of(down_place),
                 .indices = desc_of(down_place + 1),
                 .routing = desc_of(down_place + 2),
                 .dst = types[2],
                 .function =
                     read_function(values.at("alg"), read_real(values.at("alpha")), read_real(values.at("beta"))).op,
                 .weights_quantization = quantized_.read(values, "weights", operands_),
                 .down_weights_quantization = quantized_.read(values, "weights_down", operands_),
                 .quantize_src = read_quantize_src(values.at("quantize-src")),
                 .math = read_math_mode(values.at("attr-fpmath"))};
    }

    [[nodiscard]] std::vector<operand> operands() const override { return operands_; }

    /// Only the experts that some token chooses are read, and this counts as many as are expected to be.
    [[nodiscard]] workload cost() const override {
        const auto size = [](const tensor_desc& tensor, int axis) { return static_cast<double>(tensor.shape()[axis]); };
        const double tokens = size(desc_.indices, 0);
        const double chosen = size(desc_.indices, 1);
        const double unused = std::pow(std::max(1 - chosen / std::max(size(desc_.weights, 0), 1.0), 0.0), tokens);
        std::vector<operand> weights = operands_;
        std::erase_if(weights, [](const operand& each) { return !each.name.starts_with("weights"); });
        return {.flops = 6 * tokens * chosen * size(desc_.down_weights, 1) * size(desc_.down_weights, 2),
                .bytes = bytes_of(operands_) - unused * bytes_of(weights),
                .multiplies = multiplied_type(desc_.src.type(), desc_.weights.type(), desc_.quantize_src != 0),
                .bf16_products = oracle::bf16_products(desc_.math, desc_.src.type(), desc_.weights.type())};
    }

    void create(const engine& where) const override { const experts dropped{where, desc_}; }

    void fill(const tensor_set& tensors) const override {
        std::uint64_t seed = 0;
        for (const auto& [name, tensor] : tensors)
            if (++seed; name != "dst" && !quantized_.fill(name, tensor, seed))
                tensor.fill_typical(seed);
        // Small tokens keep the results within f16, even under integer weights.
        const double most = oracle::is_integer(desc_.weights.type()) ? 0x1p-14 : 0x1p-3;
        tensors.at("src").fill_uniform(1, -most, most);
        tensors.at("routing").fill_uniform(2, 0, 1);
        choose_experts(tensors.at("indices"));
        tensors.at("dst").poison();
    }

    [[nodiscard]] std::unique_ptr<contender> prepare(stream& on) const override {
        const experts layer{on.engine(), desc_};
        return contender_on(on, layer.descriptor().implementation(), [this, layer, &on](const tensor_set& tensors) {
            experts::args args = arguments(tensors);
            const auto take = [&](quantization_args& values) {
                return packs_values_ ? std::exchange(values, {}) : quantization_args{};
            };
            std::array<packed_weights, 2> packs;
            if (packs_gate_up_)
                args.weights = packs[0] = layer.pack_weights(on, args.weights.plain, take(args.weights_quantization));
            if (packs_down_)
                args.down_weights = packs[1] =
                    layer.pack_down_weights(on, args.down_weights.plain, take(args.down_weights_quantization));
            return [layer, &on, args, packs] { layer.execute(on, args); };
        });
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        return oracle::check_experts(desc_, arguments(tensors), thorough ? 5e7 : 2e6);
    }

    [[nodiscard]] nlohmann::json describe() const override { skip("it has no experts"); }

private:
    /// Each token gets different experts at random, for as long as there are any left.
    void choose_experts(const oracle::host_tensor& indices) const {
        const int64_t chosen = desc_.indices.shape()[1];
        const int64_t choices = oracle::element_count(desc_.indices.shape());
        const int64_t count = desc_.weights.shape()[0];
        std::map<int64_t, int64_t> moved; // A shuffle, of which only the changed places are stored.
        const auto at = [&](int64_t place) -> int64_t& { return moved.try_emplace(place, place).first->second; };
        oracle::random_bits random{3};
        for (int64_t index = 0; index < choices; ++index) {
            const int64_t place = index % chosen % count;
            std::swap(at(place), at(place + random.below(count - place)));
            oracle::encode(desc_.indices.type(), static_cast<double>(at(place)),
                           indices.begin() + index * indices.arrangement().element_bytes());
        }
    }

    [[nodiscard]] static experts::args arguments(const tensor_set& tensors) {
        return {.src = tensors.at("src").view(),
                .weights = tensors.at("weights").view(),
                .down_weights = tensors.at("weights_down").view(),
                .indices = tensors.at("indices").view(),
                .routing = tensors.at("routing").view(),
                .dst = tensors.at("dst").view(),
                .weights_quantization = quantization_operands::arguments(tensors, "weights"),
                .down_weights_quantization = quantization_operands::arguments(tensors, "weights_down")};
    }

    quantization_operands quantized_;
    std::vector<operand> operands_;
    experts::desc desc_;
    bool packs_gate_up_;
    bool packs_down_;
    bool packs_values_;
};

std::string replay(const traced_call& call) {
    const dims down = aligned_right(call.tensor("down_weights").shape, 3, 1);
    return text("--alg=", call.option("algorithm"), " --alpha=", call.option("alpha"), " --beta=", call.option("beta"),
                " --dt=", call.types({"src", "weights", "dst"}), " --down-dt=", call.types({"down_weights"}),
                " --index-dt=", call.types({"indices"}), " --routing-dt=", call.types({"routing"}),
                " --strides=", call.strides({"src", "weights", "down_weights", "dst"}), replay_quantization(call, 2),
                replay_weights_options(call), ' ', call.tensor("indices").shape_word(), ':',
                dims_word({down[0], down[2], down[1]}));
}

} // namespace

driver experts_driver() {
    const std::vector<option> options{
        types_option("dt", "S:W:D", "src, the weights and dst"),
        {"down-dt", "undef", "DT\tType of the down weights, if it is not that of the others", read_optional_type},
        type_option("index-dt", "s32", "the indices"),
        type_option("routing-dt", "f32", "the routing weights"),
        {"wtag", "any", "TAG\tLayout of both weights; any packs them",
         [](const std::string& tag) { read_tag(tag, 0); }},
        strides_option("S:W:DOWN:D"),
        {"alg", "swish", "NAME\tThe gate's function", [](const std::string& word) { read_function(word, 0, 0); }},
        {"alpha", "1", "X\tIts first parameter", read_real},
        {"beta", "0", "X\tIts second", read_real},
    };
    return {"experts", "TOKENSxCHOSEN:EXPERTSxHxI",
            with_attributes(with_weights_options(options), "attr-scales attr-zero-points attr-fpmath"),
            make_problem<experts_problem>, replay};
}

} // namespace primlet::perf
