// Reaches the per-tier builds of a kernel table. A tier object defines the table, constant-initialised, in the
// namespace PRIMLET_TIER within that of its primitive.
#pragma once

#include "cpu/runtime/isa.hpp"

#define PRIMLET_DECLARE_IN_TIER(tier_name, type, table)                                                                \
    namespace tier_name {                                                                                              \
    extern const type table;                                                                                           \
    }

/// Declares `table` in every tier, and `table_for(isa)`, which picks one.
#ifdef __x86_64__
#define PRIMLET_DECLARE_PER_TIER(type, table)                                                                          \
    PRIMLET_DECLARE_IN_TIER(baseline, type, table)                                                                     \
    PRIMLET_DECLARE_IN_TIER(avx2, type, table)                                                                         \
    PRIMLET_DECLARE_IN_TIER(avx512, type, table)                                                                       \
    inline const type& table##_for(const isa& set) {                                                                   \
        return set.has(feature::avx512) ? avx512::table : set.has(feature::avx2) ? avx2::table : baseline::table;      \
    }
#else
#define PRIMLET_DECLARE_PER_TIER(type, table)                                                                          \
    PRIMLET_DECLARE_IN_TIER(baseline, type, table)                                                                     \
    inline const type& table##_for(const isa&) { return baseline::table; }
#endif
