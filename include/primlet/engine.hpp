// Engines say where primitives run; streams say on which threads.
#pragma once

#include <primlet/error.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace primlet {

namespace detail {

/// Calls a C function whose last parameter receives a new handle, and owns that handle.
template <class Handle, class Create, class... Args>
std::shared_ptr<Handle> make_handle(void (*destroy)(Handle*), Create create, Args... args) {
    Handle* handle = nullptr;
    check(create(args..., &handle));
    return {handle, destroy};
}

} // namespace detail

inline std::string_view version() { return primlet_version(); }

enum class property : primlet_property {
    threads = PRIMLET_PROPERTY_THREADS,
    cores = PRIMLET_PROPERTY_CORES,
    smt = PRIMLET_PROPERTY_SMT,
    l1_bytes = PRIMLET_PROPERTY_L1_BYTES,
    l2_bytes = PRIMLET_PROPERTY_L2_BYTES,
    l3_bytes = PRIMLET_PROPERTY_L3_BYTES,
    l3_groups = PRIMLET_PROPERTY_L3_GROUPS,
    numa_nodes = PRIMLET_PROPERTY_NUMA_NODES,
};

struct engine_options {
    std::string max_isa{}; ///< A name that PRIMLET_MAX_ISA takes, such as "avx2". Empty for no cap.
};

/// A processor: "cpu", "cuda:N" or "rocm:N". Immutable and cheap to copy.
class engine {
public:
    engine() : engine("cpu") {}

    explicit engine(const std::string& name, const engine_options& options = {}) : options_(options) {
        const primlet_engine_desc desc{sizeof desc, name.c_str(),
                                       options.max_isa.empty() ? nullptr : options.max_isa.c_str()};
        handle_ = detail::make_handle(primlet_engine_destroy, primlet_engine_create, &desc);
    }

    [[nodiscard]] std::string name() const { return primlet_engine_name(raw()); }
    [[nodiscard]] std::string model() const { return primlet_engine_model(raw()); }
    [[nodiscard]] std::string isa() const { return primlet_engine_isa(raw()); }
    [[nodiscard]] const engine_options& options() const { return options_; }

    [[nodiscard]] std::int64_t query(property which) const {
        std::int64_t value = 0;
        check(primlet_engine_query(raw(), static_cast<primlet_property>(which), &value));
        return value;
    }

    [[nodiscard]] const primlet_engine* raw() const { return handle_.get(); }

private:
    engine_options options_;
    std::shared_ptr<primlet_engine> handle_;
};

/// One parallel step of a primitive: call it once with each index.
class task {
public:
    task(primlet_task function, void* context) : function_(function), context_(context) {}
    void operator()(int index) const { function_(context_, index); }

private:
    primlet_task function_;
    void* context_;
};

/// Runs task(0) to task(count - 1), on any threads and in any order, and returns when all are done.
using parallel_for_function = std::function<void(int count, task)>;

struct stream_options {
    int threads = 0;                      ///< 0 for the engine's default. 1 runs serially, without oneTBB.
    parallel_for_function parallel_for{}; ///< The caller's own thread pool, used instead of oneTBB.

    /// On a GPU, the caller's cudaStream_t or hipStream_t, which must outlive this. Null is the default stream.
    std::optional<void*> native{};
};

/// Threads and scratch memory, for one call at a time.
class stream {
public:
    explicit stream(primlet::engine where, stream_options options = {}) : engine_(std::move(where)) {
        primlet_stream_desc desc{};
        desc.size = sizeof desc;
        desc.threads = options.threads;
        desc.executor = options.threads == 1 ? PRIMLET_EXECUTOR_SERIAL : PRIMLET_EXECUTOR_TBB;
        if (options.native) {
            desc.executor = PRIMLET_EXECUTOR_NATIVE;
            desc.native = *options.native;
        }
        if (options.parallel_for) {
            parallel_for_ = std::make_unique<parallel_for_function>(std::move(options.parallel_for));
            desc.executor = PRIMLET_EXECUTOR_CALLBACK;
            desc.context = parallel_for_.get();
            desc.parallel_for = [](void* context, std::int32_t count, primlet_task function, void* task_context) {
                (*static_cast<parallel_for_function*>(context))(count, task{function, task_context});
            };
        }
        handle_ = detail::make_handle(primlet_stream_destroy, primlet_stream_create, engine_.raw(), &desc);
    }

    [[nodiscard]] const primlet::engine& engine() const { return engine_; }
    [[nodiscard]] int threads() const { return primlet_stream_threads(handle_.get()); }

    /// The cudaStream_t or hipStream_t on which work is queued. Null on a CPU.
    [[nodiscard]] void* native() const { return primlet_stream_native(handle_.get()); }

    /// Grows the scratch memory now, so that later calls need not.
    void reserve_scratch(std::size_t bytes) { check(primlet_stream_reserve_scratch(raw(), bytes)); }

    void wait() { check(primlet_stream_wait(raw())); }

    [[nodiscard]] primlet_stream* raw() { return handle_.get(); }

private:
    primlet::engine engine_;
    std::unique_ptr<parallel_for_function> parallel_for_;
    std::shared_ptr<primlet_stream> handle_;
};

} // namespace primlet
