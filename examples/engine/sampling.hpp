// Chooses a token from its logits. The settings mean what they do in transformers, and apply in the order of the
// struct.
#pragma once

#include "fields.hpp"
#include "readout.hpp"

#include <random>

namespace example {

struct sampling {
    /// Greedy, unless the request has one of these fields.
    explicit sampling(const fields& request);

    double temperature; ///< 0 takes the likeliest token.
    std::int64_t top_k; ///< 0 keeps all.
    double top_p;
    std::optional<std::uint32_t> seed;
};

/// One sampler serves all sequences, so that they share its buffers. It runs on the host.
class sampler {
public:
    /// Each sequence has random numbers of its own, so no other changes its tokens.
    struct state {
        sampling settings;
        std::optional<top_k> keep_best;
        std::mt19937_64 random;
    };

    sampler(stream& host, std::int64_t vocabulary);

    /// How many of the likeliest tokens these settings choose from, or 0 for all.
    [[nodiscard]] std::int64_t kept(const sampling& settings) const;

    /// The random numbers follow from the seed and the prompt alone.
    state start(const sampling& settings, const token_list& prompt);

    /// Takes all logits, or those of the `kept` likeliest tokens. It allocates nothing.
    std::int32_t choose(state& own, candidates from);

private:
    top_k ranking(std::int64_t count);
    candidates rank(const top_k& best, std::span<const float> values);
    std::span<const float> weigh(std::span<const float> logits, float temperature);

    stream& on_;
    std::vector<float> probabilities_;
    std::vector<float> ranked_;
    token_list ranked_tokens_;
    binary divide_;
    softmax normalise_;
    top_k rank_few_;
    top_k rank_all_;
};

} // namespace example
