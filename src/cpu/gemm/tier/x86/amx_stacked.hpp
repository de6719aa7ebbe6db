// The AMX kernel for a few split rows under integer weights, as in decoding. A product takes as long for one row as for
// 16, so all the terms of src go into one register, which is up to 1.5 times as fast. The vector units then add each
// step's sums in the order in which amx_terms.hpp has AMX add them, which gives the same bits.
#pragma once

#include "cpu/gemm/even_parts.hpp"
#include "cpu/gemm/tier/x86/amx_terms.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// More rows spend longer on those additions than they save.
constexpr std::int64_t most_stacked_rows = 4;

/// It takes whole steps of whole panels.
template <class Splitter, int Terms>
class stacked_multiply {
public:
    PRIMLET_INLINE explicit stacked_multiply(const matrix_args& args)
        : args_(args), corner_(args.corner), floats_(args.rows * tile_side), splitter_(args), fetch_(args, args.steps) {
    }

    PRIMLET_INLINE void multiply_panel(std::int64_t column) {
        for (std::int64_t at = 0; at < floats_; at += lanes) {
            store(group_ + at, vfloat(0.0F));
            store(totals_ + at,
                  corner_.start != nullptr ? load(corner_.start + column * args_.rows + at) : vfloat(0.0F));
        }
        take_steps(column);
        if (corner_.c == nullptr)
            return args_.finish(args_.context,
                                {totals_, tile_side, 0, args_.rows, corner_.fused.column + column, false});
        for (std::int64_t at = 0; at < floats_; at += lanes)
            store(corner_.c + column * args_.rows + at, load(totals_ + at));
    }

private:
    /// The weights are split so many steps before their product, and its sums are added as many after.
    static constexpr std::int64_t lead = short_ring_steps / 2;
    static constexpr int half_step = step_depth / 2 / Splitter::depth; ///< In slices.

    /// A part sets only how far the prefetch runs ahead, which is up to a page for each stream. Each prefetches as much
    /// as it has itself, so they are even.
    static constexpr std::int64_t most_part_steps = 4 * 4096 / (4 * half_step * Splitter::vector_stride);

    PRIMLET_INLINE void take_steps(std::int64_t column) {
        const std::int64_t steps = args_.steps;
        const term_ring ring{args_.workspace, short_ring_steps};
        matrix_tile<operands::bf16, kept::both> tile{register_rows, tile_side, register_row_bytes};
        part_walk<tile_side> part{args_};
        part.column = column;
        part.end = 0;
        for (std::int64_t step = -lead; step < steps + lead; ++step) {
            const bool multiplies = step >= 0 && step < steps;
            const bool splits = step + lead < steps;
            if (multiplies) {
                tile.start(nullptr);
                tile.add_step(corner_.a + step * Terms * args_.rows * register_row_bytes,
                              ring.at(step * split_step_bytes));
                fetch_.step();
            }
            if (splits && step + lead == part.end) {
                part.first = part.end;
                part.end = smaller(part.first + part_steps_, steps);
                splitter_.start(part, ring, part.first);
            }
            if (splits)
                splitter_.template split_exactly<half_step>();
            if (multiplies)
                tile.store(steps_[step & (short_ring_steps - 1)]);
            if (splits)
                splitter_.template split_exactly<half_step>();
            if (step >= lead)
                add_step(column, step - lead);
        }
    }

    PRIMLET_INLINE void add_step(std::int64_t column, std::int64_t step) {
        const group_terms& groups = corner_.groups;
        const bool ends_group = ((step + 1) * step_depth & (groups.length - 1)) == 0 || step + 1 == args_.steps;
        const float* const scales = of_group(groups, groups.scales, step * step_depth) + column;
        const float* const own = steps_[step & (short_ring_steps - 1)];
        const std::int64_t floats = floats_;
        for (std::int64_t row = 0; row < floats; row += tile_side)
            for_each_of<2>([&](int vector) {
                const std::int64_t at = row + vector * lanes;
                vfloat sum = load(group_ + at);
                for_each_of<Terms>([&](int term) { sum += load(own + term * floats + at); });
                store(group_ + at, ends_group ? vfloat(0.0F) : sum);
                if (ends_group)
                    store(totals_ + at, mul_add(sum, load(scales + vector * lanes), load(totals_ + at)));
            });
    }

    alignas(cache_line) float steps_[short_ring_steps][Terms * most_stacked_rows * tile_side];
    alignas(cache_line) float group_[most_stacked_rows * tile_side];
    alignas(cache_line) float totals_[most_stacked_rows * tile_side];
    const matrix_args& args_;
    const tile_args& corner_;
    std::int64_t floats_; ///< Of a panel's sums.
    std::int64_t part_steps_ = even_length(args_.steps, most_part_steps, 1);
    part_splitter<Splitter> splitter_;
    region_fetch fetch_;
};

template <class Splitter, int Terms>
[[gnu::flatten, gnu::noinline]] void multiply_stacked(const matrix_args& args) {
    const register_shapes earlier = claim_registers(Terms * args.rows, register_row_bytes);
    stacked_multiply<Splitter, Terms> own{args};
    for (std::int64_t column = 0; column < args.width; column += tile_side)
        own.multiply_panel(column);
    return_registers(earlier);
}

template <class Splitter>
void multiply_codes(const matrix_args& args) {
    if (args.rows > most_stacked_rows || args.width % tile_side != 0 || args.corner.depth != args.steps * step_depth)
        return multiply_terms<Splitter>(args);
    with_terms(args.split.products->src_terms, [&]<int Terms>() { multiply_stacked<Splitter, Terms>(args); });
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
