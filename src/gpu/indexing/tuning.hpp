// The tuning values in the plans of gather and scatter. They are estimates for an H100, and no others were timed.
#pragma once

#include <cstdint>

namespace primlet::gpu::indexing_tuning {

/// A vector has at least so many members if it has the packs for them, so that a load covers whole sectors.
constexpr int least_members = 8;

/// Until a call has so many threads for each unit, each takes one pack, which has the least latency.
constexpr int few_threads_per_unit = 512;

/// To learn whether its slot comes again, a row's threads read the later indices if there are at most so many for each
/// thread. Otherwise a hash table is worth its two launches.
constexpr int scanned_per_thread = 32;

/// The rows that share a hash table, which then stays in L2.
constexpr std::int64_t most_hashed_rows = 1 << 19;

} // namespace primlet::gpu::indexing_tuning
