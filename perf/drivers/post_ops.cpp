#include "drivers/post_ops.hpp"

#include "command/tags.hpp"
#include "command/values.hpp"
#include "drivers/masks.hpp"
#include "oracle/tensor.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

using fields = std::vector<std::string>;

constexpr std::string_view absent_functions = "pow round eq ne ge gt le lt mul_inplace select dw";

/// The forms with _dst or _v2 differ from the plain ones only in their gradients.
std::string function_named(const std::string& word) {
    std::string name = without_prefix(word, "eltwise binary");
    for (const std::string_view ending : {"_use_dst_for_bwd", "_dst"})
        if (const std::string stem = name.substr(0, name.size() - ending.size());
            name.ends_with(ending) && is_one_of(stem, "clip_v2 elu exp logistic relu sqrt tanh"))
            name = stem;
    if (name == "clip_v2")
        return "clip";
    if (is_one_of(name, "soft_relu srelu"))
        return "softplus";
    if (name.starts_with("dw_k"))
        return "dw";
    if (names::find(names::functions, name) == nullptr && !is_one_of(name, absent_functions))
        refuse("got '", word, "', expected a function: ", names::joined(names::functions, " "));
    return name;
}

/// ELTWISE[:ALPHA[:BETA[:SCALE]]]
named_post_op read_eltwise(const fields& given) {
    if (given.size() > 4)
        refuse("the post-op ", given[0], " has too many parameters");
    const auto parameter = [&](std::size_t place) { return given.size() > place ? read_real(given[place]) : 0; };
    const double scale = given.size() > 3 ? parameter(3) : 1;
    named_post_op step = read_function(given[0], parameter(1), parameter(2));
    if (scale != 1)
        skip("primlet's post-ops have no scale of their own; add a linear one");
    return step;
}

/// sum[:SCALE[:ZERO_POINT[:DT]]]
named_post_op read_sum(const fields& given, data_type dst) {
    if (given.size() > 4)
        refuse("the post-op sum has too many parameters");
    const double scale = given.size() > 1 ? read_real(given[1]) : 1;
    const bool has_zero_point = given.size() > 2 && read_real(given[2]) != 0;
    const data_type type = given.size() > 3 && given[3] != "undef" ? read_type(given[3]) : dst;
    if (has_zero_point || (type != dst && dst != data_type::undefined))
        skip("primlet's sum has no zero point or type of its own");
    return read_function("sum", scale, 0);
}

/// BINARY:DT[:MASK[:TAG[:STRIDES]]]
named_post_op read_binary(const fields& given, const dims& dst, const std::string& usual_tag) {
    if (given.size() < 2 || given.size() > 5)
        refuse("the post-op ", given[0], " takes a type and perhaps a mask, as in ", given[0], ":f32:per_oc");
    const data_type type = read_type(given[1]);
    const dims shape =
        masked_shape(dst, given.size() > 2 ? read_policy(given[2], dst.size(), channel_axis::second) : 0);
    if (given.size() > 3 && given[3] == "grouped")
        skip("primlet has no grouped tensors");
    const dims order = read_tag(given.size() > 3 && given[3] != "any" ? given[3] : usual_tag, dst.size());
    const dims strides = given.size() > 4 ? read_dims(given[4]) : oracle::dense_strides(shape, order);
    if (!dst.empty() && strides.size() != dst.size())
        refuse("got the strides ", given[4], " for the post-op ", given[0], ", expected ", dst.size(), " of them");
    named_post_op step = read_function(given[0], 0, 0);
    step.op.operand = {type, shape};
    step.operand_strides = strides;
    return step;
}

bool is_type(const std::string& word) {
    for (primlet_type type = 1; const char* name = primlet_type_name(type); ++type)
        if (word == name)
            return true;
    return false;
}

named_post_op read_post_op(const std::string& entry, const tensor_desc& dst, const std::string& usual_tag) {
    fields given = split(entry, ':');
    const std::string name = function_named(given[0]);
    if (is_one_of(name, "select dw"))
        skip("primlet has no function ", name);
    if (name == "prelu" && (given.size() == 1 || !is_type(given[1]))) // benchdnn's prelu[:MASK] has f32 slopes.
        given.insert(given.begin() + 1, "f32");
    if (names::find(names::binary_functions, name) != nullptr || is_one_of(name, "eq ne ge gt le lt mul_inplace"))
        return read_binary(given, dst.shape(), usual_tag);
    return name == "sum" ? read_sum(given, dst.type()) : read_eltwise(given);
}

} // namespace

named_post_op read_function(const std::string& word, double alpha, double beta) {
    const std::string name = function_named(word);
    const names::function_entry* const known = names::find(names::functions, name);
    if (known == nullptr)
        skip("primlet has no function ", name);
    return {name,
            {{known->value, static_cast<float>(known->parameters > 0 ? alpha : 0),
              static_cast<float>(known->parameters > 1 ? beta : 0)}}};
}

std::vector<named_post_op> read_post_ops(const std::string& word, const tensor_desc& dst,
                                         const std::string& usual_tag) {
    std::vector<named_post_op> chain;
    read_all(split_entries(word), [&](const std::string& entry) {
        named_post_op step = read_post_op(entry, dst, usual_tag);
        if (chain.size() == PRIMLET_MAX_POST_OPS)
            skip("primlet takes at most ", PRIMLET_MAX_POST_OPS, " post-ops");
        chain.push_back(std::move(step));
    });
    return chain;
}

std::string operand_name(std::size_t post_op_index) { return text("post_op_", post_op_index); }

nlohmann::json describe_post_ops(const std::vector<named_post_op>& chain) {
    nlohmann::json steps = nlohmann::json::array();
    for (const named_post_op& step : chain)
        steps.push_back({{"name", step.name},
                         {"alpha", step.op.raw.alpha},
                         {"beta", step.op.raw.beta},
                         {"operand", operand_name(steps.size())}});
    return steps;
}

std::string replay_post_ops(const traced_call& call, std::size_t rank) {
    std::string chain;
    for (int index = 0; index < PRIMLET_MAX_POST_OPS; ++index) {
        const std::string name = names::slot_name(PRIMLET_ARG_POST_OP + index);
        if (const std::string* function = call.find_option(name))
            chain += text(chain.empty() ? "" : "+", *function);
        if (const traced_tensor* operand = call.find_tensor(name))
            chain += text(':', operand->type, ':', operand->mask(rank));
    }
    return " --attr-post-ops=" + chain;
}

} // namespace primlet::perf
