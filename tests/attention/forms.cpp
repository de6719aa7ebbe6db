// Packed tokens, pages, 8-bit caches, windows and the terms of a score, against the oracle and by hand.
#include "batches.hpp"

#include <cmath>

namespace primlet::test {
namespace {

using doctest::Approx;

/// Queries of 1 over keys of `scores`, whose values are the rows of an identity, so that dst holds the weights.
struct weights_case {
    weights_case(int queries, std::vector<float> given)
        : scores(std::move(given)), keys(static_cast<int>(scores.size())), ones(queries, 1), identity(keys * keys),
          weights(queries * keys), log_sum_exp(queries) {
        for (int key = 0; key < keys; ++key)
            identity[key * keys + key] = 1;
        args = {.query = view(ones, {1, 1, queries, 1}),
                .key = view(scores, {1, 1, keys, 1}),
                .value = view(identity, {1, 1, keys, keys}),
                .dst = view(weights, {1, 1, queries, keys}),
                .log_sum_exp = view(log_sum_exp, {1, 1, queries})};
    }

    /// A word for each query, with 'x' for the keys that it sees.
    std::string seen(const attention::desc& how) {
        run_attention(how, args);
        std::string words;
        for (int index = 0; index < std::ssize(weights); ++index)
            words.append(index > 0 && index % keys == 0 ? " " : "").append(weights[index] > 0 ? "x" : ".");
        return words;
    }

