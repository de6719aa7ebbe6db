// benchdnn's --attr-* options.
#pragma once

#include "command/options.hpp"

#include <primlet/post_ops.hpp>

namespace primlet::perf {

struct named_post_op {
    std::string name;
    post_op op;
};

/// `shape` with 1 along each axis whose bit is clear.
dims masked_shape(const dims& shape, std::int64_t mask);

std::vector<named_post_op> read_post_ops(const std::string& word, const dims& dst_shape);

/// The attribute options, for a driver's table.
std::vector<option> attribute_options();

/// Skips a problem whose attributes, other than its post-ops, ask for something that primlet lacks.
void require_plain_attributes(const option_values& values);

} // namespace primlet::perf
