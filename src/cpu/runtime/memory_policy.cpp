#include "cpu/runtime/memory_policy.hpp"

#include "core/error.hpp"

#include <array>
#include <cmath>

namespace primlet::cpu {

memory_policy::memory_policy(const machine& host, int threads, const memory_use& use) {
    const std::int64_t lasting = host.layout.lasting_cache_bytes(threads);
    const std::int64_t l3_bytes = std::llround(static_cast<double>(lasting) * host.tuned.l3_reach);
    if (use.bytes >= l3_bytes)
        level = cache_level::memory;
    else if (use.bytes > threads * host.layout.l2_bytes)
        level = cache_level::l3;

    non_temporal = host.tuned.streams_output && !use.in_place &&
                   (use.scatters_writes ? use.bytes > lasting / 4 : level == cache_level::memory);

    // Software prefetch costs up to 40% while the data is in L2. A hardware prefetcher that crosses pages keeps up with
    // L3 as well, unless the loads pause.
    const bool stops_at_pages = host.tuned.stream_prefetch == prefetching::four_streams;
    if (level == cache_level::memory || (level == cache_level::l3 && (stops_at_pages || use.is_compute_heavy)))
        prefetch = host.tuned.stream_prefetch;
}

std::string memory_policy::describe() const {
    static constexpr std::array names{"hardware", "one_stream", "four_streams"};
    return core::text("non_temporal=", non_temporal ? "true" : "false",
                      " prefetch=", names[static_cast<int>(prefetch)]);
}

} // namespace primlet::cpu
