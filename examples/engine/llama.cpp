#include "llama.hpp"

namespace example {
namespace {

using std::to_string;

/// Tied layers may be stored under either name. If both are there, transformers uses each as it is.
std::string stored_as(const checkpoint& model, const std::string& own, const std::string& tied_to) {
    const bool is_tied = model.config().flag("tie_word_embeddings", false);
    return is_tied && !model.has(own + ".weight") && model.has(tied_to + ".weight") ? tied_to : own;
}

} // namespace

// An absent setting has the default that transformers gives it.
llama::llama(stream& on, const checkpoint& model, weights_store& store, const decoder_options& options)
    : on_(on), type_(store.activations()), step_tokens_(options.step_tokens),
      hidden_(model.config().size("hidden_size", 4096)), heads_(model.config().size("num_attention_heads", 32)),
      key_heads_(model.config().size("num_key_value_heads", heads_)),
      head_size_(model.config().size("head_dim", hidden_ / heads_)),
      positions_(model.config().size("max_position_embeddings", 2048)), multipliers_(model.config()),
      prefix_(model.has("norm.weight") ? "" : "model."),
      words_(store.table(stored_as(model, prefix_ + "embed_tokens", "lm_head") + ".weight",
                         {model.config().size("vocab_size", 32000), hidden_})),
      feed_forward_(make_feed_forward(on, model.config(), {type_, {step_tokens_, hidden_}}, multipliers_)),
      layers_(load_layers(model, store)), final_scale_(store.keep(prefix_ + "norm.weight", {hidden_})),
      head_(store.head({stored_as(model, "lm_head", prefix_ + "embed_tokens"), vocabulary()}, hidden_,
                       multipliers_.scale_logits())),
      cache_type_(store.cache_type()),
      most_pages_(pages_for(options.cache_tokens > 0 ? options.cache_tokens : most::cached_tokens)),
      pages_(options.cache_tokens > 0 ? most_pages_ : default_pages()),
      states_(on.engine(), {f32, {step_tokens_, hidden_}}), normalised_(on.engine(), {type_, {step_tokens_, hidden_}}),
      projected_(on.engine(), {type_, {step_tokens_, (heads_ + 2 * key_heads_) * head_size_}}),
      context_(on.engine(), {type_, {step_tokens_, heads_ * head_size_}}),
      picked_(on.engine(), {f32, {logit_rows, hidden_}}), logits_(on.engine(), {f32, {logit_rows, vocabulary()}}),
      look_up_(on.engine(), {.table = words_.desc(), .indices = {s32, {dynamic}}, .dst = f32}),
      amplify_(on.engine(), {.src = {f32, {dynamic, hidden_}}, .function = linear(multipliers_.embedding)}),
      normalise_(on.engine(), {.src = {f32, {dynamic, hidden_}},
                               .scale = {f32, {hidden_}},
                               .dst = type_,
                               .epsilon = model.config().number("rms_norm_eps", 1e-6)}),
      turn_(on, model.config(), type_, head_size_, longest()),
      remember_(on.engine(), {.src = {type_, {dynamic, 2 * key_heads_, head_size_}},
                              .indices = {s32, {dynamic}},
                              .dst = {cache_type_, {dynamic, page_size, 2 * key_heads_, head_size_}}}),
      attend_(on.engine(), paged_attention(store.math(), options.invariant)),
      pick_rows_(on.engine(), {.table = {f32, {dynamic, hidden_}}, .indices = {s32, {dynamic}}}), inputs_(on),
      graphs_(on, step_tokens_) {
    while (caches_.size() < layers_.size())
        caches_.emplace_back(on.engine(), cache_of(pages_));
    const tensor_desc cached{cache_type_, {most_pages_, key_heads_, page_size, head_size_}};
    reserve_scratch(on, attend_,
                    {.query = {type_, {step_tokens_, heads_, head_size_}}, .key = cached, .value = cached});
    reserve_scratch(on, normalise_, {.src = states_.desc()});
    reserve_scratch(on, remember_,
                    {.src = {type_, {step_tokens_, 2 * key_heads_, head_size_}}, .indices = {s32, {step_tokens_}}});
}

std::vector<llama::layer> llama::load_layers(const checkpoint& model, weights_store& store) {
    const std::int64_t depth = model.depth(32, prefix_ + "layers.", ".input_layernorm.weight");
    const bool has_bias = model.config().flag("attention_bias", false);
    std::vector<layer> layers;
    for (std::int64_t index = 0; index < depth; ++index) {
        const std::string name = prefix_ + "layers." + to_string(index);
        layers.push_back({store.keep(name + ".input_layernorm.weight", {hidden_}),
                          store.dense({{name + ".self_attn.q_proj", heads_ * head_size_},
                                       {name + ".self_attn.k_proj", key_heads_ * head_size_},
                                       {name + ".self_attn.v_proj", key_heads_ * head_size_}},
                                      hidden_, has_bias, {type_, type_}),
                          store.dense({{name + ".self_attn.o_proj", hidden_}}, heads_ * head_size_, has_bias,
                                      {type_, f32}, multipliers_.add_to_states()),
                          store.keep(name + ".post_attention_layernorm.weight", {hidden_})});
        feed_forward_->load_layer(store, name);
    }
    return layers;
}

tensor_desc llama::cache_of(std::int64_t pages) const {
    return {cache_type_, {pages, 2 * key_heads_, page_size, head_size_}};
}

// Old prefixes fill every page in the end, so the default must be a size that any machine can spare.
std::int64_t llama::default_pages() const {
    constexpr std::int64_t most_bytes = 512 << 20;
    const std::int64_t token_bytes = std::ssize(layers_) * 2 * key_heads_ * head_size_ * bits_of(cache_type_) / 8;
    return pages_for(std::clamp<std::int64_t>(most_bytes / token_bytes, 1, 32768));
}

attention::desc llama::paged_attention(math_mode math, bool invariant) const {
    const tensor_desc cached{cache_type_, {dynamic, key_heads_, page_size, head_size_}};
    return {.query = {type_, {dynamic, heads_, head_size_}},
            .key = cached,
            .value = cached,
            .key_lengths = {s32, {dynamic}},
            .query_offsets = {s32, {dynamic}},
            .page_table = {s32, {dynamic, dynamic}},
            .causal = causal_mask::bottom_right,
            .scale = multipliers_.attention,
            .math = math,
            .invariant = invariant};
}

void llama::make_room(std::int64_t sequences, std::int64_t tokens) {
    if (tokens > longest())
        throw std::runtime_error(
            "a sequence would have " + to_string(tokens) + " tokens, expected at most " +
            (tokens > positions_ ? to_string(positions_) + " for this model"
                                 : to_string(longest()) + ", which is the whole cache; --cache-tokens sets its size"));
    if (pages_for(tokens) > pages_)
        grow_cache(pages_for(tokens));
    const std::int64_t width = std::max(table_width_, decoding_graphs::table_width(pages_for(tokens)));
    if (width > table_width_)
        graphs_.clear();
    inputs_.reserve({step_tokens_, step_tokens_, width}); // An attempt that failed may have freed the room.
    table_width_ = width;
    graphs_.record(sequences, table_width_, [&](const step_shape& shape) { run(shape); });
}

void llama::grow_cache(std::int64_t pages) {
    graphs_.clear();
    for (memory& cache : caches_) { // Only one layer at a time is in memory twice.
        const memory larger{on_.engine(), cache_of(pages)};
        copy(on_, first_rows(cache, pages_), first_rows(larger, pages_));
        on_.wait();
        cache = larger;
    }
    pages_ = pages;
}

void llama::check_tokens(const token_list& tokens) const {
    for (const std::int32_t token : tokens)
        if (token >= vocabulary())
            throw std::runtime_error("a token is " + to_string(token) + ", expected 0 to " +
                                     to_string(vocabulary() - 1));
}

void llama::attend(const step_lists& step, const mutable_view& projected, const mutable_view& cache,
                   const mutable_view& context) {
    const mutable_view heads = split_axis(projected, 1, heads_ + 2 * key_heads_);
    turn_(on_, slice(heads, 1, 0, heads_ + key_heads_), step.positions);
    remember_.execute(
        on_, {.src = slice(heads, 1, heads_, 2 * key_heads_), .indices = step.slots, .dst = swap_axes(cache, 1, 2)});
    attend_.execute(on_, {.query = slice(heads, 1, 0, heads_),
                          .key = slice(cache, 1, 0, key_heads_),
                          .value = slice(cache, 1, key_heads_, key_heads_),
                          .dst = split_axis(context, 1, heads_),
                          .key_lengths = step.lengths,
                          .query_offsets = step.offsets,
                          .page_table = step.page_table});
}

void llama::run(const step_shape& shape) {
    inputs_.send(shape);
    const step_lists step = inputs_.lists(shape);
    const std::int64_t count = shape.tokens;
    const mutable_view states = first_rows(states_, count);
    const mutable_view normalised = first_rows(normalised_, count);
    const mutable_view projected = first_rows(projected_, count);
    const mutable_view context = first_rows(context_, count);
    look_up_.execute(on_, {.table = words_, .indices = step.tokens, .dst = states});
    if (multipliers_.embedding != 1)
        amplify_.execute(on_, {.src = states, .dst = states});
    for (std::int64_t index = 0; index < std::ssize(layers_); ++index) {
        const layer& each = layers_[index];
        normalise_.execute(on_, {.src = states, .scale = each.attention_scale, .dst = normalised});
        each.query_key_value(on_, normalised, projected);
        attend(step, projected, caches_[index].view(), context);
        each.attention_output(on_, context, states);

        normalise_.execute(on_, {.src = states, .scale = each.feed_forward_scale, .dst = normalised});
        feed_forward_->add(index, normalised, states);
    }
}

void llama::feed(const batch& step) {
    const auto* const recorded = graphs_.find(step.shape());
    const step_shape shape = recorded != nullptr ? recorded->first : step.shape();
    inputs_.write(step, shape);
    recorded != nullptr ? recorded->second.replay() : run(shape);
    read_rows_ = step.read_rows.size() < step.tokens.size() ? inputs_.lists(shape).read_rows : const_view{};
}

mutable_view llama::logits(std::int64_t first, std::int64_t count) {
    const mutable_view states = read_rows_ ? first_rows(picked_, count) : slice(states_.view(), 0, first, count);
    const mutable_view normalised = first_rows(normalised_, count);
    const mutable_view result = first_rows(logits_, count);
    if (read_rows_)
        pick_rows_.execute(on_,
                           {.table = states_.view(), .indices = slice(read_rows_, 0, first, count), .dst = states});
    normalise_.execute(on_, {.src = states, .scale = final_scale_, .dst = normalised});
    head_(on_, normalised, result);
    return result;
}

} // namespace example
