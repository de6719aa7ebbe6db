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

    /// Whether its elements come in blocks, with their scales. bits() is then the width of a code.
    [[nodiscard]] constexpr bool has_blocks() const { return id >= PRIMLET_Q8_0 && id <= PRIMLET_MXFP4; }
    [[nodiscard]] constexpr int block_elements() const { return is_known() ? table[id].block_elements : 0; }
    [[nodiscard]] constexpr int block_bytes() const { return is_known() ? table[id].block_bytes : 0; }

    /// The bytes of so many dense elements, rounded up.
    [[nodiscard]] constexpr std::int64_t bytes_of(std::int64_t elements) const {
        return has_blocks() ? (elements + block_elements() - 1) / block_elements() * block_bytes()
                            : (elements * bits() + 7) / 8;
    }

    bool operator==(const data_type&) const = default;
    constexpr bool operator==(primlet_type other) const { return id == other; }

private:
    struct facts {
        const char* name;
        int bits;
        int block_elements;
        int block_bytes;
    };
    static constexpr std::array<facts, 28> table{{
        {nullptr, 0, 0, 0},        {"f32", 32, 0, 0},     {"f64", 64, 0, 0},     {"f16", 16, 0, 0},
        {"bf16", 16, 0, 0},        {"f8_e4m3", 8, 0, 0},  {"f8_e5m2", 8, 0, 0},  {"f8_e4m3_fnuz", 8, 0, 0},
        {"f8_e5m2_fnuz", 8, 0, 0}, {"s8", 8, 0, 0},       {"u8", 8, 0, 0},       {"s16", 16, 0, 0},
        {"u16", 16, 0, 0},         {"s32", 32, 0, 0},     {"u32", 32, 0, 0},     {"s64", 64, 0, 0},
        {"u64", 64, 0, 0},         {"s4", 4, 0, 0},       {"u4", 4, 0, 0},       {"boolean", 8, 0, 0},
        {"q8_0", 8, 32, 34},       {"q4_0", 4, 32, 18},   {"q5_0", 5, 32, 22},   {"q4_k", 4, 256, 144},
        {"q5_k", 5, 256, 176},     {"q6_k", 6, 256, 210}, {"iq4_nl", 4, 32, 18}, {"mxfp4", 4, 32, 17},
    }};
};

inline void append(std::string& out, data_type type) { out += type.is_known() ? type.name() : "undefined"; }

} // namespace primlet::core
