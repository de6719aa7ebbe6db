#include "core/backend.hpp"
#include "cpu/gemm/redo.hpp"
#include "internal/machines.hpp"
#include "support/support.hpp"

#include <cmath>
#include <set>

namespace primlet::test {
namespace {

namespace gemm = cpu::gemm;

// Planning reads only the tables of kernels, so this runs on any processor.
const cpu::isa newest{cpu::feature::PRIMLET_ARCHITECTURE};
const gemm::method& in_f32() {
    static const gemm::method how{{}, newest};
    return how;
}

cpu::machine machine_of(const char* description) { return {newest, cpu::synthetic_topology(description), {}}; }

/// Dense rows of src, and packed weights. No tensor has data.
core::matmul_problem problem_of(std::int64_t m, std::int64_t k, std::int64_t n, std::int64_t batch = 1) {
    core::matmul_problem problem{};
    problem.m = m, problem.k = k, problem.n = n, problem.batch_count = batch;
    problem.src = {nullptr, k, 1, {}, {PRIMLET_F32}};
    problem.dst = {nullptr, n, 1, {}, {PRIMLET_F32}};
    problem.packed.is_packed = true;
    return problem;
}

core::matmul_problem with_plain_weights(core::matmul_problem problem, bool transposed = false) {
    problem.packed.is_packed = false;
    problem.weights.row_stride = transposed ? 1 : problem.n;
    problem.weights.column_stride = transposed ? problem.k : 1;
    return problem;
}

/// A plan, with all that it refers to.
struct planned {
    planned(const core::matmul_problem& given, const cpu::machine& processor, int threads,
            const core::matmul_schedule& schedule = {}, const gemm::method& how = in_f32())
        : problem(given), host(processor), plan(how, host, problem, src, schedule, threads) {}
    planned(const planned&) = delete;

    [[nodiscard]] gemm::block_range block(std::int64_t index) const { return parts.block(plan.work, index); }
    [[nodiscard]] std::string strategy() const { return plan.chosen.name; }

