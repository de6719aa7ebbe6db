// Calls that lay sequences out in each of attention's forms.
#pragma once

#include "sequences.hpp"

#include <unistd.h>

namespace primlet::test {

inline std::int64_t memory_page() { return sysconf(_SC_PAGESIZE); }

enum class key_form { padded, paged, packed };

enum class memory_order {
    head_major,
    token_major,
    any,    ///< Also transposed, reversed and with gaps.
    fenced, ///< Each token of an input has a page of memory, which is unreadable unless the call may read it.
};

struct call_form {
    bool packs_queries = false;
    key_form keys = key_form::padded;
    int page_size = 16;
    memory_order order = memory_order::head_major;
};

/// One that suits the layer, head-major or token-major.
call_form random_form(const attention_layer& layer);

/// The results of a sequence's queries, in order: for each head its row of dst, and then any log-sum-exp.
using query_results = std::vector<std::vector<double>>;

/// Whatever a call may not read is NaN, and table entries that no query needs are wild. Pages are shuffled.
class batch_call {
public:
    batch_call(const attention_layer& layer, std::vector<sequence> sequences, const call_form& form = {});

    /// Runs it, and returns the results of each sequence.
    [[nodiscard]] std::vector<query_results> results(stream& on = default_stream()) const;

    /// Runs it, and compares it with the oracle.
    void check(stream& on = default_stream()) const;

    [[nodiscard]] std::string description() const;

    attention::desc how;
    attention::args args;

private:
    /// Keys of one sequence that follow each other in the cache.
    struct key_span {
        std::size_t sequence;
        std::int64_t first_key;
        std::int64_t count;
        std::int64_t owner; ///< The batch's entry or the page, or the offset of packed tokens.
        std::int64_t first_row;
    };

    void add_queries();
    void add_cache();
    void add_mask();

    /// These say where the keys lie, and give the cache's shape without its size.
    dims lay_out_contiguous_keys(std::vector<key_span>& spans);
    dims lay_out_pages(std::vector<key_span>& spans);

    /// The keys that any of a sequence's queries may see.
    [[nodiscard]] std::pair<std::int64_t, std::int64_t> needed_keys(const sequence& each) const;

    /// For tokens of these lengths, it sets their lengths or offsets and their owners, and returns the shape without
    /// its size.
    dims lay_out(const std::vector<std::int64_t>& lengths, int heads, bool is_packed, const_view& given_lengths,
                 const_view& offsets, std::vector<std::int64_t>& owners);

    mutable_view add_input(data_type type, dims shape, std::int64_t size);
    mutable_view add_integers(const std::vector<std::int64_t>& values, const dims& shape);
    mutable_view keep(const host_tensor& tensor);
    [[nodiscard]] layout arranged(data_type type, const dims& shape) const;
    void write_tokens(const const_view& from, const mutable_view& to) const;
    void run(stream& on) const;

    attention_layer layer_;
    std::vector<sequence> sequences_;
    call_form form_;
    std::vector<std::int64_t> query_owners_;
    std::vector<host_tensor> outputs_; ///< dst, and any log-sum-exp with a last axis of 1.
    std::vector<host_tensor> inputs_;
};

/// Any NaN equals any other.
void check_same_bits(const query_results& actual, const query_results& expected);

} // namespace primlet::test
