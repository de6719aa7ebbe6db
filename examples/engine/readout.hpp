// Brings the host what it needs of a step's logits. For most tokens that is a few bytes, and not a whole row.
#pragma once

#include "device.hpp"

#include <map>

namespace example {

/// The tokens that may come next, with their logits or their probabilities.
struct candidates {
    std::span<float> scores;
    std::span<const std::int32_t> tokens{}; ///< The likeliest first. Empty if the scores are the whole vocabulary's.
};

class readout {
public:
    /// The most tokens of a row that the engine ranks. For more, the host takes the whole row.
    static constexpr std::int64_t most_ranked = 1024;

    /// For logits of up to [rows, vocabulary] in f32.
    readout(stream& on, std::int64_t rows, std::int64_t vocabulary);

    /// Lets `read` rank so many tokens without allocating.
    void prepare(std::int64_t count);

    /// Gives so many of each row's likeliest tokens as `counts` says, or for 0 the whole row. They hold until the next
    /// call. It waits for the stream, once.
    std::span<const candidates> read(const mutable_view& logits, std::span<const std::int64_t> counts);

private:
    void rank(const const_view& logits, std::int64_t first, std::int64_t count);
    void take_whole(const mutable_view& logits, std::int64_t first);

    stream& on_;
    tensor_desc largest_;
    std::map<std::int64_t, top_k> rankings_;
    reorder fetch_;

    // A GPU writes these pinned buffers directly.
    memory best_logits_;
    memory best_tokens_;
    std::optional<memory> whole_rows_; ///< The CPU's logits need no copy.

    std::vector<candidates> rows_;
};

} // namespace example
