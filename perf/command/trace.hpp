// Reads a batch file that holds what PRIMLET_VERBOSE=1 printed, among whatever else went to the same stderr.
#pragma once

#include "command/words.hpp"

#include <unordered_map>

namespace primlet::perf {

/// The library writes this after each call.
constexpr std::string_view trace_mark = " # impl=";

/// What the first lines of a file show.
struct trace_signs {
    bool has_calls = false;
    bool has_foreign_lines = false;

    void add_line(std::string_view line);

private:
    bool is_continued_ = false;
};

/// Makes one token of equal calls, keeps the lines that were written for this tool, and leaves out the rest.
class trace_reader {
public:
    trace_reader(token_source& into, word_splitter& words, const trace_signs& signs)
        : into_(into), words_(words), is_noisy_(signs.has_foreign_lines) {}

    /// Returns whether it holds a call.
    bool add_line(std::string_view line, std::int64_t number);

    void finish() { stop_merging(); }

private:
    void add_other(std::string_view line, std::int64_t number);
    void add_call(std::string_view call, double seconds, std::int64_t number);
    void stop_merging();

    token_source& into_;
    word_splitter& words_;
    bool is_noisy_;
    std::unordered_map<std::string_view, const token*> calls_;
    const token* last_call_ = nullptr;
};

} // namespace primlet::perf
