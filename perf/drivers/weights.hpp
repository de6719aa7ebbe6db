// The options that matmul and experts have for their weights.
#pragma once

#include "drivers/driver.hpp"

namespace primlet::perf {

/// Adds --quantize-src, --attr-offsets and --pack-scales.
std::vector<option> with_weights_options(std::vector<option> options);

std::int64_t read_quantize_src(const std::string& word);

/// Unless a layout is named, blocks run along K.
oracle::layout weights_layout(data_type type, const dims& shape, const std::string& tag, const dims& strides);

/// The narrowest of f32, bf16 and s8 in which a processor could multiply them.
data_type multiplied_type(data_type src, data_type weights, bool quantizes_src);

/// How a traced call packs, quantises and multiplies, as options that each follow a space.
std::string replay_weights_options(const traced_call& call);

} // namespace primlet::perf
