// What one backend keeps from graph to graph. ggml calls each backend from one thread at a time.
#pragma once

#include "settings.hpp"
#include "threads.hpp"

#include <primlet/attention.hpp>
#include <primlet/experts.hpp>
#include <primlet/gather.hpp>
#include <primlet/memory.hpp>
#include <primlet/norm.hpp>

#include <bit>
#include <map>

namespace primlet::ggml {

class session {
public:
    /// Whatever sets a primitive apart from the others of its kind. Sizes that grow with the context are no part of it.
    using key = std::array<std::int64_t, 10>;

    /// Creates it from describe() the first time.
    template <class Primitive, class Describe>
    const Primitive& primitive(const key& settings, Describe describe) {
        auto& known = std::get<std::map<key, Primitive>>(primitives_);
        const auto found = known.find(settings);
        return found != known.end() ? found->second : known.try_emplace(settings, cpu_, describe()).first->second;
    }

    void set_threads(int threads) { threads_ = std::max(threads, 1); }
    [[nodiscard]] int threads() const { return threads_; }

    stream& on() {
        const auto found = streams_.find(threads_);
        return found != streams_.end() ? found->second
                                       : streams_.emplace(threads_, team_stream(cpu_, threads_)).first->second;
    }

    /// These last until the next call.
    float* temporary(std::int64_t count) {
        if (!temporary_ || temporary_->desc().shape()[0] < count) {
            temporary_.reset();
            temporary_.emplace(cpu_, tensor_desc{f32, {count}});
        }
        return static_cast<float*>(temporary_->data());
    }

private:
    template <class... Primitives>
    using maps = std::tuple<std::map<key, Primitives>...>;

    engine cpu_ = process_settings().cpu;
    int threads_ = GGML_DEFAULT_N_THREADS;
    maps<matmul, grouped_matmul, experts, gather, attention, rms_norm> primitives_;
    std::map<int, stream> streams_;
    std::optional<memory> temporary_;
};

/// From integers, enumerations and floats.
template <class... Values>
session::key key_of(Values... values) {
    const auto word = []<class Value>(Value value) -> std::int64_t {
        if constexpr (std::is_same_v<Value, float>)
            return std::bit_cast<std::int32_t>(value);
        else
            return static_cast<std::int64_t>(value);
    };
    return {word(values)...};
}

} // namespace primlet::ggml
