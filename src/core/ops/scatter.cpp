#include "core/ops/registry.hpp"

std::unique_ptr<primlet::core::operation> primlet::core::take_scatter(request&) { unsupported("TODO"); }
