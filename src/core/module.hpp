// The private table of a loadable backend. Both sides share C++ classes, so they must come from one build.
#pragma once

#include "core/backend.hpp"

namespace primlet::core {

struct backend_module {
    const char* build_id; ///< First in every version, since nothing else may be read until it matches.
    std::shared_ptr<const engine> (*open_engine)(int device);
};

constexpr const char* backend_module_symbol = "primlet_backend_module";

} // namespace primlet::core
