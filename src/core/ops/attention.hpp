#pragma once

#include "core/operation.hpp"

namespace primlet::core {

/// One of attention's tensors, as a matrix for each head of each sequence or page, with a row for each token. Packed
/// tokens have one matrix for all sequences. Strides count elements, and are 0 along the axes that it broadcasts over.
struct head_matrices {
    /// False if the tensor is absent.
    explicit operator bool() const { return type.is_known(); }

    std::byte* data = nullptr;
    data_type type{};
    std::int64_t batch_stride = 0;
    std::int64_t head_stride = 0;
    std::int64_t row_stride = 0;
    std::int64_t column_stride = 0;
};

/// The keys or the values.
struct attention_cache {
    head_matrices rows;
    head_matrices scales;
    std::int64_t size;
};

struct attention_options {
    /// Query i has the position i, rather than i + K - Q.
    bool counts_from_first_key;

    /// A query sees up to so many keys before and after its own position. They are max_size where there is no limit.
    std::int64_t keys_before;
    std::int64_t keys_after;
    float soft_cap; ///< It is 0 for none.
    primlet_math math;
    bool invariant;
};

struct attention_problem : attention_options {
    std::int64_t batch;
    std::int64_t key_heads;
    std::int64_t group;     ///< How many heads of the query share a key head.
    std::int64_t queries;   ///< The room for each sequence's, or for all of them if they are packed.
    std::int64_t keys;      ///< Likewise.
    std::int64_t pages;     ///< In a paged cache.
    std::int64_t page_size; ///< Likewise.
    double scale;
    head_matrices query;
    attention_cache key;
    attention_cache value;
    head_matrices dst;
    head_matrices mask;
    head_matrices alibi_slopes; ///< These three have one column.
    head_matrices sinks;
    head_matrices log_sum_exp;
    const tensor* query_lengths; ///< Null if absent, as are the others.
    const tensor* key_lengths;
    const tensor* query_offsets;
    const tensor* key_offsets;
    const tensor* page_table;
};

/// Refuses heads that are longer than any engine takes.
void check_head_sizes(std::int64_t size, std::int64_t value_size);

class attention final : public operation {
public:
    explicit attention(request& wanted);

    [[nodiscard]] const attention_options& options() const { return options_; }

    /// Refuses shapes that do not fit together. The backend checks the lengths, the offsets and the pages.
    [[nodiscard]] attention_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    void check_combination() const;
    void check_own_types() const;

    attention_options options_;
    std::optional<double> scale_;
};

} // namespace primlet::core
