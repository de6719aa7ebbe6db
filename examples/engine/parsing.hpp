// Parses JSON within the limits. Every text that the engine reads comes through here.
#pragma once

#include "limits.hpp"

#include <nlohmann/json.hpp>

#include <filesystem>

namespace example {

using nlohmann::json;

/// An error starts with `source`, and gives the line and cause.
json parse_json(std::string_view text, const std::string& source);

json read_json(const std::filesystem::path& file);

/// Cuts out the middle of a long text, so that a message can quote any input.
std::string abridged(const std::string& text);

} // namespace example
