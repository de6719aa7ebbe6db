// Looks a setting up in a table whose rows have names.
#pragma once

#include "core/error.hpp"

namespace primlet::cpu {

/// The row of this name. If there is none, the error says that `source` is `as_given`, and lists the names.
template <class Rows>
const auto& row_named(const Rows& rows, std::string_view name, const char* source, std::string_view as_given) {
    for (const auto& row : rows)
        if (row.name == name)
            return row;
    std::string names;
    for (const auto& row : rows)
        names += core::text(names.empty() ? "" : &row == &rows.back() ? " or " : ", ", row.name);
    core::invalid(source, " is '", as_given, "', expected ", names);
}

} // namespace primlet::cpu
