// A host that uses OpenMP.
#include "hosts/process.hpp"

#include <primlet/openmp.hpp>

namespace primlet::test {

TEST_SUITE_BEGIN("executor");

TEST_CASE("the manual's stream runs on the host's team, and starts no other thread") {
    omp_set_num_threads(3);
    const engine cpu;
#include "api_2.inc"
    CHECK(on.threads() == std::min<std::int64_t>(3, cpu.query(property::threads)));
    stream wide = openmp_stream(cpu, 3);
    CHECK(squares_on(on));
    CHECK(squares_on(wide));
    CHECK(cpus_of_each_thread().size() == 3);
}

TEST_CASE("calls work inside a parallel region, and in a forked child") {
    const engine cpu;
    int right = 0;
#pragma omp parallel num_threads(2) reduction(+ : right)
    {
        stream own = openmp_stream(cpu);
        stream wide = openmp_stream(cpu, 2);
        right += own.threads() == 1 && squares_on(own) && squares_on(wide) ? 1 : 0;
    }
    CHECK(right == 2);
    stream inherited = openmp_stream(cpu, 2);
    CHECK(holds_in_child([&] { return squares_on(inherited) && openmp_stream(cpu).threads() == 1; }));
}

TEST_SUITE_END();

TEST_CASE("OMP_PROC_BIND leaves a default stream every CPU" * doctest::test_suite("bound")) {
    const int cpus = omp_get_num_procs();
    REQUIRE(omp_get_num_places() > 0);
    const engine cpu;
    CHECK(cpu.query(property::cores) * cpu.query(property::smt) >= cpus);
    stream on{cpu};
    CHECK(on.threads() == cpu.query(property::threads));
    check_workers_are_free(on, cpus);
}

} // namespace primlet::test
