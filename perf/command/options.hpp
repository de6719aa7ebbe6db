#pragma once

#include "command/errors.hpp"

#include <functional>
#include <map>
#include <vector>

namespace primlet::perf {

struct option {
    std::string name;
    std::string fallback;
    std::string usage;                             ///< For --help: the form of a value, a tab, and its meaning.
    std::function<void(const std::string&)> check; ///< Refuses a malformed value, and skips one that primlet lacks.
    std::string needs{}; ///< While that option has its default, only the first of this one's values is run.

    /// Refuses a comma list with a malformed value.
    void check_list(std::string_view list) const;
};

/// One value for each option, by name.
using option_values = std::map<std::string, std::string>;

/// The alternatives that are in force for a table of options.
class option_state {
public:
    explicit option_state(const std::vector<option>& table) : table_(&table), lists_(table.size()) {}

    /// Takes a comma list, which must outlive this, unchecked. Returns null if the table has no such option.
    const option* set(std::string_view name, std::string_view list);

    /// At most how many combinations there are. A real number, so that it cannot overflow.
    [[nodiscard]] double count() const;

    void for_each_combination(const std::function<void(const option_values&)>& visit) const;
    [[nodiscard]] option_values first_combination() const;

    /// The flags that give these values, each after a space. Defaults are left out.
    [[nodiscard]] std::string flags_for(const option_values& values) const;

    /// Skips a problem with a value that primlet lacks.
    void require_supported(const option_values& values) const;

private:
    struct comma_list {
        std::string_view values;
        std::size_t size = 1;
    };

    const std::vector<option>* table_;
    std::vector<comma_list> lists_;
};

} // namespace primlet::perf
