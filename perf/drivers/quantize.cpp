#include "drivers/attributes.hpp"
#include "drivers/quantization.hpp"
#include "oracle/quantization.hpp"

#include <primlet/quantize.hpp>

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

constexpr std::string_view supported_attributes = "attr-scales attr-zero-points";

quantize_recipe read_recipe(const std::string& word) {
    return static_cast<quantize_recipe>(read_name(word, names::recipes).value);
}

class quantize_problem final : public plain_problem<quantize> {
public:
    quantize_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/) {
        if (given.shapes.size() != 1)
            refuse("expected one shape, as in 64x128");
        const auto [src, dst] = src_and_dst(values, given.shapes[0], given.shapes[0]);
        operands_ = {{"src", src}, {"dst", dst}};
        option_values with_default = values;
        if (values.at("attr-scales").empty())
            with_default["attr-scales"] = "dst:per_oc";
        desc_ = {.src = {src.type, src.shape},
                 .dst = dst.type,
                 .dst_quantization =
                     quantization_operands{values, "dst", channel_axis::last}.read(with_default, "dst", operands_),
                 .recipe = read_recipe(values.at("alg"))};
        for (operand& each : operands_)
            each.is_output = each.name != "src";
    }

    void fill(const tensor_set& tensors) const override {
        for (const auto& [name, tensor] : tensors)
            name == "src" ? tensor.fill_uniform(0, -1, 2) : tensor.poison();
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        const quantize::args done = arguments(tensors);
        const auto check = desc_.recipe == quantize_recipe::range ? oracle::check_quantize : oracle::check_least_error;
        return check(done.src, {done.dst, {done.scales, done.zero_points}, desc_.dst_quantization.groups},
                     thorough ? 2e4 : 2e3);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "quantize"}, {"searches", desc_.recipe == quantize_recipe::least_error}};
    }

private:
    [[nodiscard]] quantize::args arguments(const tensor_set& tensors) const override {
        return {.src = tensors.at("src").view(),
                .dst = tensors.at("dst").view(),
                .scales = view_or_absent(tensors, "dst_scales"),
                .zero_points = view_or_absent(tensors, "dst_zero_points")};
    }
};

std::string replay(const traced_call& call) {
    const traced_tensor& src = call.tensor("src");
    const std::string* const recipe = call.find_option("algorithm");
    return text("--alg=", recipe != nullptr ? *recipe : "range", " --sdt=", src.type, " --ddt=", call.types({"dst"}),
                " --strides=", call.strides({"src", "dst"}), replay_quantization(call, src.rank()), ' ',
                src.shape_word());
}

} // namespace

driver quantize_driver() {
    return {"quantize", "[Bx]KxN",
            with_attributes({type_option("sdt", "f32", "src"),
                             type_option("ddt", "s8", "dst"),
                             tag_option("stag", "src"),
                             tag_option("dtag", "dst"),
                             strides_option("S:D"),
                             {"alg", "range", "NAME\trange or least_error", read_recipe}},
                            supported_attributes),
            make_problem<quantize_problem>, replay};
}

} // namespace primlet::perf
