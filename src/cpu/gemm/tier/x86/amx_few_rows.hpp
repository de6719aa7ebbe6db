// The AMX kernel for one register of split rows under float weights, as in decoding. The time goes to reading the
// weights, so it reads each panel from end to end at an even pace, and keeps so few terms that they never leave L1. Its
// sums have the order of those in amx_terms.hpp.
#pragma once

#include "cpu/gemm/tier/x86/amx_readers.hpp"

namespace primlet::cpu::gemm::PRIMLET_TIER {

/// A cell is one step of one vector of columns. Each is split between the products of an earlier one. Registers 0 to 3
/// hold the sums of a panel, and 6 and 7 the weights.
template <class Splitter, class Reader, int Terms>
class few_rows_multiply {
public:
    static constexpr std::int64_t panel_width = Reader::vectors * lanes;

    PRIMLET_INLINE explicit few_rows_multiply(const matrix_args& args)
        : args_(args), ring_(reinterpret_cast<cell*>(args.workspace)), reader_(args),
          width_(smaller(args.width, panel_width)) {
        split<0, 0, register_rows>(ring_[0]);
        if constexpr (lead > 1)
            split<1, 0, register_rows>(ring_[1]);
    }

    /// Sums the next steps, up to this one. `start` is null for zeros.
    PRIMLET_INLINE void multiply(std::int64_t first, std::int64_t end, const float* start, float* sums) {
        const std::int64_t row_bytes = width_ * word_bytes;
        for_each_sums<0>(width_, [=]<int Sums>(bool is_kept) {
            is_kept&& start != nullptr ? load_register<Sums>(start + Sums * lanes, row_bytes) : clear_register<Sums>();
        });
        const std::int64_t a_term = args_.rows * register_row_bytes;
        for (std::int64_t step = first; step < end; ++step)
            add_products<0, 0>(args_.corner.a + step * Terms * a_term, a_term);
        for_each_sums<0>(width_, [=]<int Sums>(bool is_kept) {
            if (is_kept)
                store_register<Sums>(sums + Sums * lanes, row_bytes);
        });
    }

private:
    using cell = vfloat[Splitter::terms][register_rows];

    static constexpr term_products products{Terms, Splitter::terms, Terms};
    static constexpr int lead = Reader::vectors > 1 ? 2 : 1; ///< The splitting is so many cells ahead.

    /// The register for a term of src. Where the sums leave none free, the last two terms take turns in one.
    static constexpr bool shares_register = Terms == max_terms && Reader::vectors > 3;
    static constexpr int register_for(int term) { return term == 0 ? 4 : term == 1 || shares_register ? 5 : 3; }

    /// Calls visit<register>(whether the panel has its columns).
    template <int Sums, class Visit>
    PRIMLET_INLINE static void for_each_sums(std::int64_t width, Visit visit) {
        visit.template operator()<Sums>(Sums * lanes < width);
        if constexpr (Sums + 1 < Reader::vectors)
            for_each_sums<Sums + 1>(width, visit);
    }

    static constexpr bool loads_src(int vector, int index) {
        const int term = products.pairs[index].src;
        if (shares_register && term != 0)
            return index == 0 || term != products.pairs[index - 1].src;
        for (int earlier = 0; earlier < index; ++earlier)
            if (products.pairs[earlier].src == term)
                return false;
        return vector == 0;
    }

    /// Some words of the next cell. After the last step, it reads that again.
    template <int Vector, int First, int End>
    PRIMLET_INLINE void split(cell& to) {
        if constexpr (Vector == 0 && First == 0) {
            reader_.start(next_column_, next_step_);
            if (next_step_ + 1 < args_.steps)
                ++next_step_;
            else if (next_column_ + panel_width < args_.width)
                next_column_ += panel_width, next_step_ = 0;
        }
        PRIMLET_UNROLL
        for (int word = First; word < End; ++word) {
            const term_pairs<Splitter::terms> weights = reader_.read(Vector, word);
            PRIMLET_UNROLL
            for (int term = 0; term < Splitter::terms; ++term)
                to[term][word] = weights.words(term);
        }
    }

