// What sentence-transformers' files say: where the encoder is, what text it gets, and how its states are pooled.
#pragma once

#include "fields.hpp"

namespace example {

enum class pooling_mode { cls, max, mean, mean_sqrt_len_tokens, weightedmean, lasttoken };

struct sentence_modules {
    /// Refuses a module or a setting that the engine lacks. Without modules.json, it gives that library's defaults.
    sentence_modules(const std::filesystem::path& folder, const fields& config);

    std::vector<pooling_mode> modes; ///< Their results are joined in this order.
    bool pools_prompt = true;
    bool normalises = false;
    std::int64_t most_dimensions = most::size;

    /// The engine sees only token ids, so it passes these on to whoever tokenises.
    json text_settings;
};

/// The folder of config.json and the weights, which modules.json may put below the model's own.
std::filesystem::path transformer_folder(const std::filesystem::path& folder);

} // namespace example
