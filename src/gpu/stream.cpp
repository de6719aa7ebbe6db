#include "gpu/stream.hpp"

#include "core/error.hpp"

#include <tuple>
#include <utility>

namespace primlet::gpu {
namespace {

class graph final : public core::graph {
public:
    explicit graph(const stream& on) : on_(on), native_(runtime::end_capture(on.native())) {}
    graph(const graph&) = delete;
    graph& operator=(const graph&) = delete;
    ~graph() override { runtime::destroy_graph(native_, on_.device()); }

    void replay() const override {
        on_.refuse_capture("replay a graph", "the capture to end first");
        const runtime::device_scope scope{on_.device()};
        runtime::replay(native_, on_.native());
    }

private:
    const stream& on_;
    runtime::native_graph native_;
};

} // namespace

std::string qualified_name(const char* kernels) { return core::text(kernels, ':', runtime::backend_name()); }

stream::stream(std::shared_ptr<const core::engine> owner, int device, const primlet_stream_desc& desc)
    : core::stream(std::move(owner)), device_(device), adopted_(desc.executor == PRIMLET_EXECUTOR_NATIVE),
      native_(desc.native) {
    if (!adopted_ && desc.executor != PRIMLET_EXECUTOR_TBB && desc.executor != PRIMLET_EXECUTOR_SERIAL)
        core::invalid("executor is ", desc.executor, ", expected the default or the native one on a GPU");
    if (desc.parallel_for != nullptr)
        core::invalid("parallel_for is set, expected none on a GPU");
    if (desc.threads < 0 || desc.threads > PRIMLET_MAX_THREADS)
        core::invalid("threads is ", desc.threads, ", expected 0 (the default) to ", PRIMLET_MAX_THREADS);
    if (!adopted_ && native_ != nullptr)
        core::invalid("native is set, expected it only with the native executor");
    if (!adopted_)
        native_ = runtime::create_stream();
}

stream::~stream() {
    try {
        if (records_) // An adopted stream would go on recording.
            std::ignore = stream::end_capture();
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): a capture that has failed has ended too
    }
    if (!adopted_)
        runtime::destroy_stream(native_, device_);
}

bool stream::is_capturing() const {
    const runtime::device_scope scope{device_};
    return runtime::is_capturing(native_);
}

void stream::refuse_capture(const char* action, const char* advice) const {
    if (is_capturing())
        core::invalid("the stream is being captured, so it cannot ", action, "; expected ", advice);
}

void stream::begin_capture() {
    if (native_ == nullptr)
        core::invalid("the stream is the device's default one, which cannot record; expected any other");
    refuse_capture("begin a graph", "the capture to end first");
    const runtime::device_scope scope{device_};
    runtime::begin_capture(native_);
    records_ = true;
}

std::unique_ptr<const core::graph> stream::end_capture() {
    if (!std::exchange(records_, false))
        return core::stream::end_capture();
    const runtime::device_scope scope{device_};
    return std::make_unique<graph>(*this);
}

void stream::wait() {
    refuse_capture("be waited for", "the capture to end first");
    const runtime::device_scope scope{device_};
    runtime::synchronize(native_);
    faults_.raise();
}

void stream::raise_unheard_fault() {
    // Waiting lets the kernel finish its report, which is then heard only once.
    if (adopted_ && faults_.has_report() && !is_capturing())
        wait();
}

void stream::copy(void* to, const void* from, std::size_t bytes) {
    refuse_capture("wait for a copy", "the capture to end first");
    const runtime::device_scope scope{device_};
    runtime::copy(native_, to, from, bytes);
    runtime::synchronize(native_);
    faults_.raise();
}

void stream::grow_scratch(core::buffer& scratch, std::size_t& bytes, std::size_t needed) {
    refuse_capture("allocate scratch", "reserve_scratch before the capture, or a scratch argument");
    needed = std::max(needed, 2 * bytes); // So that the outgrown blocks add up to less than the present one.
    core::buffer larger = owner().allocate(needed);
    outgrown_scratch_.push_back(std::move(scratch));
    scratch = std::move(larger);
    bytes = needed;
}

void stream::check_reachable(const core::arguments& args) const {
    for (const primlet_slot id : args.slots()) {
        if (args[id].empty())
            continue;
        const int holder = runtime::owner_of(args[id].data, native_);
        if (holder == runtime::no_device)
            core::invalid(core::slot{id}, " points to host memory, expected memory on ", owner().name());
        if (holder != runtime::every_device && holder != device_)
            core::invalid(core::slot{id}, " points to memory on ", runtime::backend_name(), ':', holder,
                          ", expected memory on ", owner().name());
    }
}

} // namespace primlet::gpu
