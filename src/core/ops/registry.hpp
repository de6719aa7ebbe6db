#pragma once

#include "core/operation.hpp"

namespace primlet::core {

/// The name that leads an operation's error messages, or null if there is no such operation.
const char* operation_name(primlet_op op);

/// Validates a description.
std::unique_ptr<const operation> make_operation(const primlet_op_desc& desc);

} // namespace primlet::core
