// How the AMX kernel for a few split rows reads float weights, and prefetches as many lines as it reads.
//
// A reader has:
//   vectors               so many vectors of columns are read before K moves on
//   start(column, step)   moves to a step of those columns
//   read(vector, word)    the terms for two of K. It is called for each word of each vector in turn
#pragma once

#include "cpu/gemm/tier/x86/amx_edges.hpp"
#include "cpu/gemm/tier/x86/splitters.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// Prefetches lines in fours: `first`, those that lie `near` and `far` after it, and the one that lies both after it.
struct four_line_fetch {
    /// The share of a word, if each has so many lines.
    PRIMLET_INLINE void fetch(int word, int lines) {
        PRIMLET_UNROLL
        for (int index = 0; index < lines; ++index)
            prefetch_to_l2(first + (word * lines + index) % 2 * near + (word * lines + index) / 2 % 2 * far);
        if ((word + 1) * lines % 4 == 0) {
            first += stride;
            asm("" : "+r"(first)); // Or GCC gives each address a register of its own, and runs out of them.
        }
    }

    std::uintptr_t first = 0;
    std::int64_t near = 0;
    std::int64_t far = 0;
    std::int64_t stride = 0; ///< From each four to the next.
};

/// For weights whose rows are dense, be they packed or plain.
template <class Splitter>
class row_reader {
public:
    static constexpr int vectors = Splitter::panel_width / lanes;

    PRIMLET_INLINE explicit row_reader(const matrix_args& args)
        : args_(args), stride_(args.corner.b.stride), last_vector_(args.width / lanes - 1) {}

    PRIMLET_INLINE void start(std::int64_t column, std::int64_t step) {
        const panel_view& b = args_.corner.b;
        const std::byte* const panel = b.data + column / Splitter::panel_width * b.panel_stride;
        const std::int64_t step_stride = rows_in_step * stride_;
        step_ = panel + step * step_stride;
        if (args_.split.order == weights_order::panels) {
            const bool is_last = column + Splitter::panel_width >= args_.width;
            fetch_next_window(address_of(panel) + args_.steps * step_stride,
                              is_last ? args_.split.later_weights : address_of(panel) + b.panel_stride);
        } else {
            const std::int64_t to_next = args_.split.order == weights_order::bands ? b.panel_stride : step_stride;
            ahead_ = {address_of(step_) + to_next, cache_line, 2 * cache_line, stride_};
        }
    }

    /// A narrow last panel repeats its last vector.
    PRIMLET_INLINE term_pairs<Splitter::terms> read(int vector, int word) {
        if (word == 0)
            from_ = step_ + smaller(vector, last_vector_) * Splitter::vector_stride;
        ahead_.fetch(word, Splitter::packed_rows * Splitter::vector_stride / cache_line);
        const auto pairs = Splitter::terms_at(from_, from_ + (Splitter::packed_rows - 1) * stride_);
        from_ += Splitter::packed_rows * stride_;
        asm("" : "+r"(from_));
        return pairs;
    }

private:
    static constexpr std::int64_t rows_in_step = register_rows * Splitter::packed_rows;
    static constexpr std::int64_t step_bytes = rows_in_step * vectors * Splitter::vector_stride;

    /// As prefetch_four_streams does, but in windows of whole steps, and going on at `next` after the panel's `end`.
    PRIMLET_INLINE void fetch_next_window(std::uintptr_t end, std::uintptr_t next) {
        constexpr std::int64_t page = 4096;
        constexpr std::int64_t window = 4 * page;
        const std::uintptr_t done = address_of(step_) & (window - step_bytes);
        const std::uintptr_t following = address_of(step_) - done + window;
        ahead_ = {(following < end || next == end ? following : next) + done / 4, page, 2 * page, cache_line};
    }

    const matrix_args& args_;
    std::int64_t stride_;
    std::int64_t last_vector_;
    const std::byte* step_ = nullptr;
    const std::byte* from_ = nullptr;
    four_line_fetch ahead_;
};

/// For plain f32 weights whose columns are dense. It transposes them in registers.
template <class Splitter>
class column_reader {
public:
    static constexpr int vectors = 1;

    PRIMLET_INLINE explicit column_reader(const matrix_args& args)
        : args_(args), stride_(args.corner.b.panel_stride / Splitter::panel_width) {}

    PRIMLET_INLINE void start(std::int64_t column, std::int64_t step) {
        const std::byte* const top = args_.corner.b.data + column * stride_;
        const std::int64_t length = args_.steps * step_bytes;
        from_ = top + step * step_bytes;
        // Short columns that follow each other arrive a fifth sooner as four streams than as one each.
        if (length == stride_ && length <= 4096) {
            const bool is_last = column + lanes >= args_.width && args_.split.ends_share;
            ahead_ = {address_of(top) + (is_last ? 0 : lanes * stride_) + 4 * step * step_bytes, 4 * stride_,
                      8 * stride_, cache_line};
        } else {
            const std::int64_t to_next_columns = step + lead >= args_.steps ? lanes * stride_ - length : 0;
            ahead_ = {address_of(from_) + lead * step_bytes + to_next_columns, cache_line, stride_, 2 * stride_};
        }
    }

    PRIMLET_INLINE term_pairs<Splitter::terms> read(int /*vector*/, int word) {
        const int k = 2 * word % lanes;
        if (k == 0) {
            const std::byte* from = from_ + word_bytes * 2 * word;
            PRIMLET_UNROLL
            for (int column = 0; column < lanes; ++column, from += stride_) {
                square_[column] = load(reinterpret_cast<const float*>(from));
                asm("" : "+r"(from));
            }
            transpose(square_);
        }
        ahead_.fetch(word, 2);
        return Splitter::terms_of(square_[k], square_[k + 1]);
    }

private:
    static constexpr std::int64_t step_bytes = step_depth * word_bytes; ///< Of a column.
    static constexpr std::int64_t lead = 3; ///< Each column is prefetched so many steps ahead.

    vfloat square_[lanes];
    const matrix_args& args_;
    std::int64_t stride_;
    const std::byte* from_ = nullptr;
    four_line_fetch ahead_;
};

} // namespace primlet::cpu::gemm::PRIMLET_TIER
