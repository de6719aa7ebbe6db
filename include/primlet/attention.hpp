// dst = softmax(scale * query x key^T + mask) x value, without a matrix of scores in memory. See docs/attention.md.
#pragma once

#include <primlet/math_mode.hpp>
#include <primlet/primitive.hpp>

#include <optional>

namespace primlet {

/// Which keys query i sees, in a sequence of Q queries and K keys.
enum class causal_mask : primlet_causal {
    none = PRIMLET_CAUSAL_NONE,
    top_left = PRIMLET_CAUSAL_TOP_LEFT,         ///< Keys 0 to i.
    bottom_right = PRIMLET_CAUSAL_BOTTOM_RIGHT, ///< Keys 0 to i + K - Q, as after a KV cache.
};

/// query, key, value and dst are each f32, bf16 or f16, and key and value may also be FP8 or s8. All other tensors are
/// optional. Lengths, offsets and the page table are s32 or s64.
struct attention_op {
    struct desc {
        tensor_desc query{}; ///< [batch, heads, Q, size], or with offsets [tokens, heads, size].

        /// [batch, key heads, K, size]; with a page table [pages, key heads, page size, size]; or with offsets
        /// [tokens, key heads, size]. Neighbouring heads of the query share one.
        tensor_desc key{};
        tensor_desc value{}; ///< The same, with a size of its own.
        tensor_desc dst{};   ///< Optional; like the query, with the value's size.

        /// Broadcasts to the query's shape with K for its size. A boolean one is true for the keys that count.
        tensor_desc mask{};
        tensor_desc query_lengths{}; ///< [batch]. Later rows of dst are zeros.
        tensor_desc key_lengths{};   ///< [batch]. Later keys and values are not read.
        tensor_desc query_offsets{}; ///< [batch + 1]: where each sequence's tokens start, and where the last ones end.
        tensor_desc key_offsets{};
        tensor_desc page_table{}; ///< [batch, most pages]: each sequence's pages, in order. It needs key_lengths.
        tensor_desc key_scales{}; ///< Of an 8-bit key. They broadcast to its shape with 1 for its size.
        tensor_desc value_scales{};
        tensor_desc alibi_slopes{}; ///< [heads]. A score falls by this times the key's distance.
        tensor_desc sinks{};        ///< [heads]. One more score for each query, whose value is zero.
        tensor_desc log_sum_exp{};  ///< f32, to ask for that output: the query's shape without its size.
        causal_mask causal = causal_mask::none;
        std::int64_t window = 0;       ///< Unless it is 0, a query sees only keys that are nearer than this.
        std::int64_t lookahead = 0;    ///< A causal mask shows so many more keys.
        std::optional<double> scale{}; ///< By default 1 / sqrt(size).
        double soft_cap = 0;           ///< Unless it is 0, a score becomes soft_cap * tanh(score / soft_cap).
        math_mode math = math_mode::strict;
        bool invariant = false; ///< A query has the same bits alone, in a chunk and in a whole prompt.
    };

    struct shapes {
        tensor_desc query{};
        tensor_desc key{};
        tensor_desc value{};
    };

    struct args {
        const_view query{};
        const_view key{};
        const_view value{};
        mutable_view dst{};
        const_view mask{};
        const_view query_lengths{};
        const_view key_lengths{};
        const_view query_offsets{};
        const_view key_offsets{};
        const_view page_table{};
        const_view key_scales{};
        const_view value_scales{};
        const_view alibi_slopes{};
        const_view sinks{};
        mutable_view log_sum_exp{};
        mutable_view scratch{}; ///< Optional; used instead of the stream's.
    };

    static detail::op_builder describe(const desc& d) {
        detail::op_builder op{PRIMLET_OP_ATTENTION};
        list_tensors(d, op);
        op.option(PRIMLET_OPTION_CAUSAL, static_cast<primlet_causal>(d.causal));
        op.option(PRIMLET_OPTION_WINDOW, d.window).option(PRIMLET_OPTION_LOOKAHEAD, d.lookahead);
        op.option(PRIMLET_OPTION_MATH, static_cast<primlet_math>(d.math));
        op.option(PRIMLET_OPTION_INVARIANT, d.invariant ? 1 : 0).real(PRIMLET_OPTION_SOFT_CAP, d.soft_cap);
        if (d.scale)
            op.real(PRIMLET_OPTION_SCALE, *d.scale);
        return op;
    }

    static detail::op_builder describe_inputs(const shapes& s) {
        detail::op_builder op;
        op.tensor(PRIMLET_ARG_QUERY, s.query).tensor(PRIMLET_ARG_KEY, s.key).tensor(PRIMLET_ARG_VALUE, s.value);
        return op;
    }

    static void bind(const args& a, unsigned /*post_op_operand_bits*/, detail::arg_list& list) {
        list_tensors(a, list);
    }

private:
    template <class Tensors, class List>
    static void list_tensors(const Tensors& t, List& list) {
        list.tensor(PRIMLET_ARG_QUERY, t.query).tensor(PRIMLET_ARG_KEY, t.key).tensor(PRIMLET_ARG_VALUE, t.value);
        list.tensor(PRIMLET_ARG_DST, t.dst).tensor(PRIMLET_ARG_MASK, t.mask);
        list.tensor(PRIMLET_ARG_QUERY_LENGTHS, t.query_lengths).tensor(PRIMLET_ARG_KEY_LENGTHS, t.key_lengths);
        list.tensor(PRIMLET_ARG_QUERY_OFFSETS, t.query_offsets).tensor(PRIMLET_ARG_KEY_OFFSETS, t.key_offsets);
        list.tensor(PRIMLET_ARG_PAGE_TABLE, t.page_table).tensor(PRIMLET_ARG_LOG_SUM_EXP, t.log_sum_exp);
        list.tensor(PRIMLET_ARG_SCALES + PRIMLET_ARG_KEY, t.key_scales);
        list.tensor(PRIMLET_ARG_SCALES + PRIMLET_ARG_VALUE, t.value_scales);
        list.tensor(PRIMLET_ARG_ALIBI_SLOPES, t.alibi_slopes).tensor(PRIMLET_ARG_SINKS, t.sinks);
    }
};

using attention = basic_primitive<attention_op>;

} // namespace primlet
