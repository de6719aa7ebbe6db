#pragma once

#include <primlet/engine.hpp>

#include <concepts>

namespace primlet {

/// A GPU's calls, recorded once and then queued as one. It keeps their addresses and shapes, so their memory must
/// outlive it. Copies share it.
class graph {
public:
    /// Records the calls that `record` makes on this stream, and runs none. Their scratch must be in place.
    template <std::invocable Record>
    graph(stream& on, Record record) {
        check(primlet_graph_begin(on.raw()));
        try {
            record();
        } catch (...) {
            primlet_graph_end(on.raw(), nullptr);
            throw;
        }
        handle_ = detail::make_handle(primlet_graph_destroy, primlet_graph_end, on.raw());
    }

    /// Queues the calls on the stream that recorded them.
    void replay() const { check(primlet_graph_replay(handle_.get())); }

private:
    std::shared_ptr<primlet_graph> handle_;
};

} // namespace primlet
