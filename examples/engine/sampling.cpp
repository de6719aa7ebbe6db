#include "sampling.hpp"

namespace example {
namespace {

/// Dividing by less could overflow, and would change nothing else.
constexpr double least_temperature = 1e-5;

/// So many tokens nearly always hold `top_p`, and ranking them is far faster than ranking all.
constexpr std::int64_t few = 1024;

struct running_sum {
    std::size_t last = 0;
    double sum = 0;
};

/// Adds up probabilities until they reach the target. If they never do, it ends at the last that is not zero.
running_sum add_until(std::span<const float> probabilities, double target) {
    running_sum reached;
    for (std::size_t index = 0; index < probabilities.size(); ++index) {
        if (probabilities[index] > 0)
            reached = {index, reached.sum + probabilities[index]};
        if (reached.sum > 0 && reached.sum >= target)
            break;
    }
    return reached;
}

} // namespace

sampling::sampling(const fields& request)
    : temperature(
          request.number("temperature", request.has("top_k") || request.has("top_p") || request.has("seed") ? 1 : 0)),
      top_k(request.whole("top_k", 0, 0, most::size)), top_p(request.number("top_p", 1)) {
    if (temperature < 0 || temperature > 1e6)
        request.refuse("temperature", "a number from 0 to 1000000");
    if (top_p < 0 || top_p > 1)
        request.refuse("top_p", "a number from 0 to 1");
    if (request.has("seed"))
        seed = request.whole("seed", 0, 0, UINT32_MAX);
}

sampler::sampler(stream& host, std::int64_t vocabulary)
    : on_(host), probabilities_(vocabulary), ranked_(vocabulary), ranked_tokens_(vocabulary),
      divide_(host.engine(), {.src = {f32, {dynamic}}, .operand = {f32, {}}, .function = binary_function::div}),
      normalise_(host.engine(), {.src = {f32, {dynamic}}}), rank_few_(ranking(few)), rank_all_(ranking(vocabulary)) {}

std::int64_t sampler::kept(const sampling& settings) const {
    return settings.temperature < least_temperature ? 1 : std::min(settings.top_k, std::ssize(ranked_));
}

top_k sampler::ranking(std::int64_t count) {
    const std::int64_t vocabulary = std::ssize(ranked_);
    top_k best{on_.engine(), {.src = {f32, {vocabulary}}, .indices = s32, .k = std::min(count, vocabulary)}};
    reserve_scratch(on_, best, {});
    return best;
}

sampler::state sampler::start(const sampling& settings, const token_list& prompt) {
    std::vector<std::uint32_t> words(prompt.begin(), prompt.end());
    words.push_back(settings.seed ? *settings.seed : std::random_device{}());
    std::seed_seq seeds(words.begin(), words.end());
    return {settings, kept(settings) > 0 ? std::optional{ranking(kept(settings))} : std::nullopt,
            std::mt19937_64{seeds}};
}

candidates sampler::rank(const top_k& best, std::span<const float> values) {
    const dims shape = best.descriptor().dst().shape();
    best.execute(
        on_,
        {.src = view(values, {values.size()}), .dst = view(ranked_, shape), .indices = view(ranked_tokens_, shape)});
    return {std::span{ranked_}.first(shape[0]), std::span{ranked_tokens_}.first(shape[0])};
}

std::span<const float> sampler::weigh(std::span<const float> logits, float temperature) {
    const mutable_view result = view(probabilities_, {logits.size()});
    divide_.execute(on_, {.src = view(logits, {logits.size()}), .operand = view(&temperature, {}), .dst = result});
    normalise_.execute(on_, {.src = result, .dst = result});
    return std::span{probabilities_}.first(logits.size());
}

std::int32_t sampler::choose(state& own, candidates from) {
    const sampling& settings = own.settings;
    if (own.keep_best && from.tokens.empty())
        from = rank(*own.keep_best, from.scores);
    if (from.tokens.size() == 1)
        return from.tokens.front();

    std::span<const float> probabilities = weigh(from.scores, settings.temperature);
    const bool has_nucleus = settings.top_p < 1;
    if (has_nucleus && !own.keep_best) {
        from = rank(rank_few_, probabilities_);
        if (add_until(from.scores, settings.top_p).sum < settings.top_p)
            from = rank(rank_all_, probabilities_);
        probabilities = from.scores;
    }
    // The standard fixes the generator's numbers, but not what its distributions make of them.
    const double uniform = static_cast<double>(own.random() >> 11) * 0x1p-53;
    const double total = has_nucleus ? add_until(probabilities, settings.top_p).sum : 1;
    const std::size_t drawn = add_until(probabilities, uniform * total).last;
    return from.tokens.empty() ? static_cast<std::int32_t>(drawn) : from.tokens[drawn];
}

} // namespace example
