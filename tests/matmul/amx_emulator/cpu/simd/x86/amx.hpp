// Stands in for the header of this name. It traps where a processor would, and rounds in the same order.
#pragma once

#include "cpu/simd/raw.hpp"

namespace primlet::cpu::PRIMLET_TIER {

struct register_shapes {
    std::uint8_t palette[16]{1};
    std::uint16_t row_bytes[16]{};
    std::uint8_t rows[16]{};
};

inline thread_local register_shapes current_shapes{.palette = {}};
inline thread_local vint registers[8][16];

inline void require(bool condition) {
    if (!condition)
        __builtin_trap();
}

inline void shape_registers(const register_shapes& shapes) {
    for (int index = 0; index < 8; ++index)
        require(shapes.rows[index] <= 16 && shapes.row_bytes[index] <= 64 && shapes.row_bytes[index] % 4 == 0);
    current_shapes = shapes;
}

inline void release_registers() { current_shapes = {.palette = {}}; }
inline register_shapes present_shapes() { return current_shapes; }

inline int rows_of(int index) {
    require(current_shapes.rows[index] > 0);
    return current_shapes.rows[index];
}

template <int Register>
[[gnu::noinline]] void load_register(const void* from, std::int64_t stride) {
    for (int row = 0; row < rows_of(Register); ++row)
        __builtin_memcpy(&registers[Register][row], static_cast<const char*>(from) + row * stride,
                         current_shapes.row_bytes[Register]);
}

template <int Register>
void stream_register(const void* from, std::int64_t stride) {
    load_register<Register>(from, stride);
}

template <int Register>
[[gnu::noinline]] void store_register(void* to, std::int64_t stride) {
    for (int row = 0; row < rows_of(Register); ++row)
        __builtin_memcpy(static_cast<char*>(to) + row * stride, &registers[Register][row],
                         current_shapes.row_bytes[Register]);
}

template <int Register>
[[gnu::noinline]] void clear_register() {
    for (int row = 0; row < rows_of(Register); ++row)
        registers[Register][row] = vint{};
}

enum class operands : std::uint8_t { bf16, u8_by_s8, s8_by_u8 };

template <operands Types>
[[gnu::noinline]] void add_product(int sums, int left, int right) {
    require(rows_of(sums) == rows_of(left) && current_shapes.row_bytes[left] == 4 * rows_of(right) &&
            current_shapes.row_bytes[sums] == current_shapes.row_bytes[right]);
    const auto byte_of = [](vint words, int index, bool is_signed) {
        return is_signed ? words << (24 - 8 * index) >> 24 : words >> 8 * index & 255;
    };
    for (int row = 0; row < rows_of(sums); ++row) {
        vint& own = registers[sums][row];
        vfloat even(0.0F);
        vfloat odd(0.0F);
        for (int word = 0; word < rows_of(right); ++word) {
            const vint a = vint{} + registers[left][row][word];
            const vint b = registers[right][word];
            if constexpr (Types == operands::bf16) {
                even = mul_add(bits_as<vfloat>(a << 16), bits_as<vfloat>(b << 16), even);
                odd = mul_add(bits_as<vfloat>(a & ~0xFFFF), bits_as<vfloat>(b & ~0xFFFF), odd);
            } else {
                for (int index = 0; index < 4; ++index)
                    own +=
                        byte_of(a, index, Types == operands::s8_by_u8) * byte_of(b, index, Types == operands::u8_by_s8);
            }
        }
        if constexpr (Types == operands::bf16)
            own = bits_as<vint>(bits_as<vfloat>(own) + (even + odd));
    }
}

template <operands Types, int Sums, int Left, int Right>
void add_register_product() {
    add_product<Types>(Sums, Left, Right);
}

} // namespace primlet::cpu::PRIMLET_TIER
