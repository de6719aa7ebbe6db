#include "drivers/weights.hpp"

#include "drivers/quantization.hpp"
#include "oracle/blocks.hpp"
#include "oracle/formats.hpp"

#include <primlet/matmul.hpp>

namespace primlet::perf {
namespace {

void check_offsets(const std::string& word) {
    check_quantization(word);
    for (const std::string& entry : split_entries(word))
        if (!entry.starts_with("wei:") && !entry.starts_with("wei_down:"))
            skip("in primlet, only the weights have offsets");
}

/// A trace does not show where a scalar was, so that counts as in the pack.
bool keeps_values_outside(const traced_call& call) {
    return std::ranges::any_of(names::slot_suffixes, [&](const names::entry& suffix) {
        const traced_tensor* const values = call.find_tensor(text("weights", suffix.name));
        return values != nullptr && values->rank() > 0 && !values->is_packed;
    });
}

} // namespace

std::vector<option> with_weights_options(std::vector<option> options) {
    options.insert(
        options.end(),
        {{"quantize-src", "none", "none|row|N\tRounds a float src to int8, with a scale for each row or N of K",
          read_quantize_src},
         {"attr-offsets", "", "wei:...\tReal numbers added to the scaled weights, spelt as scales are", check_offsets},
         {"pack-scales", "true", "true|false\tWhether a pack holds the weights' scales, zero points and offsets",
          read_bool}});
    return options;
}

std::int64_t read_quantize_src(const std::string& word) {
    return word == "none" ? 0 : word == "row" ? per_row : read_integer(word, 1, INT32_MAX);
}

oracle::layout weights_layout(data_type type, const dims& shape, const std::string& tag, const dims& strides) {
    if (oracle::has_blocks(type) && strides.empty() && is_one_of(tag, "any packed"))
        return oracle::blocks_along_k(type, shape);
    return layout_of("the weights", type, shape, tag, strides);
}

data_type multiplied_type(data_type src, data_type weights, bool quantizes_src) {
    const bool has_codes = oracle::is_integer(weights) || oracle::has_blocks(weights);
    if (has_codes && (oracle::is_integer(src) || quantizes_src))
        return s8;
    return src == bf16 && (weights == bf16 || has_codes) ? bf16 : f32;
}

std::string replay_weights_options(const traced_call& call) {
    std::string options;
    if (call.tensor("weights").is_packed)
        options += keeps_values_outside(call) ? " --wtag=packed --pack-scales=false" : " --wtag=packed";
    if (const std::int64_t group = read_integer(call.option("quantize_src")); group != 0)
        options += " --quantize-src=" + (group == PRIMLET_PER_ROW ? "row" : text(group));
    if (const std::string& math = call.option("math"); math != "strict")
        options += " --attr-fpmath=" + math;
    return options;
}

} // namespace primlet::perf
