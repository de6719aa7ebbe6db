#include "cpu/attention/mask_map.hpp"

#include <cstring>
#include <numeric>

namespace primlet::cpu::attention {
namespace {

using std::int64_t;
using std::uint64_t;

constexpr std::uint8_t shows_a_key = 1;
constexpr std::uint8_t changes_a_score = 2;
constexpr int64_t compared_tiles = 8;

/// Classifies the entries of a mask eight bytes at a time, whatever their type.
class word_tests {
public:
    explicit word_tests(core::data_type type) : bytes_(type.bytes()) {
        if (type == PRIMLET_U8) { // Subtracting 1 from each byte borrows only if one of them is 0.
            subtracted_ = 0x0101010101010101, flipped_ = ~uint64_t{0}, kept_ = 0x8080808080808080;
            return;
        }
        hidden_ = type == PRIMLET_F32    ? 0xFF800000FF800000
                  : type == PRIMLET_BF16 ? 0xFF80FF80FF80FF80
                                         : 0xFC00FC00FC00FC00;
        kept_ = type == PRIMLET_F32 ? 0x7FFFFFFF7FFFFFFF : 0x7FFF7FFF7FFF7FFF; // Adding -0 changes nothing either.
    }

    [[nodiscard]] std::uint8_t flags_of(const std::byte* entries, int64_t count) const {
        uint64_t shown = 0;
        uint64_t changed = 0;
        const auto take = [&](const std::byte* from) {
            uint64_t word = 0;
            std::memcpy(&word, from, sizeof word);
            shown |= word ^ hidden_;
            changed |= (word - subtracted_) & (word ^ flipped_);
        };
        const int64_t end = count * bytes_;
        for (int64_t word = 0; word < end / 8; ++word)
            take(entries + 8 * word);
        if (end % 8 != 0) {
            std::array<std::byte, 8> repeated;
            for (int64_t at = 0; at < 8; ++at)
                repeated[at] = entries[end / 8 * 8 + at % (end % 8)];
            take(repeated.data());
        }
        return (shown != 0 ? shows_a_key : 0) | ((changed & kept_) != 0 ? changes_a_score : 0);
    }

private:
    int64_t bytes_;
    uint64_t hidden_ = 0;
    uint64_t subtracted_ = 0;
    uint64_t flipped_ = 0;
    uint64_t kept_;
};

} // namespace

mask_map::mask_map(const core::attention_problem& problem) : problem_(problem) {
    const core::head_matrices& mask = problem.mask;
    if (!mask || mask.column_stride != 1)
        return;
    sequences_ = mask.batch_stride != 0 ? problem.batch : 1;
    key_heads_ = mask.head_stride != 0 ? problem.key_heads : 1;
    queries_ = mask.row_stride != 0 ? problem.queries : 1;
    line_shift_ = queries_ > 16 ? 4 : 0;
    pitch_ = core::round_up(queries_, int64_t{1} << line_shift_);
    for (int64_t index = 0; index < problem.batch; ++index) {
        const sequence own{problem, index};
        most_queries_ = std::max(most_queries_, own.queries());
        keys_ = std::max(keys_, own.keys_seen().end);
    }
    for (;; ++(tile_rows_ > tile_columns_ ? line_shift_ : key_shift_)) {
        tile_rows_ = core::ceil_div(lines(), int64_t{1} << line_shift_);
        tile_columns_ = core::ceil_div(keys_, int64_t{1} << key_shift_);
        if (core::int128{tile_rows_} * tile_columns_ <= most_bytes)
            break;
    }
}

int64_t mask_map::keys_in_line(int64_t matrix, int64_t row) const {
    if (row >= queries_)
        return 0;
    if (problem_.query_offsets == nullptr && sequences_ == 1)
        return row < most_queries_ ? keys_ : 0;
    if (problem_.query_offsets == nullptr) {
        const sequence own{problem_, matrix / key_heads_};
        return row < own.queries() ? own.keys_seen().end : 0;
    }
    if (queries_ == 1 || problem_.batch == 0)
        return keys_;
    int64_t first = 0;
    for (int64_t last = problem_.batch - 1; first < last;) {
        const int64_t middle = std::midpoint(first, last);
        if (sequence{problem_, middle}.query_span.end <= row)
            first = middle + 1;
        else
            last = middle;
    }
    const sequence own{problem_, first};
    return row >= own.query_span.begin && row < own.query_span.end ? own.keys_seen().end : 0;
}

void mask_map::scan_row(const std::byte* entries, int64_t keys, const std::byte* last_scanned,
                        std::uint8_t* tiles) const {
    const word_tests tests{problem_.mask.type};
    const int64_t entry_bytes = problem_.mask.type.bytes();
    const int64_t tile_keys = int64_t{1} << key_shift_;
    for (int64_t first = 0; first < keys; first += compared_tiles * tile_keys) {
        // Most of a row is the same as the one before, and comparing them is far faster than classifying it.
        const int64_t end = std::min(first + compared_tiles * tile_keys, keys);
        if (last_scanned != nullptr && std::memcmp(entries + first * entry_bytes, last_scanned + first * entry_bytes,
                                                   (end - first) * entry_bytes) == 0)
            continue;
        for (int64_t key = first; key < end; key += tile_keys)
            if (std::uint8_t& flags = tiles[key >> key_shift_]; flags != (shows_a_key | changes_a_score))
                flags |= tests.flags_of(entries + key * entry_bytes, std::min(tile_keys, end - key));
    }
}

void mask_map::fill_row(int64_t tile_row) const {
    const core::head_matrices& mask = problem_.mask;
    std::uint8_t* const tiles = tiles_ + tile_row * tile_columns_;
    std::fill_n(tiles, tile_columns_, 0);
    const std::byte* last = nullptr;
    int64_t last_keys = 0;
    const int64_t end = std::min((tile_row + 1) << line_shift_, lines());
    for (int64_t line = tile_row << line_shift_; line < end; ++line) {
        const int64_t matrix = line / pitch_;
        const int64_t keys = keys_in_line(matrix, line % pitch_);
        for (int64_t head = 0; keys > 0 && head < (mask.head_stride != 0 ? problem_.group : 1); ++head) {
            const std::byte* const entries =
                matrix_of(mask, matrix / key_heads_, matrix % key_heads_ * problem_.group + head, line % pitch_).data;
            scan_row(entries, keys, keys == last_keys ? last : nullptr, tiles);
            last = entries, last_keys = keys;
        }
    }
}

void mask_map::fill(executor& workers, std::byte* memory) {
    if (bytes() == 0)
        return;
    tiles_ = reinterpret_cast<std::uint8_t*>(memory);
    const work_split split{static_cast<double>(lines()) * static_cast<double>(keys_) * 0.1, tile_rows_,
                           workers.threads()};
    workers.for_each(split.tasks, split.units, [&](const work_item& item) {
        for (auto [tile_row, end] = split.part(item); tile_row < end; ++tile_row)
            fill_row(tile_row);
    });
}

core::range mask_map::tile_rows_of(const head_group& heads, core::range queries) const {
    const int64_t matrix = (sequences_ > 1 ? heads.index : 0) * key_heads_ + (key_heads_ > 1 ? heads.key_head : 0);
    const auto tile_row_of = [&](int64_t query) {
        return (matrix * pitch_ + (queries_ > 1 ? heads.query_span.begin + query : 0)) >> line_shift_;
    };
    return {tile_row_of(queries.begin), tile_row_of(queries.end - 1) + 1};
}

bool mask_map::any_has(std::uint8_t flag, core::range tile_rows, int64_t tile_column) const {
    for (int64_t row = tile_rows.begin; row < tile_rows.end; ++row)
        if ((tiles_[row * tile_columns_ + tile_column] & flag) != 0)
            return true;
    return false;
}

core::range mask_map::shown(const head_group& heads, core::range queries, core::range keys) const {
    if (tiles_ == nullptr || keys.size() == 0)
        return keys;
    const core::range rows = tile_rows_of(heads, queries);
    core::range columns{keys.begin >> key_shift_, ((keys.end - 1) >> key_shift_) + 1};
    while (columns.size() > 0 && !any_has(shows_a_key, rows, columns.begin))
        ++columns.begin;
    while (columns.size() > 0 && !any_has(shows_a_key, rows, columns.end - 1))
        --columns.end;
    return overlap(keys, {columns.begin << key_shift_, columns.end << key_shift_});
}

bool mask_map::changes(const head_group& heads, core::range queries, core::range keys) const {
    if (tiles_ == nullptr)
        return static_cast<bool>(problem_.mask);
    const core::range rows = tile_rows_of(heads, queries);
    for (int64_t column = keys.begin >> key_shift_; column << key_shift_ < keys.end; ++column)
        if (any_has(changes_a_score, rows, column))
            return true;
    return false;
}

} // namespace primlet::cpu::attention
