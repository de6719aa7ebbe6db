#include "core/ops/attention.hpp"

#include "core/arithmetic.hpp"
#include "core/broadcast.hpp"
#include "core/ops/math_mode.hpp"
#include "core/ops/registry.hpp"

#include <cfloat>
#include <cmath>

namespace primlet::core {
namespace {

using std::int64_t;

constexpr primlet_slot key_scales = PRIMLET_ARG_SCALES + PRIMLET_ARG_KEY;
constexpr primlet_slot value_scales = PRIMLET_ARG_SCALES + PRIMLET_ARG_VALUE;

int64_t known(int64_t size, int64_t equal_size) { return size != dynamic ? size : equal_size; }

dims with_last(dims shape, int64_t size) {
    shape.back() = size;
    return shape;
}

attention_options take_options(request& wanted) {
    const int64_t causal =
        wanted.take_integer(PRIMLET_OPTION_CAUSAL, PRIMLET_CAUSAL_NONE, 0, PRIMLET_CAUSAL_BOTTOM_RIGHT);
    const int64_t window = std::min(wanted.take_integer(PRIMLET_OPTION_WINDOW, 0, 0, INT64_MAX), max_size);
    const int64_t lookahead = std::min(wanted.take_integer(PRIMLET_OPTION_LOOKAHEAD, 0, 0, INT64_MAX), max_size);
    if (lookahead > 0 && causal == PRIMLET_CAUSAL_NONE)
        invalid("lookahead is ", lookahead, ", expected one only with a causal mask");
    const double soft_cap = wanted.take_real(PRIMLET_OPTION_SOFT_CAP, 0, 0, 0x1p60);
    if (soft_cap > 0 && soft_cap < 0x1p-60) // Scores are divided by it, and must stay within f32's range.
        invalid("soft_cap is ", soft_cap, ", expected 0 or at least 2^-60");
    const int64_t keys_before = window > 0 ? window - 1 : max_size;
    return {.counts_from_first_key = causal == PRIMLET_CAUSAL_TOP_LEFT,
            .keys_before = keys_before,
            .keys_after = causal != PRIMLET_CAUSAL_NONE ? lookahead : keys_before,
            .soft_cap = static_cast<float>(soft_cap),
            .math = take_math(wanted),
            .invariant = wanted.take_integer(PRIMLET_OPTION_INVARIANT, 0, 0, 1) != 0};
}

/// Checks the shapes of a signature or of a call, and finds the sizes that they imply. Any of those may be dynamic.
class checked_shapes {
public:
    explicit checked_shapes(shape_source inputs) : inputs_(inputs) {
        check_ranks();
        check_heads();
        find_batch();
        const dims& key = shape(PRIMLET_ARG_KEY);
        const dims& value = shape(PRIMLET_ARG_VALUE);
        const int length_axis = has(PRIMLET_ARG_KEY_OFFSETS) ? 0 : 2;
        keys = known(key[length_axis], value[length_axis]);
        if (has(PRIMLET_ARG_PAGE_TABLE)) {
            const int64_t most_pages = shape(PRIMLET_ARG_PAGE_TABLE)[1];
            keys = keys == dynamic || most_pages == dynamic
                       ? dynamic
                       : static_cast<int64_t>(std::min<int128>(int128{keys} * most_pages, max_size));
        }
        rows = shape(PRIMLET_ARG_QUERY);
        if (!has(PRIMLET_ARG_QUERY_OFFSETS))
            rows[0] = batch;
        check_broadcast(PRIMLET_ARG_MASK, with_last(rows, keys));
        check_broadcast(key_scales, with_last(key, 1));
        check_broadcast(value_scales, with_last(value, 1));
        for (const primlet_slot id : {PRIMLET_ARG_ALIBI_SLOPES, PRIMLET_ARG_SINKS})
            if (has(id) && !may_equal(shape(id), dims{rows[1]}))
                invalid(slot{id}, " have shape ", shape(id), ", expected ", dims{rows[1]}, ", one for each head");
    }

