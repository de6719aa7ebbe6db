#pragma once

#include "command/traced_call.hpp"

namespace primlet::perf {

/// The options and the problem that repeat a traced attention. They leave out tokens and pages of no sequence.
std::string replay_attention(const traced_call& call);

} // namespace primlet::perf
