// A decoder of Llama's family, which includes Granite, with a paged KV cache.
#pragma once

#include "feed_forward.hpp"
#include "pages.hpp"
#include "rotary.hpp"

namespace example {

struct decoder_options {
    data_type cache_type = f32;
    std::int64_t cache_tokens = 0;  ///< With 0, the cache starts small and grows to the longest sequence.
    std::int64_t step_tokens = 512; ///< The most in one batch, which bounds the activations and the time of a step.
    bool invariant = true;
};

/// The tokens of one step. Those of each sequence follow each other, without padding.
struct batch {
    token_list tokens;
    token_list positions;  ///< For each token, as are the slots.
    token_list slots;      ///< Where its key and value go: page * page_size + row.
    token_list offsets;    ///< Where each sequence's tokens start, and where the last ones end.
    token_list lengths;    ///< For each sequence, with these tokens.
    token_list page_table; ///< [sequences, most pages]
};

/// Only the constructor and `make_room` allocate.
class llama {
public:
    /// The most in one call of `logits`, since each row is as long as the vocabulary.
    static constexpr std::int64_t logit_rows = 128;

    llama(stream& on, const checkpoint& model, weights_store& store, const decoder_options& options);

    [[nodiscard]] std::int64_t vocabulary() const { return words_.shape()[0]; }
    [[nodiscard]] std::int64_t step_tokens() const { return step_tokens_; }
    [[nodiscard]] std::int64_t pages() const { return pages_; }

    /// The most tokens of a sequence that both the model and the cache allow.
    [[nodiscard]] std::int64_t longest() const { return std::min(positions_, most_pages_ * page_size); }

    /// Grows the cache until it could hold a sequence of this length, or refuses the length.
    void make_room(std::int64_t tokens);

    void check_tokens(const token_list& tokens) const;

    /// Writes the tokens' keys and values to the cache, and keeps their last states.
    void feed(const batch& step);

    /// For some rows of those states, one after another. They hold until the next call.
    std::span<float> logits(std::span<const std::int32_t> rows);

private:
    struct layer {
        const_view attention_scale;
        dense_layer query_key_value;
        dense_layer attention_output;
        const_view feed_forward_scale;
    };

    std::vector<layer> load_layers(const checkpoint& model, weights_store& store);
    [[nodiscard]] tensor_desc cache_of(std::int64_t pages) const;
    [[nodiscard]] std::int64_t default_pages() const;
    [[nodiscard]] attention::desc paged_attention(math_mode math, bool invariant) const;
    void attend(const batch& step, const mutable_view& projected, const mutable_view& cache,
                const mutable_view& context);

    stream& on_;
    std::int64_t step_tokens_;
    std::int64_t hidden_;
    std::int64_t heads_;
    std::int64_t key_heads_;
    std::int64_t head_size_;
    std::int64_t positions_;
    multipliers multipliers_;
    std::string prefix_;
    const_view words_;
    std::unique_ptr<feed_forward> feed_forward_;
    std::vector<layer> layers_;
    const_view final_scale_;
    dense_layer head_;

    data_type cache_type_;
    std::int64_t most_pages_;
    std::int64_t pages_;
    std::vector<memory> caches_; ///< For each layer: [pages, key heads and then value heads, page size, size]
    memory states_;
    memory normalised_;
    memory projected_;
    memory context_;
    memory logits_;

    gather look_up_;
    eltwise amplify_;
    rms_norm normalise_;
    rotary turn_;
    scatter remember_;
    attention attend_;
    gather pick_rows_;
};

} // namespace example
