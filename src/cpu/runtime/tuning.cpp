#include "cpu/runtime/tuning.hpp"

#include "cpu/runtime/isa.hpp"
#include "cpu/runtime/named_rows.hpp"

#include <array>

namespace primlet::cpu {
namespace {

using enum prefetching;

/// The order is that of `microarchitecture`. tests/tunings.cmake finds the rows by their names.
constexpr std::array<tuning, 5> tunings{{
    // Intel's row has the defaults, and also serves any processor that has no row of its own.
    {.name = "intel"},

    // Zen 1 and 2. On a Zen, ordinary stores are faster for as long as the data fits in L3 at all.
    {.name = "zen2",
     .stream_prefetch = one_stream,
     .weights_prefetch = one_stream,
     .l3_reach = 4.0 / 3,
     .streams_narrowed_output = false},

    // Zen 3 and 4. Software prefetch ahead of several streams of weights costs a Zen 4 a quarter of its speed.
    {.name = "zen4",
     .stream_prefetch = one_stream,
     .weights_prefetch = by_hardware,
     .l3_reach = 4.0 / 3,
     .streams_narrowed_output = false},

    // Zen 5 and later. Following 64 rows gains GEMM up to two thirds under plain f32 weights. One stream reduces rows
    // of under 64 floats up to twice as fast as four.
    {.name = "zen5",
     .stream_prefetch = one_stream,
     .weights_prefetch = one_stream,
     .prefetched_rows = 64,
     .l3_reach = 4.0 / 3,
     .streams_narrowed_output = false,
     .overlaps_split_stores = true,
     .reduces_in_one_stream = true},

    // Any Arm core. This row has not been timed, so it leaves streams of loads and of stores to the hardware.
    {.name = "arm",
     .stream_prefetch = by_hardware,
     .weights_prefetch = by_hardware,
     .streams_output = false,
     .overlaps_split_stores = true},
}};

} // namespace

tuning detect_tuning() { return tunings.at(static_cast<std::size_t>(detect_microarchitecture())); }

tuning tuning_named(std::string_view name, const char* source) { return row_named(tunings, name, source, name); }

} // namespace primlet::cpu