    std::vector<float> scores;
    int keys;
    std::vector<float> ones;
    std::vector<float> identity;
    std::vector<float> weights;
    std::vector<float> log_sum_exp;
    attention::args args;
};

/// The tensor is dense.
void multiply(const mutable_view& tensor, double factor) {
    const mutable_view flat = view(tensor.data(), tensor.type(), {oracle::element_count(tensor.shape())});
    const oracle::element_reader elements{flat};
    for (std::int64_t index = 0; index < flat.shape()[0]; ++index)
        set_at(flat, {index}, elements[index] * factor);
}

} // namespace

TEST_SUITE_BEGIN("attention");

TEST_CASE("windows and lookahead show the keys that the manual says") {
    weights_case problem{3, std::vector<float>(6)};
    constexpr causal_mask after_cache = causal_mask::bottom_right;
    CHECK(problem.seen({.causal = after_cache, .window = 2}) == "..xx.. ...xx. ....xx");
    CHECK(problem.seen({.causal = causal_mask::top_left, .window = 2}) == "x..... xx.... .xx...");
    CHECK(problem.seen({.causal = causal_mask::top_left, .lookahead = 2}) == "xxx... xxxx.. xxxxx.");
    CHECK(problem.seen({.causal = after_cache, .window = 1, .lookahead = 1}) == "...xx. ....xx .....x");
    CHECK(problem.seen({.window = 2}) == "..xxx. ...xxx ....xx");
}

TEST_CASE("a score is scaled, capped, lowered by ALiBi and masked, and then the sink joins") {
    weights_case problem{1, {4, -2, 1}};
    const float slope = 0.5;
    const float sink = 1;
    const std::array added{0.0F, 3.0F, -1.0F};
    problem.args.alibi_slopes = view(&slope, {1});
    problem.args.sinks = view(&sink, {1});
    problem.args.mask = view(added, {3});
    run_attention({.scale = 2, .soft_cap = 4}, problem.args);
    const std::array terms{std::exp(4 * std::tanh(2.0) - 1), std::exp(4 * std::tanh(-1.0) - 0.5 + 3),
                           std::exp(4 * std::tanh(0.5) - 1)};
    const double sum = terms[0] + terms[1] + terms[2] + std::exp(1.0);
    for (std::size_t key = 0; key < terms.size(); ++key)
        CHECK(problem.weights[key] == Approx(terms[key] / sum));
    CHECK(problem.log_sum_exp[0] == Approx(std::log(sum)));
}

TEST_CASE("a query that sees no key has its sink for a log-sum-exp, or else -infinity") {
    weights_case problem{3, {0}};
    CHECK(problem.seen({.causal = causal_mask::bottom_right}) == ". . x");
    CHECK(problem.log_sum_exp == std::vector<float>{-infinity, -infinity, 0});
    for (const float sink : {200.0F, -200.0F, -infinity}) {
        problem.args.sinks = view(&sink, {1});
        run_attention({.causal = causal_mask::bottom_right}, problem.args);
        CHECK(problem.weights == std::vector<float>{0, 0, sink > 0 ? 0.0F : 1.0F});
        CHECK(problem.log_sum_exp == std::vector<float>{sink, sink, std::max(sink, 0.0F)});
    }
}

TEST_CASE("a huge value outweighs a sink whose weight is beyond f32's range") {
    for (const int queries : {1, 40}) {
        weights_case problem{queries, {0}};
        const float sink = 89;
        problem.identity[0] = 1e38F;
        problem.args.sinks = view(&sink, {1});
        run_attention({}, problem.args);
        CHECK(problem.weights.back() == Approx(1e38 / (1 + std::exp(89.0))));
    }
}

TEST_CASE("any combination of forms, types, layouts and options") {
    for (int round = 0; round < 400; ++round) {
        if (!runs_next_case())
            continue;
        const attention_layer layer = random_layer();
        call_form form = random_form(layer);
        form.order = round % 3 == 0 ? memory_order::any : form.order;
        batch_call{layer, random_sequences(layer, 1 + round % 4), form}.check(in_turn(varied_streams()));
    }
}

TEST_CASE("every page size, with windows that start anywhere in a page") {
    for (int page_size = 1; page_size < 270; page_size += page_size < 34 ? 1 : 47) {
        if (!runs_next_case())
            continue;
        attention_layer layer = random_layer();
        layer.how = {.causal = causal_mask::bottom_right, .window = 131 + page_size, .math = layer.how.math};
        batch_call{layer,
                   {{layer, 1, 300}, {layer, 20, 290}, {layer, 2, 2 * page_size}},
                   {true, key_form::paged, page_size, random_form(layer).order}}
            .check();
    }
}

TEST_CASE("every head size over each 8-bit cache") {
    for (int size = 0; size < 270; size += size < 36 ? 1 : 23)
        for (const data_type type : {f32, bf16}) {
            if (!runs_next_case())
                continue;
            const attention_layer layer{
                .key_heads = 1,
                .group = 1 + size % 4,
                .size = size,
                .value_size = size * 5 % 139,
                .types = {type, in_turn(byte_types), in_turn(byte_types), type},
                .scales = {static_cast<scaling>(next_turn(4)), static_cast<scaling>(next_turn(4))}};
            batch_call{layer, {{layer, 1, 133}, {layer, 18, 40}}, random_form(layer)}.check();
        }
}

TEST_CASE("every code of an 8-bit cache has its value") {
    for (const data_type type : byte_types)
        for (const int queries : {1, 20}) {
            // There is one key, so dst is its value.
            const attention_layer layer{1, 1, 1, 256, {bf16, bf16, type, in_turn(std::array{f32, bf16})}};
            const sequence codes{layer, queries, 1};
            for (int code = 0; code < 256; ++code)
                static_cast<std::uint8_t*>(codes.cache[1].data())[code] = code;
            const std::vector<double> row = batch_call{layer, {codes}}.results()[0].back();
            const oracle::element_reader expected{codes.cache[1]};
            for (int code = 0; code < 256; ++code)
                CHECK_MESSAGE((row[code] == expected[code] || (std::isnan(row[code]) && std::isnan(expected[code]))),
                              name_of(type), ' ', code, " gave ", row[code]);
        }
}

TEST_CASE("masks with holes and with wholly hidden tiles, over long prompts") {
    for (int round = 0; round < 16; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer layer = random_layer();
        layer.key_heads = 1;
        layer.group = 1 + round % 2;
        layer.mask = std::array{boolean, f32, bf16, u8}[round / 2 % 4];
        batch_call{layer, {{layer, 530, 660}, {layer, 1, 700}}, random_form(layer)}.check(in_turn(varied_streams()));
    }
}

TEST_CASE("a mask of tens of millions of entries hides what its window would, on a CPU") {
    constexpr int keys = 4096;
    for (const auto& [batch, queries] : {std::pair{48, 16}, {3, 3000}}) {
        if (!runs_next_case())
            continue;
        // Each query's row starts one entry earlier in the same memory, so that the band of ones moves right.
        const host_tensor bands = uniform({u8, {batch, 4, 2 * keys}}, 0, 0, 0);
        for (int band = 0; band < 4 * batch; ++band)
            std::fill_n(bands.begin() + (2 * band + 1) * keys + keys - queries - 39, 40, std::byte{1});
        attention_case problem{{.batch = batch, .key_heads = 4, .queries = queries, .keys = keys, .size = 1}};
        problem.check({.causal = causal_mask::bottom_right, .window = 40, .invariant = true});
        const host_tensor expected = problem.dst.clone();
        problem.args.mask = view(bands.begin() + keys, u8, {batch, 4, queries, keys}, {8 * keys, 2 * keys, -1, 1});
        problem.check({.invariant = true}, in_turn(varied_streams()));
        CHECK(problem.dst.same_bytes(expected));
    }
}

TEST_CASE("scores and sums beyond the range of f32, in any form") {
    for (int round = 0; round < 60; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer layer = random_layer();
        std::ranges::replace(layer.types, f16, bf16);
        layer.scales_type = f32;
        for (std::size_t side = 0; side < 2; ++side)
            layer.scales[side] = bits_of(layer.types[1 + side]) == 8 ? scaling::per_token : scaling::none;
        const std::vector<sequence> sequences{{layer, 1, 140}, {layer, 18, 30}};
        const std::size_t side = round % 2;
        for (const sequence& each : sequences) {
            multiply(each.scales[side] ? each.scales[side] : each.cache[side], side == 0 ? 0x1p100 : 0x1p126);
            multiply(each.query, side == 0 ? 0x1p60 : 1);
        }
        layer.how.scale = side == 0 ? 0x1p-162 : 0.05;
        batch_call{layer, sequences, random_form(layer)}.check();
    }
}

TEST_CASE("a mask over packed tokens broadcasts along any axes") {
    for (int axes = 0; axes < 8; ++axes)
        for (const data_type type : {boolean, f32}) {
            if (!runs_next_case())
                continue;
            const attention_layer layer{.how = {.causal = in_turn(causal_masks)}};
            batch_call call{layer, {{layer, 1, 150}, {layer, 30, 160}, {layer, 3, 9}}, {true, key_form::paged}};
            dims shape{call.args.query.shape()[0], layer.heads(), 16 * call.args.page_table.shape()[1]};
            for (int axis = 0; axis < 3; ++axis)
                shape[axis] = (axes >> axis & 1) != 0 ? shape[axis] : 1;
            const host_tensor mask = guarded({type, shape});
            type == boolean ? mask.fill_mask(4, 0.6, true) : mask.fill_uniform(4, -5, 5);
            call.args.mask = shape[0] == 1 ? pick(mask.view(), 0, 0) : mask.view();
            call.check();
        }
}

TEST_CASE("hundreds of sequences in one call") {
    for (const key_form keys : {key_form::padded, key_form::paged, key_form::packed})
        for (const int count : {257, 700}) {
            if (!runs_next_case())
                continue;
            const attention_layer layer{.key_heads = 1, .size = 4, .how = {.causal = causal_mask::bottom_right}};
            std::vector<sequence> sequences;
            while (std::ssize(sequences) < count)
                sequences.emplace_back(layer, in_turn(std::array{1, 1, 1, 0, 3, 11}),
                                       in_turn(std::array{0, 5, 12, 40}));
            const batch_call call{layer, sequences, {keys != key_form::padded || count == 257, keys, 4}};
            call.check(in_turn(varied_streams()));
            check_matches(oracle::check_attention(call.how, call.args, 1e8));
        }
}

TEST_CASE("sequences may share pages") {
    const attention_layer layer{.how = {.causal = causal_mask::bottom_right}};
    batch_call call{layer, {{layer, 1, 160}, {layer, 20, 150}}, {true, key_form::paged}};
    const const_view first = pick(call.args.page_table, 0, 0);
    call.args.page_table = {first.data(), call.args.page_table.desc(), {0, 1}};
    call.check();
}

TEST_CASE("a call without sequences gives zeros for its tokens") {
    const std::int32_t offset = 0;
    const host_tensor tokens = poisoned({f32, {3, 2, 8}});
    const host_tensor dst = poisoned(tokens.arrangement());
    run_attention({}, {.query = tokens.view(),
                       .key = tokens.view(),
                       .value = tokens.view(),
                       .dst = dst.view(),
                       .query_offsets = view(&offset, {1}),
                       .key_offsets = view(&offset, {1})});
    CHECK(std::all_of(floats(dst), floats(dst) + 48, [](float each) { return each == 0; }));
}

TEST_CASE("pages more than 2^32 elements apart") {
    const host_tensor pages = far_apart({2, 1, 3, 4}, 0);
    const std::array table{1, 0};
    const std::int32_t length = 5;
    for (const int queries : {1, 20}) {
        const attention_case problem{{.queries = queries, .keys = 0, .size = 4}};
        const attention::args args{.query = problem.args.query,
                                   .key = pages.view(),
                                   .value = pages.view(),
                                   .dst = problem.args.dst,
                                   .key_lengths = view(&length, {1}),
                                   .page_table = view(table, {1, 2})};
        run_attention({}, args);
        check_matches(oracle::check_attention({}, args, 1e6));
    }
}

TEST_SUITE_END();
} // namespace primlet::test
