// Steps of decoding, recorded for a GPU. Their kernels are so short that launching each would take longer than it runs.
#pragma once

#include "batch.hpp"

#include <bit>
#include <map>

namespace example {

/// There is a graph for each power of two of sequences and of pages, and a step is padded to the next.
class decoding_graphs {
public:
    /// The width of the page table in the graph for so many pages. A narrower one than 8 would save nothing.
    static std::int64_t table_width(std::int64_t pages) { return std::max<std::int64_t>(power_of_two_for(pages), 8); }

    decoding_graphs(stream& on, std::int64_t step_tokens)
        : on_(on), most_sequences_(is_gpu(on.engine()) ? std::min(step_tokens, worth_recording) : 0) {}

    /// Records the graphs that are missing for steps of up to so many sequences and pages.
    void record(std::int64_t sequences, std::int64_t pages, const std::function<void(const step_shape&)>& run);

    /// The graph for a step and its shape, or null if the step must be run call by call.
    [[nodiscard]] const std::pair<const step_shape, graph>* find(const step_shape& step) const;

    /// For when the memory that they use has moved.
    void clear() { graphs_.clear(); }

private:
    /// With more sequences, a step takes longer than launching its kernels does, and padding would cost more.
    static constexpr std::int64_t worth_recording = 64;

    static std::int64_t power_of_two_for(std::uint64_t count) {
        return static_cast<std::int64_t>(std::bit_ceil(count));
    }

    [[nodiscard]] step_shape padded(std::int64_t sequences, std::int64_t pages) const;

    stream& on_;
    std::int64_t most_sequences_;
    std::map<step_shape, graph> graphs_;
};

} // namespace example
