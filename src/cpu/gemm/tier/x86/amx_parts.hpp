// How the AMX kernels for split operands go through the weights: they split them a little ahead of the products, and
// prefetch them further ahead still.
#pragma once

#include "cpu/gemm/tier/x86/amx_edges.hpp"
#include "cpu/gemm/tier/x86/splitters.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// Enough for a kernel that reads each step once, soon after it is split.
constexpr std::int64_t short_ring_steps = 4;

/// Room for some steps of a tile's weights in their first term. That of each further term lies ring_bytes on.
class term_ring {
public:
    term_ring() = default;

    /// The number of steps is a power of two.
    PRIMLET_INLINE term_ring(std::byte* first, std::int64_t steps)
        : first_(first), mask_(steps * split_step_bytes - 1) {}

    [[nodiscard]] PRIMLET_INLINE std::byte* at(std::int64_t offset) const {
        return first_ + ((origin_ + offset) & mask_);
    }

    /// The same ring, counted from this offset.
    [[nodiscard]] PRIMLET_INLINE term_ring turned(std::int64_t offset) const {
        term_ring result = *this;
        result.origin_ += offset;
        return result;
    }

private:
    std::byte* first_ = nullptr;
    std::int64_t mask_ = 0;
    std::int64_t origin_ = 0;
};

/// The scales or zero points at this k.
PRIMLET_INLINE const float* of_group(const group_terms& groups, dense_rows<const float> values, std::int64_t k) {
    return values.data + (k >> __builtin_ctzll(groups.length)) * values.stride;
}

/// The parts of a call's weights in turn. A part is some steps of 32 columns, and stays in L1 while the rows pass. The
/// halves of a wider panel alternate, so that it is still read from end to end.
template <int PanelWidth>
struct part_walk {
    PRIMLET_INLINE explicit part_walk(const matrix_args& args) : end(smaller(args.in_l1.steps_in_l1, args.steps)) {}

    PRIMLET_INLINE void advance(const matrix_args& args) {
        column += tile_side;
        if (column % PanelWidth != 0 && column < args.width)
            return;
        column = (column - tile_side) & -PanelWidth;
        column += end < args.steps ? 0 : PanelWidth;
        first = end < args.steps ? end : 0;
        end = smaller(first + args.in_l1.steps_in_l1, args.steps);
    }

    [[nodiscard]] PRIMLET_INLINE std::int64_t width(const matrix_args& args) const {
        return smaller(args.width - column, tile_side);
    }

    std::int64_t column = 0;
    std::int64_t first = 0;
    std::int64_t end;
};

/// Splits a part, a few slices at a time. A slice is 32 columns, and as much of K as the splitter takes at once.
/// Meanwhile it prefetches the weights that follow the part, in four streams, which arrive a sixth sooner than one.
template <class Splitter>
class part_splitter {
public:
    PRIMLET_INLINE explicit part_splitter(const matrix_args& args) : splitter_(args.split.weights_type), args_(args) {}

    /// The part starts so many steps into the ring.
    PRIMLET_INLINE void start(const part_walk<Splitter::panel_width>& part, term_ring to, std::int64_t in_ring = 0) {
        const panel_view& b = args_.corner.b;
        const std::int64_t step_bytes = slices_in_step * Splitter::packed_rows * b.stride;
        const std::byte* const panel = b.data + part.column / Splitter::panel_width * b.panel_stride;
        const std::int64_t in_panel = part.column % Splitter::panel_width;
        from_ = panel + part.first * step_bytes + in_panel / lanes * Splitter::vector_stride;
        to_ = to.turned(in_ring * split_step_bytes);
        first_k_ = part.first * step_depth;
        column_ = part.column;
        width_ = part.width(args_);
        done_ = 0;
        slices_ = (part.end - part.first) * slices_in_step;
        whole_ = width_ == tile_side ? smaller(slices_, (args_.corner.depth - first_k_) / Splitter::depth) : 0;
        if (in_panel != 0)
            return;

        const std::uintptr_t next = part.end < args_.steps ? address_of(panel) + part.end * step_bytes
                                    : part.column + Splitter::panel_width < args_.width
                                        ? address_of(panel) + b.panel_stride
                                        : args_.split.later_weights;
        const bool is_packed =
            args_.split.later_weights != 0; // Otherwise the prefetch stays in lines that are at hand.
        ahead_ = (is_packed ? next : address_of(args_.workspace)) & -cache_line;
        stream_bytes_ = is_packed ? (part.end - part.first) * step_bytes / 4 : 0;
    }

