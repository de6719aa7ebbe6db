#include "cpu/runtime/isa.hpp"

#include <array>
#include <cpuid.h>
#include <optional>
#include <sys/syscall.h>
#include <unistd.h>

namespace primlet::cpu {
namespace {

struct cpuid_leaf {
    cpuid_leaf(unsigned leaf, unsigned part) { __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx); }

    unsigned eax = 0; ///< All stay 0 if there is no such leaf.
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
};

bool has_amx() {
    constexpr unsigned tile_int8_and_bf16 = 1U << 24 | 1U << 25 | 1U << 22;
    if ((cpuid_leaf{7, 0}.edx & tile_int8_and_bf16) != tile_int8_and_bf16)
        return false;
    // Some virtual machines list AMX but describe no tiles. The kernels need 8, of 16 rows of 64 bytes.
    const cpuid_leaf palette{0x1D, 1};
    return palette.ebx >> 16 >= 8 && (palette.ebx & 0xFFFF) >= 64 && (palette.ecx & 0xFFFF) >= 16;
}

isa query_isa() {
    // These builtins also check that the operating system saves the wide registers.
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("popcnt") || (cpuid_leaf{1, 0}.ecx & bit_F16C) == 0)
        return {};
    const auto only_if = [](bool present, features bits) { return present ? bits : 0; };
    isa set{feature::avx2 |
            only_if(cpuid_leaf{7, 0}.eax >= 1 && (cpuid_leaf{7, 1}.eax & 1U << 4) != 0, feature::avx2_vnni)};
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512cd") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl"))
        return set;
    const bool vbmi2 = __builtin_cpu_supports("avx512ifma") && __builtin_cpu_supports("avx512vbmi") &&
                       __builtin_cpu_supports("avx512vbmi2");
    const auto vnni = static_cast<bool>(__builtin_cpu_supports("avx512vnni"));
    const auto bf16 = static_cast<bool>(__builtin_cpu_supports("avx512bf16"));
    set.present |= feature::avx512 | only_if(vbmi2, feature::avx512_vbmi2) | only_if(vnni, feature::avx512_vnni) |
                   only_if(bf16, feature::avx512_bf16) |
                   only_if(bf16 && __builtin_cpu_is("amd"), feature::avx512_fast_bf16) |
                   only_if(vbmi2 && vnni && bf16 && has_amx(), feature::avx512_amx);
    return set;
}

} // namespace

isa detect_isa() {
    static constinit std::optional<isa> found; // In a virtual machine, each cpuid takes microseconds.
    if (!found)
        found = query_isa();
    return *found;
}

bool request_amx() {
    constexpr int request_permission = 0x1023;
    constexpr int tile_data = 18;
    return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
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

microarchitecture detect_microarchitecture() {
    __builtin_cpu_init();
    if (!__builtin_cpu_is("amd"))
        return microarchitecture::other;
    if (__builtin_cpu_is("amdfam19h"))
        return microarchitecture::zen_3_or_4;
    return __builtin_cpu_supports("avx512f") ? microarchitecture::zen_5_or_later : microarchitecture::earlier_amd;
}

} // namespace primlet::cpu
