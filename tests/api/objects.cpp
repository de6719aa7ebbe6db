// Engines, streams, views and memory.
#include "matmul/product.hpp"

namespace primlet::test {
TEST_SUITE_BEGIN("api");

TEST_CASE("an engine describes the machine") {
    const engine cpu;
    CHECK(cpu.name() == "cpu");
    CHECK(!cpu.model().empty());
    for (const property each :
         {property::threads, property::cores, property::smt, property::l3_groups, property::numa_nodes})
        CHECK(cpu.query(each) >= 1);
    CHECK(cpu.query(property::l1_bytes) >= 1024);
    CHECK(stream{cpu}.threads() == cpu.query(property::threads));
    CHECK(version() == std::to_string(PRIMLET_VERSION_MAJOR) + "." + std::to_string(PRIMLET_VERSION_MINOR) + "." +
                           std::to_string(PRIMLET_VERSION_PATCH));
}

TEST_CASE("a bad engine or stream is refused") {
    check_refused([] { const engine refused{"tpu"}; }, {"'tpu'", "expected cpu"});
    check_refused([] { const engine refused{"cuda:x"}; }, {"'cuda:x'"});
    check_refused([] { const engine refused{"rocm:99"}; }, {"rocm"}, status::backend_unavailable);
    check_refused([] { const engine refused{"cpu", {.max_isa = "avx3"}}; }, {"max_isa is 'avx3'", "avx2"});
    check_refused([] { const engine refused{"cuda:"}; }, {"'cuda:'"});
    check_refused([] { const engine refused{"cuda:99999999999"}; }, {"expected cpu, cuda:N"});
    check_refused([] { const stream refused{tested_engine(), {.threads = -1}}; }, {"threads is -1"});
    check_refused([] { const stream refused{tested_engine(), {.native = nullptr}}; },
                  {"native stream", "only on a GPU"});
}

TEST_CASE("a cap leaves the other architecture alone") {
    const std::string best = tested_engine().isa();
    const auto capped = [](const char* name) { return engine{"cpu", {.max_isa = name}}.isa(); };
    CHECK(capped(best.starts_with("neon") ? "avx2" : "neon_dotprod") == best);
    CHECK(capped(best.c_str()) == best);
    CHECK(capped("baseline") == "baseline");
}

TEST_CASE("the environment caps the defaults") {
    const scoped_variable isa{"PRIMLET_MAX_ISA", "BASELINE"};
    const scoped_variable threads{"PRIMLET_NUM_THREADS", "1"};
    const engine capped{"cpu", {.max_isa = "avx2"}};
    CHECK(capped.isa() == "baseline");
    CHECK(stream{capped}.threads() == 1);
    CHECK(stream{capped, {.threads = 3}}.threads() == 3);
    for (const char* bad : {"0", "two", "2x", "-1"}) {
        const scoped_variable typo{"PRIMLET_NUM_THREADS", bad};
        check_refused([] { const engine refused; }, {"PRIMLET_NUM_THREADS", bad});
    }
}

TEST_CASE("a stream that is already in a call is refused") {
    const product problem{200, 200, 200};
    std::optional<stream> on;
    int refusals = 0;
    on.emplace(tested_engine(), stream_options{.threads = 2, .parallel_for = [&](int count, task run) {
                                                   check_refused([&] { on->reserve_scratch(1); }, {"stream", "in use"});
                                                   ++refusals;
                                                   for (int index = 0; index < count; ++index)
                                                       run(index);
                                               }});
    problem.check(weights_form::plain, *on);
    CHECK(refusals == 1);
}

TEST_CASE("an exception from the caller's pool becomes an error, and the stream still works") {
    bool broken = true;
    stream on{tested_engine(), {.threads = 2, .parallel_for = [&](int count, task run) {
                                    if (broken)
                                        throw std::runtime_error("the pool is shut down");
                                    for (int index = 0; index < count; ++index)
                                        run(index);
                                }}};
    const product problem{200, 200, 200};
    check_refused([&] { problem.run(weights_form::plain, on); }, {"the pool is shut down"}, status::runtime_error);
    broken = false;
    problem.check(weights_form::plain, on);
}

TEST_CASE("a view of a container stays inside it") {
    std::vector<float> six(6);
    CHECK(view(six, {2, 3}).strides() == dims{3, 1});
    CHECK(view(six, {3, 2}, {1, 3}).desc() == tensor_desc{f32, {3, 2}});
    check_refused([&] { view(six, {2, 4}); }, {"outside", "6 elements"});
    check_refused([&] { view(six, {2, 3}, {-3, 1}); }, {"outside"});
    check_refused([&] { view(six, {2, 3}, {1}); }, {"got 1 strides"});
    check_refused([&] { view(six.data(), {dynamic, 3}); }, {"expected sizes of 0 or more"});
}

TEST_CASE("memory owns and copies a tensor") {
    stream& on = default_stream();
    const std::vector<float> values{1, 2, 3, 4, 5, 6};
    memory first{tested_engine(), {f32, {2, 3}}};
    memory second{tested_engine(), {f32, {2, 3}}};
    first.write(on, values.data(), 24);
    second.copy_from(on, first);
    CHECK(second.to_vector<float>(on) == values);
    CHECK(memory{tested_engine(), {s4, {3, 3}}}.size_bytes() == 5);
    check_refused([&] { first.write(on, values.data(), 20); }, {"20", "24"});
    check_refused([&] { memory{tested_engine(), {f32, {6}}}.copy_from(on, first); }, {"f32[2, 3]", "f32[6]"});
    check_refused([&] { std::ignore = first.to_vector<int>(on); }, {"holds f32"});
    check_refused([] { const memory refused{tested_engine(), {u8, {std::int64_t{1} << 55}}}; }, {"could not allocate"},
                  status::out_of_memory);
}

TEST_CASE("parts of a view, and the same elements under other axes") {
    std::vector<float> values(24);
    const mutable_view whole = view(values, {4, 6});
    const auto is = [&](const const_view& part, std::size_t first, const dims& shape, const dims& strides) {
        return part.data() == &values[first] && part.shape() == shape && part.strides() == strides;
    };
    CHECK(is(slice(whole, -1, 2, 3), 2, {4, 3}, {6, 1}));
    CHECK(is(slice(whole, 0, 4, 0), 0, {0, 6}, {6, 1}));
    CHECK(is(pick(whole, 0, 3), 18, {6}, {1}));
    CHECK(is(swap_axes(split_axis(whole, 1, 2), 0, 1), 0, {2, 4, 3}, {3, 6, 1}));
    CHECK(is(slice(const_view{&values[23], {f32, {24}}, {-1}}, 0, 3, 2), 20, {2}, {-1}));
    CHECK(is(slice(view(values.data(), s4, {4, 8}), 0, 1, 1), 1, {1, 8}, {8, 1}));
    check_refused([&] { slice(whole, 1, 4, 3); }, {"3 places from 4", "a part of 6"});
    check_refused([&] { pick(whole, 0, -1); }, {"from -1"});
    check_refused([&] { swap_axes(whole, 0, 2); }, {"axis is 2", "rank 2"});
    check_refused([&] { split_axis(whole, 1, 4); }, {"4 parts", "divides 6"});
    check_refused([&] { slice(view(values.data(), s4, {8}), 0, 1, 2); }, {"inside a byte"});
}

TEST_SUITE_END();
} // namespace primlet::test
