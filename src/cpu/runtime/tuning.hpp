// What differs between microarchitectures. No other file asks which processor this is.
#pragma once

#include <cstdint>

namespace primlet::cpu {

/// How a loop fetches memory that it reads once, from end to end.
enum class prefetching : std::uint8_t {
    by_hardware,
    one_stream,  ///< A fixed distance ahead.
    four_streams ///< From each of the next four pages in turn, for a prefetcher that stops at the end of a page.
};

struct tuning {
    /// For the packed weights under a few rows, when they come from beyond L2.
    prefetching weights_prefetch = prefetching::four_streams;
};

tuning detect_tuning();

} // namespace primlet::cpu
