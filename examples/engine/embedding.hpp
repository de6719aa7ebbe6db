// What an encoder is used for: pooling its states into an embedding for each sentence.
#pragma once

#include "bert.hpp"
#include "modules.hpp"

namespace example {

class embedder {
public:
    embedder(stream& on, const checkpoint& model, weights_store& store, sentence_modules modules);

    [[nodiscard]] const sentence_modules& modules() const { return modules_; }

    /// Each sentence starts with `prompt_tokens` of a prompt, which some models leave out of the pooling.
    /// Returns [sentences, dimensions] in f32 in the host's memory, which holds until the next call.
    const_view embed(std::span<const token_list> sentences, std::int64_t prompt_tokens);

private:
    /// The states are [tokens, hidden], from the position `first` on.
    void pool(pooling_mode mode, const const_view& states, std::int64_t first, const mutable_view& result);
    const_view token_weights(pooling_mode mode, std::int64_t first, std::int64_t count);
    void normalise(const mutable_view& rows);

    stream& on_;
    sentence_modules modules_;
    bert model_;

    reduction mean_;
    reduction max_;
    reduction sum_;
    binary weigh_;
    reduction measure_;
    eltwise keep_from_zero_;
    binary divide_;

    staged_list<float> weights_;
    buffer weighed_;
    buffer pooled_{placement::pinned};
    buffer sizes_;
};

} // namespace example
