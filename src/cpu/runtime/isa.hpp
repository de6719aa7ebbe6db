// Which instruction set the kernels use.
#pragma once

#include "cpu/runtime/architecture.hpp"

#include <cstdint>
#include <string>
#include <string_view>

namespace primlet::cpu {

/// A set of the bits below.
using features = std::uint32_t;

namespace feature {
constexpr features baseline = 0; ///< SSE2 on x86, and NEON on Arm.

constexpr features avx2 = 1U << 0; ///< With FMA, F16C and BMI2.
constexpr features avx2_vnni = 1U << 1;
constexpr features avx512 = 1U << 2; ///< F, CD, BW, DQ and VL.
constexpr features avx512_vbmi2 = 1U << 3;
constexpr features avx512_vnni = 1U << 4;
constexpr features avx512_bf16 = 1U << 5;
constexpr features avx512_amx = 1U << 6; ///< It comes only with all of AVX-512's above.

/// AVX-512 BF16 multiplies twice as fast as f32, as on AMD's processors. On Intel's it is half as fast. This is no
/// tuning, since it chooses the arithmetic of a math mode.
constexpr features avx512_fast_bf16 = 1U << 7;

// Each of these comes only with those above it.
constexpr features neon_dotprod = 1U << 16;
constexpr features neon_i8mm = 1U << 17;
constexpr features neon_bf16 = 1U << 18;

// All that each architecture can have.
constexpr features x86 =
    avx2 | avx2_vnni | avx512 | avx512_vbmi2 | avx512_vnni | avx512_bf16 | avx512_amx | avx512_fast_bf16;
constexpr features arm = neon_dotprod | neon_i8mm | neon_bf16;
} // namespace feature

struct isa {
    features present = 0;

    [[nodiscard]] constexpr bool has(features needed) const { return (present & needed) == needed; }

    /// The name under which limited_to gives this set again.
    [[nodiscard]] const char* name() const;

    /// The widest build of the kernels that this set can run.
    [[nodiscard]] const char* tier_name() const;

    /// `source` names the setting for the error message.
    [[nodiscard]] isa limited_to(std::string_view cap, const char* source) const;
};

/// What both the processor and the operating system support.
isa detect_isa();

/// Asks Linux to let this process use AMX. It refuses if a thread's alternate signal stack could not hold the tiles.
bool request_amx();

std::string processor_model();

/// The kinds of processor that are tuned apart. `other` includes Intel's.
enum class microarchitecture : std::uint8_t { other, earlier_amd, zen_3_or_4, zen_5_or_later, arm };

microarchitecture detect_microarchitecture();

} // namespace primlet::cpu
