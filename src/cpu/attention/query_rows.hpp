// Some consecutive rows of a group of heads, and what both drivers do for them around their kernels.
#pragma once

#include "cpu/attention/heads.hpp"
#include "cpu/attention/toolkit.hpp"

namespace primlet::cpu::attention {

class query_rows {
public:
    query_rows(const toolkit& tools, const head_group& heads, core::range rows)
        : tools_(tools), heads_(heads), rows_(rows),
          queries_{rows.begin / heads.problem.group, core::ceil_div(rows.end, heads.problem.group)} {}

    [[nodiscard]] std::int64_t size() const { return rows_.size(); }
    [[nodiscard]] core::range queries() const { return queries_; }

    /// An array with a value for each row has room for so many.
    static std::int64_t padded(std::int64_t rows) { return core::round_up(rows, 16); }

    /// These copy some columns of the query, or of another tensor that has its rows.
    void read(const core::head_matrices& tensor, core::range columns, const tile& to) const;
    void write(const tile& from, const core::head_matrices& tensor, std::int64_t columns) const;

    /// Each row's slope goes to this array, if there are any.
    void read_slopes(float* slopes) const;

    /// The terms of the rows' scores for these keys of one block, but for the mask and the scales. `arrays` has room
    /// for three.
    [[nodiscard]] score_terms terms_for(core::range keys, const float* slopes, float* arrays) const;

    /// Adds the sinks to the sums of weights, and writes the log-sum-exp. The maxes are yet to be multiplied by
    /// `max_scale`, and `spare` is one array.
    void complete_sums(const float* maxes, float max_scale, float* sums, float* spare) const;

    /// Redoes each row whose sum is NaN.
    void redo_in_f64(const float* sums, float* workspace) const;

private:
    template <class Move>
    void for_each_part(const core::head_matrices& tensor, const tile& staged, Move move) const;

    const toolkit& tools_;
    const head_group& heads_;
    core::range rows_;
    core::range queries_;
};

} // namespace primlet::cpu::attention
