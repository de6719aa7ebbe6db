// The general AMX kernel. While the matrix unit multiplies one tile, the vector units finish the one before.
#pragma once

#include "cpu/gemm/tier/x86/amx_edges.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

PRIMLET_INLINE bool streams_weights(const matrix_args& args) {
    return args.corner.own_weights == prefetching::four_streams;
}

/// A complete tile, whose rows are finished a few at a time.
struct waiting_tile : finished_tile {
    PRIMLET_INLINE void hand_over(const matrix_args& args, std::int64_t most_rows) {
        const std::int64_t count = smaller(most_rows, rows);
        if (count == 0)
            return;
        args.finish(args.context, {sums, width, row, count, column, false});
        sums += count * width;
        row += count;
        rows -= count;
    }
};

/// Where a tile's loop is along K.
struct step_place {
    const std::byte* a;
    const std::byte* b;
    std::int64_t steps_left;
};

/// The first steps of a large tile, which write the waiting one to dst on the way. `ahead` leads from that to this one.
template <operands Types, kept Kept, primlet_type Out, bool Corrects>
[[gnu::flatten, gnu::noinline]] void step_while_writing(const matrix_args& args, std::int64_t height, step_place& place,
                                                        region_fetch& shared_fetch, const waiting_tile& waiting,
                                                        std::byte* out, std::int64_t ahead) {
    constexpr bool is_integer = Types != operands::bf16;
    matrix_tile<Types, Kept, true> tile{height, tile_side, args.corner.a_stride};
    column_rescaler<Out, is_integer, Corrects, true> rescaler{{*args.corner.fused.terms,
                                                               {waiting.sums, tile_side},
                                                               is_integer,
                                                               waiting.row,
                                                               waiting.rows,
                                                               waiting.column,
                                                               tile_side,
                                                               {out, args.dst.stride},
                                                               Out},
                                                              0};
    region_fetch fetch = shared_fetch;
    auto [a, b, steps_left] = place;
    const auto share = static_cast<int>(tile_side + steps_left - 1) / static_cast<int>(steps_left);
    for (std::int64_t rows = waiting.rows; rows > 0; rows -= share, --steps_left) {
        tile.add_step(a, b);
        a += register_row_bytes;
        b += tile_side * register_row_bytes;
        fetch.step();
        rescaler.write_rows(smaller(rows, share), ahead);
    }
    place = {a, b, steps_left};
    shared_fetch = fetch;
}

template <operands Types, kept Kept, bool Large>
[[gnu::flatten, gnu::noinline]] void take_steps(const matrix_args& args, std::int64_t height, std::int64_t count,
                                                step_place& place, region_fetch& shared_fetch) {
    const std::int64_t width = Large ? tile_side : smaller(args.width, tile_side);
    matrix_tile<Types, Kept, Large> tile{height, width, args.corner.a_stride};
    region_fetch fetch = shared_fetch;
    auto [a, b, steps_left] = place;
    for (std::int64_t left = count; left > 0; --left, a += register_row_bytes, b += width * register_row_bytes) {
        tile.add_step(a, b);
        fetch.step();
        for (std::int64_t at = 0; streams_weights(args) && at < width * register_row_bytes; at += 256)
            prefetch_four_streams<256>(address_of(b) + at);
    }
    place = {a, b, steps_left - count};
    shared_fetch = fetch;
}

template <operands Types, kept Kept>
class piece_multiply {
public:
    PRIMLET_INLINE explicit piece_multiply(const matrix_args& args)
        : args_(args), corner_(args.corner), width_(smaller(args.width, tile_side)), steps_(args.steps),
          tail_rows_(rows_in_tail<Types>(args)), fetch_(args, steps_), writer_(choose_writer()) {}

    PRIMLET_INLINE void run() {
        if constexpr (Kept == kept::src) {
            for (std::int64_t row = 0, height = 0; row < args_.rows; row += height) {
                height = height_of_next(args_.rows - row);
                for (std::int64_t column = 0; column < args_.width; column += width_)
                    multiply(row, height, column, 0, steps_);
            }
        } else {
            const std::int64_t parts = steps_ > 0 ? (steps_ - 1) / args_.in_l1.steps_in_l1 + 1 : 1;
            for (std::int64_t column = 0; column < args_.width; column += width_)
                for (std::int64_t part = 0, first = 0, end = 0; part < parts; ++part, first = end) {
                    end = steps_ * (part + 1) / parts;
                    for (std::int64_t row = 0, height = 0; row < args_.rows; row += height) {
                        height = height_of_next(args_.rows - row);
                        multiply(row, height, column, first, end);
                    }
                }
        }
        waiting_.hand_over(args_, tile_side);
    }

private:
    using writer = decltype(&step_while_writing<Types, Kept, PRIMLET_F32, false>);

