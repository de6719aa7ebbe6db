// Reaches the per-tier builds of a kernel table. A tier object defines the table, constant-initialised, in the
// namespace PRIMLET_TIER within that of its primitive. A tier has the name of the feature that it needs.
#pragma once

#include "cpu/runtime/isa.hpp"

#include <initializer_list>

/// Declares `tier::table`, and `tier::table_if_usable(isa)`. That is null if the processor lacks the tier, and always
/// in a build for another architecture, which need not define the table.
#define PRIMLET_DECLARE_IN_TIER(tier, type, table)                                                                     \
    namespace tier {                                                                                                   \
    extern const type table;                                                                                           \
    inline auto table##_if_usable([[maybe_unused]] const isa& set) -> decltype(&(table)) {                             \
        if constexpr (isa{feature::PRIMLET_ARCHITECTURE}.has(feature::tier))                                           \
            return set.has(feature::tier) ? &(table) : nullptr;                                                        \
        else                                                                                                           \
            return nullptr;                                                                                            \
    }                                                                                                                  \
    }

/// Declares `table` in the tiers that build every kernel, and `table_for(isa)`, which picks the widest.
#define PRIMLET_DECLARE_PER_TIER(type, table)                                                                          \
    PRIMLET_DECLARE_IN_TIER(baseline, type, table)                                                                     \
    PRIMLET_DECLARE_IN_TIER(avx2, type, table)                                                                         \
    PRIMLET_DECLARE_IN_TIER(avx512, type, table)                                                                       \
    inline const type& table##_for(const isa& set) {                                                                   \
        return first_usable({avx512::table##_if_usable(set), avx2::table##_if_usable(set)}, baseline::table);          \
    }

namespace primlet::cpu {

template <class Table>
const Table& first_usable(std::initializer_list<const Table*> preferred, const Table& otherwise) {
    for (const Table* table : preferred)
        if (table != nullptr)
            return *table;
    return otherwise; // NOLINT(bugprone-return-const-ref-from-parameter): tables are static
}

} // namespace primlet::cpu