    [[nodiscard]] dims of_output(primlet_slot id) const {
        dims output{rows.begin(), has(PRIMLET_ARG_QUERY_OFFSETS) ? 2 : 3};
        if (id == PRIMLET_ARG_DST)
            output.push_back(shape(PRIMLET_ARG_VALUE).back());
        return output;
    }

    int64_t batch = dynamic;
    int64_t keys = dynamic;
    dims rows; ///< The query's shape.

private:
    [[nodiscard]] bool has(primlet_slot id) const { return inputs_.find(id) != nullptr; }
    [[nodiscard]] const dims& shape(primlet_slot id) const { return inputs_[id].shape; }

    void check_rank(primlet_slot id, int rank, const char* axes) const {
        if (has(id) && shape(id).size() != rank)
            invalid(slot{id}, " has shape ", shape(id), ", expected ", axes);
    }

    void check_ranks() const {
        for (const primlet_slot id : {PRIMLET_ARG_QUERY, PRIMLET_ARG_KEY, PRIMLET_ARG_VALUE})
            if (has(id == PRIMLET_ARG_QUERY ? PRIMLET_ARG_QUERY_OFFSETS : PRIMLET_ARG_KEY_OFFSETS))
                check_rank(id, 3, "[tokens, heads, size] with offsets");
            else if (id != PRIMLET_ARG_QUERY && has(PRIMLET_ARG_PAGE_TABLE))
                check_rank(id, 4, "[pages, heads, page size, size]");
            else
                check_rank(id, 4, "[batch, heads, length, size]");
        check_rank(PRIMLET_ARG_PAGE_TABLE, 2, "[batch, most pages]");
    }

    void check_heads() const {
        const dims& query = shape(PRIMLET_ARG_QUERY);
        const dims& key = shape(PRIMLET_ARG_KEY);
        const dims& value = shape(PRIMLET_ARG_VALUE);
        if (!may_equal(key.back(), query.back()))
            invalid("key has shape ", key, ", expected the size of query's ", query);
        if (const dims expected = with_last(key, value.back()); !may_equal(value, expected))
            invalid("value has shape ", value, ", expected ", expected, " for key's ", key);
        check_head_sizes(known(query.back(), key.back()), value.back());
        if (const int64_t key_heads = known(key[1], value[1]);
            query[1] != dynamic && key_heads != dynamic && (key_heads == 0 ? query[1] : query[1] % key_heads) != 0)
            invalid("query has ", query[1], " heads, expected a multiple of key's ", key_heads);
    }

    /// The first axis of this tensor has an entry for each sequence, and `extra` more.
    void take_batch(primlet_slot id, int64_t extra = 0) {
        const int64_t entries = shape(id)[0];
        if (entries == dynamic)
            return;
        if (!may_equal(entries - extra, batch))
            invalid(slot{id}, " has shape ", shape(id), ", expected ", batch + extra,
                    " along its first axis for a batch of ", batch);
        batch = entries - extra;
    }

    void find_batch() {
        if (!has(PRIMLET_ARG_QUERY_OFFSETS))
            take_batch(PRIMLET_ARG_QUERY);
        for (const primlet_slot id : {PRIMLET_ARG_QUERY_OFFSETS, PRIMLET_ARG_KEY_OFFSETS})
            if (has(id)) {
                if (shape(id).size() != 1 || shape(id)[0] == 0)
                    invalid(slot{id}, " have shape ", shape(id), ", expected [batch + 1]");
                take_batch(id, 1);
            }
        if (has(PRIMLET_ARG_PAGE_TABLE)) {
            take_batch(PRIMLET_ARG_PAGE_TABLE);
        } else if (!has(PRIMLET_ARG_KEY_OFFSETS)) {
            take_batch(PRIMLET_ARG_KEY);
            take_batch(PRIMLET_ARG_VALUE);
        }
        for (const primlet_slot id : {PRIMLET_ARG_QUERY_LENGTHS, PRIMLET_ARG_KEY_LENGTHS})
            if (has(id) && !may_equal(shape(id), dims{batch}))
                invalid(slot{id}, " have shape ", shape(id), ", expected ", dims{batch}, ", one for each sequence");
    }

