// Problems for attention's tests, on random data.
#pragma once

#include "oracle/attention.hpp"
#include "oracle/sampling.hpp"
#include "support/support.hpp"

namespace primlet::test {

inline constexpr std::array causal_masks{causal_mask::none, causal_mask::top_left, causal_mask::bottom_right};

inline bool on_cpu() { return tested_engine().name() == "cpu"; }

/// The options of `how`, with the tensors of a call.
inline attention::desc desc_for(attention::desc how, const attention::args& a) {
    how.query = a.query.desc();
    how.key = a.key.desc();
    how.value = a.value.desc();
    how.dst = a.dst.type();
    how.mask = a.mask.desc();
    how.query_lengths = a.query_lengths.desc();
    how.key_lengths = a.key_lengths.desc();
    how.query_offsets = a.query_offsets.desc();
    how.key_offsets = a.key_offsets.desc();
    how.page_table = a.page_table.desc();
    how.key_scales = a.key_scales.desc();
    how.value_scales = a.value_scales.desc();
    how.alibi_slopes = a.alibi_slopes.desc();
    how.sinks = a.sinks.desc();
    how.log_sum_exp = a.log_sum_exp ? tensor_desc{f32} : tensor_desc{};
    return how;
}

inline void run_attention(const attention::desc& how, const attention::args& a, stream& on = default_stream()) {
    run<attention>(on, desc_for(how, a), a);
}

struct sizes {
    int batch = 1;
    int key_heads = 1;
    int group = 1;
    int queries;
    int keys;
    int size = 16;
    int value_size = size;
};

inline auto dense_in(data_type type) {
    return [type](const dims& shape, bool /*is_input*/) { return layout{type, shape}; };
}

struct attention_case {
    using layout_for = layout (*)(const dims& shape, bool is_input);

    static layout dense(const dims& shape, bool /*is_input*/) { return {f32, shape}; }
    static layout dense_bf16(const dims& shape, bool /*is_input*/) { return {bf16, shape}; }
    static layout any_type(const dims& shape, bool /*is_input*/) { return {in_turn(f32_types), shape}; }
    static layout any_bf16_layout(const dims& shape, bool is_input) {
        return in_turn(every_layout(bf16, shape, is_input));
    }
    static layout any_layout(const dims& shape, bool is_input) {
        return in_turn(every_layout(in_turn(f32_types), shape, is_input));
    }

    explicit attention_case(const sizes& n, layout_for arranged = dense)
        : attention_case(n, arranged, arranged, arranged, arranged) {}

    attention_case(const sizes& n, const std::array<data_type, 4>& types)
        : attention_case(n, dense_in(types[0]), dense_in(types[1]), dense_in(types[2]), dense_in(types[3])) {}

    template <class Arrange>
    attention_case(const sizes& n, Arrange of_query, Arrange of_key, Arrange of_value, Arrange of_dst)
        : query(uniform(of_query({n.batch, n.key_heads * n.group, n.queries, n.size}, true), 1, -2, 2)),
          key(uniform(of_key({n.batch, n.key_heads, n.keys, n.size}, true), 2, -2, 2)),
          value(uniform(of_value({n.batch, n.key_heads, n.keys, n.value_size}, true), 3)),
          dst(guarded(of_dst({n.batch, n.key_heads * n.group, n.queries, n.value_size}, false))),
          args{query.view(), key.view(), value.view(), dst.view()} {}

    void check(const attention::desc& how = {}, stream& on = default_stream()) const {
        INFO("math ", static_cast<int>(how.math), ", causal ", static_cast<int>(how.causal), ", query ",
             summary(args.query), ", key ", summary(args.key), ", value ", summary(args.value), ", mask ",
             summary(args.mask), ", dst ", summary(args.dst));
        dst.poison();
        run_attention(how, args, on);
        check_matches(oracle::check_attention(how, args, 1e6));
        check_gaps_untouched(dst);
    }

    host_tensor query;
    host_tensor key;
    host_tensor value;
    host_tensor dst;
    attention::args args;
};

/// Where all four tensors are bf16, AMX has kernels of its own.
inline constexpr std::array dense_layouts{attention_case::dense, attention_case::dense_bf16};

inline bool same_values(const const_view& a, const const_view& b) {
    const oracle::strided_values left{a, a.shape()};
    const oracle::strided_values right{b, b.shape()};
    return !oracle::check_elements(a, 1e9, [&](const dims& index) {
        return oracle::estimate{left.at(index)}.compare("", index, right.at(index));
    });
}

} // namespace primlet::test
