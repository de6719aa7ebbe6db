#include "drivers/attributes.hpp"

#include "command/values.hpp"

namespace primlet::perf {
namespace {

struct function_facts {
    primlet_function function;
    int parameters;
};

const std::map<std::string, function_facts>& functions() {
    static const std::map<std::string, function_facts> table{
        {"relu", {PRIMLET_RELU, 1}},   {"gelu_erf", {PRIMLET_GELU_ERF, 0}}, {"gelu_tanh", {PRIMLET_GELU_TANH, 0}},
        {"swish", {PRIMLET_SWISH, 1}}, {"tanh", {PRIMLET_TANH, 0}},         {"logistic", {PRIMLET_LOGISTIC, 0}},
        {"clip", {PRIMLET_CLIP, 2}},   {"linear", {PRIMLET_LINEAR, 2}},     {"sum", {PRIMLET_SUM, 1}},
        {"add", {PRIMLET_ADD, 0}},     {"mul", {PRIMLET_MUL, 0}},           {"sub", {PRIMLET_SUB, 0}},
        {"div", {PRIMLET_DIV, 0}},     {"min", {PRIMLET_MIN, 0}},           {"max", {PRIMLET_MAX, 0}},
        {"exp", {PRIMLET_EXP, 0}},     {"log", {PRIMLET_LOG, 0}},           {"sqrt", {PRIMLET_SQRT, 0}},
        {"abs", {PRIMLET_ABS, 0}},     {"square", {PRIMLET_SQUARE, 0}},
    };
    return table;
}

constexpr std::string_view other_benchdnn_post_ops =
    "clip_v2 clip_v2_dst elu elu_dst exp_dst hardsigmoid hardswish logistic_dst mish pow relu_dst round soft_relu "
    "sqrt_dst tanh_dst eq ne ge gt le lt select prelu dw";

/// A number, or benchdnn's name for one. Channels are the last axis, as in its matmul.
std::int64_t read_mask(const std::string& word, std::size_t rank) {
    const std::int64_t all = (1 << rank) - 1;
    const std::map<std::string, std::int64_t> policies{{"common", 0},
                                                       {"per_dim_0", 1},
                                                       {"per_dim_1", 2},
                                                       {"per_dim_01", 3},
                                                       {"per_dim_2", 4},
                                                       {"per_dim_3", 8},
                                                       {"per_tensor", all},
                                                       {"per_oc", all & ~(all >> 1)},
                                                       {"per_ocic", all & ~(all >> 2)}};
    const auto named = policies.find(lower_case(word));
    return named != policies.end() ? named->second : read_integer(word, 0, 4095);
}

post_op read_binary(primlet_function function, const std::vector<std::string>& fields, const dims& dst_shape) {
    if (fields.size() < 2 || fields.size() > 4)
        refuse("the post-op ", fields[0], " takes a type and perhaps a mask, as in ", fields[0], ":f32:per_oc");
    const std::int64_t mask = fields.size() > 2 ? read_mask(fields[2], dst_shape.size()) : 0;
    if (fields.size() > 3 && read_tag(fields[3], dst_shape.size()) != read_tag("abx", dst_shape.size()))
        skip("primlet-perf keeps the operands of post-ops row-major");
    return {{function, 0, 0}, {read_type(fields[1]), masked_shape(dst_shape, mask)}};
}

named_post_op read_post_op(const std::string& entry, const dims& dst_shape) {
    const std::vector<std::string> fields = split(entry, ':');
    const std::string name = read_function(fields[0], 0, 0).name;
    const primlet_function function = functions().at(name).function;
    if (function >= PRIMLET_ADD && function <= PRIMLET_MAX)
        return {name, read_binary(function, fields, dst_shape)};
    if (fields.size() > (function == PRIMLET_SUM ? 4U : 3U))
        refuse("the post-op ", name, " has too many parameters");
    const double alpha = fields.size() > 1 ? read_real(fields[1]) : function == PRIMLET_SUM ? 1 : 0;
    const double beta = fields.size() > 2 ? read_real(fields[2]) : 0;
    if (function == PRIMLET_SUM && (beta != 0 || (fields.size() > 3 && !is_one_of(fields[3], "undef f32"))))
        skip("primlet's sum has no zero point or type of its own");
    return read_function(name, alpha, beta);
}

void check_quantization(const std::string& word) { read_quantization(word, "", {}, f32); }

void accept_any(const std::string& /*word*/) {}

} // namespace

named_post_op read_function(const std::string& word, double alpha, double beta) {
    std::string name = lower_case(word);
    if (name.starts_with("eltwise_") || name.starts_with("binary_"))
        name.erase(0, name.find('_') + 1);
    if (is_one_of(name, other_benchdnn_post_ops))
        skip("primlet has no function ", name);
    if (!functions().contains(name)) {
        std::string known;
        for (const auto& entry : functions())
            known += text(' ', entry.first);
        refuse("got '", word, "', expected a function:", known);
    }
    const auto [function, parameters] = functions().at(name);
    return {
        name,
        {{function, static_cast<float>(parameters > 0 ? alpha : 0), static_cast<float>(parameters > 1 ? beta : 0)}}};
}

dims masked_shape(const dims& shape, std::int64_t mask) {
    dims result = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if ((mask >> axis & 1) == 0)
            result[axis] = 1;
    return result;
}

std::vector<named_post_op> read_post_ops(const std::string& word, const dims& dst_shape) {
    std::vector<named_post_op> chain;
    if (!word.empty())
        for (const std::string& entry : split(word, '+'))
            chain.push_back(read_post_op(entry, dst_shape));
    return chain;
}

quantization_values read_quantization(const std::string& word, const std::string& tensor, const dims& shape,
                                      data_type usual_type) {
    quantization_values result;
    for (const std::string& entry : word.empty() ? std::vector<std::string>{} : split(word, '+')) {
        const std::vector<std::string> fields = split(entry, ':');
        const bool is_common = fields.size() > 1 && is_one_of(lower_case(fields[1]), "common host_scalar");
        if (fields.size() < (is_common ? 3U : 2U) || fields.size() > 4 ||
            !is_one_of(fields[0], "src src0 src1 wei dst"))
            refuse("got '", entry, "', expected ARG:common:VALUE or ARG:MASK[:DT[:GROUPS]] for src, wei or dst");
        const std::size_t type_field = is_common ? 3 : 2;
        const data_type type = fields.size() > type_field ? read_type(fields[type_field]) : usual_type;
        const std::optional<double> common = is_common ? std::optional{read_real(fields[2])} : std::nullopt;
        const std::int64_t mask = is_common ? 0 : read_mask(fields[1], shape.size());
        const dims last_groups = !is_common && fields.size() > 3 ? read_dims(fields[3], 1) : dims{};
        if (fields[0] != tensor)
            continue;
        if (last_groups.size() > shape.size())
            refuse("got the groups ", fields[3], ", expected at most ", shape.size(), " of them");
        dims grid = shape;
        result = {{}, masked_shape(shape, 0), common};
        for (std::size_t axis = shape.size() - last_groups.size(); axis < shape.size(); ++axis) {
            result.groups[axis] = last_groups[axis + last_groups.size() - shape.size()];
            grid[axis] = shape[axis] / result.groups[axis] + (shape[axis] % result.groups[axis] != 0 ? 1 : 0);
        }
        result.desc = {type, masked_shape(grid, mask)};
    }
    return result;
}

std::vector<option> with_attributes(std::vector<option> options, std::string_view supported) {
    const std::string entries = "A+B...\tARG:common:VALUE or ARG:MASK[:DT[:GROUPS]]";
    for (option attribute : std::vector<option>{
             {"attr-post-ops", "", "A+B...\tsum[:SCALE], ELTWISE[:ALPHA[:BETA]] or BINARY:DT[:MASK]",
              [](const std::string& word) { read_post_ops(word, {}); }},
             {"attr-fpmath", "strict", "",
              [](const std::string& word) { read_choice(split(word, ':')[0], "strict any tf32 bf16 f16"); }},
             {"attr-scales", "", entries, check_quantization},
             {"attr-zero-points", "", entries, check_quantization},
             {"attr-precomputed-reductions", "", "", accept_any},
             {"attr-dropout", "", "", accept_any},
             {"attr-rounding-mode", "", "", accept_any},
             {"encoding", "", "", accept_any}}) {
        if (!is_one_of(attribute.name, supported))
            attribute.usage.clear();
        options.push_back(attribute);
    }
    return options;
}

void require_no_attributes(const option_values& values, std::string_view supported) {
    // --attr-fpmath only permits a lower precision, so any driver meets it.
    for (const option& attribute : with_attributes({}, supported))
        if (attribute.usage.empty() && attribute.name != "attr-fpmath" && !values.at(attribute.name).empty())
            skip("primlet does not support --", attribute.name, " here");
}

} // namespace primlet::perf
