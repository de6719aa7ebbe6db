// The objects behind the C handles. Each shares what it needs, so handles may be destroyed in any order.
#pragma once

#include "api/boundary.hpp"
#include "core/backend.hpp"

#include <atomic>

struct primlet_engine {
    std::shared_ptr<const primlet::core::engine> impl;
};

/// A graph keeps a copy, which is the same stream.
struct primlet_stream {
    std::shared_ptr<primlet::core::stream> impl;
    std::shared_ptr<std::atomic_flag> busy = std::make_shared<std::atomic_flag>();
};

struct primlet_primitive {
    std::shared_ptr<const primlet::core::engine> engine;
    std::shared_ptr<const primlet::core::primitive> impl;
};

struct primlet_primitive_desc {
    primlet_primitive primitive;
    std::string implementation;
};

namespace primlet::api {

/// Holds a stream for one call. Two at once would share its scratch, so the second is refused.
class stream_claim {
public:
    explicit stream_claim(const primlet_stream* stream) : stream_(required("stream", stream)) {
        if (stream_.busy->test_and_set(std::memory_order_acquire))
            core::invalid("stream is in use by another call, expected a stream for each thread");
    }
    stream_claim(const stream_claim&) = delete;
    stream_claim& operator=(const stream_claim&) = delete;
    ~stream_claim() { stream_.busy->clear(std::memory_order_release); }

    core::stream& operator*() const { return *stream_.impl; }
    core::stream* operator->() const { return stream_.impl.get(); }

    void require_engine(const core::engine& engine) const {
        const core::engine& own = stream_.impl->owner();
        if (&own != &engine && own.name() != engine.name())
            core::invalid("stream is on engine ", own.name(), ", expected ", engine.name());
    }

private:
    const primlet_stream& stream_;
};

/// The name of its operation, which starts a message, or null.
const char* context_of(const primlet_primitive* primitive);

/// Executes, and traces the call if PRIMLET_VERBOSE is set.
void execute(const core::primitive& what, core::stream& on, std::span<const primlet_arg> args);

} // namespace primlet::api
