// Estimates of time, in nanoseconds on one core, by which a plan chooses its threads and their grid. Only their ratios
// matter much.
#pragma once

#include "cpu/gemm/partition.hpp"

namespace primlet::cpu::gemm {

/// A unit of work that is shorter than this costs too much to hand out.
constexpr double least_unit_ns = 4000;

/// For the arithmetic alone.
double compute_ns(const job& work, std::int64_t rows, std::int64_t columns);

/// For the arithmetic or for reading the weights, whichever takes longer.
double block_ns(const job& work, std::int64_t rows, std::int64_t columns);

double serial_ns(const job& work, const block_costs& costs);

/// For the largest cell of such a grid.
double cell_ns(const job& work, const block_costs& costs, int grid_rows, int grid_columns);

/// For adding up the sums of split-K.
double reduction_ns(const job& work, std::int64_t chunks);

} // namespace primlet::cpu::gemm
