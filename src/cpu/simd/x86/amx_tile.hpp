// One tile on AMX. Registers 0 to 3 hold 32x32 sums, 4 and 5 its rows of src, and 6 and 7 its weights.
#pragma once

#include "cpu/simd/x86/amx.hpp"

namespace primlet::cpu::PRIMLET_TIER {

constexpr std::int64_t amx_rows = 16; ///< Of a register.
constexpr std::int64_t amx_row_bytes = 64;
constexpr std::int64_t tile_side = 2 * amx_rows;

/// Shapes this thread's registers for the tiles of so many rows, and returns the shapes that they had.
[[nodiscard]] inline register_shapes claim_registers(std::int64_t rows, std::int64_t step_bytes) {
    const register_shapes earlier = present_shapes();
    register_shapes shapes;
    for (int index = 0; index < 8; ++index) {
        shapes.row_bytes[index] = static_cast<std::uint16_t>(index / 2 == 2 ? step_bytes : amx_row_bytes);
        shapes.rows[index] = static_cast<std::uint8_t>(index < 6 ? smaller(rows, amx_rows) : step_bytes / 4);
    }
    shape_registers(shapes);
    return earlier;
}

/// A host may shape a thread's registers only once, as ggml does, so it gets its shapes back.
PRIMLET_INLINE void return_registers(const register_shapes& earlier) {
    earlier.palette[0] != 0 ? shape_registers(earlier) : release_registers();
}

/// Which operands are read again from L1. Any other passes through it.
enum class kept : std::uint8_t { weights, src, both };

struct no_other_work {
    PRIMLET_INLINE void operator()() const {}
};

/// A tile of 17 to 31 rows computes some of them twice. If it is known to be `Large`, it has all four registers.
/// Do not make one const: GCC then keeps it in memory.
template <operands Types, kept Kept, bool Large = false>
class matrix_tile {
public:
    PRIMLET_INLINE matrix_tile(std::int64_t rows, std::int64_t width, std::int64_t a_stride)
        : lower_row_(rows - amx_rows), a_stride_(a_stride), row_bytes_((Large ? tile_side : width) * 4) {}

    /// From zeros if `sums` is null.
    PRIMLET_INLINE void start(const float* sums) const {
        if (sums != nullptr)
            for_each_sums([&]<int Sums>(std::int64_t offset) { stream_register<Sums>(sums + offset, row_bytes_); });
        else
            for_each_sums([]<int Sums>(std::int64_t /*offset*/) { clear_register<Sums>(); });
    }

    PRIMLET_INLINE void add_step(const std::byte* a, const std::byte* b) const {
        load<4, Kept != kept::weights>(a, a_stride_);
        load<6, Kept != kept::src>(b, row_bytes_);
        add_register_product<Types, 0, 4, 6>();
        if (is_wide()) {
            load<7, Kept != kept::src>(b + amx_row_bytes, row_bytes_);
            add_register_product<Types, 1, 4, 7>();
        }
        if (is_tall()) {
            load<5, Kept != kept::weights>(a + lower_row_ * a_stride_, a_stride_);
            add_register_product<Types, 2, 5, 6>();
            if (is_wide())
                add_register_product<Types, 3, 5, 7>();
        }
    }

    /// The same for operands that are split into terms, which lie so many bytes apart. `products` is GEMM's
    /// term_products. Each product after the first loads only the operand that changes. About 30 vector instructions
    /// after a product run while it does, so after_each() is the place for other work.
    template <class Products, class AfterEach = no_other_work>
    PRIMLET_INLINE void add_step(const std::byte* a, const std::byte* b, const Products& products,
                                 std::int64_t a_term_stride, std::int64_t b_term_stride,
                                 AfterEach after_each = {}) const {
        for (int index = 0; index < products.count; ++index) {
            const auto [src, weights] = products.pairs[index];
            if (index == 0)
                add_step(a + src * a_term_stride, b + weights * b_term_stride);
            else if (src != products.pairs[index - 1].src)
                add_with_new_src(a + src * a_term_stride);
            else
                add_with_new_weights(b + weights * b_term_stride);
            after_each();
        }
    }

    PRIMLET_INLINE void store(float* sums) const {
        for_each_sums([&]<int Sums>(std::int64_t offset) { store_register<Sums>(sums + offset, row_bytes_); });
    }

private:
    [[nodiscard]] PRIMLET_INLINE bool is_tall() const { return Large || lower_row_ > 0; }
    [[nodiscard]] PRIMLET_INLINE bool is_wide() const { return row_bytes_ > amx_row_bytes; }

    PRIMLET_INLINE void add_with_new_src(const std::byte* a) const {
        load<4, Kept != kept::weights>(a, a_stride_);
        add_register_product<Types, 0, 4, 6>();
        if (is_wide())
            add_register_product<Types, 1, 4, 7>();
        if (!is_tall())
            return;
        load<5, Kept != kept::weights>(a + lower_row_ * a_stride_, a_stride_);
        add_register_product<Types, 2, 5, 6>();
        if (is_wide())
            add_register_product<Types, 3, 5, 7>();
    }

    PRIMLET_INLINE void add_with_new_weights(const std::byte* b) const {
        load<6, Kept != kept::src>(b, row_bytes_);
        add_register_product<Types, 0, 4, 6>();
        if (is_tall())
            add_register_product<Types, 2, 5, 6>();
        if (!is_wide())
            return;
        load<7, Kept != kept::src>(b + amx_row_bytes, row_bytes_);
        add_register_product<Types, 1, 4, 7>();
        if (is_tall())
            add_register_product<Types, 3, 5, 7>();
    }

    template <int Register, bool Stays>
    PRIMLET_INLINE static void load(const std::byte* from, std::int64_t stride) {
        Stays ? load_register<Register>(from, stride) : stream_register<Register>(from, stride);
    }

    /// Calls visit<register>(where its sums lie in the tile).
    template <class Visit>
    PRIMLET_INLINE void for_each_sums(Visit visit) const {
        const std::int64_t lower = lower_row_ * (row_bytes_ >> 2);
        visit.template operator()<0>(0);
        if (is_wide())
            visit.template operator()<1>(lanes);
        if (is_tall())
            visit.template operator()<2>(lower);
        if (is_tall() && is_wide())
            visit.template operator()<3>(lower + lanes);
    }

    std::int64_t lower_row_; ///< Where the second register of rows starts, so that it ends with the tile.
    std::int64_t a_stride_;
    std::int64_t row_bytes_; ///< Of the weights, and of the sums.
};

} // namespace primlet::cpu::PRIMLET_TIER
