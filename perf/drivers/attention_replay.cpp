#include "drivers/attention_replay.hpp"

#include "drivers/sequences.hpp"

namespace primlet::perf {
namespace {

integers lengths_between(const traced_tensor& offsets) {
    const integers starts = read_lengths(offsets.contents, 0);
    integers lengths;
    for (std::size_t next = 1; next < starts.size(); ++next)
        lengths.push_back(starts[next] - starts[next - 1]);
    return lengths;
}

std::string joined(const integers& lengths) {
    std::string word;
    for (const std::int64_t length : lengths)
        word += text(word.empty() ? "" : "x", length);
    return word;
}

/// The options that do not depend on how the sequences lie, each after a space.
std::string replay_scores(const traced_call& call) {
    std::string options = " --causal=" + call.option("causal");
    for (const auto& [name, flag] : {std::pair{"window", "window"},
                                     {"lookahead", "lookahead"},
                                     {"scale", "scale"},
                                     {"soft_cap", "soft-cap"},
                                     {"math", "attr-fpmath"}})
        if (const std::string* value = call.find_option(name))
            options += text(" --", flag, '=', *value);
    if (call.find_option("invariant") != nullptr)
        options += text(" --invariant=", call.truth("invariant"));
    for (const auto& [name, flag] : {std::pair{"alibi_slopes", "alibi-dt"}, {"sinks", "sinks-dt"}})
        if (const traced_tensor* tensor = call.find_tensor(name))
            options += text(" --", flag, '=', tensor->type);
    for (const char* side : {"key", "value"})
        if (const traced_tensor* scales = call.find_tensor(text(side, "_scales")))
            options += text(" --", side, "-scales=", scales->mask(call.tensor(side).rank()), ':', scales->type);
    if (const traced_tensor* mask = call.find_tensor("mask")) {
        const int axes = mask->mask(call.tensor("query").rank());
        const int packed_axes =
            ((axes & 1) != 0 ? query_axis : 0) | (axes & head_axis) | ((axes & 4) != 0 ? key_axis : 0);
        options +=
            text(" --mask-dt=", mask->type, " --mask-axes=", call.tensor("query").rank() == 3 ? packed_axes : axes);
    }
    return options + (call.find_tensor("log_sum_exp") != nullptr ? " --log-sum-exp=true" : "");
}

/// The shape that a tensor would have in a padded batch. `side` is "query" or "key".
dims padded_shape(const traced_call& call, const std::string& name, const std::string& side) {
    const dims& shape = call.tensor(name).shape;
    const traced_tensor* offsets = call.find_tensor(side + "_offsets");
    const traced_tensor* table = side == "key" ? call.find_tensor("page_table") : nullptr;
    if (shape.size() != (offsets != nullptr ? 3 : 4) || (table != nullptr && table->rank() != 2))
        refuse("the call's ", name, " has the wrong rank for its offsets or its page table");
    if (offsets != nullptr) {
        const integers lengths = lengths_between(*offsets);
        return {lengths.size(), shape[1], lengths.empty() ? 0 : std::ranges::max(lengths), shape[2]};
    }
    if (table == nullptr)
        return shape;
    if (std::max(table->shape[1], shape[2]) > INT32_MAX)
        refuse("the call's pages are too many or too long");
    return {table->shape[0], shape[1], table->shape[1] * shape[2], shape[3]};
}

} // namespace

std::string replay_attention(const traced_call& call) {
    const std::vector<std::string> tensors{"query", "key", "value", "dst"};
    const std::string problem =
        text(dims_word(padded_shape(call, "query", "query")), ':', dims_word(padded_shape(call, "key", "key")), ':',
             dims_word(padded_shape(call, "value", "key")));
    std::string options = text("--dt=", call.types(tensors), " --strides=", call.strides(tensors), replay_scores(call));
    const bool packs_keys = call.find_tensor("key_offsets") != nullptr;
    if (call.find_tensor("query_offsets") != nullptr)
        options += packs_keys ? " --packed=all" : " --packed=queries";
    else if (packs_keys)
        options += " --packed=keys";
    if (call.find_tensor("page_table") != nullptr)
        options += text(" --page-size=", call.tensor("key").shape[2]);
    for (const char* side : {"query", "key"})
        if (const traced_tensor* lengths = call.find_tensor(text(side, "_lengths")))
            options += text(" --", side, "-lengths=", lengths->contents);
        else if (const traced_tensor* offsets = call.find_tensor(text(side, "_offsets")))
            options += text(" --", side, "-lengths=", joined(lengths_between(*offsets)));
    return text(options, ' ', problem);
}

} // namespace primlet::perf
