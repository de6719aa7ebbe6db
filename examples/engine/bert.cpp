#include "bert.hpp"

namespace example {
namespace {

attention::desc padded_attention(data_type type, math_mode math) {
    const tensor_desc heads{type, {dynamic, dynamic, dynamic, dynamic}};
    const tensor_desc lengths{s32, {dynamic}};
    return {
        .query = heads, .key = heads, .value = heads, .query_lengths = lengths, .key_lengths = lengths, .math = math};
}

} // namespace

// An absent setting has the default that transformers gives it.
bert::bert(stream& on, const checkpoint& model, weights_store& store)
    : on_(on), hidden_(model.config().size("hidden_size", 768)), heads_(model.config().size("num_attention_heads", 12)),
      intermediate_(model.config().size("intermediate_size", 3072)), type_(store.activations()),
      inner_type_(type_ == f32 && store.math() == math_mode::bf16 ? bf16 : type_), // That mode would round them anyway.
      prefix_(model.has("bert.embeddings.word_embeddings.weight") ? "bert." : ""),
      depth_(model.depth(12, prefix_ + "encoder.layer.", ".output.dense.weight")),
      words_(store.table(prefix_ + "embeddings.word_embeddings.weight",
                         {model.config().size("vocab_size", 30522), hidden_})),
      positions_(store.keep(prefix_ + "embeddings.position_embeddings.weight",
                            {model.config().size("max_position_embeddings", 512), hidden_})),
      look_up_(on.engine(), {.table = words_.desc(), .indices = {s32, {dynamic, dynamic}}, .dst = type_}),
      add_and_normalise_(on.engine(), {.src = {type_, {dynamic, dynamic, hidden_}},
                                       .residual = {f32, {dynamic, dynamic, hidden_}},
                                       .scale = {f32, {hidden_}},
                                       .shift = {f32, {hidden_}},
                                       .epsilon = model.config().number("layer_norm_eps", 1e-12)}),
      attend_(on.engine(), padded_attention(inner_type_, store.math())), inputs_(on) {
    if (hidden_ % heads_ != 0)
        throw std::runtime_error("config.json: num_attention_heads does not divide hidden_size");

    const const_view first_type = pick(store.borrow(prefix_ + "embeddings.token_type_embeddings.weight",
                                                    {model.config().size("type_vocab_size", 2), hidden_}),
                                       0, 0);
    binary{on.engine(), {.src = positions_.desc(), .operand = first_type.desc()}}.execute(
        on, {positions_, first_type, positions_});

    const auto norm_of = [&](const std::string& name) {
        return norm_weights{store.keep(name + ".LayerNorm.weight", {hidden_}),
                            store.keep(name + ".LayerNorm.bias", {hidden_})};
    };
    embedding_norm_ = norm_of(prefix_ + "embeddings");
    for (std::int64_t index = 0; index < depth_; ++index) {
        const std::string name = prefix_ + "encoder.layer." + std::to_string(index);
        const std::string self = name + ".attention.self.";
        layers_.push_back(
            {store.dense({{self + "query", hidden_}, {self + "key", hidden_}, {self + "value", hidden_}}, hidden_, true,
                         {type_, inner_type_}),
             store.dense({{name + ".attention.output.dense", hidden_}}, hidden_, true, {inner_type_, f32}),
             norm_of(name + ".attention.output"),
             store.dense({{name + ".intermediate.dense", intermediate_}}, hidden_, true, {type_, inner_type_},
                         {gelu_erf()}),
             store.dense({{name + ".output.dense", hidden_}}, intermediate_, true, {inner_type_, f32}),
             norm_of(name + ".output")});
    }
}

void bert::check(const token_list& sentence) const {
    if (sentence.empty() || std::ssize(sentence) > positions_.shape()[0])
        throw std::runtime_error("a sentence has " + std::to_string(sentence.size()) + " tokens, expected 1 to " +
                                 std::to_string(positions_.shape()[0]));
}

const_view bert::send(std::span<const token_list> sentences, std::int64_t length) {
    const std::int64_t batch = std::ssize(sentences);
    on_.wait(); // The last batch may not have been fetched yet.
    const std::span<std::int32_t> room = inputs_.room(batch * (length + 1));
    std::ranges::fill(room, 0);
    for (std::int64_t index = 0; index < batch; ++index) {
        std::ranges::copy(sentences[index], room.begin() + index * length);
        room[batch * length + index] = static_cast<std::int32_t>(sentences[index].size());
    }
    return inputs_.send(std::ssize(room));
}

const_view bert::encode(std::span<const token_list> sentences) {
    const std::int64_t batch = std::ssize(sentences);
    const std::int64_t length = std::ssize(*std::ranges::max_element(sentences, {}, &token_list::size));
    const const_view inputs = send(sentences, length);
    const const_view tokens = split_axis(slice(inputs, 0, 0, batch * length), 0, batch);
    const const_view lengths = slice(inputs, 0, batch * length, batch);

    const auto rows = [&](buffer& room, data_type type, std::int64_t columns) {
        return room.shaped(on_.engine(), {type, {batch * length, columns}});
    };
    const mutable_view state = rows(state_, type_, hidden_);
    const mutable_view update = rows(update_, f32, hidden_);
    const mutable_view context = rows(context_, inner_type_, hidden_);
    const mutable_view by_sentence = split_axis(state, 0, batch);
    const auto add_and_normalise = [&](const const_view& added, const norm_weights& norm) {
        add_and_normalise_.execute(
            on_, {.src = by_sentence, .residual = added, .scale = norm.scale, .shift = norm.shift, .dst = by_sentence});
    };

    look_up_.execute(on_, {.table = words_, .indices = tokens, .dst = by_sentence});
    add_and_normalise(split_axis(slice(positions_, 0, 0, length), 0, 1), embedding_norm_);
    for (const layer& each : layers_) {
        const mutable_view projected = rows(wide_, inner_type_, 3 * hidden_);
        const mutable_view heads = by_heads(projected, batch, 3 * heads_);
        each.query_key_value(on_, state, projected);
        attend_.execute(on_, {.query = slice(heads, 1, 0, heads_),
                              .key = slice(heads, 1, heads_, heads_),
                              .value = slice(heads, 1, 2 * heads_, heads_),
                              .dst = by_heads(context, batch, heads_),
                              .query_lengths = lengths,
                              .key_lengths = lengths});
        each.attention_output(on_, context, update);
        add_and_normalise(split_axis(update, 0, batch), each.attention_norm);

        const mutable_view widened = rows(wide_, inner_type_, intermediate_);
        each.up(on_, state, widened);
        each.down(on_, widened, update);
        add_and_normalise(split_axis(update, 0, batch), each.output_norm);
    }
    return by_sentence;
}

} // namespace example
