// The few calls of a GPU's driver that the tests and primlet-perf need and primlet's API has no reason to offer. They
// are found at run time, so building needs no toolkit. CUDA's driver and HIP give them the same signatures.
#pragma once

#include <primlet/engine.hpp>

namespace primlet::vendor {

/// Makes the engine's GPU current for this thread. Everything below acts on it.
void select(const engine& gpu);

/// Whether CUDA has a context current on this thread.
bool has_context();

bool is_gpu_memory(const void* address);

/// In stream order, between any two kinds of memory.
void copy(void* to, const void* from, std::size_t bytes, void* native_stream);

/// Not the default stream, and not ordered with it.
std::shared_ptr<void> create_stream();

/// The median seconds of a call of `enqueue`, which is made until `seconds` have passed.
double time_on_gpu(void* native_stream, double seconds, const std::function<void()>& enqueue);

/// The work that `enqueue` gives to a stream, captured rather than run.
class graph {
public:
    graph(void* native_stream, const std::function<void()>& enqueue);
    void launch() const;

private:
    void* stream_;
    std::shared_ptr<void> executable_;
};

} // namespace primlet::vendor
