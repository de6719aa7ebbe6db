#include "decoding.hpp"

#include <numeric>

namespace example {
namespace {

/// A longer prompt is fed in several steps, which bounds the activations.
std::size_t longest_step(std::size_t batch) { return std::clamp<std::size_t>(16384 / batch, 1, 512); }

llama::token_span take_step(llama::token_span& waiting, std::size_t most) {
    const llama::token_span taken = waiting.first(std::min(waiting.size(), most));
    waiting = waiting.subspan(taken.size());
    return taken;
}

} // namespace

decoder::decoder(stream& on, const checkpoint& model, weights_store& store, data_type cache_type,
                 generation_rules rules)
    : on_(on), rules_(std::move(rules)), model_(on, model, store, cache_type),
      likeliest_(on.engine(), {.src = {f32, {dynamic, dynamic}}, .algorithm = reduce::argmax, .axes = {1}}),
      to_log_probabilities_(on.engine(), {.src = {f32, {dynamic, dynamic}}, .algorithm = softmax_algorithm::log}),
      pick_one_(on.engine(), {.table = {f32, {dynamic}}, .indices = {s32, {}}}) {}

void decoder::generate(const std::vector<token_list>& prompts, std::int64_t most_tokens, const token_list& stops,
                       const std::function<void(std::size_t, std::int32_t)>& emit) {
    if (std::ranges::any_of(prompts, &token_list::empty))
        throw std::runtime_error("expected at least one token in each prompt");
    if (prompts.empty() || most_tokens == 0)
        return;
    const std::size_t batch = prompts.size();
    std::vector<llama::token_span> waiting(prompts.begin(), prompts.end());
    const std::int64_t longest = std::ssize(std::ranges::max(waiting, {}, &llama::token_span::size));
    const std::size_t step = longest_step(batch);
    model_.start(std::ssize(prompts), longest + most_tokens - 1, static_cast<std::int64_t>(step));
    rules_.start(stops, longest + most_tokens);

    std::vector<token_list> sequences = prompts;
    for (token_list& own : sequences)
        own.reserve(own.size() + most_tokens);
    std::vector<llama::token_span> fed(batch);
    std::vector<std::int64_t> likeliest(batch);
    token_list last_rows(batch);
    // Any other sequence has ended, or is still reading its prompt.
    const auto is_due = [&](std::size_t sequence) { return !fed[sequence].empty() && waiting[sequence].empty(); };
    const auto added_to = [&](std::size_t sequence) {
        return std::ssize(sequences[sequence]) - std::ssize(prompts[sequence]);
    };
    while (!std::ranges::all_of(waiting, &llama::token_span::empty)) {
        std::ranges::transform(waiting, fed.begin(), [&](llama::token_span& own) { return take_step(own, step); });
        const std::size_t length = model_.feed(fed).shape()[0] / batch;
        for (std::size_t sequence = 0; sequence < batch; ++sequence)
            last_rows[sequence] =
                static_cast<std::int32_t>(sequence * length + std::max<std::size_t>(fed[sequence].size(), 1) - 1);
        const mutable_view logits = model_.logits(last_rows);
        for (std::size_t sequence = 0; sequence < batch; ++sequence)
            if (is_due(sequence))
                rules_.apply({static_cast<float*>(logits.data()) + sequence * model_.vocabulary(),
                              static_cast<std::size_t>(model_.vocabulary())},
                             sequences[sequence], added_to(sequence));
        likeliest_.execute(on_, {.src = logits, .dst = view(likeliest, {batch})});

        for (std::size_t sequence = 0; sequence < batch; ++sequence) {
            if (!is_due(sequence))
                continue;
            const std::int32_t& newest =
                sequences[sequence].emplace_back(static_cast<std::int32_t>(likeliest[sequence]));
            emit(sequence, newest);
            if (added_to(sequence) < most_tokens && std::ranges::count(stops, newest) == 0)
                waiting[sequence] = {&newest, 1};
        }
    }
}

std::vector<float> decoder::score(const token_list& tokens) {
    constexpr std::size_t step = 128; // Each row of logits is as long as the vocabulary.
    std::vector<float> scores(std::max<std::size_t>(tokens.size(), 1) - 1);
    llama::token_span waiting{tokens.data(), scores.size()};
    model_.start(1, std::ssize(scores), step);
    for (std::size_t done = 0; !waiting.empty();) {
        const llama::token_span fed = take_step(waiting, step);
        token_list rows(model_.feed({&fed, 1}).shape()[0]);
        std::iota(rows.begin(), rows.end(), 0);
        const mutable_view logits = model_.logits(rows);
        to_log_probabilities_.execute(on_, {.src = logits, .dst = logits});
        for (const std::int32_t row : rows) {
            pick_one_.execute(on_, {.table = pick(logits, 0, row),
                                    .indices = view(&tokens[done + 1], {}),
                                    .dst = view(&scores[done], {})});
            ++done;
        }
    }
    return scores;
}

} // namespace example
