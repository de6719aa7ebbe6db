#include "cpu/runtime/topology.hpp"
#include "cpu/runtime/cpu_quota.hpp"
#include "internal/machines.hpp"
#include "support/support.hpp"

namespace primlet::test {

TEST_CASE("hwloc gives cores, SMT, caches, L3 groups and NUMA nodes") {
    const cpu::topology xeon = cpu::synthetic_topology(two_socket_xeon);
    CHECK(std::vector{xeon.cores, xeon.hardware_threads, xeon.l3_groups, xeon.numa_nodes} == std::vector{40, 80, 2, 2});
    CHECK(std::vector{xeon.l1_bytes, xeon.l2_bytes, xeon.l3_bytes} ==
          std::vector<std::int64_t>{32768, 1048576, 28835840});
    CHECK(xeon.threads_per_core(40) == 1);
    CHECK(xeon.threads_per_core(41) == 2);

    const cpu::topology epyc = cpu::synthetic_topology(many_l3_epyc);
    CHECK(std::vector{epyc.cores, epyc.hardware_threads, epyc.l3_groups, epyc.numa_nodes} ==
          std::vector{64, 64, 16, 1});
}

TEST_CASE("a shared L2 is divided between its cores") {
    CHECK(cpu::synthetic_topology("l2:2(size=2097152) core:4 pu:1").l2_bytes == 524288);
}

TEST_CASE("missing cache sizes fall back to defaults") {
    const cpu::topology bare = cpu::synthetic_topology(no_cache_information);
    const cpu::topology defaults;
    CHECK(bare.cores == 8);
    CHECK(std::vector{bare.l1_bytes, bare.l2_bytes, bare.l3_bytes} ==
          std::vector{defaults.l1_bytes, defaults.l2_bytes, defaults.l3_bytes});
}

TEST_CASE("a cpuset of 16 on 64 gives 16 threads and their caches") {
    const cpu::topology part = cpu::synthetic_topology(many_l3_epyc, "0-15");
    CHECK(part.hardware_threads == 16);
    CHECK(part.l3_groups == 4);
}

TEST_CASE("the tightest cgroup quota counts") {
    const temporary_folder root;
    CHECK(!cpu::cpu_quota(root.path()));

    SUBCASE("version 2") {
        root.write("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
        root.write("proc/self/cgroup", "0::/pods/one\n");
        root.write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
        CHECK(!cpu::cpu_quota(root.path()));
        root.write("sys/fs/cgroup/pods/cpu.max", "200000 100000\n");
        CHECK(cpu::cpu_quota(root.path()) == 2);
        root.write("sys/fs/cgroup/pods/one/cpu.max", "50000 100000\n");
        CHECK(cpu::cpu_quota(root.path()) == 1);
    }
    SUBCASE("version 1, in a container that sees only its own subtree") {
        root.write("proc/self/mountinfo",
                   "31 24 0:27 /docker/a /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
                   "32 24 0:28 /docker/a /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
        root.write("proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n");
        root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
        root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
        CHECK(!cpu::cpu_quota(root.path()));
        root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "250000\n");
        CHECK(cpu::cpu_quota(root.path()) == 3);
    }
}

} // namespace primlet::test
