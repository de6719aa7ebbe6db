// The tuning values in the norms' plan. They are estimates for an H100, and no others were timed.
#pragma once

namespace primlet::gpu::norm_tuning {

/// Short rows share a block of this size.
constexpr int least_threads = 128;

/// The threads for a piece of a row that no block can hold.
constexpr int piece_members = 128;

/// Up to so many rows for each unit count as few. Their latency matters more than the work that it takes to cut it.
constexpr int few_rows_per_unit = 2;

/// Few rows are spread over four times their members if that makes at most so many threads, and otherwise over twice.
constexpr int most_threads_with_one_pack = 256;

} // namespace primlet::gpu::norm_tuning
