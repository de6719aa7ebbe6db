#include "cpu/runtime/isa.hpp"

#include <algorithm>
#include <array>
#include <asm/hwcap.h>
#include <sys/auxv.h>

namespace primlet::cpu {

isa detect_isa() {
    // Each tier is compiled with the features of those before it, so it counts only if they are present too.
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0)
        return {};
    const unsigned long more = getauxval(AT_HWCAP2);
    if ((more & HWCAP2_I8MM) == 0)
        return {feature::neon_dotprod};
    return {feature::neon_dotprod | feature::neon_i8mm | ((more & HWCAP2_BF16) != 0 ? feature::neon_bf16 : 0)};
}

bool request_amx() { return false; }

/// Arm's processors hold no name, only the numbers of their designer and their design.
std::string processor_model() {
    struct design {
        std::uint64_t part;
        const char* name;
    };
    constexpr std::array<design, 10> by_arm{{{0xD03, "Cortex-A53"},
                                             {0xD05, "Cortex-A55"},
                                             {0xD08, "Cortex-A72"},
                                             {0xD0B, "Cortex-A76"},
                                             {0xD0C, "Neoverse N1"},
                                             {0xD40, "Neoverse V1"},
                                             {0xD49, "Neoverse N2"},
                                             {0xD4F, "Neoverse V2"},
                                             {0xD84, "Neoverse V3"},
                                             {0xD8E, "Neoverse N3"}}};
    std::uint64_t identity = 0;
    if ((getauxval(AT_HWCAP) & HWCAP_CPUID) != 0) // Linux then answers for this privileged register.
        asm volatile("mrs %0, midr_el1" : "=r"(identity));
    const auto* const found = std::ranges::find(by_arm, identity >> 4 & 0xFFF, &design::part);
    return (identity >> 24 & 0xFF) == 'A' && found != by_arm.end() ? std::string{"Arm "} + found->name : "aarch64";
}

microarchitecture detect_microarchitecture() { return microarchitecture::arm; }

} // namespace primlet::cpu
