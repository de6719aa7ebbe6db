#include "cpu/reduction/plan.hpp"
#include "internal/machines.hpp"
#include "support/support.hpp"

#include <bit>
#include <cmath>

namespace primlet::test {
namespace {

/// Sums a dense f32 matrix along one axis.
cpu::reduction::reduction_plan plan_for(std::int64_t rows, std::int64_t columns, int axis, const cpu::topology& layout,
                                        int threads, const char* tuning = "intel") {
    core::reduction_problem problem{PRIMLET_REDUCE_SUM, {PRIMLET_F32}, {PRIMLET_F32}, nullptr, nullptr, {}, {}};
    problem.kept.push_back({axis == 0 ? columns : rows, {axis == 0 ? 1 : columns, 1}});
    problem.reduced.push_back({axis == 0 ? rows : columns, {axis == 0 ? columns : 1}});
    return {problem,
            cpu::reduction::reduction_plan::staging_elements,
            {{}, layout, cpu::tuning_named(tuning, "tuning")},
            threads};
}

} // namespace

TEST_CASE("a reduction's leaves follow from its shape alone, and threads take whole subtrees") {
    const cpu::topology xeon = cpu::synthetic_topology(two_socket_xeon);
    oracle::random_bits random{1};
    const auto size = [&](double most) { return 1 + static_cast<std::int64_t>(std::pow(most, random.unit())); };
    for (int trial = 0; trial < 3000; ++trial) {
        const std::int64_t rows = size(1e6);
        const std::int64_t columns = size(1e6);
        const int threads = static_cast<int>(size(200));
        INFO(rows, "x", columns, ", axis ", trial % 2, ", threads ", threads);
        const cpu::reduction::reduction_plan serial = plan_for(rows, columns, trial % 2, {}, 1);
        const cpu::reduction::reduction_plan shared = plan_for(rows, columns, trial % 2, xeon, threads);
        CHECK(std::tuple{shared.kind, shared.accumulators, shared.leaf_length} ==
              std::tuple{serial.kind, serial.accumulators, serial.leaf_length});
        CHECK(shared.accumulators * shared.tile_width <= cpu::reduction::reduction_plan::widest_tile);
        if (shared.subtrees() > 1) {
            CHECK(std::has_single_bit(static_cast<std::uint64_t>(shared.leaves_per_subtree)));
            CHECK(shared.tiles() * shared.subtrees() <=
                  cpu::reduction::reduction_plan::most_subtrees_per_thread * threads);
        }
    }
}

TEST_CASE("long, skinny and flat reductions have work for every thread") {
    const cpu::topology epyc = cpu::synthetic_topology(many_l3_epyc);
    for (const dims& shape : {dims{2, 1 << 24}, dims{1 << 22, 7}, dims{4096, 4096}, dims{128, 1 << 17}})
        for (const int axis : {0, 1}) {
            const cpu::reduction::reduction_plan plan = plan_for(shape[0], shape[1], axis, epyc, 64);
            INFO(plan.describe());
            CHECK(plan.tiles() * plan.subtrees() >= 2 * 64);
        }
}

TEST_CASE("a reduction prefetches only from beyond L2, and only where the hardware needs help") {
    const cpu::topology machine = cpu::synthetic_topology(two_socket_xeon);
    CHECK(plan_for(256, 256, 1, machine, 2).prefetch_bytes == 0);
    CHECK(plan_for(4096, 4096, 1, machine, 2).prefetch_bytes > 0);
    CHECK(plan_for(4096, 4096, 1, machine, 2, "zen4").prefetch_bytes == 0);
    CHECK(plan_for(4096, 4096, 1, machine, 2, "zen5").prefetch_bytes == 0);
    CHECK(plan_for(1 << 20, 24, 1, machine, 2, "zen5").reads_in_order);
    CHECK(!plan_for(1 << 20, 24, 1, machine, 2, "zen4").reads_in_order);
}

} // namespace primlet::test
