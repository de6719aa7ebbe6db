#include "names.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace primlet::python {
namespace {

struct named {
    std::string_view name;
    std::int32_t value;
};

// clang-format off
constexpr named ops[]{
    {"matmul", PRIMLET_OP_MATMUL}, {"masked_select", PRIMLET_OP_MASKED_SELECT}, {"reduction", PRIMLET_OP_REDUCTION},
    {"softmax", PRIMLET_OP_SOFTMAX}, {"softmax_backward", PRIMLET_OP_SOFTMAX_BACKWARD},
    {"cast_transpose", PRIMLET_OP_CAST_TRANSPOSE}, {"reorder", PRIMLET_OP_REORDER}, {"quantize", PRIMLET_OP_QUANTIZE},
    {"eltwise", PRIMLET_OP_ELTWISE}, {"binary", PRIMLET_OP_BINARY}, {"gated_activation", PRIMLET_OP_GATED_ACTIVATION},
    {"layer_norm", PRIMLET_OP_LAYER_NORM}, {"rms_norm", PRIMLET_OP_RMS_NORM}, {"gather", PRIMLET_OP_GATHER},
    {"rope", PRIMLET_OP_ROPE}, {"attention", PRIMLET_OP_ATTENTION}};

constexpr named slots[]{
    {"src", PRIMLET_ARG_SRC}, {"dst", PRIMLET_ARG_DST}, {"weights", PRIMLET_ARG_WEIGHTS}, {"bias", PRIMLET_ARG_BIAS},
    {"mask", PRIMLET_ARG_MASK}, {"count", PRIMLET_ARG_COUNT}, {"diff_src", PRIMLET_ARG_DIFF_SRC},
    {"diff_dst", PRIMLET_ARG_DIFF_DST}, {"dst_transposed", PRIMLET_ARG_DST_TRANSPOSED}, {"scale", PRIMLET_ARG_SCALE},
    {"scale_inverse", PRIMLET_ARG_SCALE_INVERSE}, {"amax", PRIMLET_ARG_AMAX}, {"operand", PRIMLET_ARG_OPERAND},
    {"gate", PRIMLET_ARG_GATE}, {"shift", PRIMLET_ARG_SHIFT}, {"residual", PRIMLET_ARG_RESIDUAL},
    {"sum", PRIMLET_ARG_SUM}, {"table", PRIMLET_ARG_TABLE}, {"indices", PRIMLET_ARG_INDICES},
    {"positions", PRIMLET_ARG_POSITIONS}, {"cos", PRIMLET_ARG_COS}, {"sin", PRIMLET_ARG_SIN},
    {"query", PRIMLET_ARG_QUERY}, {"key", PRIMLET_ARG_KEY}, {"value", PRIMLET_ARG_VALUE},
    {"query_lengths", PRIMLET_ARG_QUERY_LENGTHS}, {"key_lengths", PRIMLET_ARG_KEY_LENGTHS}};

constexpr named functions[]{
    {"add", PRIMLET_ADD}, {"sub", PRIMLET_SUB}, {"mul", PRIMLET_MUL}, {"div", PRIMLET_DIV}, {"min", PRIMLET_MIN},
    {"max", PRIMLET_MAX}, {"relu", PRIMLET_RELU}, {"gelu_erf", PRIMLET_GELU_ERF}, {"gelu", PRIMLET_GELU_ERF},
    {"gelu_tanh", PRIMLET_GELU_TANH}, {"swish", PRIMLET_SWISH}, {"silu", PRIMLET_SWISH}, {"tanh", PRIMLET_TANH},
    {"logistic", PRIMLET_LOGISTIC}, {"sigmoid", PRIMLET_LOGISTIC}, {"clip", PRIMLET_CLIP}, {"linear", PRIMLET_LINEAR},
    {"exp", PRIMLET_EXP}, {"log", PRIMLET_LOG}, {"sqrt", PRIMLET_SQRT}, {"abs", PRIMLET_ABS},
    {"square", PRIMLET_SQUARE}, {"sum", PRIMLET_SUM}};
constexpr std::span<const named> binary_functions{functions, 6};

constexpr named reductions[]{
    {"sum", PRIMLET_REDUCE_SUM}, {"mean", PRIMLET_REDUCE_MEAN}, {"max", PRIMLET_REDUCE_MAX},
    {"min", PRIMLET_REDUCE_MIN}, {"prod", PRIMLET_REDUCE_PRODUCT}, {"product", PRIMLET_REDUCE_PRODUCT},
    {"l1", PRIMLET_REDUCE_L1}, {"l2", PRIMLET_REDUCE_L2}, {"sum_of_squares", PRIMLET_REDUCE_SUM_OF_SQUARES},
    {"argmax", PRIMLET_REDUCE_ARGMAX}, {"argmin", PRIMLET_REDUCE_ARGMIN}};

constexpr named softmaxes[]{
    {"plain", PRIMLET_SOFTMAX_PLAIN}, {"log", PRIMLET_SOFTMAX_LOG}, {"inf_as_zero", PRIMLET_SOFTMAX_INF_AS_ZERO}};
constexpr named pairings[]{{"half_split", PRIMLET_ROPE_HALF_SPLIT}, {"interleaved", PRIMLET_ROPE_INTERLEAVED}};
constexpr named causal_masks[]{{"top_left", PRIMLET_CAUSAL_TOP_LEFT}, {"bottom_right", PRIMLET_CAUSAL_BOTTOM_RIGHT}};
constexpr named math_modes[]{{"strict", PRIMLET_MATH_STRICT}, {"tf32", PRIMLET_MATH_TF32}};

constexpr named integer_options[]{
    {"axis", PRIMLET_OPTION_AXIS}, {"keep_dims", PRIMLET_OPTION_KEEP_DIMS}, {"saturate", PRIMLET_OPTION_SATURATE},
    {"rotated", PRIMLET_OPTION_ROTATED}, {"quantize_src", PRIMLET_OPTION_QUANTIZE_SRC},
    {"src_groups", PRIMLET_OPTION_GROUPS + int{PRIMLET_ARG_SRC}},
    {"weights_groups", PRIMLET_OPTION_GROUPS + int{PRIMLET_ARG_WEIGHTS}},
    {"dst_groups", PRIMLET_OPTION_GROUPS + int{PRIMLET_ARG_DST}}};
constexpr named real_options[]{
    {"epsilon", PRIMLET_OPTION_EPSILON}, {"base", PRIMLET_OPTION_BASE}, {"scale", PRIMLET_OPTION_SCALE}};
// clang-format on

const named* find(std::span<const named> table, std::string_view name) {
    const auto found = std::ranges::find(table, name, &named::name);
    return found != table.end() ? &*found : nullptr;
}

std::int32_t look_up(std::span<const named> table, std::string_view name, std::string_view what) {
    if (const named* found = find(table, name))
        return found->value;
    std::string choices;
    for (const named& each : table)
        choices += text(choices.empty() ? "" : ", ", each.name);
    wrong_value(what, " is '", name, "', expected one of ", choices);
}

std::int32_t look_up(std::span<const named> table, nb::handle name, std::string_view what) {
    return look_up(table, string_from(name, what), what);
}

primlet_option real_option(primlet_option_key key, double value) { return {key, {.real = value}}; }

} // namespace

