// One block of a group's keys and values, read from its pages.
#pragma once

#include "cpu/attention/heads.hpp"
#include "cpu/attention/toolkit.hpp"

#include <bitset>

namespace primlet::cpu::attention {

/// Of a copy of some rows in f32.
inline std::int64_t pitch_of(std::int64_t size) { return core::round_up(std::max(size, least_row_size), 16); }

/// The keys or the values of a block.
struct block_rows {
    tile rows;
    float* scales; ///< One for each row, or null.
};

class cached_block {
public:
    /// Its copies go to `workspace`, which has room for floats(size, value size).
    cached_block(const toolkit& tools, const head_group& heads, core::range own_keys, float* workspace);

    static std::int64_t floats(std::int64_t size, std::int64_t value_size) {
        return key_block * (pitch_of(size) + pitch_of(value_size) + 2);
    }

    /// The rows in their own type. They are copied only if they span pages.
    void read_as_stored();

    /// The same, but strided rows are copied too.
    void read_dense();

    /// Dense rows of f32, with zeros up to least_row_size. If it `applies_scales`, none are left.
    void read_as_f32(bool applies_scales);

    /// The kernels weigh a hidden value by 0, which does not stop NaN or infinity. So after read_as_f32, this puts
    /// zeros in their place, and a query that does see such a key must be redone. Where operands are split, finite ones
    /// that are `huge` would overflow, and get the same treatment.
    void screen(float huge);

    [[nodiscard]] bool is_screened() const { return is_tainted_.any(); }

    /// Whether this row sees a key that was screened. The terms are for these of the block's keys.
    [[nodiscard]] bool taints(const score_terms& terms, core::range some, std::int64_t row) const;

    core::range keys;
    block_rows key{};
    block_rows value{};

private:
    /// Calls visit(cache, its rows in this block, the room for a copy) for the keys and then the values.
    template <class Visit>
    void for_both(Visit visit);

    [[nodiscard]] float* read_scales(const core::head_matrices& scales, float* to) const;
    [[nodiscard]] tile copied(const core::attention_cache& cache, const tile& to) const;
    void read(bool needs_dense);

    const toolkit& tools_;
    const head_group& heads_;
    float* copies_;
    bool is_f32_ = false;
    std::bitset<key_block> is_tainted_;
    std::bitset<key_block> is_huge_; ///< A finite bias does not hide these.
};

/// Models hide keys with -10000 or the lowest float as often as with -inf. Such a key's finite values still count, as
/// they must where a whole row is hidden so, but its NaN and infinity are taken as zeros.
constexpr float hiding_bias = -1000;

} // namespace primlet::cpu::attention
