#pragma once

#include "command/errors.hpp"

#include <functional>
#include <map>
#include <vector>

namespace primlet::perf {

struct option {
    std::string name;
    std::string fallback;
    std::string usage; ///< For --help: the form of a value, a tab, and its meaning.
    std::function<void(const std::string&)> check;
};

/// One value for each option, by name.
using option_values = std::map<std::string, std::string>;

/// The alternatives that are in force for a table of options.
class option_state {
public:
    explicit option_state(const std::vector<option>& table);

    /// Takes a comma list. Returns false if the table has no such option.
    bool set(const std::string& name, const std::string& list);

    [[nodiscard]] std::vector<option_values> combinations() const;

    /// The flags that give these values, each after a space. Defaults are left out.
    [[nodiscard]] std::string flags_for(const option_values& values) const;

private:
    const std::vector<option>* table_;
    std::vector<std::vector<std::string>> alternatives_;
};

} // namespace primlet::perf
