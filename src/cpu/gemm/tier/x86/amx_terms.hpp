// The AMX kernel for split operands. While the matrix unit multiplies, the vector units split the next weights.
#pragma once

#include "cpu/gemm/tier/x86/amx_parts.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// The sums of a tile, or of one of its groups. They wait for a step, since their store takes that long to arrive.
struct waiting_sums : finished_tile {
    /// totals = before + sums * scales.
    template <int Vectors>
    PRIMLET_INLINE void add_group() const {
        const waiting_sums own = *this; // No store can change a copy.
        vfloat factors[Vectors];
        for_each_of<Vectors>([&](int vector) { factors[vector] = load(own.scales + vector * lanes); });
#pragma GCC unroll 2
        for (std::int64_t first = 0; first < own.rows * Vectors * lanes; first += Vectors * lanes)
            for_each_of<Vectors>([&](int vector) {
                const std::int64_t at = first + vector * lanes;
                const vfloat earlier = own.before != nullptr ? load(own.before + at) : vfloat(0.0F);
                store(own.totals + at, mul_add(load(own.sums + at), factors[vector], earlier));
            });
    }

    PRIMLET_INLINE void hand_over(const matrix_args& args) {
        if (rows == 0)
            return;
        if (scales != nullptr)
            width > lanes ? add_group<2>() : add_group<1>();
        if (is_complete)
            args.finish(args.context, *this);
        rows = 0;
    }

    bool is_complete;
    const float* scales; ///< Null without groups.
    const float* before; ///< Null for zeros.
    float* totals;
};

template <class Splitter>
class terms_multiply {
public:
    PRIMLET_INLINE explicit terms_multiply(const matrix_args& args)
        : args_(args), corner_(args.corner), tiles_((args.rows + tile_side - 1) / tile_side),
          slices_((slices_in_step - 1) / (tiles_ * args.split.products->count) + 1), splitter_(args),
          fetch_(args, args.steps, 2 * tile_side), output_(args.split.first_output) {}

    PRIMLET_INLINE void run() {
        tiles_ > 1 ? run_tiles() : run_one_tile();
        waiting_.hand_over(args_);
    }

private:
    using part = part_walk<Splitter::panel_width>;
    static constexpr std::int64_t slices_in_step = step_depth / Splitter::depth;

    /// A chunk is added as a group is, with these for its scales.
    static constexpr auto ones = [] {
        struct {
            float values[tile_side];
        } row{};
        for (float& value : row.values)
            value = 1;
        return row;
    }();

    /// Where a tile's loop is along K.
    struct tile_place {
        std::int64_t height;
        std::int64_t width;
        const std::byte* a;
        term_ring ring;
        std::int64_t in_ring = 0;
    };

    /// While the tiles pass over a part, the next is split into the other half of the rings.
    PRIMLET_INLINE void run_tiles() {
        const auto half_at = [&](std::int64_t offset) { return term_ring{args_.workspace + offset, max_split_steps}; };
        part next{args_};
        splitter_.start(next, half_at(0));
        for (std::int64_t half = 0; next.column < args_.width; half ^= ring_bytes / 2) {
            const part own = next;
            splitter_.finish();
            next.advance(args_);
            if (next.column < args_.width)
                splitter_.start(next, half_at(half ^ ring_bytes / 2));
            if (own.first == 0 && own.column % Splitter::panel_width == 0)
                start_fetching_output(own.column);
            for (std::int64_t row = 0, height = 0; row < args_.rows; row += height) {
                height = height_of_next(args_.rows - row);
                multiply(own, row, height, half_at(half));
            }
        }
    }

    /// A single tile reads each step once, so the splitting keeps just ahead of it, and its terms stay in L1.
    PRIMLET_INLINE void run_one_tile() {
        for (part own{args_}; own.column < args_.width; own.advance(args_)) {
            const bool is_whole = own.width(args_) == tile_side && own.end * step_depth <= corner_.depth;
            const term_ring ring{args_.workspace, is_whole ? short_ring_steps : max_split_steps};
            splitter_.start(own, ring);
            is_whole ? splitter_.split(slices_in_step) : splitter_.finish();
            multiply(own, 0, args_.rows, ring);
        }
    }

