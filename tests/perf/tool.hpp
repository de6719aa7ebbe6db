// Runs primlet-perf as a user would.
#pragma once

#include "support/support.hpp"

#include <nlohmann/json.hpp>

#include <cstdio>
#include <sys/wait.h>

namespace primlet::test {

struct tool_run {
    /// `arguments` go through the shell. The output is stdout and stderr together.
    explicit tool_run(const std::string& arguments) {
        FILE* const pipe = popen(("'" PRIMLET_PERF_TOOL "' 2>&1 " + arguments).c_str(), "r");
        REQUIRE(pipe != nullptr);
        for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe))
            output += static_cast<char>(letter);
        const int ending = pclose(pipe);
        exit_status = WIFEXITED(ending) ? WEXITSTATUS(ending) : -1;
    }

    [[nodiscard]] bool says(std::string_view words) const { return output.find(words) != std::string::npos; }

    std::string output;
    int exit_status;
};

/// The objects of a run that must succeed.
inline std::vector<nlohmann::json> json_lines(const std::string& arguments) {
    const tool_run run{"--json " + arguments};
    REQUIRE_MESSAGE(run.exit_status == 0, run.output);
    std::vector<nlohmann::json> lines;
    std::istringstream text{run.output};
    for (std::string line; std::getline(text, line);)
        lines.push_back(nlohmann::json::parse(line));
    return lines;
}

inline std::vector<std::string> column(const std::vector<nlohmann::json>& lines, const char* key) {
    std::vector<std::string> values(lines.size());
    std::ranges::transform(lines, values.begin(), [&](const nlohmann::json& line) { return line.at(key); });
    return values;
}

} // namespace primlet::test
