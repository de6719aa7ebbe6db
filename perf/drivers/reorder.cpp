#include "drivers/attributes.hpp"
#include "drivers/driver.hpp"
#include "oracle/conversion.hpp"

#include <primlet/reorder.hpp>

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

constexpr std::string_view supported_attributes = "attr-scales attr-zero-points";

class reorder_problem final : public plain_problem<reorder> {
public:
    reorder_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/) {
        if (given.shapes.size() != 1)
            refuse("expected one shape, as in 64x128");
        require_no_attributes(values, supported_attributes);
        const dims& shape = given.shapes[0];
        const auto [src, dst] = src_and_dst(values, shape, shape);
        operands_ = {{"src", src}, {"dst", dst, true}};
        desc_ = {.src = {src.type, shape},
                 .dst = dst.type,
                 .src_quantization = quantization_of(values, "src", shape),
                 .dst_quantization = quantization_of(values, "dst", shape),
                 .saturate = read_bool(values.at("saturate"))};
    }

    void fill(const tensor_set& tensors) const override {
        std::uint64_t seed = 0;
        for (const auto& [name, tensor] : tensors)
            if (common_.contains(name))
                tensor.fill_uniform(0, common_.at(name), common_.at(name));
            else if (name.ends_with("scales"))
                tensor.fill_uniform(++seed, 0.25, 4);
            else if (name.ends_with("zero_points"))
                tensor.fill_uniform(++seed, 0, 9);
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
    /// Also adds its operands.
    quantization quantization_of(const option_values& values, const std::string& tensor, const dims& shape) {
        dims groups;
        const auto read = [&](const char* option_name, const std::string& operand_name, data_type usual_type) {
            const quantization_values given = read_quantization(values.at(option_name), tensor, shape, usual_type);
            if (given.desc)
                operands_.push_back({operand_name, {given.desc.type(), given.desc.shape()}});
            if (given.common)
                common_[operand_name] = *given.common;
            if (!given.desc || given.common)
                return given.desc;
            if (!groups.empty() && groups != given.groups)
                skip("primlet's scales and zero points share their groups");
            groups = given.groups;
            return given.desc;
        };
        return {read("attr-scales", tensor + "_scales", f32), read("attr-zero-points", tensor + "_zero_points", s32),
                groups};
    }

    [[nodiscard]] reorder::args arguments(const tensor_set& tensors) const override {
        return {
            .src = tensors.at("src").view(),
            .dst = tensors.at("dst").view(),
            .src_quantization = {view_or_absent(tensors, "src_scales"), view_or_absent(tensors, "src_zero_points")},
            .dst_quantization = {view_or_absent(tensors, "dst_scales"), view_or_absent(tensors, "dst_zero_points")}};
    }

    std::map<std::string, double> common_; ///< The operands whose value was given.
};

} // namespace

driver reorder_driver() {
    return {"reorder", "DIMS",
            with_attributes({type_option("sdt", "f32", "src"),
                             type_option("ddt", "f32", "dst"),
                             tag_option("stag", "src"),
                             tag_option("dtag", "dst"),
                             strides_option("S:D"),
                             {"saturate", "true", "true|false\tWhether an FP8 dst saturates", read_bool}},
                            supported_attributes),
            make_problem<reorder_problem>};
}

} // namespace primlet::perf
