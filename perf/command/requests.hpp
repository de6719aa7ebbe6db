// Walks the tokens of a command from left to right, and gives each problem with the options that are in force for it.
#pragma once

#include "command/pattern.hpp"
#include "command/tokens.hpp"
#include "drivers/driver.hpp"

namespace primlet::perf {

struct request {
    const token& source;
    std::string_view problem;
    const driver& owner;
    const option_state& general;
    const option_state& own;
    const matcher& matches;
    std::int64_t start; ///< How many jobs at the head of the command are left out.
};

struct command_switches {
    bool help = false;
    bool version = false;
    bool machine = false;
    bool json = false;
};

struct final_state {
    command_switches switches;
    option_state general{settings::options()};
};

enum class reading {
    names, ///< Only the names of options, which is quick and enough to count the problems. Nothing is matched.
    whole
};

/// A usage_error from `visit` gets the problem's place too.
final_state for_each_request(const token_list& tokens, reading depth, const std::function<void(const request&)>& visit);

} // namespace primlet::perf
