// Splits the lines of a batch file into tokens.
#pragma once

#include "command/bounds.hpp"
#include "command/tokens.hpp"

namespace primlet::perf {

/// What is left for the files of a command.
struct allowance {
    std::size_t bytes = bounds::file_bytes;
    std::size_t words = bounds::expanded_tokens;
};

constexpr bool is_blank(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

/// Removes the first word from `line` and returns it. It is empty at a comment and at the end.
std::string_view take_word(std::string_view& line);

class word_splitter {
public:
    word_splitter(token_source& into, allowance& left) : into_(into), left_(left) {}

    void add_line(std::string_view line, std::int64_t number);

    /// Adds a token as it is, after any that is unfinished.
    void add_whole(token whole);

    /// Whether the last line ended in a backslash.
    [[nodiscard]] bool is_joining() const { return joint_ != joint::none; }

    void finish_word();

private:
    enum class joint { none, backslash, lone_backslash };

    void add_piece(std::string_view piece, std::int64_t line);
    void keep(token whole);

    token_source& into_;
    allowance& left_;
    token unfinished_;
    joint joint_ = joint::none;
};

} // namespace primlet::perf
