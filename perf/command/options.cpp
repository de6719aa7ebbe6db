#include "command/options.hpp"

#include "command/values.hpp"

namespace primlet::perf {

option_state::option_state(const std::vector<option>& table) : table_(&table) {
    for (const option& entry : table)
        alternatives_.push_back({entry.fallback});
}

bool option_state::set(const std::string& name, const std::string& list) {
    const auto entry = std::ranges::find(*table_, name, &option::name);
    if (entry == table_->end())
        return false;
    std::vector<std::string>& values = alternatives_[entry - table_->begin()] = split(list, ',');
    for (std::string& value : values) {
        if (value.empty())
            value = entry->fallback;
        try {
            entry->check(value);
        } catch (const unsupported&) { // NOLINT(bugprone-empty-catch): each problem with this value reports it.
        }
    }
    return true;
}

std::vector<option_values> option_state::combinations() const {
    std::vector<option_values> all(1);
    for (std::size_t index = 0; index < table_->size(); ++index) {
        if (all.size() * alternatives_[index].size() > 100'000)
            refuse("the comma lists give more than 100000 combinations");
        std::vector<option_values> extended;
        for (const option_values& earlier : all)
            for (const std::string& value : alternatives_[index])
                extended.emplace_back(earlier)[(*table_)[index].name] = value;
        all = std::move(extended);
    }
    return all;
}

std::string option_state::flags_for(const option_values& values) const {
    std::string flags;
    for (const option& entry : *table_)
        if (const std::string& value = values.at(entry.name); value != entry.fallback)
            flags += text(" --", entry.name, '=', value);
    return flags;
}

} // namespace primlet::perf