    /// A panel's output should have arrived when its last part begins.
    PRIMLET_INLINE void start_fetching_output(std::int64_t column) {
        output_.first = args_.split.first_output.first + column / Splitter::panel_width * output_.row_bytes;
        const std::int64_t steps = args_.steps - smaller(args_.in_l1.steps_in_l1, args_.steps);
        output_fetch_ = {output_, tiles_ * (Splitter::panel_width / tile_side) * steps, tile_side};
    }

    template <bool Large>
    [[gnu::flatten, gnu::noinline]] void take_steps(tile_place& place, std::int64_t count) {
        matrix_tile<operands::bf16, kept::weights, Large> tile{place.height, place.width, register_row_bytes};
        const term_products& products = *args_.split.products;
        const std::int64_t a_term = place.height * register_row_bytes;
        for (; count > 0; --count, place.a += products.src_terms * a_term, place.in_ring += split_step_bytes) {
            std::int64_t left = slices_in_step; // Any more would overtake a single tile.
            tile.add_step(place.a, place.ring.at(place.in_ring), products, a_term, ring_bytes, [&] {
                splitter_.split(smaller(slices_, left));
                left -= slices_;
            });
            fetch_.step();
            output_fetch_.step();
        }
    }

    /// One part of one tile. Without groups, it adds to the sums so far. A group starts from zeros, and is then scaled.
    [[gnu::flatten, gnu::noinline]] void multiply(const part& own, std::int64_t row, std::int64_t height,
                                                  term_ring ring) {
        const std::int64_t width = own.width(args_);
        const bool is_large = height > register_rows && width == tile_side;
        matrix_tile<operands::bf16, kept::weights> tile{height, width, register_row_bytes};
        const std::int64_t a_step = args_.split.products->src_terms * height * register_row_bytes;
        tile_place place{height, width, corner_.a + row * corner_.a_stride + own.first * a_step, ring};
        const auto take = [&](std::int64_t count) {
            if (count > 0)
                is_large ? take_steps<true>(place, count) : take_steps<false>(place, count);
        };

        const std::int64_t in_block = own.column * args_.rows + row * width;
        float* const in_panel = reinterpret_cast<float*>(args_.workspace + Splitter::terms * ring_bytes) +
                                own.column % Splitter::panel_width * args_.rows + row * width;
        const float* const so_far = corner_.start != nullptr ? corner_.start + in_block : nullptr;
        const bool adds_chunk = args_.split.chunk_steps != 0 && so_far != nullptr;
        const float* before = own.first > 0 ? in_panel : adds_chunk ? nullptr : so_far;

        const bool has_groups = corner_.groups.length != 0 && !Splitter::dequantizes;
        const std::int64_t length = has_groups ? corner_.groups.length / step_depth : max_split_steps;
        for (std::int64_t first = own.first, end = 0; first < own.end; first = end) {
            end = smaller(first + length, own.end);
            tile.start(has_groups ? nullptr : before);
            const std::int64_t early = waiting_.rows > 0 ? 1 : 0;
            take(early);
            waiting_.hand_over(args_);
            take(end - first - early);

            const bool is_complete = end == args_.steps && corner_.c == nullptr;
            float* const totals = is_complete ? sums_ : end < args_.steps ? in_panel : corner_.c + in_block;
            const float* const scales =
                has_groups ? of_group(corner_.groups, corner_.groups.scales, first * step_depth) + own.column
                : adds_chunk && end == args_.steps ? ones.values
                                                   : nullptr;
            tile.store(scales != nullptr ? sums_ : totals);
            if (scales != nullptr || is_complete)
                waiting_ = {{sums_, width, row, height, corner_.fused.column + own.column, false},
                            is_complete,
                            scales,
                            has_groups ? before : so_far,
                            totals};
            before = totals;
        }
    }

    alignas(cache_line) tile_sums sums_;
    const matrix_args& args_;
    const tile_args& corner_;
    std::int64_t tiles_;
    std::int64_t slices_; ///< So many are split after each product.
    part_splitter<Splitter> splitter_;
    region_fetch fetch_;
    prefetch_region output_;
    region_fetch output_fetch_{output_, 0, 0};
    waiting_sums waiting_{};
};

template <class Splitter>
[[gnu::flatten, gnu::noinline]] void multiply_terms(const matrix_args& args) {
    const register_shapes earlier = claim_registers(args.rows, register_row_bytes);
    terms_multiply<Splitter>{args}.run();
    return_registers(earlier);
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
