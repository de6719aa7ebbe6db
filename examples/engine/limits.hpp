// The most that the engine takes. docs/engine.md states these, and files.py has those of the driver.
#pragma once

#include <cstdint>

namespace example::most {

inline constexpr std::int64_t json_bytes = 16 << 20;
inline constexpr std::int64_t json_depth = 64;
inline constexpr std::int64_t json_values = 1 << 21;

inline constexpr std::int64_t size = 1 << 24;
inline constexpr std::int64_t layers = 4096;
inline constexpr std::int64_t shards = 4096;

inline constexpr std::int64_t sentences = 65536;
inline constexpr std::int64_t repeats = 100'000;
inline constexpr std::int64_t prompts = 4096;
inline constexpr std::int64_t cached_tokens = 1 << 22;
inline constexpr std::int64_t step_tokens = 8192;

} // namespace example::most
