// Turns the command line and its batch files into one list of tokens.
#pragma once

#include "command/errors.hpp"

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

namespace primlet::perf {

/// The calls of a trace that are equal.
struct call_tally {
    std::int64_t calls = 0;
    double seconds = 0; ///< Of all of them, as traced.
};

struct token {
    std::string word;                    ///< Or all the words of a traced call, joined by spaces.
    const std::string* file = nullptr;   ///< Null on the command line.
    std::int64_t line = 0;               ///< Or the argument's number.
    std::unique_ptr<call_tally> tally{}; ///< Only for a traced call.

    /// Puts the token and its place before a cause.
    [[noreturn]] void blame(const std::string& cause) const { blame(word, cause); }
    [[noreturn]] void blame(std::string_view part, const std::string& cause) const;

    /// For a traced call: the options and the problem that repeat it.
    [[nodiscard]] std::string command() const;

    /// How many words it stands for.
    [[nodiscard]] std::size_t words() const;
};

/// A batch file, or the command line.
struct token_source {
    std::string name;
    std::deque<token> tokens;
    std::int64_t foreign_lines = 0; ///< The lines of a trace that another program wrote.
};

struct token_list {
    std::vector<std::unique_ptr<token_source>> sources;
    std::vector<const token*> in_order; ///< Each --batch=FILE is replaced by the tokens of that file.
};

token_list read_tokens(std::span<const char* const> arguments);

} // namespace primlet::perf
