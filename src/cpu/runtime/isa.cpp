#include "cpu/runtime/isa.hpp"

#include "core/error.hpp"

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace primlet::cpu {

const char* isa::tier_name() const {
    static constexpr std::array names{"baseline", "avx2", "avx512"};
    return names[static_cast<int>(level)];
}

const char* isa::name() const { return level == tier::avx512 && !vbmi2 ? "avx512_core" : tier_name(); }

isa isa::limited_to(std::string_view cap, const char* source) const {
    std::string lower{cap};
    for (char& letter : lower)
        letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    if (lower == "avx512")
        return *this;
    if (lower == "avx512_core")
        return {level};
    if (lower == "avx2")
        return {std::min(level, tier::avx2)};
    if (lower != "baseline")
        core::invalid(source, " is '", cap, "', expected baseline, avx2, avx512_core or avx512");
    return {};
}

#ifdef __x86_64__

isa detect_isa() {
    // These builtins also check that the operating system saves the wide registers.
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("popcnt"))
        return {};
    std::array<unsigned, 4> leaf{};
    if (__get_cpuid(1, leaf.data(), &leaf[1], &leaf[2], &leaf[3]) == 0 || (leaf[2] & bit_F16C) == 0)
        return {};
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512cd") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl"))
        return {tier::avx2};
    return {tier::avx512, __builtin_cpu_supports("avx512ifma") && __builtin_cpu_supports("avx512vbmi") &&
                              __builtin_cpu_supports("avx512vbmi2")};
}

std::string processor_model() {
    std::array<unsigned, 13> words{}; // The last one ends the string.
    for (std::size_t part = 0; part < 3; ++part) {
        unsigned* out = &words[4 * part];
        if (__get_cpuid(0x80000002 + part, out, out + 1, out + 2, out + 3) == 0)
            return "x86-64";
    }
    std::string model = reinterpret_cast<const char*>(words.data());
    model.erase(model.find_last_not_of(' ') + 1);
    model.erase(0, model.find_first_not_of(' '));
    return model;
}

bool is_amd() { return static_cast<bool>(__builtin_cpu_is("amd")); }

#else

isa detect_isa() { return {}; }
std::string processor_model() { return "unknown"; }
bool is_amd() { return false; }

#endif

} // namespace primlet::cpu
