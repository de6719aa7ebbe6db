// Loops that do nothing but multiply and add, read, or copy.
#pragma once

#include <primlet/tensor.hpp>

#include <cstddef>
#include <cstdint>
#include <string>

namespace primlet::perf {

struct limit_loops {
    double flops_per_step;
    void (*multiply_add)(std::int64_t steps);
    void (*read)(const std::byte* aligned, std::size_t bytes);
};

/// Touches each cache line, in four streams that are prefetched.
void read_ahead(const std::byte* aligned, std::size_t bytes);

/// Copies whole cache lines, in the same way, with stores that go past the cache.
void copy_past_cache(std::byte* aligned_to, const std::byte* aligned_from, std::size_t bytes);

/// `isa` is what an engine reports, and `multiplies` is f32, bf16 or s8.
limit_loops limit_loops_for(const std::string& isa, data_type multiplies);

} // namespace primlet::perf
