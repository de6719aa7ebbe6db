#include "cpu/runtime/isa.hpp"

#include "cpu/runtime/named_rows.hpp"

#include <algorithm>
#include <array>

namespace primlet::cpu {

namespace {

struct named_cap {
    const char* name;
    features among; ///< A cap leaves other architectures alone, so one setting can serve a mixed fleet.
    features allowed;
};

constexpr features all_of_avx2 = feature::avx2 | feature::avx2_vnni;
constexpr features all_of_avx512 = all_of_avx2 | feature::avx512 | feature::avx512_vbmi2 | feature::avx512_vnni |
                                   feature::avx512_bf16 | feature::avx512_fast_bf16;

/// Each allows more than the one before it of its architecture.
constexpr std::array<named_cap, 9> caps{{{"baseline", feature::x86 | feature::arm, feature::baseline},
                                         {"avx2", feature::x86, feature::avx2},
                                         {"avx2_vnni", feature::x86, all_of_avx2},
                                         {"avx512_core", feature::x86, all_of_avx2 | feature::avx512},
                                         {"avx512", feature::x86, all_of_avx512},
                                         {"avx512_amx", feature::x86, feature::x86},
                                         {"neon_dotprod", feature::arm, feature::neon_dotprod},
                                         {"neon_i8mm", feature::arm, feature::neon_dotprod | feature::neon_i8mm},
                                         {"neon_bf16", feature::arm, feature::arm}}};

} // namespace

const char* isa::tier_name() const {
    return has(feature::avx512) ? "avx512" : has(feature::avx2) ? "avx2" : "baseline";
}

const char* isa::name() const {
    return std::ranges::find_if(caps, [&](const named_cap& cap) { return isa{cap.allowed}.has(present); })->name;
}

isa isa::limited_to(std::string_view cap, const char* source) const {
    std::string lower{cap};
    for (char& letter : lower)
        letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    const named_cap found = row_named(caps, lower, source, cap);
    return {present & (found.allowed | ~found.among)};
}

} // namespace primlet::cpu
