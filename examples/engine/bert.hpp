// A BERT encoder that embeds sentences: the mean of its last states, scaled to length 1.
#pragma once

#include "layers.hpp"

namespace example {

class bert {
public:
    bert(stream& on, const checkpoint& model, weights_store& store);

    /// Returns [sentences, hidden] in f32, which holds until the next call.
    const_view embed(const std::vector<token_list>& sentences);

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

    /// For a padded batch in tokens_ and lengths_. Returns [batch, length, hidden].
    mutable_view encode(std::int64_t batch, std::int64_t length);

    stream& on_;
    std::int64_t hidden_;
    std::int64_t heads_;
    std::int64_t intermediate_;
    std::string prefix_;
    const_view words_;
    mutable_view positions_; ///< With the embedding of token type 0 added.
    norm_weights embedding_norm_;
    std::vector<layer> layers_;

    gather look_up_;
    layer_norm add_and_normalise_;
    attention attend_;
    reduction mean_;
    reduction measure_;
    binary divide_;

    token_list tokens_;
    token_list lengths_;
    buffer state_;
    buffer update_;
    buffer wide_;
    buffer context_;
    buffer pooled_;
    buffer sizes_;
};

} // namespace example
