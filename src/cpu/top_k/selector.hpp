// Finds the best k of one row, a piece at a time. Its cost hardly depends on the order of the elements.
#pragma once

#include "cpu/convert/tile_mover.hpp"
#include "cpu/top_k/kernels.hpp"

#include <span>

namespace primlet::cpu::top_k {

/// Elements of a row, in the order in which they lie there.
struct candidates {
    key* keys;
    std::int64_t* indices;
    std::int64_t count;
};

class selector {
public:
    /// The most elements that `add` takes from rows of this length. Most vocabularies are one piece.
    static std::int64_t longest_piece(std::int64_t length, std::int64_t k) {
        return std::min(length, std::max(std::int64_t{1} << 17, k));
    }

    /// It rises with both sizes, and is a multiple of a cache line.
    static std::int64_t workspace_bytes(std::int64_t length, std::int64_t k);

    selector(const kernel_table& kernels, std::int64_t length, std::int64_t k, bool largest, std::byte* workspace);

    /// Starts another row.
    void clear() { best_.count = 0; }

    /// These take later parts of the row than any before: a dense piece that starts at index `first`, or what another
    /// selector has found.
    void add(const tile& piece, std::int64_t first, std::int64_t length);
    void add(const candidates& others);

    /// At most k.
    [[nodiscard]] const candidates& best() const { return best_; }

    /// The indices of those, the best first and ties in rising order. The row must be cleared after this.
    const std::int64_t* sorted_indices();

private:
    /// Drops all but the best k candidates.
    void trim();
    void pad_best() const;
    void radix_sort();

    const kernel_table& kernels_;
    std::int64_t k_;
    bool largest_;
    candidates best_{};               ///< It has room for 2 k.
    key* keys_ = nullptr;             ///< Of a piece, of its blocks, or of the elements of its best blocks.
    std::int32_t* blocks_ = nullptr;  ///< The best k blocks of a piece.
    std::int32_t* places_ = nullptr;  ///< The k results of a kernel.
    std::uint64_t* sorted_ = nullptr; ///< Two arrays of k, for the radix sort.
};

} // namespace primlet::cpu::top_k
