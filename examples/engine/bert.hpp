// A BERT encoder that gives the last state of each token.
#pragma once

#include "layers.hpp"

namespace example {

class bert {
public:
    bert(stream& on, const checkpoint& model, weights_store& store);

    [[nodiscard]] std::int64_t hidden() const { return hidden_; }

    /// Of its states.
    [[nodiscard]] data_type type() const { return type_; }

    /// Refuses a sentence that is empty or too long.
    void check(const token_list& sentence) const;

    /// For one checked sentence or more. Returns [sentences, longest, hidden] on the engine, until the next call.
    const_view encode(std::span<const token_list> sentences);

private:
    struct norm_weights {
        const_view scale;
        const_view shift;
    };

    struct layer {
        dense_layer query_key_value;
        dense_layer attention_output;
        norm_weights attention_norm;
        dense_layer up;
        dense_layer down;
        norm_weights output_norm;
    };

    const_view send(std::span<const token_list> sentences, std::int64_t length);

    stream& on_;
    std::int64_t hidden_;
    std::int64_t heads_;
    std::int64_t intermediate_;
    data_type type_;
    data_type inner_type_; ///< Of the activations that only matmul and attention read.
    std::string prefix_;
    std::int64_t depth_;
    const_view words_;
    mutable_view positions_; ///< With the embedding of token type 0 added.
    norm_weights embedding_norm_;
    std::vector<layer> layers_;

    gather look_up_;
    layer_norm add_and_normalise_;
    attention attend_;

    staged_list<std::int32_t> inputs_; ///< The padded tokens, and then the lengths.
    buffer state_;
    buffer update_;
    buffer wide_;
    buffer context_;
};

} // namespace example
