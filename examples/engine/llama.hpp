// A decoder of Llama's family, which includes Granite, with a paged KV cache.
#pragma once

#include "feed_forward.hpp"
#include "graphs.hpp"
#include "pages.hpp"
#include "rotary.hpp"

namespace example {

struct decoder_options {
    std::int64_t cache_tokens = 0;  ///< With 0, the cache starts small and grows to the longest sequence.
    std::int64_t step_tokens = 512; ///< The most in one batch, which bounds the activations and the time of a step.
    bool invariant = true;
};

/// Only the constructor and `make_room` allocate or wait.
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

    /// Prepares for so many sequences at once, of which one has this length, or refuses the length.
    void make_room(std::int64_t sequences, std::int64_t tokens);

    void check_tokens(const token_list& tokens) const;

    /// Writes the tokens' keys and values to the cache, and keeps their last states. The stream must have finished
    /// the step before.
    void feed(const batch& step);

    /// For `count` of that step's `read_rows`, from `first` on. They lie on the engine, and hold until the next call.
    mutable_view logits(std::int64_t first, std::int64_t count);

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
    void grow_cache(std::int64_t pages);
    void run(const step_shape& shape);
    void attend(const step_lists& step, const mutable_view& projected, const mutable_view& cache,
                const mutable_view& context);

    stream& on_;
    data_type type_; ///< Of what products and attention read. The states and the logits stay in f32.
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
    memory picked_;
    memory logits_;

    gather look_up_;
    eltwise amplify_;
    rms_norm normalise_;
    rotary turn_;
    scatter remember_;
    attention attend_;
    gather pick_rows_;

    step_inputs inputs_;
    std::int64_t table_width_ = 0; ///< The widest page table that the inputs have room for.
    const_view read_rows_;         ///< Absent if the last step reads all of its rows.
    decoding_graphs graphs_;
};

} // namespace example
