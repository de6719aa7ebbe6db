// What a result's bits do not depend on, with and without `invariant`.
#include "batches.hpp"

namespace primlet::test {
namespace {

query_results results_alone(const attention_layer& layer, const sequence& only) {
    return batch_call{layer, {only}}.results(varied_streams().front())[0];
}

/// Checks the results of these sequences, one after another, in any form, on any stream and among others.
void check_in_any_call(const attention_layer& layer, const std::vector<sequence>& parts,
                       const query_results& expected) {
    std::vector<sequence> sequences = random_sequences(layer, in_turn(std::array{0, 0, 1, 2}));
    const auto first = static_cast<std::ptrdiff_t>(next_turn(sequences.size() + 1));
    sequences.insert(sequences.begin() + first, parts.begin(), parts.end());
    const batch_call call{layer, sequences, random_form(layer)};
    stream& on = in_turn(varied_streams());
    query_results actual;
    for (const query_results& part : call.results(on) | std::views::drop(first) | std::views::take(parts.size()))
        actual.insert(actual.end(), part.begin(), part.end());
    INFO(call.description(), ", on ", on.threads(), " threads, from sequence ", first);
    check_same_bits(actual, expected);
}

/// A layer whose sequences can be cut into chunks that see the same keys at the same positions.
attention_layer invariant_layer() {
    attention_layer layer = random_layer();
    layer.has_log_sum_exp = true;
    layer.how.invariant = true;
    layer.how.lookahead = 0;
    if (layer.how.causal != causal_mask::none || layer.how.window != 0 || layer.slopes != data_type::undefined)
        layer.how.causal = causal_mask::bottom_right;
    return layer;
}

/// Checks chunks of 1, 7 and 53 queries, in any math mode, against the results of the whole.
void check_chunks(attention_layer layer, const sequence& whole, const query_results& expected) {
    for (const std::int64_t length : {1, 7, 53}) {
        // Each chunk has a copy of its keys, so short ones cover only a part of the queries.
        const std::int64_t covered = std::min(whole.queries(), length == 1 ? 12 : 6 * length);
        const auto first = static_cast<std::int64_t>(next_turn(whole.queries() - covered + 1));
        std::vector<sequence> chunks;
        for (std::int64_t begin = first, end = 0; begin < first + covered; begin = end) {
            end = std::min(begin + length, first + covered);
            const std::int64_t later_keys = layer.how.causal == causal_mask::none ? 0 : whole.queries() - end;
            chunks.push_back(whole.chunk(begin, end - begin, whole.keys() - later_keys));
        }
        layer.how.math = in_turn(all_math_modes);
        INFO("in chunks of ", length, " from query ", first);
        check_in_any_call(layer, chunks, {expected.begin() + first, expected.begin() + first + covered});
    }
}

/// Puts a value in one element of a key or a value of each head, or in their scales if each token has its own.
void spoil(const sequence& each, std::size_t side, std::int64_t key, double value) {
    const mutable_view& tensor = each.scales[side] ? each.scales[side] : each.cache[side];
    for (std::int64_t head = 0; head < tensor.shape()[0]; ++head)
        set_at(tensor, {head, key, next_turn(tensor.shape()[2])}, value);
}

} // namespace

TEST_SUITE_BEGIN("attention");

TEST_CASE("a sequence's bits do not depend on the batch, the threads or the pages") {
    for (int round = 0; round < 100; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer layer = random_layer();
        layer.how.invariant = false;
        const sequence own = random_sequences(layer, 1)[0];
        const query_results expected = results_alone(layer, own);
        for (int call = 0; call < 2; ++call)
            check_in_any_call(layer, {own}, expected);
    }
}

TEST_CASE("one long sequence among short ones has the same bits on any threads") {
    for (int round = 0; round < 6; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer layer = random_layer();
        layer.key_heads = 1;
        layer.group = round % 2 == 0 ? 4 : 1;
        layer.size = layer.value_size = 8;
        layer.how.causal = causal_mask::bottom_right;
        layer.how.window = round == 5 ? 17'000 : 0;
        const sequence longest{layer, std::array{1, 3, 20}[round % 3], 20'011 + 7'000 * (round % 2)};
        const query_results expected = results_alone(layer, longest);
        const batch_call call{layer,
                              {{layer, 1, 30}, longest, {layer, 17, 140}, {layer, 1, 1'000}},
                              {true, key_form::paged, in_turn(std::array{16, 33})}};
        call.check(varied_streams().back());
        INFO(call.description());
        for (stream& on : varied_streams())
            check_same_bits(call.results(on)[1], expected);
    }
}

TEST_CASE("sequences keep their bits when a GPU's scratch makes them take turns") {
    for (const int prompt : {400, 650}) { // The second has more tokens than the sequences could decode.
        if (!runs_next_case())
            continue;
        const attention_layer layer{2, 8, 8, 1024, {bf16, bf16, bf16, bf16}};
        const sequence own{layer, 4, 300};
        std::vector<sequence> sequences(150, {layer, 0, 0});
        sequences[1] = {layer, prompt, 1};
        const std::array places{0, 2, 81, 82, 83, 149};
        for (const int place : places)
            sequences[place] = own;
        const std::vector<query_results> results = batch_call{layer, sequences, {true, key_form::paged}}.results();
        const query_results expected = results_alone(layer, own);
        for (const int place : places)
            check_same_bits(results[place], expected);
    }
}

TEST_CASE("an invariant query has the same bits in a prompt, in chunks and in decoding") {
    for (int round = 0; round < 80; ++round) {
        if (!runs_next_case())
            continue;
        const attention_layer layer = invariant_layer();
        const int queries = in_turn(std::array{60, 140});
        const sequence whole{layer, queries, queries + in_turn(std::array{0, 0, 100, 250})};
        check_chunks(layer, whole, results_alone(layer, whole));
    }
}

TEST_CASE("an invariant query has the same bits over every type of cache and the head sizes of models") {
    for (const data_type cache : {f32, bf16, f16, f8_e4m3, f8_e5m2, f8_e4m3_fnuz, f8_e5m2_fnuz, s8})
        for (const data_type type : f32_types) {
            if (!runs_next_case())
                continue;
            const scaling scales = bits_of(cache) == 8 ? static_cast<scaling>(next_turn(4)) : scaling::none;
            const attention_layer layer{.key_heads = 1,
                                        .group = in_turn(std::array{1, 4}),
                                        .size = in_turn(std::array{64, 80, 128, 256}),
                                        .types = {type, cache, cache, type},
                                        .scales = {scales, scales},
                                        .how = {.causal = causal_mask::bottom_right, .invariant = true}};
            const sequence whole{layer, 60, 150};
            check_chunks(layer, whole, results_alone(layer, whole));
        }
}

TEST_CASE("an invariant query has the same bits over a cache that threads share") {
    for (int round = 0; round < 4; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer layer = invariant_layer();
        layer.key_heads = 1;
        layer.group = 2;
        layer.size = layer.value_size = 8;
        layer.how.window = round == 3 ? 15'000 : 0;
        layer.how.causal = causal_mask::bottom_right;
        const sequence whole{layer, 20, 21'000};
        const query_results expected = results_alone(layer, whole);
        const batch_call last{layer, {whole.chunk(19, 1, whole.keys())}, random_form(layer)};
        INFO(last.description());
        for (stream& on : varied_streams())
            check_same_bits(last.results(on)[0], {expected.back()});
    }
}

TEST_CASE("an invariant query has the same bits whether a window or a mask hides keys") {
    for (int round = 0; round < 24; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer masked = invariant_layer();
        masked.mask = round % 2 == 0 ? boolean : f32;
        masked.masks_each_head = false;
        masked.how.causal = causal_mask::none;
        masked.how.window = 0;
        attention_layer limited = masked;
        limited.mask = data_type::undefined;
        limited.how.causal = causal_mask::bottom_right;
        limited.how.window = in_turn(std::array{3, 100, 140});
        limited.how.lookahead = in_turn(std::array{0, 0, 9});

        const int queries = in_turn(std::array{1, 4, 70});
        const sequence own{masked, queries, 300};
        for (int query = 0; query < queries; ++query)
            for (int key = 0; key < 300; ++key) {
                const int ahead = key - (query + 300 - queries);
                const bool is_seen = ahead <= limited.how.lookahead && -ahead < limited.how.window;
                set_at(own.mask, {0, query, key}, masked.mask == boolean ? is_seen : is_seen ? 0 : -infinity);
            }
        check_in_any_call(masked, {own}, results_alone(limited, own));
    }
}

TEST_CASE("NaN, infinity and huge values change no bit of an invariant query that does not see them") {
    for (int round = 0; round < 48; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer layer = invariant_layer();
        layer.how.causal = causal_mask::bottom_right;
        layer.how.window = in_turn(std::array{5, 30});
        const sequence whole{layer, 70, 170};
        const query_results clean = results_alone(layer, whole);
        const auto query = static_cast<std::int64_t>(1 + next_turn(35)); // The first that sees the key.
        spoil(whole, round % 2, 100 + query, std::array{nan, infinity, -infinity, 3e38F}[round / 2 % 4]);

        const query_results spoiled = results_alone(layer, whole);
        query_results expected = clean;
        std::copy_n(spoiled.begin() + query, layer.how.window, expected.begin() + query);
        INFO("key ", 100 + query, ", round ", round, ", ", batch_call{layer, {whole}}.description());
        check_same_bits(spoiled, expected);
        check_chunks(layer, whole, spoiled);
    }
}

TEST_CASE("NaN and infinity under a mask change no bit, in any form") {
    for (int round = 0; round < 48; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer layer = random_layer();
        layer.mask = round % 2 == 0 ? boolean : f32;
        layer.masks_each_head = false;
        const sequence own{layer, in_turn(std::array{1, 3, 40}), 200};
        const std::array hidden{0, 77, 128, 199};
        for (const int key : hidden)
            for (int query = 0; query < own.queries(); ++query)
                set_at(own.mask, {0, query, key}, layer.mask == boolean ? 0 : -infinity);
        const query_results expected = results_alone(layer, own);
        for (const int key : hidden)
            spoil(own, next_turn(2), key, in_turn(std::array{nan, infinity, -infinity}));
        check_in_any_call(layer, {own}, expected);
    }
}

TEST_SUITE_END();
} // namespace primlet::test
