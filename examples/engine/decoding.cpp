#include "decoding.hpp"

namespace example {

decoder::decoder(stream& on, stream& host, const checkpoint& model, weights_store& store,
                 const decoder_options& options, generation_rules rules)
    : host_(host), rules_(std::move(rules)), model_(on, model, store, options), scheduler_(on, model_),
      sampler_(host, model_.vocabulary()),
      to_log_probabilities_(host.engine(), {.src = {f32, {dynamic}}, .algorithm = softmax_algorithm::log}) {
    rules_.reserve(model_.longest());
}

void decoder::generate(generation asked) {
    const std::size_t count = asked.prompts.size();
    for (const token_list& prompt : asked.prompts) {
        if (prompt.empty())
            throw std::runtime_error("expected at least one token in each prompt");
        model_.check_tokens(prompt);
        if (const std::int64_t total = count * (prompt.size() + asked.most_tokens - 1); total > most::cached_tokens)
            throw std::runtime_error("the sequences could have " + std::to_string(total) +
                                     " tokens, more than the limit of " + std::to_string(most::cached_tokens));
    }
    if (count == 0 || asked.most_tokens == 0) {
        asked.finish(0);
        return;
    }

    const std::int64_t kept = sampler_.kept(asked.settings);
    const std::int64_t ranked = asked.needs_logits || kept > readout::most_ranked ? 0 : kept;
    const auto owner = std::make_shared<job>(job{std::move(asked), count});
    std::list<sequence> sequences;
    for (const token_list& prompt : owner->asked.prompts) {
        const std::int64_t last = std::ssize(prompt) - 1;
        sequences.push_back({.tokens = prompt,
                             .capacity = last + owner->asked.most_tokens, // Its last token is never fed.
                             .first_read = last,
                             .read = std::bind_front(&decoder::add_token, this, owner, sequences.size(),
                                                     sampler_.start(owner->asked.settings, prompt)),
                             .ranked = ranked,
                             .first_ranked = rules_.idle_from(last + 1) - 1});
    }
    scheduler_.add(std::move(sequences));
}

void decoder::add_token(const std::shared_ptr<job>& owner, std::size_t prompt, sampler::state& random, sequence& own,
                        const candidates& next) {
    const generation& asked = owner->asked;
    if (next.tokens.empty())
        rules_.apply(next.scores, own.tokens, own.fed - std::ssize(asked.prompts[prompt]), asked.stops);
    const std::int32_t token = sampler_.choose(random, next);
    asked.emit(prompt, token, next.scores);
    if (own.fed < own.capacity && std::ranges::count(asked.stops, token) == 0) {
        own.tokens.push_back(token);
        return;
    }
    owner->shared_tokens += own.shared;
    if (--owner->unfinished == 0)
        asked.finish(owner->shared_tokens);
}

void decoder::score(const token_list& tokens, std::function<void(const std::vector<float>&)> finish) {
    model_.check_tokens(tokens);
    if (tokens.size() < 2) {
        finish({});
        return;
    }
    std::vector<float> scores(tokens.size() - 1);
    auto read = [this, tokens, finish = std::move(finish), scores,
                 done = std::size_t{0}](sequence& /*own*/, const candidates& next) mutable {
        const mutable_view row = view(next.scores, {next.scores.size()});
        to_log_probabilities_.execute(host_, {.src = row, .dst = row});
        scores[done] = next.scores[tokens[done + 1]];
        if (++done == scores.size())
            finish(scores);
    };
    scheduler_.add(
        {{.tokens = {tokens.begin(), tokens.end() - 1}, .capacity = std::ssize(scores), .read = std::move(read)}});
}

} // namespace example
