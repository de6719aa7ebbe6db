#pragma once

#include "core/operation.hpp"

#include <primlet/names.hpp>

namespace primlet::core {

/// The name that leads an operation's error messages, or null if there is no such operation.
const char* operation_name(primlet_op op);

/// Validates a description.
std::unique_ptr<const operation> make_operation(const primlet_op_desc& desc);

// Each operation defines its function, such as take_rope, in the file of its family.
#define PRIMLET_DECLARE(constant, name, family) std::unique_ptr<operation> take_##name(request& wanted);
PRIMLET_FOR_EACH_OP(PRIMLET_DECLARE)
#undef PRIMLET_DECLARE

} // namespace primlet::core
