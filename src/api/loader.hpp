#pragma once

#include "core/module.hpp"

namespace primlet::api {

/// Loads libprimlet-<backend>.so from this library's own folder, for the life of the process.
const core::backend_module& load_backend(std::string_view backend);

} // namespace primlet::api
