// Graphs and pinned memory, on a GPU or in the emulator.
#include "support/staging.hpp"
#include "support/support.hpp"

namespace primlet::test {
namespace {

/// Adds up two floats in pinned memory, over the first. Each run so leaves its mark.
class running_sum {
public:
    running_sum(float first, float second) {
        terms()[0] = first;
        terms()[1] = second;
    }

    [[nodiscard]] float* terms() const { return static_cast<float*>(terms_.data()); }

    void enqueue(stream& on) const {
        add_.execute(on, {.src = terms_.view(), .dst = total_.view()});
        move_.execute(on, {.src = total_.view(), .dst = pick(terms_.view(), 0, 0)});
    }

    [[nodiscard]] stream prepared_stream() const {
        stream on{tested_engine()};
        on.reserve_scratch(add_.descriptor().scratch_size(1));
        return on;
    }

private:
    without_staging direct_;
    memory terms_{tested_engine(), {f32, {2}}, placement::pinned};
    memory total_{tested_engine(), {f32, {}}};
    reduction add_{tested_engine(), {.src = terms_.desc()}};
    reorder move_{tested_engine(), {.src = total_.desc()}};
};

} // namespace

TEST_SUITE_BEGIN("gpu");

TEST_CASE("the host and the kernels both reach pinned memory") {
    const running_sum sum{1, 2};
    sum.enqueue(default_stream());
    default_stream().wait();
    CHECK(sum.terms()[0] == 3);

    memory pinned{tested_engine(), {s32, {3}}, placement::pinned};
    memory device{tested_engine(), pinned.desc()};
    const std::vector values{4, 5, 6};
    std::ranges::copy(values, static_cast<int*>(pinned.data()));
    device.copy_from(default_stream(), pinned);
    CHECK(device.to_vector<int>(default_stream()) == values);
    CHECK(pinned.to_vector<int>(default_stream()) == values);
    CHECK(memory{tested_engine(), {f32, {0}}, placement::pinned}.size_bytes() == 0);
}

TEST_CASE("a graph runs nothing until it is replayed, and then reads its inputs afresh") {
    const running_sum sum{1, 2};
    stream on = sum.prepared_stream();
    const graph recorded{on, [&] { sum.enqueue(on); }};
    on.wait();
    CHECK(sum.terms()[0] == 1);

    recorded.replay();
    sum.enqueue(on);
    recorded.replay();
    on.wait();
    CHECK(sum.terms()[0] == 7);

    sum.terms()[1] = 100;
    recorded.replay();
    graph{on, [] {}}.replay();
    on.wait();
    CHECK(sum.terms()[0] == 107);
}

TEST_CASE("whatever waits, allocates scratch or starts a graph is refused while recording, which goes on") {
    const running_sum sum{1, 2};
    const memory other{tested_engine(), {f32, {1}}};
    stream on = sum.prepared_stream();
    const graph earlier{on, [&] { sum.enqueue(on); }};
    const auto record = [&] {
        check_refused([&] { on.wait(); }, {"being captured", "waited for"});
        check_refused([&] { std::ignore = other.to_vector<float>(on); }, {"being captured", "copy"});
        check_refused([&] { on.reserve_scratch(64 << 20); }, {"being captured", "allocate scratch"});
        check_refused([&] { graph{on, [] {}}; }, {"being captured", "begin a graph"});
        check_refused([&] { earlier.replay(); }, {"being captured", "replay a graph"});
        sum.enqueue(on);
    };
    graph{on, record}.replay();
    on.wait();
    CHECK(sum.terms()[0] == 3);
}

TEST_CASE("an exception discards what was recorded, and so does the end of an adopted stream") {
    const running_sum sum{1, 2};
    stream on = sum.prepared_stream();
    const auto give_up = [&] {
        sum.enqueue(on);
        throw std::range_error{"the caller's own"};
    };
    CHECK_THROWS_AS(graph(on, give_up), std::range_error);
    check(primlet_graph_begin(stream{tested_engine(), {.native = on.native()}}.raw()));
    sum.enqueue(on);
    on.wait();
    CHECK(sum.terms()[0] == 3);
}

TEST_CASE("in C, a graph outlives its stream's handle") {
    const running_sum sum{1, 2};
    stream lasting{tested_engine()};
    primlet_graph* recorded = nullptr;
    {
        stream on{tested_engine(), {.native = lasting.native()}};
        sum.enqueue(on); // This puts the scratch in place.
        check(primlet_graph_begin(on.raw()));
        sum.enqueue(on);
        check(primlet_graph_end(on.raw(), &recorded));
    }
    check(primlet_graph_replay(recorded));
    lasting.wait();
    CHECK(sum.terms()[0] == 5);

    primlet_graph* none = recorded;
    check_refused([&] { check(primlet_graph_end(lasting.raw(), &none)); }, {"graph: ", "not recording"});
    CHECK(none == nullptr);
    primlet_graph_destroy(recorded);
}

TEST_CASE("the device's default stream cannot record") {
    stream legacy{tested_engine(), {.native = nullptr}};
    check_refused([&] { graph{legacy, [] {}}; }, {"default one", "cannot record"});
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("api");

TEST_CASE("a CPU records no graph, and any of its memory counts as pinned") {
    stream on{engine{}};
    check_refused([&] { graph{on, [] {}}; }, {"stream is on cpu", "expected a GPU"}, status::unsupported);
    check_refused([&] { check(primlet_graph_end(on.raw(), nullptr)); }, {"not recording"});

    const memory pinned{engine{}, {f32, {1}}, placement::pinned};
    *static_cast<float*>(pinned.data()) = 2;
    CHECK(pinned.to_vector<float>(on) == std::vector{2.0F});
}

TEST_CASE("the functions for graphs and pinned memory refuse null and dynamic sizes") {
    const engine cpu;
    const tensor_desc one{f32, {1}};
    primlet_memory* made = nullptr;
    check_refused([] { check(primlet_graph_begin(nullptr)); }, {"stream is null"});
    check_refused([] { check(primlet_graph_end(nullptr, nullptr)); }, {"stream is null"});
    check_refused([] { check(primlet_graph_replay(nullptr)); }, {"graph is null"});
    check_refused([&] { check(primlet_memory_create_pinned(nullptr, &one.raw(), &made)); }, {"engine is null"});
    check_refused([&] { check(primlet_memory_create_pinned(cpu.raw(), nullptr, &made)); }, {"desc is null"});
    check_refused([&] { check(primlet_memory_create_pinned(cpu.raw(), &one.raw(), nullptr)); }, {"memory is null"});
    check_refused([&] { const memory refused{cpu, {f32, {dynamic}}, placement::pinned}; }, {"memory: "});
    primlet_graph_destroy(nullptr);
}

TEST_SUITE_END();
} // namespace primlet::test