    /// One step, from this product of this vector on.
    template <int Vector, int Index>
    PRIMLET_INLINE void add_products(const std::byte* a, std::int64_t a_term) {
        constexpr term_products::pair own = products.pairs[Index];
        constexpr int weights = 6 + (Vector * Splitter::terms + own.weights) % 2;
        split<(Vector + lead) % Reader::vectors, Index * register_rows / products.count,
              (Index + 1) * register_rows / products.count>(ring_[turn_ == 0 ? lead : turn_ - 1]);
        if constexpr (loads_src(Vector, Index))
            load_register<register_for(own.src)>(a + own.src * a_term, register_row_bytes);
        if constexpr (Index == 0 || own.weights != products.pairs[Index - 1].weights)
            load_register<weights>(ring_[turn_][own.weights], register_row_bytes);
        add_register_product<operands::bf16, Vector, register_for(own.src), weights>();
        if constexpr (Index + 1 < products.count) {
            add_products<Vector, Index + 1>(a, a_term);
        } else {
            turn_ = turn_ == lead ? 0 : turn_ + 1;
            if constexpr (Vector + 1 < Reader::vectors)
                add_products<Vector + 1, 0>(a, a_term);
        }
    }

    const matrix_args& args_;
    cell* ring_;
    Reader reader_;
    std::int64_t width_;
    std::int64_t turn_ = 0; ///< The place of the present cell in the ring.
    std::int64_t next_column_ = 0;
    std::int64_t next_step_ = 0;
};

template <class Multiply>
[[gnu::flatten, gnu::noinline]] void stream_panels(const matrix_args& args) {
    alignas(cache_line) float sums[register_rows * Multiply::panel_width];
    alignas(cache_line) float own_totals[register_rows * Multiply::panel_width];
    const tile_args& corner = args.corner;
    const std::int64_t width = smaller(args.width, Multiply::panel_width);
    const bool adds_chunks = args.split.chunk_steps != 0;
    const register_shapes earlier = claim_registers(args.rows, register_row_bytes);
    Multiply own{args};
    for (std::int64_t column = 0; column < args.width; column += width) {
        const float* before = corner.start != nullptr ? corner.start + column * args.rows : nullptr;
        float* const totals = corner.c != nullptr ? corner.c + column * args.rows : own_totals;
        for (std::int64_t first = 0, end = 0; first < args.steps; first = end, before = totals) {
            end = adds_chunks ? smaller(first + args.split.chunk_steps, args.steps) : args.steps;
            const bool adds = adds_chunks && before != nullptr;
            own.multiply(first, end, adds ? nullptr : before, adds ? sums : totals);
            for (std::int64_t at = 0; adds && at < args.rows * width; at += lanes)
                store(totals + at, load(before + at) + load(sums + at));
        }
        if (corner.c == nullptr)
            args.finish(args.context, {totals, width, 0, args.rows, corner.fused.column + column, false});
    }
    return_registers(earlier);
}

/// An f32 src has as many terms as the mode, and the weights have as many of those as their type can fill.
template <class Splitter>
void multiply_few_rows(const matrix_args& args) {
    with_terms(args.split.products->src_terms, [&]<int Terms>() {
        if constexpr (Splitter::terms == (Terms < Splitter::terms_in_weight ? Terms : Splitter::terms_in_weight)) {
            if constexpr (Splitter::terms_in_weight == terms_in_type(PRIMLET_F32))
                if (args.split.order == weights_order::columns)
                    return stream_panels<few_rows_multiply<Splitter, column_reader<Splitter>, Terms>>(args);
            stream_panels<few_rows_multiply<Splitter, row_reader<Splitter>, Terms>>(args);
        }
    });
}

} // namespace primlet::cpu::gemm::PRIMLET_TIER
