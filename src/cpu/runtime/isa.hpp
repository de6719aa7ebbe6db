// Which instruction set the kernels use.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace primlet::cpu {

/// Each tier is a separate build of the kernels.
enum class tier : std::uint8_t { baseline, avx2, avx512 };

struct isa {
    tier level = tier::baseline;
    bool vbmi2 = false; ///< Compresses bytes and 16-bit words.
    bool vnni = false;  ///< Dot products of bytes, at the tier's width.
    bool bf16 = false;  ///< Dot products of bf16 pairs, with AVX-512.
    bool amx = false;   ///< The matrix unit, for bf16 and int8. It comes only with all of the above.

    bool avx2_vnni = false; ///< What `vnni` becomes under a cap to AVX2.

    /// The name under which limited_to gives this set again.
    [[nodiscard]] const char* name() const;
    [[nodiscard]] const char* tier_name() const;

    /// `source` names the setting for the error message.
    [[nodiscard]] isa limited_to(std::string_view cap, const char* source) const;
};

/// What both the processor and the operating system support.
isa detect_isa();

/// Asks Linux to let this process use AMX. It refuses if a thread's alternate signal stack could not hold the tiles.
bool request_amx();

std::string processor_model();
bool is_amd();
bool is_zen_3_or_4();
bool is_zen_5_or_later();

} // namespace primlet::cpu
