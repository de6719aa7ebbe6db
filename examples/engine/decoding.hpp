// What a decoder is used for: continuing prompts, and scoring a text. Both queue sequences, which the scheduler runs.
#pragma once

#include "rules.hpp"
#include "sampling.hpp"
#include "scheduler.hpp"

namespace example {

/// Continues each prompt, up to `most_tokens` or one of `stops`.
struct generation {
    std::vector<token_list> prompts;
    std::int64_t most_tokens;
    token_list stops;
    sampling settings;
    bool needs_logits;

    /// Gets each token and, if it needs them, the logits that it was chosen from.
    std::function<void(std::size_t prompt, std::int32_t token, std::span<const float> logits)> emit;

    /// Gets the number of the prompts' tokens that were found in the cache, after the last token of all.
    std::function<void(std::int64_t shared_tokens)> finish;
};

class decoder {
public:
    /// The model runs on the first stream, and sampling on the second, which is the CPU's. They may be the same.
    decoder(stream& on, stream& host, const checkpoint& model, weights_store& store, const decoder_options& options,
            generation_rules rules);

    [[nodiscard]] const generation_rules& rules() const { return rules_; }
    scheduler& work() { return scheduler_; }

    void generate(generation asked);

    /// `finish` gets the log-probability of each token but the first.
    void score(const token_list& tokens, std::function<void(const std::vector<float>&)> finish);

private:
    struct job {
        generation asked;
        std::size_t unfinished;
        std::int64_t shared_tokens = 0;
    };

    void add_token(const std::shared_ptr<job>& owner, std::size_t prompt, sampler::state& random, sequence& own,
                   const candidates& next);

    stream& host_;
    generation_rules rules_;
    llama model_;
    scheduler scheduler_;
    sampler sampler_;
    softmax to_log_probabilities_;
};

} // namespace example
