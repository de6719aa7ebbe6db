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

using strings = std::vector<std::string>;

inline strings problems(const std::string& arguments) { return column(json_lines(arguments), "problem"); }

inline void check_usage_error(const std::string& arguments, std::initializer_list<std::string_view> words) {
    const tool_run run{arguments};
    INFO(arguments.substr(0, 300), " gave: ", run.output);
    CHECK(run.exit_status == 2);
    CHECK(!run.says("PASSED"));
    for (const std::string_view word : words)
        CHECK(run.says(word));
}

/// The trace of a run that must succeed.
inline std::string trace_of(const std::string& arguments) {
    const scoped_variable verbose{"PRIMLET_VERBOSE", "1"};
    const tool_run run{arguments + " >/dev/null"};
    REQUIRE_MESSAGE(run.exit_status == 0, run.output);
    return run.output;
}

using cases = std::initializer_list<std::pair<std::string, std::string>>;

/// Each command is `first` and the rest of a case, and its trace must hold that case's words.
inline void check_calls(const std::string& first, cases expected) {
    for (const auto& [rest, words] : expected) {
        const std::string trace = trace_of(first + rest);
        const bool has_words =
            trace.find(words + ' ') != std::string::npos || trace.find(words + ':') != std::string::npos;
        CHECK_MESSAGE(has_words, first, rest, " gave: ", trace);
    }
}

inline void check_skips(cases expected) {
    for (const auto& [arguments, reason] : expected) {
        const nlohmann::json line = json_lines(arguments).at(0);
        INFO(arguments, " gave: ", line.dump());
        CHECK(line["status"] == "skipped");
        CHECK(line.value("reason", "").find(reason) != std::string::npos);
    }
}

inline std::string repeated(const std::string& piece, int times) {
    std::string whole;
    for (int count = 0; count < times; ++count)
        whole += piece;
    return whole;
}

} // namespace primlet::test