    void check_broadcast(primlet_slot id, const dims& target) const {
        if (has(id) && !broadcasts_to(shape(id), target))
            invalid(slot{id}, " has shape ", shape(id), ", expected one that broadcasts to ", target);
    }

    shape_source inputs_;
};

/// For a tensor that broadcasts to [batch, heads, rows, columns], or if it is packed to [rows, heads, columns].
head_matrices matrices_of(const tensor* given, bool is_packed, bool has_columns = true) {
    if (given == nullptr)
        return {};
    const int columns_axis = is_packed ? 2 : 3;
    const auto stride = [&](int axis) { return given->broadcast_stride(columns_axis + (has_columns ? 1 : 0), axis); };
    return {.data = given->data,
            .type = given->type == PRIMLET_BOOL ? data_type{PRIMLET_U8} : given->type,
            .batch_stride = is_packed ? 0 : stride(0),
            .head_stride = stride(1),
            .row_stride = stride(is_packed ? 0 : 2),
            .column_stride = has_columns ? stride(columns_axis) : 0};
}

head_matrices one_for_each_head(const tensor* given) {
    return given != nullptr ? head_matrices{.data = given->data, .type = given->type, .head_stride = given->strides[0]}
                            : head_matrices{};
}

} // namespace

void check_head_sizes(int64_t size, int64_t value_size) {
    constexpr int64_t longest = 16384;
    if (const int64_t longer = std::max(size, value_size); longer > longest)
        unsupported("a head has size ", longer, ", expected at most ", longest);
}

attention::attention(request& wanted)
    : operation(PRIMLET_OP_ATTENTION), options_(take_options(wanted)),
      scale_(wanted.take_optional_real(PRIMLET_OPTION_SCALE, -FLT_MAX, FLT_MAX)) {
    for (const primlet_slot id : {PRIMLET_ARG_QUERY, PRIMLET_ARG_KEY, PRIMLET_ARG_VALUE})
        add_parameter({.id = id, .desc = wanted.take_input(id)});
    for (const primlet_slot id :
         std::initializer_list<primlet_slot>{PRIMLET_ARG_MASK, PRIMLET_ARG_QUERY_LENGTHS, PRIMLET_ARG_KEY_LENGTHS,
                                             PRIMLET_ARG_QUERY_OFFSETS, PRIMLET_ARG_KEY_OFFSETS, PRIMLET_ARG_PAGE_TABLE,
                                             key_scales, value_scales, PRIMLET_ARG_ALIBI_SLOPES, PRIMLET_ARG_SINKS})
        if (const auto desc = wanted.take_optional_input(id))
            add_parameter({.id = id, .desc = *desc, .follows_dst = true});
    check_combination();
    add_output(PRIMLET_ARG_DST, wanted.take_output(PRIMLET_ARG_DST, parameters().front().desc.type));
    if (const requested_output sums = wanted.take_output(PRIMLET_ARG_LOG_SUM_EXP, {}); sums.type.is_known())
        add_output(PRIMLET_ARG_LOG_SUM_EXP, sums, true);
    check_own_types();
}

void attention::check_combination() const {
    const auto has = [&](primlet_slot id) { return find(parameters(), id) != nullptr; };
    constexpr std::pair<primlet_slot, primlet_slot> rivals[]{{PRIMLET_ARG_QUERY_OFFSETS, PRIMLET_ARG_QUERY_LENGTHS},
                                                             {PRIMLET_ARG_KEY_OFFSETS, PRIMLET_ARG_KEY_LENGTHS},
                                                             {PRIMLET_ARG_KEY_OFFSETS, PRIMLET_ARG_PAGE_TABLE},
                                                             {PRIMLET_ARG_KEY_OFFSETS, PRIMLET_ARG_MASK}};
    for (const auto& [one, other] : rivals)
        if (has(one) && has(other))
            invalid(slot{one}, " and ", slot{other}, " are both described, expected at most one");
    if (has(PRIMLET_ARG_PAGE_TABLE) && !has(PRIMLET_ARG_KEY_LENGTHS))
        invalid("page_table is described without key_lengths, expected both");
}

void attention::check_own_types() const {
    check_types({PRIMLET_ARG_QUERY_LENGTHS, PRIMLET_ARG_KEY_LENGTHS, PRIMLET_ARG_QUERY_OFFSETS, PRIMLET_ARG_KEY_OFFSETS,
                 PRIMLET_ARG_PAGE_TABLE},
                {PRIMLET_ARG_MASK, PRIMLET_ARG_KEY, PRIMLET_ARG_VALUE, PRIMLET_ARG_LOG_SUM_EXP});
    for (const primlet_slot id : {PRIMLET_ARG_KEY, PRIMLET_ARG_VALUE}) {
        const data_type type = find(parameters(), id)->type;
        if (!type.computes_in_f32() && !type.is_fp8() && type != PRIMLET_S8)
            unsupported(slot{id}, " is ", type, ", expected f32, bf16, f16, FP8 or s8");
        if (type.bytes() > 1 && find(parameters(), PRIMLET_ARG_SCALES + id) != nullptr)
            unsupported(slot{id}, " is ", type, ", expected FP8 or s8 with ", slot{PRIMLET_ARG_SCALES + id});
    }
    if (const tensor_desc* mask = find(parameters(), PRIMLET_ARG_MASK);
        mask != nullptr && !mask->type.computes_in_f32() && mask->type != PRIMLET_BOOL && mask->type != PRIMLET_U8)
        unsupported("mask is ", mask->type, ", expected boolean, u8, f32, bf16 or f16");
    if (const tensor_desc* sums = find(parameters(), PRIMLET_ARG_LOG_SUM_EXP);
        sums != nullptr && sums->type != PRIMLET_F32)
        unsupported("log_sum_exp is ", sums->type, ", expected f32");
}

dims attention::infer(shape_source inputs, primlet_slot output) const {
    return checked_shapes{inputs}.of_output(output);
}

attention_problem attention::problem(const arguments& args) const {
    const checked_shapes sizes{args};
    for (const primlet_slot id : {PRIMLET_ARG_DST, PRIMLET_ARG_LOG_SUM_EXP})
        if (const tensor* output = args.find(id); output != nullptr && output->shape != sizes.of_output(id))
            check_output(args, id); // It finds the shapes anew, which takes a tenth of a short call.
    const dims& key = args[PRIMLET_ARG_KEY].shape;
    const tensor* const query_offsets = args.find(PRIMLET_ARG_QUERY_OFFSETS);
    const tensor* const key_offsets = args.find(PRIMLET_ARG_KEY_OFFSETS);
    const auto by_query = [&](primlet_slot id) {
        return matrices_of(args.find(id), query_offsets != nullptr, id != PRIMLET_ARG_LOG_SUM_EXP);
    };
    const auto cache_in = [&](primlet_slot id) {
        return attention_cache{matrices_of(&args[id], key_offsets != nullptr),
                               matrices_of(args.find(PRIMLET_ARG_SCALES + id), key_offsets != nullptr),
                               args[id].shape.back()};
    };
    return {options_,
            sizes.batch,
            key[1],
            sizes.rows[1] / std::max<int64_t>(key[1], 1),
            sizes.rows[query_offsets != nullptr ? 0 : 2],
            sizes.keys,
            key[0],
            key[2],
            scale_.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(key.back(), 1)))),
            by_query(PRIMLET_ARG_QUERY),
            cache_in(PRIMLET_ARG_KEY),
            cache_in(PRIMLET_ARG_VALUE),
            by_query(PRIMLET_ARG_DST),
            by_query(PRIMLET_ARG_MASK),
            one_for_each_head(args.find(PRIMLET_ARG_ALIBI_SLOPES)),
            one_for_each_head(args.find(PRIMLET_ARG_SINKS)),
            by_query(PRIMLET_ARG_LOG_SUM_EXP),
            args.find(PRIMLET_ARG_QUERY_LENGTHS),
            args.find(PRIMLET_ARG_KEY_LENGTHS),
            query_offsets,
            key_offsets,
            args.find(PRIMLET_ARG_PAGE_TABLE)};
}

std::unique_ptr<operation> take_attention(request& wanted) { return std::make_unique<attention>(wanted); }

} // namespace primlet::core
