#include "rules.hpp"
#include "support.hpp"

namespace example {

generation_rules::generation_rules(const std::filesystem::path& folder, const fields& config)
    : generation_rules(exists(symlink_status(folder / "generation_config.json"))
                           ? fields{folder / "generation_config.json"}
                           : config) {}

generation_rules::generation_rules(const fields& settings)
    : own_stops_(settings["eos_token_id"].is_number()
                     ? token_list{static_cast<std::int32_t>(settings.whole("eos_token_id", 0, INT32_MIN, INT32_MAX))}
                     : settings.tokens("eos_token_id")),
      repetition_penalty_(static_cast<float>(settings.positive("repetition_penalty", 1))),
      unique_ngram_(settings.whole("no_repeat_ngram_size", 0, 0, most::size)),
      least_added_(settings.whole("min_new_tokens", 0, 0, most::size)),
      least_length_(settings.has("min_new_tokens") ? 0 : settings.whole("min_length", 0, 0, most::size)),
      suppressed_(settings.tokens("suppress_tokens")), suppressed_first_(settings.tokens("begin_suppress_tokens")),
      bad_words_(settings.token_lists("bad_words_ids", most::json_values)) {
    require_supported_generation(settings);
    std::erase_if(own_stops_, [](std::int32_t token) { return token < 0; }); // Some files write -1 for none.
    if (std::ranges::any_of(bad_words_, &token_list::empty))
        settings.refuse("bad_words_ids", "at least one token in each word");
}

std::int64_t generation_rules::idle_from(std::int64_t prompt) const {
    if (repetition_penalty_ != 1 || unique_ngram_ > 0 || !bad_words_.empty() || !suppressed_.empty())
        return std::numeric_limits<std::int64_t>::max();
    return std::max({prompt + least_added_, least_length_, suppressed_first_.empty() ? 0 : prompt + 1});
}

void generation_rules::apply(std::span<float> logits, std::span<const std::int32_t> sequence, std::int64_t added,
                             const token_list& stops) {
    if (repetition_penalty_ != 1) { // All are read before any is written, so that a repeated token pays only once.
        penalised_.clear();
        for (const std::int32_t token : sequence)
            penalised_.push_back(logits[token] < 0 ? logits[token] * repetition_penalty_
                                                   : logits[token] / repetition_penalty_);
        for (std::size_t index = 0; index < sequence.size(); ++index)
            logits[sequence[index]] = penalised_[index];
    }

    const auto ban = [&](std::int32_t token) {
        if (token < std::ssize(logits))
            logits[token] = -std::numeric_limits<float>::infinity();
    };
    const auto ban_completing = [&](std::span<const std::int32_t> phrase) {
        const auto start = phrase.first(phrase.size() - 1);
        if (start.size() <= sequence.size() && std::ranges::equal(start, sequence.last(start.size())))
            ban(phrase.back());
    };
    for (std::int64_t first = 0; unique_ngram_ > 0 && first + unique_ngram_ <= std::ssize(sequence); ++first)
        ban_completing(sequence.subspan(first, unique_ngram_));
    for (const token_list& word : bad_words_)
        if (word.size() > 1 || std::ranges::count(stops, word.front()) == 0) // A stop is never a bad word.
            ban_completing(word);
    std::ranges::for_each(suppressed_, ban);
    if (added == 0)
        std::ranges::for_each(suppressed_first_, ban);
    if (added < least_added_ || std::ssize(sequence) < least_length_)
        std::ranges::for_each(stops, ban);
}

} // namespace example
