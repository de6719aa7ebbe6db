// Chooses a token from its logits. The settings mean what they do in transformers, and apply in the order of the
// struct.
#pragma once

#include "layers.hpp"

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

/// One sampler serves all sequences, so that they share its buffers.
class sampler {
public:
    /// Each sequence has random numbers of its own, so no other changes its tokens.
    struct state {
        sampling settings;
        std::optional<top_k> keep_best;
        std::mt19937_64 random;
    };

    sampler(stream& on, std::int64_t vocabulary);

    /// The random numbers follow from the seed and the prompt alone.
    state start(const sampling& settings, const token_list& prompt);

    /// It allocates nothing.
    std::int32_t choose(state& own, std::span<const float> logits);

private:
    top_k ranking(std::int64_t count);
    std::span<float> rank(const top_k& best, std::span<const float> values);
    std::span<const float> weigh(std::span<const float> logits, float temperature);

    stream& on_;
    std::vector<float> probabilities_;
    std::vector<float> ranked_;
    token_list ranked_tokens_;
    reduction likeliest_;
    binary divide_;
    softmax normalise_;
    top_k rank_few_;
    top_k rank_all_;
};

} // namespace example
