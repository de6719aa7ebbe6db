// Turns the command line and its batch files into one list of tokens.
#pragma once

#include "command/errors.hpp"

#include <span>
#include <vector>

namespace primlet::perf {

struct token {
    std::string word;
    std::string place; ///< "FILE:LINE" or "argument N".

    /// Puts the token and its place before a cause.
    [[noreturn]] void blame(const std::string& cause) const;
};

/// Each --batch=FILE is replaced by the tokens of that file.
std::vector<token> read_tokens(std::span<const char* const> arguments);

} // namespace primlet::perf
