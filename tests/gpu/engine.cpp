// Engines, streams and memory on a GPU. The "gpu" suite also runs on the emulator; "gpu_hardware" needs the real thing.
#include "gpu/vendor.hpp"
#include "support/staging.hpp"
#include "support/support.hpp"

#include <thread>

namespace primlet::test {
namespace {

memory uploaded(const host_tensor& tensor) {
    memory copy{tested_engine(), tensor.desc()};
    copy.write(default_stream(), tensor.begin(), tensor.size_bytes());
    return copy;
}

std::vector<std::uint8_t> bytes_of(const memory& tensor, stream& on) {
    std::vector<std::uint8_t> bytes(tensor.size_bytes());
    tensor.read(on, bytes.data(), bytes.size());
    return bytes;
}

/// A call of each primitive, all on the GPU's own memory, and most with a second pass.
class every_primitive {
public:
    static constexpr std::int64_t rows = 48;
    static constexpr std::int64_t columns = 40'000;

    every_primitive() {
        const host_tensor values{matrix_};
        const host_tensor flags{{u8, matrix_.shape}};
        values.fill_uniform(1);
        flags.fill_mask(2, 0.5);
        const memory src = inputs_.emplace_back(uploaded(values));
        const memory mask = inputs_.emplace_back(uploaded(flags));
        const tensor_desc desc = src.desc();
        add<softmax>({.src = desc}, {desc},
                     [=](const auto& out) { return softmax::args{.src = src.view(), .dst = out[0].view()}; });
        add<softmax_backward>({.dst = desc, .diff_dst = desc}, {desc}, [=](const auto& out) {
            return softmax_backward::args{.dst = src.view(), .diff_dst = src.view(), .diff_src = out[0].view()};
        });
        add<reduction>({.src = desc, .dst = f32}, {{f32, {}}},
                       [=](const auto& out) { return reduction::args{.src = src.view(), .dst = out[0].view()}; });
        add<reorder>({.src = desc, .dst = f32}, {{f32, matrix_.shape}},
                     [=](const auto& out) { return reorder::args{.src = src.view(), .dst = out[0].view()}; });
        add<cast_transpose>({.src = desc}, {{f8_e4m3, {columns, rows}}, {f32, {}}}, [=](const auto& out) {
            return cast_transpose::args{.src = src.view(), .dst_transposed = out[0].view(), .amax = out[1].view()};
        });
        add<masked_select>(
            {.src = desc, .mask = mask.desc()}, {{f16, {rows * columns}}, {s64, {}}}, [=](const auto& out) {
                return masked_select::args{
                    .src = src.view(), .mask = mask.view(), .dst = out[0].view(), .count = out[1].view()};
            });
        const std::int64_t depth = is_real_gpu() ? columns : 16; // The emulator multiplies slowly.
        const const_view left{src.data(), {f16, {rows, depth}}, {columns, 1}};
        const const_view turned{src.data(), {f16, {depth, rows}}, {1, columns}};
        add<matmul>(
            {.src = left.desc(), .weights = turned.desc(), .post_ops = {gelu_erf()}}, {{f16, {rows, rows}}},
            [=](const auto& out) { return matmul::args{.src = left, .weights = turned, .dst = out[0].view()}; });
    }

    /// Outputs for one run of them all, as zeros.
    [[nodiscard]] std::vector<std::vector<memory>> outputs() const {
        std::vector<std::vector<memory>> all;
        for (const entry& each : entries_)
            for (all.emplace_back(); const tensor_desc& desc : each.outputs)
                all.back().emplace_back(tested_engine(), desc);
        clear(all);
        return all;
    }

    static void clear(std::vector<std::vector<memory>>& outputs) {
        for (std::vector<memory>& own : outputs)
            for (memory& tensor : own)
                tensor.write(default_stream(), std::vector<std::byte>(tensor.size_bytes()).data(), tensor.size_bytes());
    }

    void enqueue(stream& on, const std::vector<std::vector<memory>>& outputs) const {
        const without_staging direct;
        for (std::size_t index = 0; index < entries_.size(); ++index)
            entries_[index].enqueue(on, outputs[index]);
    }

    [[nodiscard]] std::size_t scratch_size() const { return scratch_size_; }

    static std::vector<std::vector<std::uint8_t>> results(stream& on, const std::vector<std::vector<memory>>& outputs) {
        std::vector<std::vector<std::uint8_t>> all;
        for (const std::vector<memory>& own : outputs)
            for (const memory& tensor : own)
                all.push_back(bytes_of(tensor, on));
        return all;
    }

    [[nodiscard]] std::vector<std::vector<std::uint8_t>> plain_results() const {
        const auto own = outputs();
        enqueue(default_stream(), own);
        return results(default_stream(), own);
    }

private:
    struct entry {
        std::vector<tensor_desc> outputs;
        std::function<void(stream&, const std::vector<memory>&)> enqueue;
    };

    template <class Primitive, class Bind>
    void add(const typename Primitive::desc& desc, const std::vector<tensor_desc>& outputs, const Bind& bind) {
        const Primitive primitive{tested_engine(), desc};
        scratch_size_ = std::max(scratch_size_, primitive.descriptor().scratch_size(1));
        entries_.push_back(
            {outputs, [=](stream& on, const std::vector<memory>& own) { primitive.execute(on, bind(own)); }});
    }

    layout matrix_{f16, {rows, columns}};
    std::vector<memory> inputs_;
    std::vector<entry> entries_;
    std::size_t scratch_size_ = 0;
};

} // namespace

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
    const every_primitive work;
    const auto expected = work.plain_results();
    std::array streams{stream{tested_engine()}, stream{tested_engine()}};
    const std::array outputs{work.outputs(), work.outputs()};
    {
        const std::jthread other{[&] { work.enqueue(streams[1], outputs[1]); }};
        work.enqueue(streams[0], outputs[0]);
    }
    for (const int which : {0, 1})
        CHECK((every_primitive::results(streams[which], outputs[which]) == expected));
}

TEST_CASE("each primitive can be recorded in a graph, once its scratch is in place") {
    const every_primitive work;
    const auto expected = work.plain_results();
    stream own{tested_engine()};
    auto outputs = work.outputs();
    const auto record = [&] { return graph{own, [&] { work.enqueue(own, outputs); }}; };
    check_refused(record, {"being captured", "reserve_scratch"});
    own.reserve_scratch(work.scratch_size());
    const graph recorded = record();
    CHECK((every_primitive::results(own, outputs) != expected));
    own.reserve_scratch(4 * work.scratch_size()); // The graph keeps using the old block.
    recorded.replay();
    CHECK((every_primitive::results(own, outputs) == expected));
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
    const every_primitive work;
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
    CHECK((every_primitive::results(adopted, outputs) != expected));
    adopted.reserve_scratch(4 * work.scratch_size()); // The graph keeps using the old block.
    for (int replay = 0; replay < 2; ++replay) {
        every_primitive::clear(outputs);
        recorded.launch();
        CHECK((every_primitive::results(adopted, outputs) == expected));
    }
}

// Selecting the first GPU is how such a thread would get a context there, whichever GPU it had asked for.
TEST_CASE("a thread that had no CUDA context has none after any call" * doctest::test_suite("cuda_matmul")) {
    const without_staging direct;
    const every_primitive work;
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
    const every_primitive work;
    stream legacy{tested_engine(), {.native = nullptr}};
    const auto outputs = work.outputs();
    work.enqueue(legacy, outputs);
    CHECK((every_primitive::results(legacy, outputs) == work.plain_results()));
}

TEST_SUITE_END();
} // namespace primlet::test
