// Loops that do nothing but multiply and add, or read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace primlet::perf {

struct limit_loops {
    double flops_per_step;
    void (*multiply_add)(std::int64_t steps);
    void (*read)(const std::byte* aligned, std::size_t bytes);
};

/// `isa` is what an engine reports.
limit_loops limit_loops_for(const std::string& isa);

} // namespace primlet::perf