    /// Up to so many slices, but none at the end of K or in a last panel of one vector.
    PRIMLET_INLINE void split(std::int64_t slices) {
        if (const std::int64_t count = smaller(slices, whole_ - done_); count > 0)
            split_whole<1>(count, args_.corner.b.stride);
    }

    /// Exactly so many of those, from a panel of 32 columns.
    template <int Slices>
    PRIMLET_INLINE void split_exactly() {
        split_whole<Slices>(1, 2 * Splitter::vector_stride);
    }

    /// All that are left, with zeros after the end of K. The ring must hold the whole part.
    [[gnu::flatten, gnu::noinline]] void finish() {
        split(whole_);
        const std::int64_t stride = args_.corner.b.stride;
        for (; done_ < slices_; ++done_) {
            const std::int64_t k = done_ * Splitter::depth;
            const std::int64_t depth = args_.corner.depth - first_k_ - k;
            std::byte* const to = to_.at(k / step_depth * split_step_bytes + k % step_depth / 2 * width_ * word_bytes);
            for (std::int64_t vector = 0; vector < width_ / lanes; ++vector)
                split_vector(splitter_, {from_ + vector * Splitter::vector_stride, stride}, depth,
                             values_at(done_).of_vector(vector), {to + vector * vector_bytes, width_ * word_bytes},
                             ring_bytes);
            from_ += depth > Splitter::depth ? Splitter::packed_rows * stride : 0;
        }
    }

private:
    static constexpr std::int64_t slices_in_step = step_depth / Splitter::depth;

    [[nodiscard]] PRIMLET_INLINE code_terms values_at(std::int64_t slice) const {
        const group_terms& groups = args_.corner.groups;
        const std::int64_t k = first_k_ + slice * Splitter::depth;
        code_terms values{.table = groups.table, .column = column_};
        if constexpr (Splitter::has_zero_points)
            values.zero_points = of_group(groups, groups.zero_points, k);
        if constexpr (Splitter::dequantizes) {
            values.scales = of_group(groups, groups.scales, k);
            values.mins = of_group(groups, groups.mins, k);
        }
        return values;
    }

    /// So many times `Together` slices, which lie within one step. It works on copies, which no store can change.
    template <int Together>
    PRIMLET_INLINE void split_whole(std::int64_t times, std::int64_t stride) {
        constexpr int lines = Together * Splitter::packed_rows * 2 * Splitter::vector_stride / cache_line;
        constexpr int line_share = cache_line / 4; // ahead_ moves on so far for a line of any stream.
        const std::int64_t stream_bytes = stream_bytes_;
        const term_ring ring = to_;
        const std::byte* from = from_;
        std::uintptr_t ahead = ahead_;
        std::int64_t done = done_;
        for (; times > 0; --times, done += Together, ahead += lines * line_share) {
            const std::uintptr_t first = ahead + (lines < 4 ? ahead / line_share % 4 * stream_bytes : 0);
            PRIMLET_UNROLL
            for (int line = 0; line < (lines < 4 ? lines : (lines + 3) & -4); ++line)
                prefetch_to_l2(first + line % 4 * stream_bytes + line / 4 * cache_line);

            std::byte* const to = ring.at(done * Splitter::depth * register_row_bytes);
            const code_terms values = values_at(done);
            for_each_of<Together>([&](int slice) {
                for_each_of<2>([&](int vector) {
                    split_vector(splitter_, {from + vector * Splitter::vector_stride, stride}, Splitter::depth,
                                 values.of_vector(vector),
                                 {to + slice * Splitter::depth * register_row_bytes + vector * vector_bytes,
                                  tile_side * word_bytes},
                                 ring_bytes);
                });
                from += Splitter::packed_rows * stride;
            });
        }
        from_ = from;
        ahead_ = ahead;
        done_ = done;
    }

    Splitter splitter_;
    const matrix_args& args_;
    const std::byte* from_ = nullptr;
    term_ring to_;
    std::int64_t first_k_ = 0;
    std::int64_t column_ = 0;
    std::int64_t width_ = 0;
    std::int64_t done_ = 0; ///< These three count slices.
    std::int64_t whole_ = 0;
    std::int64_t slices_ = 0;
    std::uintptr_t ahead_ = 0;
    std::int64_t stream_bytes_ = 0;
};

} // namespace primlet::cpu::gemm::PRIMLET_TIER
