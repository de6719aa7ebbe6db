#include "hardening/every_primitive.hpp"

#include <atomic>
#include <barrier>
#include <chrono>
#include <fstream>
#include <thread>
#include <unistd.h>

namespace primlet::test {
namespace {

std::int64_t resident_bytes() {
    std::int64_t pages = 0;
    std::ifstream{"/proc/self/statm"} >> pages >> pages;
    return pages * sysconf(_SC_PAGESIZE);
}

/// Returns how much resident memory grew over `duration`. A first phase lets each stream grow and touch its scratch.
std::int64_t share_between_threads(std::chrono::seconds duration, int shapes) {
    constexpr int threads = 8;
    const every_primitive::inputs given;
    stream serial{tested_engine(), {.threads = 1}};
    const every_primitive shared{serial, given};
    const auto rows_of = [&](std::size_t shape) { return 1 + shape * (every_primitive::most_rows - 1) / (shapes - 1); };
    std::vector<std::size_t> expected(shapes);
    every_primitive::outputs reference;
    for (int shape = 0; shape < shapes; ++shape)
        expected[shape] = shared.execute(serial, rows_of(shape), reference);

    std::atomic<int> calls{0};
    std::atomic<int> mismatches{0};
    std::vector<std::int64_t> resident;
    resident.reserve(2);
    std::barrier measure{threads, [&]() noexcept { resident.push_back(resident_bytes()); }};
    const auto work = [&](int index) {
        stream on{tested_engine(), {.threads = 1 + index % 4}};
        every_primitive::outputs results;
        oracle::random_bits random{static_cast<std::uint64_t>(index)};
        for (const std::chrono::seconds phase : {duration / 4, duration}) {
            const auto end = std::chrono::steady_clock::now() + phase;
            do {
                const std::size_t shape = random.below(shapes);
                mismatches += shared.execute(on, rows_of(shape), results) != expected[shape] ? 1 : 0;
                ++calls;
            } while (std::chrono::steady_clock::now() < end);
            measure.arrive_and_wait();
        }
    };
    {
        std::array<std::jthread, threads> all;
        for (int index = 0; index < threads; ++index)
            all[index] = std::jthread{work, index};
    }
    CHECK(calls >= threads);
    CHECK(mismatches == 0);
    MESSAGE(calls.load(), " rounds; resident memory grew by ", resident[1] - resident[0], " bytes");
    return resident[1] - resident[0];
}

} // namespace

TEST_CASE("eight threads share primitives over changing shapes" * doctest::test_suite("sharing")) {
    share_between_threads(std::chrono::seconds{2}, 10);
}

TEST_CASE("they do so for a minute, in flat memory" * doctest::test_suite("soak")) {
    CHECK(share_between_threads(std::chrono::seconds{60}, every_primitive::most_rows) < 2 << 20);
}

} // namespace primlet::test
