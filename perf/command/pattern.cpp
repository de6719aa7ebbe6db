#include "command/pattern.hpp"

#include "command/errors.hpp"

#include <algorithm>
#include <regex>
#include <tuple>
#include <utility>

namespace primlet::perf {
namespace {

constexpr double most_expanded_length = 2000;

/// At least its length with each count in braces written out, since the compiler copies what a count repeats.
double expanded_length(const std::string& expression) {
    auto length = static_cast<double>(expression.size());
    double count = 0;
    bool in_braces = false;
    for (const char letter : expression + ' ') {
        if (in_braces && letter >= '0' && letter <= '9') {
            count = count * 10 + (letter - '0');
            continue;
        }
        length *= std::max(std::exchange(count, 0), 1.0);
        in_braces = letter == '{' || (in_braces && letter == ',');
    }
    return length;
}

} // namespace

matcher compile_pattern(const std::string& expression) try {
    if (expanded_length(expression) > most_expanded_length)
        refuse("expected a regular expression of at most ", most_expanded_length, " characters, times its counts");
    if (std::regex_search(expression, std::regex{R"(\\[1-9]|\(\?[=!])"}))
        refuse("expected a regular expression without back-references or lookahead");
#ifdef __GLIBCXX__
    constexpr auto without_backtracking = std::regex::ECMAScript | std::regex_constants::__polynomial;
#else
    constexpr auto without_backtracking = std::regex::ECMAScript;
#endif
    std::ignore = std::regex{expression, without_backtracking}; // The group below could hide a stray parenthesis.
    // A search starts again at each character, which takes a millisecond for a pattern such as ".*name.*".
    return [pattern = std::regex{".*(?:" + expression + ").*", without_backtracking}](const std::string& problem) {
        return std::regex_match(problem, pattern);
    };
} catch (const std::regex_error& error) {
    refuse("expected a regular expression: ", error.what());
}

} // namespace primlet::perf
