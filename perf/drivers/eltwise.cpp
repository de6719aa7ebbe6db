// The drivers of eltwise, binary and gated_activation.
#include "oracle/eltwise.hpp"
#include "drivers/attributes.hpp"
#include "drivers/driver.hpp"
#include "drivers/post_ops.hpp"

#include <primlet/eltwise.hpp>

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

/// The inputs are named "src" and "operand", whatever the primitive calls them.
template <class Primitive>
class eltwise_problem final : public plain_problem<Primitive> {
    static constexpr std::size_t inputs = std::is_same_v<Primitive, eltwise> ? 1 : 2;

public:
    eltwise_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/) {
        if (given.shapes.size() != inputs)
            refuse(inputs == 1 ? "expected one shape, as in 64x128" : "expected two shapes, as in 64x128:1x128");
        const auto parameter = [&](const char* name) { return values.contains(name) ? read_real(values.at(name)) : 0; };
        function_ = read_function(values.at("alg"), parameter("alpha"), parameter("beta"));
        if (function_.name == "clip" && function_.op.raw.alpha > function_.op.raw.beta)
            skip("clip needs an alpha that is at most its beta");

        std::vector<dims> shapes = given.shapes;
        shapes.front() = with_minibatch(values, shapes.front());
        shapes.back() = padded(shapes.back(), shapes.front().size());
        shapes.push_back(oracle::broadcast_shape(shapes.front(), shapes.back()));
        std::vector<data_type> types = read_types(values.at(inputs == 1 ? "dt" : "sdt"), 2);
        std::vector<std::string> tags = read_tags(values.at(inputs == 1 ? "tag" : "stag"), 2);
        if (inputs == 2) {
            types.push_back(read_type(values.at("ddt")));
            tags.push_back(values.at("dtag") == "any" ? tags.front() : values.at("dtag"));
        }
        const std::vector<dims> strides = read_strides(values.at("strides"), inputs + 1);
        for (std::size_t index = 0; index <= inputs; ++index) {
            const char* const name = index == inputs ? "dst" : index == 0 ? "src" : "operand";
            this->operands_.push_back(
                {name, layout_of(name, types[index], shapes[index], tags[index], strides[index]), index == inputs});
        }

        const tensor_desc x{types[0], shapes[0]};
        const tensor_desc y{types[1], shapes[1]};
        if constexpr (inputs == 1)
            this->desc_ = {x, types.back(), function_.op};
        else if constexpr (std::is_same_v<Primitive, binary>)
            this->desc_ = {x, y, types.back(), binary_function{function_.op.raw.function}};
        else
            this->desc_ = {x, y, types.back(), function_.op};
        this->work_in_place_if(read_bool(values.at("inplace")));
    }

    void fill(const tensor_set& tensors) const override {
        const primlet_function function = function_.op.raw.function;
        this->poison_dst(tensors);
        tensors.at("src").fill_uniform(1, function == PRIMLET_LOG || function == PRIMLET_SQRT ? 0.01 : -6, 6);
        if (inputs == 2)
            tensors.at("operand").fill_uniform(2, function == PRIMLET_DIV ? 0.5 : -2, 2);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        return oracle::check_eltwise(function_.op.raw, this->inputs_of(tensors).at("src").view(),
                                     view_or_absent(tensors, "operand"), tensors.at(this->output()).view(),
                                     thorough ? 5e5 : 5e4);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", inputs == 1                         ? "eltwise"
                       : std::is_same_v<Primitive, binary> ? "binary"
                                                           : "gated_activation"},
                {"name", function_.name},
                {"alpha", function_.op.raw.alpha},
                {"beta", function_.op.raw.beta},
                {"output", this->output()}};
    }

private:
    [[nodiscard]] typename Primitive::args arguments(const tensor_set& tensors) const override {
        if constexpr (inputs == 1)
            return {tensors.at("src").view(), tensors.at(this->output()).view()};
        else
            return {tensors.at("src").view(), tensors.at("operand").view(), tensors.at(this->output()).view()};
    }

    named_post_op function_;
};

void check_function(const std::string& word) { read_function(word, 0, 0); }

std::vector<option> function_options(const std::string& function, const std::string& alpha) {
    return {{"alg", function, "NAME\tA function of one value, such as gelu_erf or exp", check_function},
            {"alpha", alpha, "X\tIts first parameter", read_real},
            {"beta", "0", "X\tIts second", read_real}};
}

std::vector<option> with_two_inputs(std::vector<option> options) {
    options.insert(options.end(), {types_option("sdt", "A:B", "the inputs"), type_option("ddt", "f32", "dst"),
                                   tags_option("stag", "A:B", "the inputs"), tag_option("dtag", "dst"),
                                   strides_option("A:B:D"), in_place_option()});
    return with_attributes(options, "");
}

std::string replay(const traced_call& call) {
    const bool is_gated = call.op() == "gated_activation";
    const std::string x = is_gated ? "gate" : "src";
    const std::string y = is_gated ? "src" : "operand";
    const std::size_t rank = call.tensor("dst").rank();
    std::string options = text("--alg=", call.option("algorithm"), " --inplace=", call.in_place(x));
    if (call.op() != "binary")
        options += text(" --alpha=", call.option("alpha"), " --beta=", call.option("beta"));
    if (call.op() == "eltwise")
        return text(options, " --dt=", call.types({x, "dst"}), " --strides=", call.strides({x, "dst"}), ' ',
                    call.tensor(x).shape_word());
    return text(options, " --sdt=", call.types({x, y}), " --ddt=", call.types({"dst"}),
                " --strides=", call.strides({x, y, "dst"}, rank), ' ', call.tensor(x).shape_word(rank), ':',
                call.tensor(y).shape_word(rank));
}

} // namespace

driver eltwise_driver() {
    std::vector<option> options = function_options("relu", "0");
    options.insert(options.end(), {direction_option(), types_option("dt", "S:D", "src and dst"),
                                   tags_option("tag", "S:D", "src and dst"), strides_option("S:D"), minibatch_option(),
                                   in_place_option()});
    return {"eltwise", "DIMS", with_attributes(options, ""), make_problem<eltwise_problem<eltwise>>, replay};
}

driver binary_driver() {
    return {"binary", "A:B",
            with_two_inputs({{"alg", "add", "NAME\tadd, sub, mul, div, min, max or prelu", check_function}}),
            make_problem<eltwise_problem<binary>>, replay};
}

driver gated_activation_driver() {
    return {"gated-activation", "GATE:SRC", with_two_inputs(function_options("swish", "1")),
            make_problem<eltwise_problem<gated_activation>>, replay};
}

} // namespace primlet::perf
