// benchdnn's --attr-* options.
#pragma once

#include "command/options.hpp"

namespace primlet::perf {

/// Adds the attribute options to a driver's. Of post-ops, scales and zero points, it takes the space-separated
/// `supported` ones, and a problem that sets another is skipped.
std::vector<option> with_attributes(std::vector<option> options, std::string_view supported);

/// Whether --attr-fpmath permits a lower precision.
bool relaxes_precision(const std::string& word);

} // namespace primlet::perf
