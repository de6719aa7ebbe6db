// Memory on the engine that runs the model, and the way to it from the host.
#pragma once

#include <primlet/primlet.hpp>

#include <optional>
#include <span>

namespace example {

using namespace primlet;

/// A GPU has memory of its own, and its calls return before they have run.
inline bool is_gpu(const engine& where) { return where.name() != "cpu"; }

/// Room for a tensor whose shape changes. It only grows, so a shape that has fitted once allocates nothing.
class buffer {
public:
    explicit buffer(placement place = placement::device) : place_(place) {}

    /// Earlier views are void if it has to grow.
    mutable_view shaped(const engine& where, const tensor_desc& desc);

    void release() { room_.reset(); }

private:
    placement place_;
    std::optional<memory> room_;
    double bytes_ = 0;
};

inline mutable_view first_rows(const memory& room, std::int64_t count) { return slice(room.view(), 0, 0, count); }

/// Converts between two views that the engine can reach. It creates a primitive, so it has no place in a step.
void copy(stream& on, const const_view& from, const mutable_view& to);

/// A copy on the engine of a dense tensor of the host's.
memory upload(stream& on, const const_view& dense);

/// No call of the primitive up to these shapes will then allocate.
template <class Primitive>
void reserve_scratch(stream& on, const Primitive& primitive, const typename Primitive::shapes& largest) {
    on.reserve_scratch(primitive.descriptor().scratch_size(on.threads(), largest));
}

/// Values that the host writes for the engine to read. For a GPU they lie in pinned memory, from which a reorder
/// fetches them: that needs no wait, and a graph can hold it.
template <element T>
class staged_list {
public:
    explicit staged_list(stream& on)
        : on_(on), is_remote_(is_gpu(on.engine())), fetch_(on.engine(), {.src = {type_of<T>, {dynamic}}}) {}

    /// Room for the host to fill, once the stream has finished the last `send`. It allocates only to grow.
    std::span<T> room(std::int64_t count) {
        if (is_remote_)
            part(on_device_, count);
        return {static_cast<T*>(part(on_host_, count).data()), static_cast<std::size_t>(count)};
    }

    /// Where the engine reads the first values of that room, once they are sent.
    const_view on_engine(std::int64_t count) { return part(is_remote_ ? on_device_ : on_host_, count); }

    /// Queues their copy, and returns that view.
    const_view send(std::int64_t count) {
        if (is_remote_)
            fetch_.execute(on_, {.src = part(on_host_, count), .dst = part(on_device_, count)});
        return on_engine(count);
    }

private:
    mutable_view part(buffer& whole, std::int64_t count) { return whole.shaped(on_.engine(), {type_of<T>, {count}}); }

    stream& on_;
    bool is_remote_;
    buffer on_host_{placement::pinned};
    buffer on_device_;
    reorder fetch_;
};

} // namespace example
