// How top_k takes rows that are not short, and where in scratch it keeps what it has found.
#pragma once

#include "gpu/top_k/launch.hpp"

namespace primlet::gpu {

/// The tiles of a row, and their sorted lists.
class top_k_list_plan {
public:
    top_k_list_plan(std::int64_t length, std::int64_t k);

    /// Whether a tile sorts only the elements that reach a bound.
    [[nodiscard]] bool bounds() const;

    [[nodiscard]] std::int64_t tile() const { return tile_; }
    [[nodiscard]] std::int64_t row_bytes() const;

    /// Scratch has two sets of lists for so many rows, which the merges write by turns.
    [[nodiscard]] top_k_lists lists_of(std::int64_t span, std::byte* scratch, std::int64_t rows, int set) const;

    static int merged_at_once(const top_k_lists& lists, std::int64_t rows, const machine& device);

private:
    std::int64_t length_;
    std::int64_t k_;
    std::int64_t tile_;
    std::int64_t row_entries_; ///< In the lists of the tiles. No merge makes more.
};

/// Whether to narrow the rows down to their best k first, and how many rows go at a time.
class top_k_plan {
public:
    top_k_plan(std::int64_t length, std::int64_t k);

    /// For so many rows of this length or less.
    static std::int64_t scratch_bound(std::int64_t rows, std::int64_t length, std::int64_t k);

    [[nodiscard]] bool narrows() const { return narrows_; }

    /// Of the rows once they are narrowed.
    [[nodiscard]] const top_k_list_plan& lists() const { return lists_; }

    [[nodiscard]] std::int64_t scratch_bytes(std::int64_t rows) const;
    [[nodiscard]] std::int64_t batch_rows(std::int64_t rows) const;

    /// The rows' best k, by their indices and their values, and the state of the search for them.
    struct narrowing {
        std::int64_t* origins;
        std::byte* values;
        top_k_parts parts;
    };

    /// It follows the lists in scratch.
    [[nodiscard]] narrowing narrowing_in(std::byte* scratch, std::int64_t rows, const machine& device) const;

private:
    [[nodiscard]] std::int64_t most_parts() const;
    [[nodiscard]] std::int64_t row_bytes() const;

    std::int64_t length_;
    std::int64_t k_;
    bool narrows_;
    top_k_list_plan lists_;
};

} // namespace primlet::gpu
