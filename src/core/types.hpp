#pragma once

#include <primlet/primlet.h>

#include <array>
#include <string>

namespace primlet::core {

/// A primlet_type that prints as its name.
struct data_type {
    primlet_type id;

    [[nodiscard]] constexpr bool is_known() const { return id > 0 && id < static_cast<int>(table.size()); }
    [[nodiscard]] constexpr int bits() const { return is_known() ? table[id].bits : 0; }
    [[nodiscard]] constexpr const char* name() const { return is_known() ? table[id].name : nullptr; }

    /// Rounded up, so also the alignment that an element needs.
    [[nodiscard]] constexpr int bytes() const { return (bits() + 7) / 8; }

    /// f64, f32, bf16 or f16.
    [[nodiscard]] constexpr bool is_float() const { return id >= PRIMLET_F32 && id <= PRIMLET_BF16; }

    /// f32, bf16 or f16.
    [[nodiscard]] constexpr bool computes_in_f32() const { return is_float() && id != PRIMLET_F64; }
    [[nodiscard]] constexpr bool is_index() const { return id == PRIMLET_S32 || id == PRIMLET_S64; }
    [[nodiscard]] constexpr bool is_fp8() const { return id >= PRIMLET_F8_E4M3 && id <= PRIMLET_F8_E5M2_FNUZ; }

    /// The types that quantisation gives: integers of 8 or 4 bits.
    [[nodiscard]] constexpr bool is_code() const { return is_unsigned_code() || id == PRIMLET_S8 || id == PRIMLET_S4; }
    [[nodiscard]] constexpr bool is_unsigned_code() const { return id == PRIMLET_U8 || id == PRIMLET_U4; }

    bool operator==(const data_type&) const = default;
    constexpr bool operator==(primlet_type other) const { return id == other; }

private:
    struct facts {
        const char* name;
        int bits;
    };
    static constexpr std::array<facts, 20> table{{
        {nullptr, 0},   {"f32", 32},    {"f64", 64},         {"f16", 16},         {"bf16", 16},
        {"f8_e4m3", 8}, {"f8_e5m2", 8}, {"f8_e4m3_fnuz", 8}, {"f8_e5m2_fnuz", 8}, {"s8", 8},
        {"u8", 8},      {"s16", 16},    {"u16", 16},         {"s32", 32},         {"u32", 32},
        {"s64", 64},    {"u64", 64},    {"s4", 4},           {"u4", 4},           {"boolean", 8},
    }};
};

inline void append(std::string& out, data_type type) { out += type.is_known() ? type.name() : "undefined"; }

} // namespace primlet::core
