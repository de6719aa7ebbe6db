// The rows of one group of heads with a few queries. Each block of keys gives a partial result for every row, and those
// are merged in order, whichever tasks made them.
#pragma once

#include "cpu/attention/cached_block.hpp"
#include "cpu/attention/drivers.hpp"
#include "cpu/attention/query_rows.hpp"

namespace primlet::cpu::attention {

class few_rows {
public:
    struct layout : float_arena {
        explicit layout(const head_sizes& sizes);

        /// The result for some keys, in the workspace or outside it.
        [[nodiscard]] partial_result result_at(float* first) const {
            return {first, first + row_floats, first + 2 * row_floats, value_pitch};
        }

        std::int64_t query_pitch;
        std::int64_t value_pitch;
        std::int64_t row_floats; ///< Of an array with a value for each row.
        std::int64_t result_floats;
        std::int64_t queries;
        std::int64_t slopes;
        std::int64_t row_arrays;
        std::int64_t scores;
        std::int64_t mask;
        std::int64_t part;
        std::int64_t total;
        std::int64_t transposed_rows;
        std::int64_t transposed;
        std::int64_t block;
        std::int64_t f64_row;
    };

    /// Rows that lie apart are always prefetched, and contiguous ones only if it `prefetches_streams`.
    few_rows(const job& work, const head_group& heads, const layout& places, float* workspace, bool prefetches_streams)
        : work_(work), heads_(heads), rows_(work.tools, heads, {0, heads.rows()}), places_(places),
          workspace_(workspace), prefetches_streams_(prefetches_streams) {}

    /// Does all of the group's work.
    void run() const;

    /// Leaves the results of these blocks one after another from `results` on, but for the blocks that no query sees.
    void attend(core::range blocks, float* results) const;

    /// Adds such results to a total, which it starts if `is_first`.
    void merge(core::range blocks, float* results, float* total, bool is_first) const;

    /// Writes the rows of dst.
    void finish(float* total) const;

private:
    using row_pointers = std::array<const std::byte*, key_block>;

    [[nodiscard]] float* at(std::int64_t place) const { return workspace_ + place; }
    [[nodiscard]] core::range shown_in(std::int64_t block) const;
    [[nodiscard]] bool reads_in_place() const;
    [[nodiscard]] row_list list_in_place(const core::attention_cache& cache, core::range keys,
                                         row_pointers& pointers) const;
    void start_total(float* total) const;

    template <class Place, class Done>
    void for_each_block(core::range blocks, Place result_of, Done done) const;
    void attend_block(attend_args& args, core::range keys) const;

    const job& work_;
    const head_group& heads_;
    query_rows rows_;
    const layout& places_;
    float* workspace_;
    bool prefetches_streams_;
};

} // namespace primlet::cpu::attention
