// The rows of one sequence with a few queries, over a bunch of neighbouring key heads. Each block of keys gives a
// partial result for every row, and those are merged in order, whichever tasks made them.
#pragma once

#include "cpu/attention/cached_block.hpp"
#include "cpu/attention/drivers.hpp"
#include "cpu/attention/query_rows.hpp"

namespace primlet::cpu::attention {

class few_rows {
public:
    struct layout : float_arena {
        layout(const head_sizes& sizes, std::int64_t key_heads);

        std::int64_t query_pitch;
        std::int64_t value_pitch;
        std::int64_t rows;
        std::int64_t row_floats; ///< Of an array with a value for each row of one key head.
        std::int64_t head_result_floats;
        std::int64_t result_floats;
        std::int64_t queries; ///< This and the next four places have a part for each key head.
        std::int64_t slopes;
        std::int64_t scores;
        std::int64_t part;
        std::int64_t total;
        std::int64_t row_arrays;
        std::int64_t mask;
        std::int64_t transposed_rows;
        std::int64_t transposed;
        std::int64_t block;
        std::int64_t f64_row;
    };

    /// Any mask must be the same for all these key heads.
    few_rows(const job& work, const sequence& own, core::range key_heads, const layout& places, float* workspace,
             bool prefetches)
        : work_(work), first_(own, key_heads.begin), key_heads_(key_heads.size()), places_(places),
          workspace_(workspace), prefetches_(prefetches) {}

    /// Does all of their work.
    void run() const;

    /// Leaves the results of these blocks one after another from `results` on, but for the blocks that no query sees.
    void attend(core::range blocks, float* results) const;

    /// Adds such results to a total, which it starts if `is_first`.
    void merge(core::range blocks, float* results, float* total, bool is_first) const;

    /// Writes the rows of dst.
    void finish(float* total) const;

private:
    class group;

    template <class Visit>
    void for_each_group(Visit visit) const;
    template <class Place, class Done>
    void for_each_block(core::range blocks, Place place_of, Done done) const;

    [[nodiscard]] float* at(std::int64_t place) const { return workspace_ + place; }
    [[nodiscard]] partial_result result_of(float* results, std::int64_t index) const;
    [[nodiscard]] core::range shown_in(std::int64_t block) const;
    void start_total(float* total) const;
    void add(float* total, float* part) const;

    const job& work_;
    head_group first_;
    std::int64_t key_heads_;
    const layout& places_;
    float* workspace_;
    bool prefetches_;
};

} // namespace primlet::cpu::attention
