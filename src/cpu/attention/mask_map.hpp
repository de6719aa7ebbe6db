// A summary of the mask, made once for all the heads that share it. Frameworks spell out causality, windows and padding
// as masks, whose tiles are then mostly hidden wholly or left alone.
#pragma once

#include "cpu/attention/heads.hpp"
#include "cpu/runtime/executor.hpp"

namespace primlet::cpu::attention {

/// It has a byte for each tile of up to 16 queries by 32 keys, or for larger tiles if those would be too many. Its
/// answers err towards more work, which changes no result.
class mask_map {
public:
    explicit mask_map(const core::attention_problem& problem);

    static constexpr std::int64_t most_bytes = 256 << 10;
    [[nodiscard]] std::int64_t bytes() const { return core::round_up(tile_rows_ * tile_columns_, 64); }

    /// It must come before any question.
    void fill(executor& workers, std::byte* memory);

    /// These keys, without those at either end that the mask hides from all these queries.
    [[nodiscard]] core::range shown(const head_group& heads, core::range queries, core::range keys) const;

    /// False if the mask leaves all these scores as they are.
    [[nodiscard]] bool changes(const head_group& heads, core::range queries, core::range keys) const;

    /// False if all these queries see all these keys, under the mask and under their own limits.
    [[nodiscard]] bool hides_any(const head_group& heads, core::range queries, core::range keys) const {
        return heads.keys_seen_by(queries.begin).end < keys.end ||
               heads.keys_seen_by(queries.end - 1).begin > keys.begin || changes(heads, queries, keys);
    }

private:
    [[nodiscard]] std::int64_t lines() const { return sequences_ * key_heads_ * pitch_; }

    /// How much of a line may be read. It is 0 for padding.
    [[nodiscard]] std::int64_t keys_in_line(std::int64_t matrix, std::int64_t row) const;
    void fill_row(std::int64_t tile_row) const;
    void scan_row(const std::byte* entries, std::int64_t keys, const std::byte* last_scanned,
                  std::uint8_t* tiles) const;
    [[nodiscard]] core::range tile_rows_of(const head_group& heads, core::range queries) const;
    [[nodiscard]] bool any_has(std::uint8_t flag, core::range tile_rows, std::int64_t tile_column) const;

    const core::attention_problem& problem_;

    // A line is a row of the mask for a group of heads. These are 1 along the axes that it broadcasts over.
    std::int64_t sequences_ = 1;
    std::int64_t key_heads_ = 1;
    std::int64_t queries_ = 1;
    std::int64_t pitch_ = 1;        ///< The lines from one matrix to the next.
    std::int64_t most_queries_ = 0; ///< In any sequence, as are the keys.
    std::int64_t keys_ = 0;
    int line_shift_ = 0;
    int key_shift_ = 5;
    std::int64_t tile_rows_ = 0; ///< It is 0 if there is no map.
    std::int64_t tile_columns_ = 0;
    std::uint8_t* tiles_ = nullptr;
};

} // namespace primlet::cpu::attention
