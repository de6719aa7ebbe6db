// What a decoder is used for: continuing prompts, and scoring a text.
#pragma once

#include "llama.hpp"
#include "rules.hpp"

#include <functional>

namespace example {

class decoder {
public:
    decoder(stream& on, const checkpoint& model, weights_store& store, data_type cache_type, generation_rules rules);

    [[nodiscard]] const generation_rules& rules() const { return rules_; }

    /// Continues each prompt with its likeliest tokens under the rules, up to `most_tokens` or one of `stops`. It calls
    /// emit(sequence, token) for each, and allocates nothing after the first.
    void generate(const std::vector<token_list>& prompts, std::int64_t most_tokens, const token_list& stops,
                  const std::function<void(std::size_t, std::int32_t)>& emit);

    /// The log-probability of each token but the first.
    std::vector<float> score(const token_list& tokens);

private:
    stream& on_;
    generation_rules rules_;
    llama model_;
    reduction likeliest_;
    softmax to_log_probabilities_;
    gather pick_one_;
};

} // namespace example
