// One tile on AMX. Registers 0 to 3 hold 32x32 sums, 4 and 5 its rows of src, and 6 and 7 its weights.
#pragma once

#include "cpu/matmul/matrix_unit.hpp"
#include "cpu/matmul/tier/rescale.hpp"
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

/// Which operands are read again from L1. Any other passes through it.
enum class kept : std::uint8_t { weights, src, both };

/// A tile of 17 to 31 rows computes some of them twice. If it is known to be `Large`, it has all four registers.
/// Do not make one const: GCC then keeps it in memory.
template <operands Types, kept Kept, bool Large = false>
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
        load<4, Kept != kept::weights>(a, a_stride_);
        load<6, Kept != kept::src>(b, row_bytes_);
        add_register_product<Types, 0, 4, 6>();
        if (is_wide()) {
            load<7, Kept != kept::src>(b + register_row_bytes, row_bytes_);
            add_register_product<Types, 1, 4, 7>();
        }
        if (is_tall()) {
            load<5, Kept != kept::weights>(a + lower_row_ * a_stride_, a_stride_);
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

/// The rows of words that the weights have after the whole steps.
template <operands Types>
PRIMLET_INLINE std::int64_t rows_in_tail(const matrix_args& args) {
    return args.corner.depth / (Types == operands::bf16 ? 2 : 4) - args.steps * register_rows;
}

/// Copies those, with zeros after them.
PRIMLET_INLINE void pad_tail(const std::byte* b, std::int64_t rows, std::int64_t width, std::byte* to) {
    for (std::int64_t at = 0; at < width * register_row_bytes; at += vector_bytes)
        store_raw(to + at, at < rows * width * word_bytes ? load_raw<vint>(b + at) : vint{});
}

template <operands Types, kept Kept>
PRIMLET_INLINE void add_tail(const matrix_args& args, std::int64_t row, std::int64_t height, std::int64_t width,
                             const std::byte* weights) {
    matrix_tile<Types, Kept> tile{height, width, args.src_tail.stride};
    tile.add_step(args.src_tail.data + row * args.src_tail.stride, weights);
}

PRIMLET_INLINE std::byte* dst_at(const matrix_args& args, std::int64_t row, std::int64_t column) {
    return args.dst.data + (row * args.dst.stride + column) * (args.corner.ending.rounds_to_bf16 ? 2 : 4);
}

/// Fetches where a tile goes in dst.
PRIMLET_INLINE void prefetch_tile(const matrix_args& args, std::int64_t row, std::int64_t height, std::int64_t column,
                                  std::int64_t width) {
    const std::int64_t bytes = args.corner.ending.rounds_to_bf16 ? 2 : 4;
    const std::int64_t step = args.dst.stride * bytes;
    const std::int64_t last = width * bytes - 1;
    const bool straddles = (address_of(args.dst.data) | step) % cache_line != 0;
    for (std::uintptr_t at = address_of(dst_at(args, row, column)); height > 0; --height, at += step) {
        // Stores that straddle lines wait for L2 one at a time, and a shallow kernel has nothing to hide that behind.
        if (straddles && args.is_shallow) {
            prefetch_to_l1(at);
            prefetch_to_l1(at + last / 2);
            prefetch_to_l1(at + last);
            continue;
        }
        prefetch_to_l2(at);
        if (last >= cache_line)
            prefetch_to_l2(at + cache_line);
        if (straddles)
            prefetch_to_l2(at + last);
    }
}

/// Spreads the fetch of matrix_args::next over the steps of a kernel.
class region_fetch {
public:
    PRIMLET_INLINE region_fetch(const matrix_args& args, std::int64_t steps_in_tile,
                                std::int64_t most_lines = tile_side)
        : region_(&args.next), next_(region_->first), row_end_(next_ + region_->row_bytes), rows_left_(region_->rows) {
        const std::int64_t tiles =
            ((args.rows + tile_side - 1) / tile_side) * ((args.width + tile_side - 1) / tile_side);
        if (rows_left_ > 0)
            lines_ = smaller(rows_left_ * ((region_->row_bytes + line - 1) / line) / (tiles * steps_in_tile + 1) + 1,
                             most_lines);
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
