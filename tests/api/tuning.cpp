// The variables that change how an engine is tuned. tests/tunings.cmake runs the kernels' suites under them.
#include "support/support.hpp"

namespace primlet::test {
namespace {

/// Runs primitives whose plans follow the tuning or the caches, on rows that start anywhere in a cache line.
std::vector<host_tensor> results_on(const engine& cpu) {
    stream on{cpu};
    const dims shape{700, 531};
    const host_tensor src = uniform({f32, shape}, 1);
    std::vector<host_tensor> results;
    const auto output = [&](const layout& arrangement) { return results.emplace_back(poisoned(arrangement)).view(); };
    const mutable_view probabilities = output({f32, shape});
    run<softmax>(on, {.src = src.desc()}, {.src = src.view(), .dst = probabilities});
    const mutable_view normalised = output({f32, shape});
    run<layer_norm>(on, {.src = src.desc(), .dst = normalised.desc()}, {.src = src.view(), .dst = normalised});
    const mutable_view scaled = output({f32, shape});
    run<rms_norm>(on, {.src = src.desc(), .dst = scaled.desc()}, {.src = src.view(), .dst = scaled});
    const mutable_view transposed = output({f32, shape, {1, shape[0]}});
    run<reorder>(on, {.src = src.desc(), .dst = transposed.desc()}, {.src = src.view(), .dst = transposed});
    const mutable_view activated = output({f32, shape});
    run<eltwise>(on, {.src = src.desc(), .function = gelu_erf()}, {.src = src.view(), .dst = activated});

    const host_tensor short_rows = uniform({f32, {20000, 24}}, 2);
    run<reduction>(on, {.src = short_rows.desc(), .axes = {1}},
                   {.src = short_rows.view(), .dst = output({f32, {20000}})});
    const host_tensor long_rows = uniform({f32, {3, 70001}}, 3);
    run<layer_norm>(on, {.src = long_rows.desc()}, {.src = long_rows.view(), .dst = output({f32, {3, 70001}})});
    const host_tensor weights = uniform({f32, {1100, 300}}, 4);
    for (const std::int64_t rows : {3, 10}) {
        const host_tensor few = uniform({f32, {rows, 1100}}, 5);
        run<matmul>(on, {.src = few.desc(), .weights = weights.desc()},
                    {.src = few.view(), .weights = weights.view(), .dst = output({f32, {rows, 300}})});
    }
    const host_tensor heads = uniform({f32, {1, 2, 300, 160}}, 6);
    run<attention>(
        on, {.query = heads.desc(), .key = heads.desc(), .value = heads.desc()},
        {.query = heads.view(), .key = heads.view(), .value = heads.view(), .dst = output({f32, {1, 2, 300, 160}})});
    return results;
}

} // namespace

TEST_SUITE_BEGIN("api");

TEST_CASE("the environment caps the caches") {
    const scoped_variable l2{"PRIMLET_MAX_L2_BYTES", "32768"};
    const scoped_variable l3{"PRIMLET_MAX_L3_BYTES", "65536"};
    const engine capped;
    CHECK(capped.query(property::l2_bytes) == 32768);
    CHECK(capped.query(property::l3_bytes) == 65536);
    for (const char* name : {"PRIMLET_MAX_L2_BYTES", "PRIMLET_MAX_L3_BYTES"})
        for (const char* bad : {"32767", "64K", "-1", "99999999999999999999"}) {
            const scoped_variable typo{name, bad};
            check_refused([] { const engine refused; }, {name, bad, "32768 or more"});
        }
}

TEST_CASE("an unknown tuning is refused with the names of all") {
    const scoped_variable typo{"PRIMLET_TUNING", "zen"};
    check_refused([] { const engine refused; }, {"PRIMLET_TUNING is 'zen'", "intel, zen2, zen4, zen5 or arm"});
}

TEST_CASE("neither the tuning nor the size of the caches changes a bit") {
    const std::vector<host_tensor> usual = results_on(engine{});
    const scoped_variable l2{"PRIMLET_MAX_L2_BYTES", "32768"};
    for (const char* l3_bytes : {"131072", "8388608"})
        for (const char* name : {"intel", "zen2", "zen4", "zen5", "arm"}) {
            const scoped_variable l3{"PRIMLET_MAX_L3_BYTES", l3_bytes};
            const scoped_variable tuning{"PRIMLET_TUNING", name};
            const std::vector<host_tensor> tuned = results_on(engine{});
            for (std::size_t index = 0; index < usual.size(); ++index) {
                INFO(name, " with an L3 of ", l3_bytes, ", result ", index);
                CHECK(tuned[index].same_bytes(usual[index]));
            }
        }
}

TEST_SUITE_END();
} // namespace primlet::test
