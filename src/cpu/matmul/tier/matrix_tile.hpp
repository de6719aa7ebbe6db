// One tile on AMX. Registers 0 to 3 hold 32x32 sums, 4 and 5 its rows of src, and 6 and 7 its weights.
#pragma once

#include "cpu/matmul/matrix_unit.hpp"
#include "cpu/simd/x86/amx.hpp"

namespace primlet::cpu::PRIMLET_TIER {

constexpr std::int64_t tile_side = 2 * register_rows;
using tile_sums = float[tile_side * tile_side];

/// Shapes this thread's registers for the tiles of so many rows.
inline void claim_registers(std::int64_t rows, std::int64_t step_bytes) {
    register_shapes shapes;
    for (int index = 0; index < 8; ++index) {
        shapes.row_bytes[index] = static_cast<std::uint16_t>(index / 2 == 2 ? step_bytes : register_row_bytes);
        shapes.rows[index] =
            static_cast<std::uint8_t>(index < 6 ? smaller(rows, register_rows) : step_bytes / word_bytes);
    }
    shape_registers(shapes);
}

/// No tile has under 16 rows unless the block does, so the registers keep one shape.
PRIMLET_INLINE std::int64_t height_of_next(std::int64_t rows_left) {
    const bool leaves_few = rows_left > tile_side && rows_left < tile_side + register_rows;
    return leaves_few ? rows_left - register_rows : smaller(rows_left, tile_side);
}

/// A tile of 17 to 31 rows computes some of them twice. If it is known to be `Large`, it has all four registers.
/// Do not make one const: GCC then keeps it in memory.
template <operands Types, bool SrcStays, bool Large = false>
class matrix_tile {
public:
    PRIMLET_INLINE matrix_tile(std::int64_t rows, std::int64_t width, std::int64_t a_stride)
        : lower_row_(rows - register_rows), a_stride_(a_stride), row_bytes_((Large ? tile_side : width) * word_bytes) {}

    /// From zeros if `sums` is null.
    PRIMLET_INLINE void start(const float* sums) const {
        if (sums != nullptr)
            for_each_sums([&]<int Sums>(std::int64_t offset) { stream_register<Sums>(sums + offset, row_bytes_); });
        else
            for_each_sums([]<int Sums>(std::int64_t /*offset*/) { clear_register<Sums>(); });
    }

    PRIMLET_INLINE void add_step(const std::byte* a, const std::byte* b) const {
        load<4, SrcStays>(a, a_stride_);
        load<6, !SrcStays>(b, row_bytes_);
        add_register_product<Types, 0, 4, 6>();
        if (is_wide()) {
            load<7, !SrcStays>(b + register_row_bytes, row_bytes_);
            add_register_product<Types, 1, 4, 7>();
        }
        if (is_tall()) {
            load<5, SrcStays>(a + lower_row_ * a_stride_, a_stride_);
            add_register_product<Types, 2, 5, 6>();
            if (is_wide())
                add_register_product<Types, 3, 5, 7>();
        }
    }

    PRIMLET_INLINE void store(float* sums) const {
        for_each_sums([&]<int Sums>(std::int64_t offset) { store_register<Sums>(sums + offset, row_bytes_); });
    }

private:
    [[nodiscard]] PRIMLET_INLINE bool is_tall() const { return Large || lower_row_ > 0; }
    [[nodiscard]] PRIMLET_INLINE bool is_wide() const { return row_bytes_ > register_row_bytes; }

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

/// Spreads the fetch of the next weights over the steps of a kernel.
class region_fetch {
public:
    PRIMLET_INLINE region_fetch(const matrix_args& args, std::int64_t steps_in_tile)
        : region_(&args.next_weights), next_(region_->first), row_end_(next_ + region_->row_bytes),
          rows_left_(region_->rows) {
        const std::int64_t tiles =
            ((args.rows + tile_side - 1) / tile_side) * ((args.width + tile_side - 1) / tile_side);
        if (rows_left_ > 0)
            lines_ = smaller(rows_left_ * ((region_->row_bytes + line - 1) / line) / (tiles * steps_in_tile + 1) + 1,
                             tile_side);
    }

    PRIMLET_INLINE void step() {
#pragma GCC unroll 1
        for (std::int64_t left = lines_; left > 0; --left) {
            prefetch_to_l2(next_);
            next_ += line;
            if (next_ >= row_end_) [[unlikely]] {
                row_end_ += region_->stride;
                next_ = row_end_ - region_->row_bytes;
                lines_ = --rows_left_ > 0 ? lines_ : 0;
            }
        }
    }

private:
    static constexpr std::int64_t line = cache_line;

    const prefetch_region* region_;
    std::uintptr_t next_;
    std::uintptr_t row_end_;
    std::int64_t rows_left_;
    std::int64_t lines_ = 0;
};

} // namespace primlet::cpu::PRIMLET_TIER
