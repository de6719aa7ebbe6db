// The primitives of recent plain calls, which programs mostly repeat.
#pragma once

#include "description.hpp"

namespace primlet::python {

/// The GIL must be held, and the engine must outlive the module.
std::shared_ptr<const primitive> cached_primitive(const engine& where, primlet_op op,
                                                  std::span<const primlet_operand> operands,
                                                  std::span<const primlet_option> options);

} // namespace primlet::python
