// The engines and streams of calls that are given none. The GIL guards all that is here.
#pragma once

#include "values.hpp"

#include <primlet/engine.hpp>

#include <list>
#include <mutex>

namespace primlet::python {

/// The engine that plain functions use for arrays there.
const engine& shared_engine(const std::string& name);

int default_threads();
void set_default_threads(nb::handle count);

/// A CPU stream for one call. It then waits for the next call from any thread, with its scratch.
class borrowed_stream {
public:
    /// Calls on PyTorch's tensors take PyTorch's threads, which would otherwise spin beside ours.
    explicit borrowed_stream(bool beside_pytorch);
    borrowed_stream(const borrowed_stream&) = delete;
    borrowed_stream& operator=(const borrowed_stream&) = delete;
    ~borrowed_stream();

    stream& operator*() { return own_.front().on; }

private:
    struct entry {
        stream on;
        int threads;
    };

    static std::list<entry>& idle_streams(bool on_pytorch);

    std::list<entry> own_; ///< Splicing hands the entry back without an allocation.
    bool on_pytorch_;
};

/// One of PyTorch's GPU streams. It is kept, since its kernels report values out of range after their call has
/// returned.
struct adopted_stream {
    adopted_stream(stream adopted, bool external) : on(std::move(adopted)), is_external(external) {}

    stream on;
    bool is_external;
    std::mutex turn; ///< Threads may share a GPU's stream. Lock this only without the GIL.
};

/// The stream on which PyTorch now queues this thread's work for that engine, whose index is `device`.
adopted_stream& adopt_current_stream(const engine& where, int device);

/// Waits for each GPU that a call has used, and throws what its kernels have reported.
void synchronize();

} // namespace primlet::python
