// Engines, streams and memory on a GPU. The "gpu" suite also runs on the emulator; "gpu_hardware" needs the real thing.
#include "gpu/every_call.hpp"
#include "gpu/vendor.hpp"
#include "support/staging.hpp"
#include "support/support.hpp"

#include <thread>

namespace primlet::test {
TEST_SUITE_BEGIN("gpu");

TEST_CASE("a GPU engine describes its device, and refuses what is a CPU's") {
    const engine& gpu = tested_engine();
    const std::string backend = gpu.name().substr(0, 4);
    CHECK(engine{backend}.name() == backend + ":0");
    CHECK(gpu.query(property::cores) > 1);
    CHECK(gpu.query(property::smt) >= 1024);
    CHECK(default_stream().native() != nullptr);
    check_refused([&] { const engine refused{backend + ":99"}; }, {"there is no GPU", ":99"},
                  status::backend_unavailable);
    check_refused([&] { const engine refused{backend, {.max_isa = "avx2"}}; }, {"max_isa", "none on a GPU"});
    check_refused([&] { const stream refused{gpu, {.parallel_for = [](int, task) {}}}; }, {"executor", "on a GPU"});

    stream on_cpu{engine{}};
    const memory row{gpu, {f32, {4}}};
    check_refused([&] { softmax{gpu, {.src = row.desc()}}.execute(on_cpu, {.src = row.view(), .dst = row.view()}); },
                  {"stream is on engine cpu", gpu.name()});
}

TEST_CASE("memory is copied to a GPU and back, and running out of it does no harm") {
    check_refused([] { const memory refused{tested_engine(), {u8, {std::int64_t{1} << 50}}}; },
                  {"could not allocate", "GPU memory"}, status::out_of_memory);
    check_refused([] { default_stream().reserve_scratch(std::size_t{1} << 50); }, {"GPU memory"},
                  status::out_of_memory);

    const std::vector<float> values{0, 0, 0, 0};
    memory host{engine{}, {f32, {4}}};
    memory device{tested_engine(), {f32, {4}}};
    host.write(default_stream(), values.data(), 16);
    device.copy_from(default_stream(), host);
    run<softmax>(default_stream(), {.src = device.desc()}, {.src = device.view(), .dst = device.view()});
    host.copy_from(default_stream(), device);
    CHECK(static_cast<const float*>(host.data())[3] == 0.25F);
}

TEST_CASE("one primitive on two streams at once gives the plain result") {
    const every_call work;
    const auto expected = work.plain_results();
    std::array streams{stream{tested_engine()}, stream{tested_engine()}};
    const std::array outputs{work.outputs(), work.outputs()};
    {
        const std::jthread other{[&] { work.enqueue(streams[1], outputs[1]); }};
        work.enqueue(streams[0], outputs[0]);
    }
    for (const int which : {0, 1})
        CHECK((every_call::results(streams[which], outputs[which]) == expected));
}

TEST_CASE("each primitive can be recorded in a graph, once its scratch is in place") {
    const every_call work;
    const auto expected = work.plain_results();
    stream own{tested_engine()};
    auto outputs = work.outputs();
    const auto record = [&] { return graph{own, [&] { work.enqueue(own, outputs); }}; };
    check_refused(record, {"being captured", "reserve_scratch"});
    own.reserve_scratch(work.scratch_size());
    const graph recorded = record();
    CHECK((every_call::results(own, outputs) != expected));
    own.reserve_scratch(4 * work.scratch_size()); // The graph keeps using the old block.
    recorded.replay();
    CHECK((every_call::results(own, outputs) == expected));
}

TEST_CASE("scratch is at most 1% of the input plus 4 MiB") {
    for (const data_type type : float_types)
        for (const dims& shape : {dims{1, 1 << 30}, dims{1 << 20, 1025}, dims{1 << 21, 513}, dims{3, 3}}) {
            const tensor_desc src{type, shape};
            const auto limit = static_cast<std::size_t>(oracle::element_count(shape) * bits_of(type) / 800 + (4 << 20));
            CHECK(softmax::primitive_desc{tested_engine(), {.src = src}}.scratch_size(1) <= limit);
            CHECK(softmax_backward::primitive_desc{tested_engine(), {.dst = src, .diff_dst = src}}.scratch_size(1) <=
                  2 * limit);
            CHECK(reduction::primitive_desc{tested_engine(), {.src = src, .algorithm = reduce::argmax}}.scratch_size(
                      1) <= limit);
            if (type != f64)
                CHECK(layer_norm::primitive_desc{tested_engine(), {.src = src}}.scratch_size(1) <= limit);
            CHECK(masked_select::primitive_desc{tested_engine(), {.src = src, .mask = {u8, shape}}}.scratch_size(1) <=
                  limit);
        }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("gpu_hardware");

TEST_CASE("a host pointer is refused, and the engine still works") {
    const without_staging direct;
    std::vector<float> host(4);
    memory device{tested_engine(), {f32, {4}}};
    device.write(default_stream(), host.data(), 16);
    const softmax any{tested_engine(), {.src = device.desc()}};
    check_refused([&] { any.execute(default_stream(), {.src = view(host, {4}), .dst = device.view()}); },
                  {"src points to host memory", tested_engine().name()});
    check_refused([&] { any.execute(default_stream(), {.src = device.view(), .dst = view(host, {4})}); },
                  {"dst points to host memory"});
    vendor::select(tested_engine());
    const auto on_host = [&] { any.execute(default_stream(), {.src = view(host, {4}), .dst = device.view()}); };
    check_refused([&] { vendor::graph{default_stream().native(), on_host}; }, {"src points to host memory"});
    any.execute(default_stream(), {.src = device.view(), .dst = device.view()});
    CHECK(device.to_vector<float>(default_stream()) == std::vector(4, 0.25F));
}

TEST_CASE("each primitive can be captured on the caller's stream, and replayed") {
    const every_call work;
    const auto expected = work.plain_results();
    vendor::select(tested_engine());
    const std::shared_ptr<void> native = vendor::create_stream();
    stream adopted{tested_engine(), {.native = native.get()}};
    CHECK(adopted.native() == native.get());

    auto outputs = work.outputs();
    const auto capture = [&] { return vendor::graph{native.get(), [&] { work.enqueue(adopted, outputs); }}; };
    check_refused(capture, {"being captured", "reserve_scratch"});
    adopted.reserve_scratch(work.scratch_size());
    const vendor::graph recorded = capture();
    CHECK((every_call::results(adopted, outputs) != expected));
    adopted.reserve_scratch(4 * work.scratch_size()); // The graph keeps using the old block.
    for (int replay = 0; replay < 2; ++replay) {
        every_call::clear(outputs);
        recorded.launch();
        CHECK((every_call::results(adopted, outputs) == expected));
    }
}

// Selecting the first GPU is how such a thread would get a context there, whichever GPU it had asked for.
TEST_CASE("a thread that had no CUDA context has none after any call" * doctest::test_suite("cuda_matmul")) {
    const without_staging direct;
    const every_call work;
    vendor::select(tested_engine());
    std::jthread{[&] {
        {
            stream own{engine{tested_engine().name()}};
            const auto outputs = work.outputs();
            work.enqueue(own, outputs);
            own.wait();
            CHECK_FALSE(vendor::has_context());
        }
        CHECK_FALSE(vendor::has_context());
    }}.join();
    CHECK(vendor::has_context());
}

TEST_CASE("the device's default stream can be adopted") {
    const every_call work;
    stream legacy{tested_engine(), {.native = nullptr}};
    const auto outputs = work.outputs();
    work.enqueue(legacy, outputs);
    CHECK((every_call::results(legacy, outputs) == work.plain_results()));
}

TEST_SUITE_END();
} // namespace primlet::test