    core::matmul_problem problem;
    cpu::machine host;
    gemm::strided_rows src{problem.src, problem.batch, problem.k};
    gemm::plan plan;
    const gemm::partition& parts = plan.sizes.parts;
    const gemm::thread_grid& grid = parts.grid;
};

const core::matmul_problem& xcit() {
    static const core::matmul_problem problem = problem_of(12544, 3072, 768);
    return problem;
}

std::vector<gemm::method> every_method() {
    std::vector<gemm::operand_types> all_types(8); // Plain f32, for a fair share of the cases.
    const auto add = [&](primlet_type src, primlet_type weights, std::int64_t group = 0,
                         std::int64_t quantize_src = 0) {
        all_types.push_back({.src = {src},
                             .weights = {weights},
                             .src_group = std::max<std::int64_t>(quantize_src, 0),
                             .weights_group = group,
                             .quantize_src = quantize_src,
                             .weights_zero_points = weights == PRIMLET_U4,
                             .all_f32 = false});
    };
    add(PRIMLET_BF16, PRIMLET_F32);
    add(PRIMLET_F32, PRIMLET_BF16);
    for (const primlet_type weights : {PRIMLET_BF16, PRIMLET_F16, PRIMLET_F8_E4M3, PRIMLET_S8, PRIMLET_S4})
        for (const std::int64_t group : {0, 7, 32})
            add(PRIMLET_BF16, weights, group);
    for (const std::int64_t group : {0, 16, 32, 1024})
        for (const primlet_type weights : {PRIMLET_S8, PRIMLET_U4}) {
            add(PRIMLET_F32, weights, group);
            add(PRIMLET_F32, weights, group, group != 0 ? group : PRIMLET_PER_ROW);
            add(PRIMLET_S8, weights, group);
            add(PRIMLET_U8, weights, group);
        }
    for (const primlet_type blocks : {PRIMLET_Q8_0, PRIMLET_Q4_K, PRIMLET_Q5_K, PRIMLET_Q6_K, PRIMLET_IQ4_NL})
        for (const std::int64_t quantize_src : {0, 32}) {
            const cpu::blocks::format& facts = cpu::blocks::format_of(blocks);
            add(PRIMLET_F32, blocks == PRIMLET_Q4_K ? PRIMLET_S4 : PRIMLET_S8, facts.group, quantize_src);
            all_types.back().blocks = {blocks};
            all_types.back().weights_offsets = facts.has_mins;
        }
    add(PRIMLET_F32, PRIMLET_S8, 32);
    all_types.back().weights_offsets = true;
    std::set<cpu::features> sets;
    for (const char* cap :
         {"baseline", "avx2", "avx2_vnni", "avx512_core", "avx512", "avx512_amx", "neon_dotprod", "neon_i8mm"})
        sets.insert(newest.limited_to(cap, "the cap").present);
    std::vector<gemm::method> methods;
    for (const cpu::features set : sets)
        for (const gemm::operand_types& types : all_types)
            methods.emplace_back(types, cpu::isa{set});
    for (const cpu::features set : sets)
        for (gemm::operand_types types : all_types)
            for (const primlet_math math : {PRIMLET_MATH_RELAXED, PRIMLET_MATH_TF32, PRIMLET_MATH_BF16}) {
                types.math = math;
                if (const auto split = gemm::method::splitting(types, cpu::isa{set}))
                    methods.push_back(*split);
            }
    return methods;
}

/// Whether the blocks tile dst exactly, within the sizes that the workspace allows for.
bool visits_each_block_once(const planned& own) {
    std::vector<std::array<std::int64_t, 5>> blocks;
    for (std::int64_t index = 0; index < own.parts.blocks(); ++index)
        if (const auto [matrices, rows, columns] = own.block(index); rows.size() > 0 && columns.size() > 0)
            for (std::int64_t matrix = matrices.begin; matrix < matrices.end; ++matrix)
                blocks.push_back({matrix, rows.begin, rows.end, columns.begin, columns.end});
    std::ranges::sort(blocks);
    std::array<std::int64_t, 3> next{};
    for (const auto& [matrix, top, bottom, left, right] : blocks) {
        if (next != std::array{matrix, top, left} || bottom - top > own.parts.rows.mc ||
            right - left > own.parts.columns.nc)
            return false;
        next = right < own.problem.n    ? std::array{matrix, top, right}
               : bottom < own.problem.m ? std::array<std::int64_t, 3>{matrix, bottom, 0}
                                        : std::array<std::int64_t, 3>{matrix + 1, 0, 0};
    }
    return next == std::array<std::int64_t, 3>{own.problem.batch_count, 0, 0};
}

} // namespace

TEST_CASE("the kernels for one pair of types agree on src and on the packed format, whatever M is") {
    for (const gemm::method& how : every_method()) {
        REQUIRE_FALSE(how.candidates().empty());
        for (const std::int64_t n : {1, 2, 5, 64})
            for (const std::int64_t k : {0, 16, 33, 4096})
                for (const std::int64_t m : {2, 3, 32, 33, 1000}) {
                    const gemm::kernel& first = how.kernel_for(1, k, n);
                    const gemm::kernel& other = how.kernel_for(m, k, n);
                    INFO(std::string(how.instructions), " ", std::string(first.format->name), " m=", m);
                    REQUIRE(other.src == how.src);
                    REQUIRE(other.nr % how.lanes == 0);
                    REQUIRE(other.format == first.format);
                    REQUIRE(other.panel_width == first.panel_width);
                    REQUIRE(other.groups.most == first.groups.most);
                }
    }
}

TEST_CASE("any plan visits each block once, within the scratch bound") {
    std::vector<cpu::machine> machines;
    for (const char* description : {two_socket_xeon, many_l3_epyc, no_cache_information,
                                    "l3:1(size=65536) l2:2(size=4096) l1d:1(size=1024) core:1 pu:1",
                                    "l2:2(size=33554432) l1d:1(size=1048576) core:1 pu:1"})
        machines.push_back(machine_of(description));
    oracle::random_bits random{1};
    const auto size = [&](double most) { return static_cast<std::int64_t>(std::pow(most, random.unit())); };
    const std::vector<gemm::method> methods = every_method();
    for (int round = 0; round < 60000; ++round) {
        const gemm::method& how = methods[random.below(std::ssize(methods))];
        const std::int64_t least_side = how.splits() ? gemm::least_split_side : 0;
        const std::int64_t k_multiple = how.splits() && round % 2 == 0 ? gemm::step_depth : 1;
        const std::int64_t k = core::round_up(
            least_side + size(50000) - 1,
            std::max<std::int64_t>({how.types.weights_group, how.types.blocks.block_elements(), k_multiple}));
        const std::int64_t m = size(5000);
        const std::int64_t n = least_side + size(20000);
        core::matmul_problem problem = problem_of(m, k, n, random.below(2) == 0 ? 1 : size(20));
        problem.src.type = how.types.src;
        problem.src.row_stride = random.below(2) == 0 ? core::round_up(k, 64) : k + 1;
        problem.src.column_stride = 1 + random.below(2);
        if (random.below(2) == 0)
            problem = with_plain_weights(problem, random.below(2) == 0);
        const int forced = random.below(4) == 0 ? 1 : 0;
        const core::matmul_schedule schedule{random.below(2) == 0, forced * static_cast<int>(size(9)),
                                             forced * static_cast<int>(size(9))};
        const int threads = static_cast<int>(size(130));
        cpu::machine host = machines[round % machines.size()];
        host.tuned.prefetched_rows = 16 << round % 3;
        const std::array more{size(8) - 1, size(100) - 1, size(300) - 1}; // A bound holds for all smaller shapes.
        if (!runs_next_case())
            continue;

        const planned own{problem, host, threads, schedule, how};
        INFO(problem.batch_count, "x", m, "x", k, "x", n, " ", own.plan.describe(), " on ",
             std::string(how.instructions), " in groups of ", how.group);
        REQUIRE(own.grid.tasks <= threads);
        REQUIRE(visits_each_block_once(own));
        if (how.splits()) {
            const gemm::method whole{how.types, newest};
            REQUIRE(gemm::plan_for_redo({whole, own.host, own.problem, own.src, {}, 1}).places.task_bytes <=
                    gemm::redo_bytes);
        }
        REQUIRE(own.plan.scratch_bytes() <= own.grid.tasks * gemm::scratch_bound(how, {problem.batch_count * m, n, k}));
        REQUIRE(own.plan.scratch_bytes() <=
                own.grid.tasks *
                    gemm::scratch_bound(how, {problem.batch_count * m + more[0], n + more[1], k + more[2]}));
    }
}

TEST_CASE("one dense strip in f32 is never copied, and stays within its smaller bound") {
    oracle::random_bits random{2};
    const cpu::machine host = machine_of(no_cache_information);
    const std::int64_t lanes = in_f32().lanes;
    for (int round = 0; round < 2000; ++round) {
        const auto m = static_cast<std::int64_t>(std::pow(16384, random.unit()));
        const auto k = static_cast<std::int64_t>(std::pow(16384, random.unit()));
        const std::int64_t n = lanes * (1 + random.below(in_f32().candidates().back()->nr / lanes));
        const planned own{with_plain_weights(problem_of(m, k, n)), host, 1};
        INFO(m, "x", k, "x", n, " ", own.plan.describe());
        REQUIRE(own.plan.scratch_bytes() <= gemm::scratch_bound(in_f32(), {m, n, k, true}));
    }
}

TEST_CASE("each kind of product gets its strategy") {
    const auto strategy_for = [](const core::matmul_problem& problem, const gemm::method& how = in_f32()) {
        return planned{problem, machine_of(two_socket_xeon), 2, {}, how}.strategy();
    };
    CHECK(strategy_for(xcit()) == "blocked");
    CHECK(strategy_for(problem_of(1, 4096, 4096)) == "few_rows");
    CHECK(strategy_for(with_plain_weights(problem_of(1, 4096, 4096))) == "streamed");
    CHECK(strategy_for(problem_of(512, 16, 4096)) == "small_k");
    CHECK(strategy_for(problem_of(2048, 256, 1)) == "dots");
    CHECK(strategy_for(problem_of(4, 4, 4, 1536)) == "tiny_batch");
    if (newest.has(cpu::feature::avx512_amx)) {
        const gemm::method bf16{{.src = {PRIMLET_BF16}, .weights = {PRIMLET_BF16}, .all_f32 = false}, newest};
        CHECK(strategy_for(xcit(), bf16) == "matrix_unit");
        CHECK(strategy_for(problem_of(512, 16, 4096), bf16) == "matrix_small_k");
        const gemm::method tf32 = gemm::method::splitting({.math = PRIMLET_MATH_TF32}, newest).value_or(in_f32());
        CHECK(strategy_for(xcit(), tf32) == "matrix_terms");
        CHECK(strategy_for(problem_of(1, 576, 960), tf32) == "matrix_few_rows");
        for (const bool transposed : {false, true})
            CHECK(strategy_for(with_plain_weights(problem_of(16, 576, 960), transposed), tf32) == "matrix_few_rows");
    }
}

TEST_CASE("vector units split only where their bf16 is fast") {
    const cpu::isa fast = newest.limited_to("avx512", "the cap");
    const cpu::isa slow{fast.present & ~cpu::feature::avx512_fast_bf16};
    CHECK(gemm::method::splitting({.math = PRIMLET_MATH_BF16}, fast).has_value() == fast.has(cpu::feature::avx512));
    CHECK_FALSE(gemm::method::splitting({.math = PRIMLET_MATH_BF16}, slow).has_value());
}

TEST_CASE("tasks that share rows start on different blocks, unless rotation is off") {
    for (const bool rotate : {true, false}) {
        const planned own{xcit(), machine_of(two_socket_xeon), 40, {rotate, 10, 4}};
        REQUIRE(own.grid.tasks == 40);
        CHECK(visits_each_block_once(own));
        for (std::int64_t grid_row = 0; grid_row < 10; ++grid_row) {
            std::set<std::int64_t> first_rows;
            for (std::int64_t column = 0; column < 4; ++column)
                first_rows.insert(own.block((grid_row * 4 + column) * own.parts.blocks_in_cell()).rows.begin);
            CHECK(first_rows.size() == (rotate ? 4 : 1));
        }
    }
}

TEST_CASE("a large product uses every thread of each machine") {
    for (const char* description : {two_socket_xeon, many_l3_epyc, no_cache_information}) {
        const cpu::machine host = machine_of(description);
        CHECK(planned{xcit(), host, host.layout.cores}.grid.tasks == host.layout.cores);
    }
}

TEST_CASE("a small product stays on one thread, and a single row is split along N") {
    const cpu::machine xeon = machine_of(two_socket_xeon);
    CHECK(planned{problem_of(8, 32, 32), xeon, 40}.grid.tasks == 1);
    const planned decode{problem_of(1, 4096, 4096), xeon, 16};
    CHECK(std::pair{decode.grid.rows, decode.grid.columns} == std::pair{1, 16});
}

TEST_CASE("a block spans several tiny matrices, and many of them are worth a second thread") {
    const planned own{problem_of(3, 3, 3, 512), machine_of(two_socket_xeon), 2};
    CHECK(own.grid.tasks == 2);
    CHECK(own.block(0).matrices.size() > 1);
    CHECK(visits_each_block_once(own));
}

TEST_CASE("threads share K if it is long and dst is small") {
    const cpu::machine xeon = machine_of(two_socket_xeon);
    for (const std::int64_t rows : {1, 64}) {
        const planned own{problem_of(rows, 32768, 64), xeon, 16};
        CHECK(own.grid.chunks > 1);
        CHECK(own.grid.tasks == 16);
    }
    CHECK(planned{problem_of(4096, 32768, 64), xeon, 16}.grid.chunks == 1);
}

TEST_CASE("with a short K, blocks span whole rows, and two tasks share no row") {
    const planned own{problem_of(113, 13, 320, 7), machine_of(two_socket_xeon), 2};
    CHECK(own.parts.columns.nc == 320);
    CHECK(std::pair{own.grid.rows, own.grid.columns} == std::pair{2, 1});
}

TEST_CASE("blocks follow the caches, and shrink when SMT siblings share them") {
    const auto block_bytes = [](const char* description, int threads) {
        const planned own{xcit(), machine_of(description), threads};
        return own.parts.rows.mc * own.plan.sizes.kc * 4;
    };
    const std::int64_t alone = block_bytes(two_socket_xeon, 40);
    CHECK(alone <= machine_of(two_socket_xeon).layout.l2_bytes / 2);
    CHECK(block_bytes(two_socket_xeon, 80) < alone * 2 / 3);
    CHECK(block_bytes(many_l3_epyc, 40) < alone * 2 / 3);
}

TEST_CASE("tasks share rows of src more freely under one L3 than across many") {
    const cpu::machine epyc = machine_of(many_l3_epyc);
    cpu::machine one_l3 = epyc;
    one_l3.layout.l3_bytes *= one_l3.layout.l3_groups;
    one_l3.layout.l3_groups = 1;
    // Grids come in coarse steps, and the width of a tile decides at which height the step falls.
    int wider_grids = 0;
    for (const std::int64_t m : {3136, 12544}) {
        const auto columns_on = [=](const cpu::machine& host) {
            return planned{problem_of(m, 3072, 768), host, 64}.grid.columns;
        };
        CHECK(columns_on(epyc) <= columns_on(one_l3));
        wider_grids += columns_on(epyc) < columns_on(one_l3) ? 1 : 0;
    }
    CHECK(wider_grids > 0);
}

} // namespace primlet::test
