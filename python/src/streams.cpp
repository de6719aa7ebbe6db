#include "streams.hpp"

#include "gil.hpp"
#include "torch.hpp"
#include "torch_pool.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace primlet::python {
namespace {

/// An idle stream keeps its scratch, so a program that tries every thread count must not leave one for each.
constexpr std::size_t most_thread_counts = 4;

int chosen_threads = 0;

// Nothing here is ever destroyed, since a daemon thread or an exit handler may outlive static destructors.

/// By device, and then by native handle.
auto& adopted_streams() {
    static auto& streams = *new std::map<int, std::map<void*, adopted_stream>>;
    return streams;
}

} // namespace

const engine& shared_engine(const std::string& name) {
    static auto& engines = *new std::map<std::string, engine>;
    return engines.try_emplace(name, name).first->second;
}

std::list<borrowed_stream::entry>& borrowed_stream::idle_streams(bool on_pytorch) {
    static auto& lists = *new std::array<std::list<entry>, 2>;
    return lists[on_pytorch ? 1 : 0];
}

int default_threads() {
    static const auto usable = static_cast<int>(shared_engine("cpu").query(property::threads));
    return chosen_threads > 0 ? chosen_threads : usable;
}

void set_default_threads(nb::handle count) {
    const std::int64_t threads = integer_from(count, "the thread count");
    if (threads < 1 || threads > PRIMLET_MAX_THREADS)
        wrong_value("the thread count is ", threads, ", expected 1 to ", PRIMLET_MAX_THREADS);
    chosen_threads = static_cast<int>(threads);
}

borrowed_stream::borrowed_stream(bool beside_pytorch) {
    // PyTorch's count caps the default. A program that asks for more than PyTorch has gets primlet's own threads.
    const int theirs = beside_pytorch ? torch::pool_threads() : 0;
    const bool follows_pytorch = theirs > 0 && chosen_threads <= theirs;
    const int threads = follows_pytorch ? std::min(theirs, default_threads()) : default_threads();
    on_pytorch_ = follows_pytorch && torch::pool_is_alive();

    std::list<entry>& idle = idle_streams(on_pytorch_);
    if (const auto found = std::ranges::find(idle, threads, &entry::threads); found != idle.end()) {
        own_.splice(own_.begin(), idle, found);
        return;
    }
    std::set<int> kept{threads};
    idle.remove_if([&](const entry& each) { // The list starts with the stream that was used last.
        if (kept.size() < most_thread_counts)
            kept.insert(each.threads);
        return !kept.contains(each.threads);
    });
    stream_options options{.threads = threads};
    if (on_pytorch_)
        options.parallel_for = torch::parallel_for;
    own_.push_front({stream{shared_engine("cpu"), std::move(options)}, threads});
}

borrowed_stream::~borrowed_stream() {
    std::list<entry>& idle = idle_streams(on_pytorch_);
    idle.splice(idle.begin(), own_);
}

adopted_stream& adopt_current_stream(const engine& where, int device) {
    void* const native = torch::current_stream(device);
    auto& known = adopted_streams()[device];
    if (const auto found = known.find(native); found != known.end())
        return found->second;
    const bool is_external = torch::current_stream_is_external(device);
    return known.try_emplace(native, stream{where, {.native = native}}, is_external).first->second;
}

void synchronize() {
    for (auto& [device, streams] : adopted_streams()) {
        // A graph reports to the stream that captured it, whichever replays it.
        torch::synchronize(device);
        for (auto& [native, each] : streams)
            if (!each.is_external || native == torch::current_stream(device)) {
                const gil_release others_may_run;
                each.on.wait();
            }
    }
}

} // namespace primlet::python
