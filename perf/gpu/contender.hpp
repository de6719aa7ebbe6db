// Contenders on a GPU. They work on copies of the tensors there, and are timed as replays of a graph.
#pragma once

#include "drivers/driver.hpp"

namespace primlet::perf {

inline bool is_gpu(const engine& where) { return where.name() != "cpu"; }

/// Calls take turns on this many copies of the tensors, so that L2 cannot serve them.
std::size_t gpu_set_count(const std::vector<operand>& operands);

/// The binder gets tensors whose elements only the GPU can reach, and its calls must go to `on`.
std::unique_ptr<contender> make_gpu_contender(stream& on, std::vector<operand> operands, std::string implementation,
                                              call_binder binder);

/// The faster of the driver's copy and a plain kernel's, for as many bytes read plus written.
std::unique_ptr<contender> make_gpu_limit(stream& on, const workload& cost);

} // namespace primlet::perf
