#include "embedding.hpp"

#include <cmath>

namespace example {
namespace {

/// A larger batch is encoded in parts, which bounds the activations and changes no bit.
constexpr std::size_t most_padded_tokens = 8192;

std::span<const token_list> first_part(std::span<const token_list> sentences) {
    std::size_t count = 1;
    for (std::size_t longest = sentences.front().size(); count < sentences.size(); ++count) {
        longest = std::max(longest, sentences[count].size());
        if (longest * (count + 1) > most_padded_tokens)
            break;
    }
    return sentences.first(count);
}

reduction::desc over_tokens(data_type type, reduce algorithm) {
    return {.src = {type, {dynamic, dynamic}}, .dst = f32, .algorithm = algorithm, .axes = {0}};
}

binary::desc by_rows(data_type type, binary_function function) {
    return {.src = {type, {dynamic, dynamic}}, .operand = {f32, {dynamic, 1}}, .dst = f32, .function = function};
}

} // namespace

embedder::embedder(stream& on, const checkpoint& model, weights_store& store, sentence_modules modules)
    : on_(on), modules_(std::move(modules)), model_(on, model, store),
      mean_(on.engine(), over_tokens(model_.type(), reduce::mean)),
      max_(on.engine(), over_tokens(model_.type(), reduce::max)), sum_(on.engine(), over_tokens(f32, reduce::sum)),
      weigh_(on.engine(), by_rows(model_.type(), binary_function::mul)),
      measure_(on.engine(),
               {.src = {f32, {dynamic, dynamic}}, .algorithm = reduce::l2, .axes = {1}, .keep_dims = true}),
      keep_from_zero_(on.engine(),
                      {.src = {f32, {dynamic, 1}}, .function = clip(1e-12F, std::numeric_limits<float>::max())}),
      divide_(on.engine(), by_rows(f32, binary_function::div)), weights_(on) {}

const_view embedder::token_weights(pooling_mode mode, std::int64_t first, std::int64_t count) {
    on_.wait(); // The last weights may not have been fetched yet.
    // In a weighted mean, a token weighs as much as its position, counted from 1.
    for (std::int64_t position = first; float& weight : weights_.room(count))
        weight = mode == pooling_mode::weightedmean
                     ? static_cast<float>(2 * ++position) / static_cast<float>(count * (2 * first + count + 1))
                     : 1 / std::sqrt(static_cast<float>(count));
    return split_axis(weights_.send(count), 0, count);
}

void embedder::pool(pooling_mode mode, const const_view& states, std::int64_t first, const mutable_view& result) {
    const std::int64_t count = states.shape()[0];
    switch (mode) {
    case pooling_mode::mean: return mean_.execute(on_, {.src = states, .dst = result});
    case pooling_mode::max: return max_.execute(on_, {.src = states, .dst = result});
    // The maximum of one row is that row, in f32.
    case pooling_mode::cls: return max_.execute(on_, {.src = slice(states, 0, 0, 1), .dst = result});
    case pooling_mode::lasttoken: return max_.execute(on_, {.src = slice(states, 0, count - 1, 1), .dst = result});
    case pooling_mode::mean_sqrt_len_tokens:
    case pooling_mode::weightedmean: break;
    }
    const const_view weights = token_weights(mode, first, count);
    const mutable_view weighed = weighed_.shaped(on_.engine(), {f32, states.shape()});
    weigh_.execute(on_, {.src = states, .operand = weights, .dst = weighed});
    sum_.execute(on_, {.src = weighed, .dst = result});
}

void embedder::normalise(const mutable_view& rows) {
    const mutable_view sizes = sizes_.shaped(on_.engine(), {f32, {rows.shape()[0], 1}});
    measure_.execute(on_, {.src = rows, .dst = sizes});
    keep_from_zero_.execute(on_, {.src = sizes, .dst = sizes});
    divide_.execute(on_, {.src = rows, .operand = sizes, .dst = rows});
}

const_view embedder::embed(std::span<const token_list> sentences, std::int64_t prompt_tokens) {
    const std::int64_t first = modules_.pools_prompt ? 0 : prompt_tokens;
    for (const token_list& sentence : sentences) {
        model_.check(sentence);
        if (std::ssize(sentence) <= first)
            throw std::runtime_error("a sentence has no token after its prompt, and include_prompt is false");
    }

    const std::int64_t hidden = model_.hidden();
    const std::int64_t width = std::ssize(modules_.modes) * hidden;
    const mutable_view pooled = pooled_.shaped(on_.engine(), {f32, {sentences.size(), width}});
    for (std::int64_t done = 0; done < std::ssize(sentences);) {
        const std::span<const token_list> part = first_part(sentences.subspan(done));
        const const_view states = model_.encode(part);
        for (std::int64_t index = 0; index < std::ssize(part); ++index, ++done) {
            const const_view own = slice(pick(states, 0, index), 0, first, std::ssize(part[index]) - first);
            for (std::int64_t mode = 0; mode < std::ssize(modules_.modes); ++mode)
                pool(modules_.modes[mode], own, first, slice(pick(pooled, 0, done), 0, mode * hidden, hidden));
        }
    }
    if (modules_.normalises)
        normalise(pooled);
    on_.wait();
    return slice(pooled, 1, 0, std::min(width, modules_.most_dimensions));
}

} // namespace example
