// AMX's instructions. They are not the intrinsics, since GCC 12's do not tell the compiler what memory they read.
#pragma once

#include "cpu/simd/vector.hpp"

// While a core's other hardware thread is active, as on most cloud machines, AMX instructions that follow each other
// closely run at a third of their speed. This gap after each makes them 1.5 times as fast then, and costs nothing
// otherwise.
#define PRIMLET_AMX_GAP "\n.rept 10\nnop\n.endr"

namespace primlet::cpu::PRIMLET_TIER {

struct alignas(64) register_shapes {
    std::uint8_t palette[16]{1};
    std::uint16_t row_bytes[16]{};
    std::uint8_t rows[16]{};
};

/// The palette is 0 if the registers are released.
PRIMLET_INLINE register_shapes present_shapes() {
    register_shapes shapes;
    asm volatile("sttilecfg %0" : "=m"(shapes));
    return shapes;
}

PRIMLET_INLINE void shape_registers(const register_shapes& shapes) { asm volatile("ldtilecfg %0" ::"m"(shapes)); }
PRIMLET_INLINE void release_registers() { asm volatile("tilerelease"); }

template <int Register>
PRIMLET_INLINE void load_register(const void* from, std::int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" PRIMLET_AMX_GAP ::"r"(from), "r"(stride), "i"(Register) : "memory");
}

/// For data that will not be read again soon, and so should not push the rest out of L1.
template <int Register>
PRIMLET_INLINE void stream_register(const void* from, std::int64_t stride) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" PRIMLET_AMX_GAP ::"r"(from), "r"(stride), "i"(Register) : "memory");
}

template <int Register>
PRIMLET_INLINE void store_register(void* to, std::int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" PRIMLET_AMX_GAP ::"r"(to), "r"(stride), "i"(Register) : "memory");
}

template <int Register>
PRIMLET_INLINE void clear_register() {
    asm volatile("tilezero %%tmm%c0" PRIMLET_AMX_GAP ::"i"(Register));
}

enum class operands : std::uint8_t { bf16, u8_by_s8, s8_by_u8 };

template <operands Types, int Sums, int Left, int Right>
PRIMLET_INLINE void add_register_product() {
    if constexpr (Types == operands::bf16)
        asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" PRIMLET_AMX_GAP ::"i"(Sums), "i"(Left), "i"(Right));
    else if constexpr (Types == operands::u8_by_s8)
        asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" PRIMLET_AMX_GAP ::"i"(Sums), "i"(Left), "i"(Right));
    else
        asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" PRIMLET_AMX_GAP ::"i"(Sums), "i"(Left), "i"(Right));
}

} // namespace primlet::cpu::PRIMLET_TIER
