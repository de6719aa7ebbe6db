#pragma once

#include "cpu/attention/toolkit.hpp"
#include "cpu/runtime/executor.hpp"

namespace primlet::cpu::attention {

/// Writes the results of the rows that hold no sequence's query: zeros, and a log-sum-exp of -inf.
void clear_padding(const core::attention_problem& problem, const toolkit& tools, executor& workers);

} // namespace primlet::cpu::attention
