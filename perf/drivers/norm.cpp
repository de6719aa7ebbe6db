#include "oracle/norm.hpp"
#include "drivers/attributes.hpp"
#include "drivers/norm_flags.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

/// primlet keeps no statistics, so any valid layout of them will do.
void check_statistics_tag(const std::string& word) try {
    read_tag(word, 0);
} catch (const unsupported&) { // NOLINT(bugprone-empty-catch)
}

std::string read_residual(const std::string& word) { return read_choice(word, "none add sum"); }

template <class Primitive>
class norm_problem final : public plain_problem<Primitive> {
    static constexpr bool centres = std::is_same_v<Primitive, layer_norm>;

public:
    norm_problem(const option_values& values, const dims& shape) {
        const std::vector<data_type> types = read_types(values.at("dt"), 2);
        const std::vector<std::string> tags = read_tags(values.at("tag"), 2);
        const std::vector<dims> strides = read_strides(values.at("strides"), 2);
        const oracle::layout src = layout_of("src", types[0], shape, tags[0], strides[0]);
        const oracle::layout row{read_type(values.at("ss_dt")), {shape[shape.size() - 1]}};
        const auto add_if = [&](bool present, const char* name, const oracle::layout& tensor, bool is_output = false) {
            if (present)
                this->operands_.push_back({name, tensor, is_output});
            return present ? tensor_desc{tensor.type, tensor.shape} : tensor_desc{};
        };
        const auto has_flag = [&](char flag) { return values.at("flags").find(flag) != std::string::npos; };
        this->desc_.src = add_if(true, "src", src);
        this->desc_.residual = add_if(values.at("residual") != "none", "residual", src);
        this->desc_.scale = add_if(has_flag('C'), "scale", row);
        this->desc_.shift = add_if(has_flag('H'), "shift", row);
        this->desc_.sum = add_if(values.at("residual") == "sum", "sum", src, true);
        this->desc_.dst = add_if(true, "dst", layout_of("dst", types[1], shape, tags[1], strides[1]), true);
        this->desc_.epsilon = read_real(values.at("eps"));
        this->work_in_place_if(read_bool(values.at("inplace")));
    }

    void fill(const tensor_set& tensors) const override {
        std::uint64_t seed = 0;
        for (const auto& [name, tensor] : tensors)
            name == "dst" || name == "sum" ? tensor.poison() : tensor.fill_uniform(++seed, -2, 3);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        auto done = arguments_as<layer_norm>(tensors);
        const oracle::host_tensor src = this->inputs_of(tensors).at("src");
        done.src = src.view();
        return oracle::check_norm(centres, this->desc_.epsilon, done, thorough ? 2e6 : 2e5);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "norm"}, {"centres", centres}, {"epsilon", this->desc_.epsilon}, {"output", this->output()}};
    }

private:
    template <class Norm>
    [[nodiscard]] typename Norm::args arguments_as(const tensor_set& tensors) const {
        const auto of = [&](const std::string& name) { return view_or_absent(tensors, name); };
        return {of("src"), of("residual"), of("scale"), of("shift"), of(this->output()), of("sum")};
    }

    [[nodiscard]] typename Primitive::args arguments(const tensor_set& tensors) const override {
        return arguments_as<Primitive>(tensors);
    }
};

std::unique_ptr<problem> make_norm(const option_values& values, const problem_shapes& given, const settings& /*how*/) {
    if (given.shapes.size() != 1)
        refuse("expected one shape, as in 128x768");
    if (values.at("flags").find('M') != std::string::npos)
        return std::make_unique<norm_problem<rms_norm>>(values, given.shapes[0]);
    return std::make_unique<norm_problem<layer_norm>>(values, given.shapes[0]);
}

std::string replay(const traced_call& call) {
    std::string options = text("--dt=", call.types({"src", "dst"}), replay_scale_and_shift(call),
                               call.op() == "rms_norm" ? "M" : "", " --eps=", call.option("epsilon"),
                               " --inplace=", call.in_place("src"), " --strides=", call.strides({"src", "dst"}));
    if (call.find_tensor("residual") != nullptr)
        options += call.find_tensor("sum") != nullptr ? " --residual=sum" : " --residual=add";
    return text(options, ' ', call.tensor("src").shape_word());
}

} // namespace

driver layer_norm_driver() {
    return {
        "lnorm", "DIMS",
        with_attributes({direction_option(),
                         types_option("dt", "S:D", "src and dst"),
                         type_option("ss_dt", "f32", "the scale and the shift"),
                         tags_option("tag", "S:D", "src and dst"),
                         {"stat_tag", "any", "", check_statistics_tag},
                         strides_option("S:D"),
                         norm_flags_option("CHM", "C for a scale, H for a shift, M for rms_norm"),
                         {"eps", "1e-05", "X\tAdded to the variance", read_real},
                         {"residual", "none", "none|add|sum\tAdds a residual, or also outputs the sum", read_residual},
                         in_place_option()},
                        ""),
        make_norm, replay};
}

driver rms_norm_driver() { return layer_norm_driver(); }

} // namespace primlet::perf
