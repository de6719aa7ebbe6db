// The options that all drivers share, and that --reset leaves alone.
#pragma once

#include "command/options.hpp"

#include <primlet/matmul.hpp>

namespace primlet::perf {

struct settings {
    explicit settings(const option_values& values);

    static const std::vector<option>& options();

    bool checks; ///< A problem that is only timed is checked too, on a smaller sample.
    bool times;
    std::string engine;
    std::string isa; ///< Empty for no cap.
    int threads;     ///< 0 for the engine's default.
    thread_grid grid;
    bool rotate;
    std::vector<std::string> peers;
    double seconds_per_problem;
    std::string cold_cache;
    bool fresh_input;
};

} // namespace primlet::perf