    [[nodiscard]] PRIMLET_INLINE float* panel_sums() const { return reinterpret_cast<float*>(args_.workspace); }

    [[nodiscard]] PRIMLET_INLINE writer choose_writer() const {
        const bool to_bf16 = corner_.fused.stores_bf16;
        if constexpr (Types != operands::bf16)
            if (const sum_terms* terms = corner_.fused.terms;
                terms != nullptr && (terms->column_sums != nullptr || terms->zero_points != nullptr))
                return to_bf16 ? step_while_writing<Types, Kept, PRIMLET_BF16, true>
                               : step_while_writing<Types, Kept, PRIMLET_F32, true>;
        return to_bf16 ? step_while_writing<Types, Kept, PRIMLET_BF16, false>
                       : step_while_writing<Types, Kept, PRIMLET_F32, false>;
    }

    /// The steps from `first` to `end` of one tile.
    PRIMLET_INLINE void multiply(std::int64_t row, std::int64_t height, std::int64_t column, std::int64_t first,
                                 std::int64_t end) {
        matrix_tile<Types, Kept> tile{height, width_, corner_.a_stride};
        const bool is_large = height > register_rows && width_ == tile_side;
        const std::int64_t sums_offset = column * args_.rows + row * width_;
        step_place place{corner_.a + row * corner_.a_stride + first * register_row_bytes,
                         corner_.b.data + column / tile_side * corner_.b.panel_stride +
                             first * width_ * register_row_bytes,
                         end - first};
        tile.start(first > 0                  ? panel_sums() + row * width_
                   : corner_.start != nullptr ? corner_.start + sums_offset
                                              : nullptr);

        const std::int64_t waiting_column = waiting_.column - corner_.fused.column;
        if (is_large && !streams_weights(args_) && steps_ > 0 && waiting_.rows > 0 &&
            waiting_column + tile_side <= args_.dst_columns) {
            std::byte* const out = dst_at(args_, waiting_.row, waiting_column);
            writer_(args_, height, place, fetch_, waiting_, out,
                    args_.prefetches_dst ? dst_at(args_, row, column) - out : 0);
            waiting_.rows = 0;
        } else if (args_.prefetches_dst && end == steps_ && column < args_.dst_columns) {
            prefetch_tile<false>(args_, row, height, column, width_);
        }
        while (place.steps_left > 0) {
            constexpr std::int64_t parts = 4; // More would not repay their calls.
            const std::int64_t count =
                waiting_.rows > 0 ? smaller((end - first) / parts + 1, place.steps_left) : place.steps_left;
            (is_large ? take_steps<Types, Kept, true> : take_steps<Types, Kept, false>)(args_, height, count, place,
                                                                                        fetch_);
            waiting_.hand_over(args_, tile_side / parts);
        }
        if (tail_rows_ > 0 && end == steps_) {
            if (Kept == kept::src || row == 0)
                pad_tail(place.b, tail_rows_, width_, tail_);
            tile.add_step(place.a, tail_);
        }
        waiting_.hand_over(args_, tile_side);

        if (end < steps_)
            return tile.store(panel_sums() + row * width_);
        tile.store(corner_.c != nullptr ? corner_.c + sums_offset : complete_);
        if (corner_.c == nullptr)
            waiting_ = {{complete_, width_, row, height, corner_.fused.column + column, false}};
    }

    alignas(cache_line) tile_sums complete_;
    alignas(cache_line) std::byte tail_[tile_side * register_row_bytes];
    const matrix_args& args_;
    const tile_args& corner_;
    std::int64_t width_; ///< Of a tile.
    std::int64_t steps_;
    std::int64_t tail_rows_;
    region_fetch fetch_;
    writer writer_;
    waiting_tile waiting_{};
};

template <operands Types>
[[gnu::flatten]] void multiply_piece(const matrix_args& args) {
    const register_shapes earlier = claim_registers(args.rows, register_row_bytes);
    args.in_l1.src_stays ? piece_multiply<Types, kept::src>{args}.run()
                         : piece_multiply<Types, kept::weights>{args}.run();
    return_registers(earlier);
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
