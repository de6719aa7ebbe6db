#pragma once

#include "cpu/runtime/isa.hpp"
#include "cpu/runtime/topology.hpp"
#include "cpu/runtime/tuning.hpp"

namespace primlet::cpu {

/// All that a primitive knows of the processor. A plan is a pure function of this and the problem.
struct machine {
    isa instructions;
    topology layout;
    tuning tuned;
};

} // namespace primlet::cpu
