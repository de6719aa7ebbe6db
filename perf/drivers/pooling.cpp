#include "oracle/pooling.hpp"
#include "drivers/attributes.hpp"
#include "drivers/image.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

pooling_kind read_kind(const std::string& word) {
    const std::string name =
        read_choice(without_prefix(word, "pooling"), "max avg_np avg_p avg_exclude_padding avg_include_padding");
    return name == "max"                                   ? pooling_kind::max
           : is_one_of(name, "avg_np avg_exclude_padding") ? pooling_kind::average
                                                           : pooling_kind::average_with_padding;
}

class pooling_problem final : public plain_problem<pooling> {
public:
    pooling_problem(const option_values& values, const problem_shapes& shapes, const settings& how)
        : any_layout_(leaves_layouts_open(values, how)) {
        const image_descriptor given{values, shapes};
        const std::vector<data_type> types = read_types(values.at("dt"), 2);
        desc_ = {.src = {types[0], given.src_shape()}, .dst = types[1], .kind = read_kind(values.at("alg"))};
        if (std::ranges::none_of(shapes.entries, [](const auto& entry) { return entry.first[0] == 'k'; })) {
            if (std::ranges::any_of(shapes.entries,
                                    [](const auto& entry) { return !is_one_of(entry.first, resized_image_keys); }))
                refuse("the problem has no kernel, so its windows adapt, and take no stride, padding or dilation");
            desc_.output_size = given.each_axis('o');
        } else {
            const sliding_window& window = window_.emplace(given, false);
            desc_.window = window.taps;
            desc_.stride = window.stride;
            desc_.dilation = window.dilation;
            desc_.padding = window.padding;
            desc_.padding_end = window.padding_end;
        }
        if (types[0] != types[1])
            skip("primlet's pooling keeps the type of src");
        operands_ = image_operands(values, types, desc_.src.shape(),
                                   given.shape(given.number("ic"), window_ ? window_->output : desc_.output_size));
    }

    void fill(const tensor_set& tensors) const override {
        tensors.at("src").fill_typical(1);
        poison_dst(tensors);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        return oracle::check_pooling(desc_, arguments(tensors), thorough ? 1e7 : 2e6);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        nlohmann::json op{{"op", "pooling"},
                          {"algorithm", names::find(names::poolings, static_cast<primlet_pooling>(desc_.kind))->name},
                          {"any_layout", any_layout_}};
        if (window_)
            window_->describe(op);
        return op;
    }

private:
    [[nodiscard]] pooling::args arguments(const tensor_set& tensors) const override {
        return {tensors.at("src").view(), tensors.at("dst").view()};
    }

    std::optional<sliding_window> window_; ///< Absent if the windows adapt.
    bool any_layout_;
};

/// The output size gives the trailing padding, which stands in for ceil_mode too.
std::string replay(const traced_call& call) {
    const std::string& kind = call.option("algorithm");
    const dims taps = traced_axes(call, "window", {});
    return text("--alg=",
                kind == "average"                ? "avg_np"
                : kind == "average_with_padding" ? "avg_p"
                                                 : kind,
                " --dt=", call.types({"src"}), " --strides=", call.strides({"src", "dst"}), ' ',
                replay_image(call, true), call.find_option("window") != nullptr ? replay_window(call, taps, taps) : "");
}

} // namespace

driver pooling_driver() {
    return {"pool",
            "[mbN]icNihN[ohN][khN][shN][phN][dhN]",
            with_attributes({direction_option(),
                             types_option("dt", "S:D", "src and dst"),
                             tags_option("tag", "S:D", "src and dst; any is channels-last"),
                             strides_option("S:D"),
                             {"alg", "max", "max|avg_np|avg_p\tavg_p counts the padding", read_kind},
                             minibatch_option()},
                            ""),
            make_problem<pooling_problem>,
            replay,
            window_keys};
}

} // namespace primlet::perf
