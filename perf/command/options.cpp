#include "command/options.hpp"

#include "command/values.hpp"

#include <algorithm>

namespace primlet::perf {

void option::check_list(std::string_view list) const {
    for (const std::string& value : split(list, ',')) {
        try {
            require_plain_word(value);
            if (!value.empty())
                check(value);
        } catch (const unsupported&) { // NOLINT(bugprone-empty-catch): each problem with this value reports it.
        }
    }
}

const option* option_state::set(std::string_view name, std::string_view list) {
    const auto entry = std::ranges::find(*table_, name, &option::name);
    if (entry == table_->end())
        return nullptr;
    lists_[entry - table_->begin()] = {list, static_cast<std::size_t>(std::ranges::count(list, ',')) + 1};
    return &*entry;
}

double option_state::count() const {
    double product = 1;
    for (const comma_list& list : lists_)
        product *= static_cast<double>(list.size);
    return product;
}

option_values option_state::first_combination() const {
    option_values values;
    for (std::size_t index = 0; index < lists_.size(); ++index) {
        const std::string_view first = lists_[index].values.substr(0, lists_[index].values.find(','));
        values[(*table_)[index].name] = first.empty() ? (*table_)[index].fallback : first;
    }
    return values;
}

void option_state::for_each_combination(const std::function<void(const option_values&)>& visit) const {
    option_values values = first_combination();
    const std::function<void(std::size_t)> vary_from = [&](std::size_t index) {
        while (index < lists_.size() && lists_[index].size == 1)
            ++index;
        if (index == lists_.size())
            return visit(values);
        const option& entry = (*table_)[index];
        const bool is_idle = !entry.needs.empty() &&
                             values.at(entry.needs) == std::ranges::find(*table_, entry.needs, &option::name)->fallback;
        for (const std::string& value : split(lists_[index].values, ',')) {
            values.at(entry.name) = value.empty() ? entry.fallback : value;
            vary_from(index + 1);
            if (is_idle)
                break;
        }
    };
    vary_from(0);
}

std::string option_state::flags_for(const option_values& values) const {
    std::string flags;
    for (const option& entry : *table_)
        if (const std::string& value = values.at(entry.name); value != entry.fallback)
            flags.append(" --").append(entry.name).append("=").append(value);
    return flags;
}

void option_state::require_supported(const option_values& values) const {
    for (const option& entry : *table_)
        if (const std::string& value = values.at(entry.name); value != entry.fallback)
            entry.check(value);
}

} // namespace primlet::perf
