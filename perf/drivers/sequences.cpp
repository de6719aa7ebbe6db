#include "drivers/sequences.hpp"

#include "command/values.hpp"
#include "oracle/tensor.hpp"

#include <numeric>

namespace primlet::perf {
namespace {

constexpr std::int64_t longest_sequence = std::int64_t{1} << 40;

/// Unlike std::shuffle, it gives the same order on every platform.
void shuffle(integers& values) {
    oracle::random_bits random{1};
    for (std::int64_t left = std::ssize(values); left > 1; --left)
        std::swap(values[left - 1], values[random.below(left)]);
}

std::int64_t read_length(const std::string& word) { return read_integer(word, 0, longest_sequence); }

} // namespace

integers read_lengths(const std::string& word, std::int64_t count) {
    integers lengths;
    if (const std::vector<std::string> ends = split(word, '-'); ends.size() == 2 && !ends[0].empty()) {
        const std::int64_t first = read_length(ends[0]);
        const std::int64_t rise = read_length(ends[1]) - first;
        for (std::int64_t index = 0; index < count; ++index)
            lengths.push_back(first + rise * index / std::max<std::int64_t>(count - 1, 1));
        shuffle(lengths);
    } else if (!word.empty()) {
        std::ranges::transform(split(word, 'x'), std::back_inserter(lengths), read_length);
    }
    return lengths;
}

integers offsets_of(const integers& lengths) {
    integers offsets{0};
    std::partial_sum(lengths.begin(), lengths.end(), std::back_inserter(offsets));
    return offsets;
}

std::int64_t pages_for(std::int64_t length, std::int64_t page_size) { return (length + page_size - 1) / page_size; }

void write_page_table(const integers& lengths, std::int64_t page_size, std::int64_t columns, std::int32_t* table) {
    std::fill_n(table, std::ssize(lengths) * columns, -1);
    integers entries;
    for (std::int64_t sequence = 0; sequence < std::ssize(lengths); ++sequence)
        for (std::int64_t column = 0; column < pages_for(lengths[sequence], page_size); ++column)
            entries.push_back(sequence * columns + column);
    shuffle(entries);
    for (std::int32_t page = 0; const std::int64_t entry : entries)
        table[entry] = page++;
}

key_range key_limits::seen_by(std::int64_t query, std::int64_t queries, std::int64_t keys) const {
    const std::int64_t position = causal == causal_mask::top_left ? query : query + keys - queries;
    const std::int64_t all = queries + keys; // No key is as far from any query.
    const std::int64_t reach = window != 0 ? std::min(window, all) : all;
    const std::int64_t begin = std::clamp<std::int64_t>(position - reach + 1, 0, keys);
    const std::int64_t end = position + (causal != causal_mask::none ? std::min(lookahead, all) + 1 : reach);
    return {begin, std::clamp(end, begin, keys)};
}

} // namespace primlet::perf
