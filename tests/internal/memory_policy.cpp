#include "cpu/runtime/memory_policy.hpp"
#include "cpu/runtime/aliasing.hpp"
#include "support/support.hpp"

namespace primlet::test {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

/// Two threads with 1 MiB of L2 each and 16 MiB of L3, of which 12 MiB last between calls.
std::string policy_for(const char* tuning, const cpu::memory_use& use) {
    const cpu::machine host{{},
                            {.cores = 2, .hardware_threads = 2, .l2_bytes = mebibyte, .l3_bytes = 16 * mebibyte},
                            cpu::tuning_named(tuning, "tuning")};
    return cpu::memory_policy{host, 2, use}.describe();
}

} // namespace

TEST_CASE("data in L2 gets no help on any processor") {
    for (const char* tuning : {"intel", "zen2", "zen4", "zen5", "arm"})
        CHECK(policy_for(tuning, {.bytes = 2 * mebibyte, .is_compute_heavy = true}) ==
              "non_temporal=false prefetch=hardware");
}

TEST_CASE("data in L3 is prefetched where the hardware stops at pages, or the loads pause") {
    CHECK(policy_for("intel", {.bytes = 8 * mebibyte}) == "non_temporal=false prefetch=four_streams");
    CHECK(policy_for("zen4", {.bytes = 8 * mebibyte}) == "non_temporal=false prefetch=hardware");
    CHECK(policy_for("zen4", {.bytes = 8 * mebibyte, .is_compute_heavy = true}) ==
          "non_temporal=false prefetch=one_stream");
}

TEST_CASE("stores bypass the cache from each processor's threshold on, but never in place") {
    CHECK(policy_for("intel", {.bytes = 13 * mebibyte}) == "non_temporal=true prefetch=four_streams");
    CHECK(policy_for("zen5", {.bytes = 16 * mebibyte - 1}) == "non_temporal=false prefetch=hardware");
    CHECK(policy_for("zen5", {.bytes = 16 * mebibyte}) == "non_temporal=true prefetch=one_stream");
    CHECK(policy_for("zen5", {.bytes = 5 * mebibyte, .scatters_writes = true}) ==
          "non_temporal=true prefetch=hardware");
    CHECK(policy_for("zen5", {.bytes = 99 * mebibyte, .in_place = true}) == "non_temporal=false prefetch=one_stream");
    CHECK(policy_for("arm", {.bytes = 99 * mebibyte}) == "non_temporal=false prefetch=hardware");
}

TEST_CASE("rows alias by the largest power of two in their stride, or next to it") {
    CHECK(cpu::rows_cached(4096) == 8);
    CHECK(cpu::rows_cached(1 << 20) == 8);
    CHECK(cpu::rows_cached(3072) == 32);
    CHECK(cpu::rows_cached(-2048) == 16);
    CHECK(cpu::rows_cached(4096, mebibyte) == 256);
    CHECK(cpu::rows_cached(4096 + 4) == 8);
    CHECK(cpu::rows_cached(4096 - 8) == 8);
    for (const std::int64_t stride : {0, 4, 100, 4096 + 16, 4096 + 64})
        CHECK(cpu::rows_cached(stride) == 512);
    CHECK(!cpu::rows_alias(16, 2048));
    CHECK(cpu::rows_alias(17, 2048));
}

TEST_CASE("padded rows hold their elements and never alias") {
    for (const std::int64_t bytes : {1, 2, 4, 8})
        for (std::int64_t elements = 1; elements < 5000; elements += 31) {
            const std::int64_t pitch = cpu::odd_line_pitch(elements, bytes);
            CHECK(pitch >= elements);
            CHECK(!cpu::rows_alias(512, pitch * bytes));
        }
}

} // namespace primlet::test
