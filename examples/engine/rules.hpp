// The settings of generation_config.json that steer decoding, with the meaning that transformers gives them.
#pragma once

#include "fields.hpp"

#include <span>

namespace example {

class generation_rules {
public:
    /// They come from config.json only if the folder has no generation_config.json.
    generation_rules(const std::filesystem::path& folder, const fields& config);

    /// The tokens that end an answer. A request says whether it stops at them.
    [[nodiscard]] const token_list& own_stops() const { return own_stops_; }

    /// Prepares for sequences of up to `capacity` tokens, so that `apply` allocates nothing.
    void reserve(std::int64_t capacity) { penalised_.reserve(capacity); }

    /// `apply` changes nothing once a sequence with a prompt of this length has so many tokens.
    [[nodiscard]] std::int64_t idle_from(std::int64_t prompt) const;

    /// Changes the logits for the next token of a sequence, which has `added` tokens after its prompt.
    void apply(std::span<float> logits, std::span<const std::int32_t> sequence, std::int64_t added,
               const token_list& stops);

private:
    explicit generation_rules(const fields& settings);

    token_list own_stops_;
    float repetition_penalty_;
    std::int64_t unique_ngram_;
    std::int64_t least_added_;
    std::int64_t least_length_;
    token_list suppressed_;
    token_list suppressed_first_;
    std::vector<token_list> bad_words_;

    std::vector<float> penalised_;
};

} // namespace example
