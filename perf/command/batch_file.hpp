// Reads one batch file or trace, in bounded memory.
#pragma once

#include "command/words.hpp"

namespace primlet::perf {

/// `request` is blamed for a file that cannot be read.
std::unique_ptr<token_source> read_batch_file(const std::string& name, const token& request, allowance& left);

} // namespace primlet::perf