primlet_type type_named(std::string_view name) {
    for (primlet_type type = 1; type < std::ssize(dtype_names); ++type)
        if (name == primlet_type_name(type) || (dtype_names[type] != nullptr && name == dtype_names[type]))
            return type;
    wrong_type("the type is '", name, "', expected a name such as f32, bf16, f8_e4m3 or int8");
}

primlet_op op_named(nb::handle name) { return look_up(ops, name, "the operation"); }

primlet_slot slot_named(std::string_view name) {
    if (const named* found = find(slots, name))
        return found->value;
    for (const named suffix : {named{"_scales", PRIMLET_ARG_SCALES}, {"_zero_points", PRIMLET_ARG_ZERO_POINTS}})
        if (name.ends_with(suffix.name))
            return suffix.value + look_up(slots, name.substr(0, name.size() - suffix.name.size()), "a tensor's name");
    for (int index = 0; index < PRIMLET_MAX_POST_OPS; ++index)
        if (name.starts_with("post_op") && name.substr(7) == std::to_string(index))
            return PRIMLET_ARG_POST_OP + index;
    return look_up(slots, name, "a tensor's name");
}

primlet_post_op function_from(nb::handle given) {
    const nb::tuple parts = is_sequence(given) ? nb::tuple{given} : nb::make_tuple(given);
    if (parts.empty() || parts.size() > 3)
        wrong_value("the function is ", shown(given), ", expected a name and at most two parameters");
    const primlet_function function = look_up(functions, parts[0], "the function");
    const auto parameter = [&](std::size_t place, const char* name, float fallback) {
        const bool is_given = place < parts.size() && !parts[place].is_none();
        return is_given ? narrowed(real_from(parts[place], name)) : fallback;
    };
    const bool multiplies = function == PRIMLET_SWISH || function == PRIMLET_LINEAR || function == PRIMLET_SUM;
    if (function == PRIMLET_CLIP)
        return {function, parameter(1, "alpha", -INFINITY), parameter(2, "beta", INFINITY)};
    return {function, parameter(1, "alpha", multiplies ? 1 : 0), parameter(2, "beta", 0)};
}

void append_option(primlet_op op, std::string_view name, nb::handle value, std::vector<primlet_option>& options) {
    const auto choose = [&](primlet_option_key key, std::span<const named> choices) {
        options.push_back({key, {look_up(choices, value, name)}});
    };
    if (name == "algorithm") {
        choose(PRIMLET_OPTION_ALGORITHM, op == PRIMLET_OP_REDUCTION ? std::span<const named>{reductions} : softmaxes);
    } else if (name == "function" && op == PRIMLET_OP_BINARY) {
        choose(PRIMLET_OPTION_ALGORITHM, binary_functions);
    } else if (name == "function") {
        const primlet_post_op applied = function_from(value);
        options.push_back({PRIMLET_OPTION_ALGORITHM, {applied.function}});
        options.push_back(real_option(PRIMLET_OPTION_ALPHA, applied.alpha));
        options.push_back(real_option(PRIMLET_OPTION_BETA, applied.beta));
    } else if (value.is_none()) { // The library's default.
    } else if (name == "pairing") {
        choose(PRIMLET_OPTION_ALGORITHM, pairings);
    } else if (name == "causal") {
        choose(PRIMLET_OPTION_CAUSAL, causal_masks);
    } else if (name == "math") {
        choose(PRIMLET_OPTION_MATH, math_modes);
    } else if (const named* real = find(real_options, name)) {
        options.push_back(real_option(real->value, real_from(value, name)));
    } else if (const primlet_option_key key = look_up(integer_options, name, "an option"); is_sequence(value)) {
        for (const nb::handle each : value)
            options.push_back({key, {integer_from(each, name)}});
    } else {
        options.push_back({key, {integer_from(value, name)}});
    }
}

} // namespace primlet::python
