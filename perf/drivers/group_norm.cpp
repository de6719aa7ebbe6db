#include "oracle/group_norm.hpp"
#include "drivers/attributes.hpp"
#include "drivers/image.hpp"
#include "drivers/norm_flags.hpp"
#include "drivers/post_ops.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

class group_norm_problem final : public plain_problem<group_norm> {
public:
    group_norm_problem(const option_values& values, const problem_shapes& shapes, const settings& how)
        : any_layout_(leaves_layouts_open(values, how)) {
        const image_descriptor given{values, shapes};
        const std::vector<data_type> types = read_types(values.at("dt"), 2);
        const dims shape = given.src_shape();
        operands_ = image_operands(values, types, shape, shape);
        const oracle::layout row{read_type(values.at("ss_dt")), {shape[1]}};
        const auto row_if = [&](char flag, const char* name) {
            if (values.at("flags").find(flag) == std::string::npos)
                return tensor_desc{};
            operands_.insert(operands_.end() - 1, {name, row});
            return tensor_desc{row.type, row.shape};
        };
        desc_ = {.src = {types[0], shape},
                 .scale = row_if('C', "scale"),
                 .shift = row_if('H', "shift"),
                 .dst = types[1],
                 .groups = given.number("g", 1),
                 .epsilon = shapes.entries.contains("eps") ? read_real(shapes.entries.at("eps")) : 1.0 / 16};
        post_ops_ = read_post_ops(values.at("attr-post-ops"), {types[1], shape});
        for (const named_post_op& step : post_ops_) {
            if (step.op.operand || step.op.raw.function == PRIMLET_SUM)
                skip("the post-ops of primlet's group_norm take no operand");
            desc_.post_ops.push_back(step.op);
        }
        work_in_place_if(read_bool(values.at("inplace")));
    }

    void fill(const tensor_set& tensors) const override {
        std::uint64_t seed = 0;
        for (const auto& [name, tensor] : tensors)
            name == "dst" ? tensor.poison() : tensor.fill_uniform(++seed, -2, 3);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        group_norm::args done = arguments(tensors);
        const oracle::host_tensor src = inputs_of(tensors).at("src");
        done.src = src.view();
        return oracle::check_group_norm(desc_, done, thorough ? 1e5 : 2e4);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "group_norm"}, {"groups", desc_.groups},    {"epsilon", desc_.epsilon},
                {"output", output()}, {"any_layout", any_layout_}, {"post_ops", describe_post_ops(post_ops_)}};
    }

private:
    [[nodiscard]] group_norm::args arguments(const tensor_set& tensors) const override {
        const auto of = [&](const std::string& name) { return view_or_absent(tensors, name); };
        return {of("src"), of("scale"), of("shift"), of(output())};
    }

    std::vector<named_post_op> post_ops_;
    bool any_layout_;
};

std::string replay(const traced_call& call) {
    return text("--dt=", call.types({"src", "dst"}), replay_scale_and_shift(call), " --inplace=", call.in_place("src"),
                " --strides=", call.strides({"src", "dst"}), replay_post_ops(call, call.tensor("src").rank()), " g",
                call.option("groups"), replay_image(call, false), "eps", call.option("epsilon"));
}

} // namespace

driver group_norm_driver() {
    return {"gnorm",
            "[gN][mbN]icN[ihN][epsX]",
            with_attributes({direction_option(),
                             types_option("dt", "S:D", "src and dst"),
                             type_option("ss_dt", "f32", "the scale and the shift"),
                             tags_option("tag", "S:D", "src and dst; any is channels-last"),
                             strides_option("S:D"),
                             norm_flags_option("CH", "C for a scale, H for a shift"),
                             minibatch_option(),
                             in_place_option(),
                             {"check-alg", "", "", [](const std::string& /*word*/) {}}},
                            "attr-post-ops"),
            make_problem<group_norm_problem>,
            replay,
            "g " + image_keys + " eps"};
}

} // namespace primlet::perf
