// The sequences of an attention problem: their lengths, their pages, and which keys each query sees.
#pragma once

#include <primlet/attention.hpp>

#include <string>
#include <vector>

namespace primlet::perf {

using integers = std::vector<std::int64_t>;

/// The bits of --mask-axes.
constexpr int batch_axis = 1, head_axis = 2, query_axis = 4, key_axis = 8;

/// Lengths joined by 'x', or FIRST-LAST for `count` that are evenly spread and shuffled. An empty word gives none.
integers read_lengths(const std::string& word, std::int64_t count);

/// Where each of these lengths starts if they follow each other, and where the last one ends.
integers offsets_of(const integers& lengths);

/// How many pages hold a length.
std::int64_t pages_for(std::int64_t length, std::int64_t page_size);

/// Writes a table of `columns` pages for each sequence. It hands out the pages in random order, and has -1 elsewhere.
void write_page_table(const integers& lengths, std::int64_t page_size, std::int64_t columns, std::int32_t* table);

struct key_range {
    std::int64_t begin;
    std::int64_t end;
};

struct key_limits {
    causal_mask causal = causal_mask::none;
    std::int64_t window = 0;
    std::int64_t lookahead = 0;

    /// The keys that one query sees, in a sequence of so many queries and keys. Both ends rise with the query.
    [[nodiscard]] key_range seen_by(std::int64_t query, std::int64_t queries, std::int64_t keys) const;
};

} // namespace primlet::perf
