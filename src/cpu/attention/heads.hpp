// The parts of a problem: one sequence, and within it the heads that one key head serves.
#pragma once

#include "core/ops/attention.hpp"
#include "cpu/attention/kernels.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/indices.hpp"

namespace primlet::cpu::attention {

/// Up to this many rows, reading the cache in place is faster than copying it for strips of queries.
constexpr std::int64_t most_few_rows = 16;

inline core::range overlap(core::range a, core::range b) {
    const std::int64_t begin = std::max(a.begin, b.begin);
    return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// The blocks of key_block that hold these keys.
inline core::range blocks_of(core::range keys) {
    return keys.size() > 0 ? core::range{keys.begin / key_block, core::ceil_div(keys.end, key_block)} : core::range{};
}

inline core::range keys_in(std::int64_t block) { return {block * key_block, (block + 1) * key_block}; }

/// Its queries and its keys are counted from its own first.
class sequence {
public:
    sequence(const core::attention_problem& whole, std::int64_t number)
        : problem(whole), index(number), query_span(span_in(whole.query_offsets, whole.query_lengths, whole.queries)),
          key_span(span_in(whole.key_offsets, whole.key_lengths, whole.keys)) {}

    [[nodiscard]] std::int64_t queries() const { return query_span.size(); }

    /// Row r of a group of heads is query r / group of head r % group.
    [[nodiscard]] std::int64_t rows() const { return queries() * problem.group; }
    [[nodiscard]] bool has_many_queries() const { return queries() > 1 && rows() > most_few_rows; }

    [[nodiscard]] std::int64_t position_of(std::int64_t query) const {
        return query + (problem.counts_from_first_key ? 0 : key_span.size() - queries());
    }

    /// By any of these queries, whatever the mask. There is at least one.
    [[nodiscard]] core::range keys_seen_by(core::range some) const {
        const auto within = [&](std::int64_t key) { return std::clamp<std::int64_t>(key, 0, key_span.size()); };
        return {within(position_of(some.begin) - problem.keys_before),
                within(position_of(some.end) + problem.keys_after)};
    }
    [[nodiscard]] core::range keys_seen_by(std::int64_t query) const { return keys_seen_by({query, query + 1}); }

    /// No other key is ever read.
    [[nodiscard]] core::range keys_seen() const { return queries() > 0 ? keys_seen_by({0, queries()}) : core::range{}; }

    const core::attention_problem& problem;
    std::int64_t index;
    core::range query_span; ///< Among the rows of the tensor.
    core::range key_span;

private:
    [[nodiscard]] core::range span_in(const core::tensor* offsets, const core::tensor* lengths,
                                      std::int64_t room) const {
        const auto entry = [](const core::tensor& list, std::int64_t at) {
            return read_index(list, at * list.strides[0]);
        };
        if (offsets != nullptr)
            return {entry(*offsets, index), entry(*offsets, index + 1)};
        return {0, lengths != nullptr ? entry(*lengths, index) : room};
    }
};

inline tile matrix_of(const core::head_matrices& tensor, std::int64_t batch, std::int64_t head, std::int64_t row) {
    const std::int64_t offset = batch * tensor.batch_stride + head * tensor.head_stride + row * tensor.row_stride;
    return {tensor.data + offset * tensor.type.bytes(), tensor.type, tensor.row_stride, tensor.column_stride};
}

class head_group : public sequence {
public:
    head_group(const sequence& own, std::int64_t shared_head) : sequence(own), key_head(shared_head) {}

    /// The query, or a tensor that has its rows, for one of the group's heads from this query on.
    [[nodiscard]] tile of_head(const core::head_matrices& tensor, std::int64_t head, std::int64_t query) const {
        return matrix_of(tensor, index, key_head * problem.group + head, query_span.begin + query);
    }

    /// Calls visit(rows, how many keys came before them, how many they are) for each page that these keys lie in. The
    /// tensor has a row for each key.
    template <class Visit>
    void for_each_page(const core::head_matrices& tensor, core::range keys, Visit visit) const {
        const core::tensor* const table = problem.page_table;
        if (table == nullptr)
            return visit(matrix_of(tensor, index, key_head, key_span.begin + keys.begin), 0, keys.size());
        std::int64_t entry = index * table->strides[0] + keys.begin / problem.page_size * table->strides[1];
        const tile first_page = matrix_of(tensor, 0, key_head, 0);
        const std::int64_t bytes = tensor.type.bytes();
        for (std::int64_t done = 0, row = keys.begin % problem.page_size; done < keys.size();
             row = 0, entry += table->strides[1]) {
            const std::int64_t count = std::min(problem.page_size - row, keys.size() - done);
            tile rows = first_page;
            rows.data += (read_index(*table, entry) * tensor.batch_stride + row * tensor.row_stride) * bytes;
            visit(rows, done, count);
            done += count;
        }
    }

    std::int64_t key_head;
};

} // namespace primlet::cpu::attention
