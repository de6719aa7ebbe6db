#include "cpu/matmul/plan.hpp"
#include "internal/machines.hpp"
#include "support/support.hpp"

#include <cmath>
#include <set>

namespace primlet::test {
namespace {

using cpu::gemm_plan;

// Planning reads only the sizes of a tier's tiles, so this runs on any processor.

cpu::gemm_shape shape_of(std::int64_t m, std::int64_t k, std::int64_t n, const cpu::gemm_method& method) {
    return {.method = method, .m = m, .weights = {method, k, n}};
}

cpu::gemm_shape shape_of(std::int64_t m, std::int64_t k, std::int64_t n) {
    static const cpu::gemm_method plain_f32{{}, {cpu::feature::avx2 | cpu::feature::avx512}};
    return shape_of(m, k, n, plain_f32);
}

std::vector<cpu::gemm_method> every_method() {
    std::vector<cpu::gemm_types> all_types(8); // Plain f32, for a fair share of the cases.
    const auto add = [&](primlet_type src, primlet_type weights, std::int64_t group = 0,
                         std::int64_t quantize_src = 0) {
        all_types.push_back({.src = {src},
                             .weights = {weights},
                             .src_group = std::max<std::int64_t>(quantize_src, 0),
                             .weights_group = group,
                             .quantize_src = quantize_src,
                             .weights_zero_points = weights == PRIMLET_U4,
                             .is_plain_f32 = false});
    };
    for (const primlet_type weights : {PRIMLET_F32, PRIMLET_BF16, PRIMLET_F16, PRIMLET_F8_E4M3, PRIMLET_S8, PRIMLET_S4})
        add(PRIMLET_BF16, weights);
    for (const std::int64_t group : {0, 16, 32, 1024})
        for (const primlet_type weights : {PRIMLET_S8, PRIMLET_U4}) {
            add(PRIMLET_F32, weights, group);
            add(PRIMLET_F32, weights, group, group != 0 ? group : PRIMLET_PER_ROW);
            add(PRIMLET_S8, weights, group);
        }
    const cpu::isa newest{~cpu::features{0}};
    std::vector<cpu::gemm_method> methods;
    for (const char* cap : {"baseline", "avx2", "avx2_vnni", "avx512_core", "avx512", "avx512_amx"})
        for (const cpu::gemm_types& types : all_types)
            methods.emplace_back(types, newest.limited_to(cap, "the cap"));
    return methods;
}

gemm_plan xcit_on(const cpu::topology& machine, int threads, const core::matmul_schedule& schedule = {}) {
    return cpu::plan_gemm(shape_of(12544, 3072, 768), schedule, machine, threads);
}

/// Whether the blocks tile dst exactly, within the sizes that the workspace allows for.
bool visits_each_block_once(const gemm_plan& plan) {
    std::vector<std::array<std::int64_t, 5>> blocks;
    for (std::int64_t unit = 0; unit < plan.blocks(); ++unit)
        if (const auto [first, rows, columns, matrices] = plan.block(unit); rows.size() > 0 && columns.size() > 0)
            for (std::int64_t matrix = first; matrix < first + matrices; ++matrix)
                blocks.push_back({matrix, rows.begin, rows.end, columns.begin, columns.end});
    std::ranges::sort(blocks);
    std::array<std::int64_t, 3> next{};
    for (const auto& [matrix, top, bottom, left, right] : blocks) {
        if (next != std::array{matrix, top, left} || bottom - top > plan.sizes.mc || right - left > plan.sizes.nc)
            return false;
        next = right < plan.shape.weights.n ? std::array{matrix, top, right}
               : bottom < plan.shape.m      ? std::array<std::int64_t, 3>{matrix, bottom, 0}
                                            : std::array<std::int64_t, 3>{matrix + 1, 0, 0};
    }
    return next == std::array<std::int64_t, 3>{plan.shape.batch, 0, 0};
}

} // namespace

TEST_CASE("any plan visits each block once, within the scratch bound") {
    std::vector<cpu::topology> machines;
    for (const char* description : {two_socket_xeon, many_l3_epyc, no_cache_information,
                                    "l3:1(size=65536) l2:2(size=4096) l1d:1(size=1024) core:1 pu:1",
                                    "l2:2(size=33554432) l1d:1(size=1048576) core:1 pu:1"})
        machines.push_back(cpu::synthetic_topology(description));
    oracle::random_bits random{1};
    const auto size = [&](double most) { return static_cast<std::int64_t>(std::pow(most, random.unit())); };
    const std::vector<cpu::gemm_method> methods = every_method();
    for (int round = 0; round < 60000; ++round) {
        const cpu::gemm_method& method = methods[random.below(std::ssize(methods))];
        const std::int64_t k = core::round_up(size(50000) - 1, std::max<std::int64_t>(method.types.weights_group, 1));
        cpu::gemm_shape shape = shape_of(size(5000), k, size(20000), method);
        shape.src_in_whole_lines = random.below(2) == 0;
        shape.batch = random.below(2) == 0 ? 1 : size(20);
        shape.has_series = shape.batch > 1 && round % 3 != 0;
        shape.src_dense_along_k = random.below(2) == 0;
        shape.packed = random.below(2) == 0;
        const bool transposed = random.below(2) == 0;
        shape.weights_row_stride = transposed ? 1 : shape.weights.n;
        shape.weights_column_stride = transposed ? k : 1;
        const int forced = random.below(4) == 0 ? 1 : 0;
        const core::matmul_schedule schedule{random.below(2) == 0, forced * static_cast<int>(size(9)),
                                             forced * static_cast<int>(size(9))};
        const int threads = static_cast<int>(size(130));
        if (!runs_next_case())
            continue;

        const gemm_plan plan = cpu::plan_gemm(shape, schedule, machines[round % machines.size()], threads);
        INFO(shape.batch, "x", shape.m, "x", k, "x", shape.weights.n, " ", plan.describe(), " for ",
             std::string(method.name), ":", std::string(method.instructions), " in runs of ", method.run);
        REQUIRE(plan.tasks <= threads);
        REQUIRE(visits_each_block_once(plan));
        REQUIRE(plan.scratch_per_task() + plan.shared_scratch() / plan.tasks <=
                cpu::gemm_scratch_bound(method, shape.batch * shape.m, shape.weights.n, k));
    }
}

TEST_CASE("tasks that share rows start on different blocks, unless rotation is off") {
    const cpu::topology xeon = cpu::synthetic_topology(two_socket_xeon);
    for (const bool rotate : {true, false}) {
        const gemm_plan plan = xcit_on(xeon, 40, {rotate, 10, 4});
        REQUIRE(plan.tasks == 40);
        CHECK(visits_each_block_once(plan));
        for (std::int64_t grid_row = 0; grid_row < 10; ++grid_row) {
            std::set<std::int64_t> first_rows;
            for (std::int64_t slice = 0; slice < 4; ++slice)
                first_rows.insert(plan.block((grid_row * 4 + slice) * plan.steps).rows.begin);
            CHECK(first_rows.size() == (rotate ? 4 : 1));
        }
    }
}

TEST_CASE("a large product uses every thread of each machine") {
    for (const char* description : {two_socket_xeon, many_l3_epyc, no_cache_information}) {
        const cpu::topology machine = cpu::synthetic_topology(description);
        CHECK(xcit_on(machine, machine.cores).tasks == machine.cores);
    }
}

TEST_CASE("a small product stays on one thread, and a single row is split along N") {
    const cpu::topology xeon = cpu::synthetic_topology(two_socket_xeon);
    CHECK(cpu::plan_gemm(shape_of(8, 32, 32), {}, xeon, 40).tasks == 1);
    const gemm_plan decode = cpu::plan_gemm(shape_of(1, 4096, 4096), {}, xeon, 16);
    CHECK(std::pair{decode.grid_rows, decode.grid_columns} == std::pair{1, 16});
}

TEST_CASE("tiny matrices go in series, and many of them are worth a second thread") {
    const cpu::topology xeon = cpu::synthetic_topology(two_socket_xeon);
    cpu::gemm_shape shape = shape_of(3, 3, 3);
    shape.batch = 512;
    for (const bool has_series : {false, true}) {
        shape.has_series = has_series;
        const gemm_plan plan = cpu::plan_gemm(shape, {}, xeon, 2);
        CHECK(plan.tasks == 2);
        CHECK((plan.series > 1) == has_series);
        CHECK(visits_each_block_once(plan));
    }
}

TEST_CASE("threads share K if it is long and dst is small") {
    const cpu::topology xeon = cpu::synthetic_topology(two_socket_xeon);
    for (const std::int64_t rows : {1, 64}) {
        const gemm_plan plan = cpu::plan_gemm(shape_of(rows, 32768, 64), {}, xeon, 16);
        CHECK(plan.sizes.shares_depth);
        CHECK(plan.tasks == 16);
    }
    CHECK_FALSE(cpu::plan_gemm(shape_of(4096, 32768, 64), {}, xeon, 16).sizes.shares_depth);
}

TEST_CASE("with a short K, tiles go along whole rows, and two tasks share no row") {
    cpu::gemm_shape shape = shape_of(113, 13, 320);
    shape.batch = 7;
    const gemm_plan plan = cpu::plan_gemm(shape, {}, cpu::synthetic_topology(two_socket_xeon), 2);
    CHECK(plan.sizes.along_rows);
    CHECK(plan.sizes.nc == 320);
    CHECK(std::pair{plan.grid_rows, plan.grid_columns} == std::pair{2, 1});
    CHECK_FALSE(xcit_on(cpu::synthetic_topology(two_socket_xeon), 2).sizes.along_rows);
}

TEST_CASE("blocks follow the caches, and shrink when SMT siblings share them") {
    const cpu::topology xeon = cpu::synthetic_topology(two_socket_xeon);
    const auto block_bytes = [](const gemm_plan& plan) { return plan.sizes.mc * plan.sizes.kc * 4; };
    const std::int64_t alone = block_bytes(xcit_on(xeon, 40));
    CHECK(alone <= xeon.l2_bytes / 2);
    CHECK(block_bytes(xcit_on(xeon, 80)) < alone * 2 / 3);
    CHECK(block_bytes(xcit_on(cpu::synthetic_topology(many_l3_epyc), 40)) < alone * 2 / 3);
}

TEST_CASE("tasks share rows of src more freely under one L3 than across many") {
    const cpu::topology epyc = cpu::synthetic_topology(many_l3_epyc);
    cpu::topology one_l3 = epyc;
    one_l3.l3_bytes *= one_l3.l3_groups;
    one_l3.l3_groups = 1;
    CHECK(xcit_on(epyc, 64).grid_columns < xcit_on(one_l3, 64).grid_columns);
}

} // namespace primlet::test
