// benchdnn's --attr-* options.
#pragma once

#include "command/options.hpp"

#include <primlet/post_ops.hpp>
#include <primlet/quantization.hpp>

namespace primlet::perf {

struct named_post_op {
    std::string name;
    post_op op;
};

/// By benchdnn's name. It drops the parameters that the function does not read.
named_post_op read_function(const std::string& word, double alpha, double beta);

/// `shape` with 1 along each axis whose bit is clear.
dims masked_shape(const dims& shape, std::int64_t mask);

std::vector<named_post_op> read_post_ops(const std::string& word, const dims& dst_shape);

/// The scales or the zero points of one tensor.
struct quantization_values {
    tensor_desc desc{}; ///< Absent if the option does not name that tensor.
    dims groups{};
    std::optional<double> common{};
};

/// From entries ARG:common:VALUE or ARG:MASK[:DT[:GROUPS]], joined by '+'.
quantization_values read_quantization(const std::string& word, const std::string& tensor, const dims& shape,
                                      data_type usual_type);

/// Adds the attribute options to a driver's. --help shows only the space-separated `supported` ones.
std::vector<option> with_attributes(std::vector<option> options, std::string_view supported);

/// Skips a problem that sets any other.
void require_no_attributes(const option_values& values, std::string_view supported);

} // namespace primlet::perf
