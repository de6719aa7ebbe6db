#include "drivers/attributes.hpp"
#include "drivers/quantization.hpp"
#include "oracle/conversion.hpp"

#include <primlet/reorder.hpp>

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

constexpr std::string_view supported_attributes = "attr-scales attr-zero-points";

/// FLAG:MASK, joined by '+'.
void check_compensation(const std::string& word) {
    read_all(split_entries(word), [](const std::string& entry) {
        const std::size_t colon = entry.find(':');
        if (colon != std::string::npos)
            read_mask(entry.substr(colon + 1));
        if (read_choice(lower_case(entry.substr(0, colon)), "none s8s8_comp zp_comp") != "none")
            skip("primlet's tensors hold no compensation");
    });
}

void check_cross_engine(const std::string& word) {
    if (read_choice(lower_case(word), "none cpu2gpu gpu2cpu") != "none")
        skip("primlet's reorder stays on one engine");
}

class reorder_problem final : public plain_problem<reorder> {
public:
    reorder_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/)
        : quantized_(values, "src dst", channel_axis::second) {
        if (given.shapes.size() != 1)
            refuse("expected one shape, as in 64x128");
        const dims& shape = given.shapes[0];
        const auto [src, dst] = src_and_dst(values, shape, shape);
        operands_ = {{"src", src}, {"dst", dst, true}};
        desc_ = {.src = {src.type, with_dynamic(shape, read_mask(values.at("runtime-dim-mask")))},
                 .dst = dst.type,
                 .src_quantization = quantized_.read(values, "src", operands_),
                 .dst_quantization = quantized_.read(values, "dst", operands_),
                 .saturate = read_bool(values.at("saturate"))};
    }

    void fill(const tensor_set& tensors) const override {
        std::uint64_t seed = 0;
        for (const auto& [name, tensor] : tensors)
            std::ignore = quantized_.fill(name, tensor, ++seed);
        if (operands_.size() == 2 && desc_.src.type() == desc_.dst.type()) // This takes any type.
            tensors.at("src").fill_random_bits(0);
        else
            tensors.at("src").fill_uniform(0, -100, 100);
        tensors.at("dst").poison();
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        const reorder::args done = arguments(tensors);
        return oracle::check_reorder({done.src, done.src_quantization, desc_.src_quantization.groups},
                                     {done.dst, done.dst_quantization, desc_.dst_quantization.groups}, desc_.saturate,
                                     thorough ? 5e5 : 5e4);
    }

    [[nodiscard]] nlohmann::json describe() const override { return {{"op", "reorder"}}; }

private:
    [[nodiscard]] reorder::args arguments(const tensor_set& tensors) const override {
        return {.src = tensors.at("src").view(),
                .dst = tensors.at("dst").view(),
                .src_quantization = quantization_operands::arguments(tensors, "src"),
                .dst_quantization = quantization_operands::arguments(tensors, "dst")};
    }

    quantization_operands quantized_;
};

std::string replay(const traced_call& call) {
    const traced_tensor& src = call.tensor("src");
    return text("--sdt=", src.type, " --ddt=", call.types({"dst"}), " --saturate=", call.truth("saturate"),
                " --strides=", call.strides({"src", "dst"}), replay_quantization(call, src.rank()), ' ',
                src.shape_word());
}

} // namespace

driver reorder_driver() {
    return {"reorder", "DIMS",
            with_attributes({type_option("sdt", "f32", "src"),
                             type_option("ddt", "f32", "dst"),
                             tag_option("stag", "src"),
                             tag_option("dtag", "dst"),
                             strides_option("S:D"),
                             {"saturate", "true", "true|false\tWhether an FP8 dst saturates", read_bool},
                             {"runtime-dim-mask", "0", "MASK\tBit i is set if dimension i is dynamic", read_mask},
                             {"oflag", "", "", check_compensation},
                             {"cross-engine", "none", "", check_cross_engine}},
                            supported_attributes),
            make_problem<reorder_problem>, replay};
}

} // namespace primlet::perf
