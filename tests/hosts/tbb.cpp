// A host that uses oneTBB itself.
#include "hosts/process.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>

#include <atomic>
#include <sys/resource.h>
#include <thread>

namespace primlet::test {

TEST_CASE("a child forked before any call keeps off the host's oneTBB" * doctest::test_suite("fork")) {
    const engine cpu;
    CHECK(holds_in_child([&] { return stream{cpu}.threads() == cpu.query(property::threads); }));

    const std::jthread busy{[](const std::stop_token& stop) {
        while (!stop.stop_requested())
            tbb::parallel_for(0, 64, [](int /*index*/) { std::this_thread::yield(); });
    }};
    for (int child = 0; child < 100; ++child)
        REQUIRE(holds_in_child([&] {
            stream on{cpu};
            return on.threads() == 1 && squares_on(on) && squares_by(primlet_sgemm);
        }));
}

TEST_CASE("a child inherits no lock from a thread that is setting up" * doctest::test_suite("fork_beside_creation")) {
    const std::jthread busy{[](const std::stop_token& stop) {
        while (!stop.stop_requested())
            const stream on{engine{}};
    }};
    for (int child = 0; child < 100; ++child)
        REQUIRE(holds_in_child([] { return squares_by(primlet_sgemm); }));
}

TEST_CASE("a default stream reports the host's limit" * doctest::test_suite("limit")) {
    const tbb::global_control limit{tbb::global_control::max_allowed_parallelism, 1};
    stream on{engine{}};
    CHECK(on.threads() == 1);
    CHECK(squares_on(on));
    CHECK(cpus_of_each_thread().size() == 1);
}

TEST_CASE("binding the main thread after the engine is made costs no core" * doctest::test_suite("bound_later")) {
    const engine cpu;
    const int cpus = cpus_of_each_thread().front();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    tbb::parallel_for(0, 8, [](int /*index*/) {}); // oneTBB now believes in one CPU.
    stream on{cpu};
    CHECK(on.threads() == cpu.query(property::threads));
    check_workers_are_free(on, cpus);
}

TEST_CASE("narrow streams made and dropped inside tasks take no more memory" * doctest::test_suite("narrow_streams")) {
    const tbb::global_control limit{tbb::global_control::max_allowed_parallelism, 4};
    const engine cpu;
    const std::vector<float> ones(1 << 17, 1);
    const reduction total{cpu, {.src = {f32, {std::ssize(ones)}}}};
    std::atomic<int> wrong{0};
    const auto peak_after = [&](int streams) {
        tbb::task_arena{4}.execute([&] {
            tbb::parallel_for(0, streams, [&](int /*index*/) {
                stream on{cpu, {.threads = 2}};
                float sum = 0;
                total.execute(on, {.src = view(ones, {std::ssize(ones)}), .dst = view(&sum, {})});
                wrong += sum == 1 << 17 ? 0 : 1;
            });
        });
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        return usage.ru_maxrss;
    };
    const auto kilobytes = peak_after(1000);
    CHECK(peak_after(30'000) - kilobytes < 8192);
    CHECK(wrong == 0);
}

} // namespace primlet::test
