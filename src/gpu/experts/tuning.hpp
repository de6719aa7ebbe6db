// The tuning values of experts and grouped_matmul.
#pragma once

#include <cstdint>

namespace primlet::gpu::experts_tuning {

/// A round takes the tokens whose choices one block can sort in shared memory, and whose rows fit these bytes.
constexpr int round_choices = 4096;
constexpr std::int64_t round_bytes = std::int64_t{60} << 20;

/// A block of rows has room for so many times the rows of an average matrix.
constexpr std::int64_t block_slack = 2;

/// grouped_matmul slices K as if at most so many groups had rows, since its bits may not depend on how many do.
constexpr std::int64_t busy_groups = 4;

} // namespace primlet::gpu::experts_tuning
