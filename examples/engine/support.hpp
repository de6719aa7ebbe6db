// Refuses the settings that would change a result, and that the engine lacks. It runs before any weight is read.
#pragma once

#include "fields.hpp"

namespace example {

/// For the folder of config.json.
void require_supported_model(const std::filesystem::path& folder, const fields& config);

void require_supported_generation(const fields& generation);

/// The object that has rope's settings. transformers prefers the older name if both are there.
inline std::string rope_field(const fields& config) {
    return config["rope_scaling"].empty() ? "rope_parameters" : "rope_scaling";
}

inline std::string rope_type(const fields& config) {
    const fields rope = config.object(rope_field(config));
    return rope.text("rope_type", rope.text("type", "default"));
}

} // namespace example
