// What differs between microarchitectures. Primitives read these fields, and never ask which processor this is. A
// tuning changes speed, and no result.
#pragma once

#include <cstdint>
#include <string_view>

namespace primlet::cpu {

/// How a loop prefetches memory that it reads once, from end to end.
enum class prefetching : std::uint8_t {
    by_hardware,
    one_stream,  ///< It prefetches a fixed distance ahead.
    four_streams ///< It prefetches from each of the next four pages in turn.
};

struct tuning {
    const char* name = "intel";

    /// How memory-bound loops prefetch, if they do. Intel's hardware prefetcher stops at the end of a page, and a core
    /// reads 40% faster from four pages at once than from one. AMD's crosses pages, and does best with one stream.
    prefetching stream_prefetch = prefetching::four_streams;

    /// How GEMM prefetches the packed weights under a few rows, when they come from beyond L2.
    prefetching weights_prefetch = prefetching::four_streams;

    /// How many strided rows the hardware prefetcher follows at once.
    int prefetched_rows = 16;

    /// A call's data is taken to come from memory if it reaches this multiple of topology::lasting_cache_bytes.
    double l3_reach = 1;

    /// Whether an output that outgrows the caches is written with non-temporal stores.
    bool streams_output = true;

    /// Whether that holds even when a reorder narrows its elements, which takes a buffer and saves little traffic.
    /// AMD's prefetcher idles while the buffer is written out.
    bool streams_narrowed_output = true;

    /// Whether many stores that each straddle two cache lines can wait for their misses at once.
    bool overlaps_split_stores = false;

    /// Whether short rows from memory are reduced faster as one prefetched stream than as four.
    bool reduces_in_one_stream = false;
};

/// The row of the table that suits this processor.
tuning detect_tuning();

/// The row of this name. `source` names the setting for the error message.
tuning tuning_named(std::string_view name, const char* source);

} // namespace primlet::cpu
