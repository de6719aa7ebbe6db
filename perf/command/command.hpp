// Reads the whole command before anything runs, so that a mistake at its end costs no time.
#pragma once

#include "command/tokens.hpp"
#include "drivers/driver.hpp"

namespace primlet::perf {

/// One problem under one combination of options.
struct job {
    std::string flags;  ///< The driver, and the options that differ from their defaults.
    std::string shapes; ///< The problem itself, in canonical spelling.
    settings how;
    std::shared_ptr<const problem> work; ///< Null if it is skipped.
    std::string skip_reason;
};

struct command {
    bool help = false;
    bool version = false;
    bool machine = false;
    bool json = false;
    bool names_problems = false; ///< Even if --match drops them all.
    std::vector<settings> last_settings;
    std::vector<job> jobs;
};

command read_command(const std::vector<token>& tokens);

} // namespace primlet::perf
