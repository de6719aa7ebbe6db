// A hidden NaN changes no result even if it is read. So here, whatever must not be read is unreadable.
#include "batches.hpp"

#include <cstring>

#include <sys/mman.h>

namespace primlet::test {

TEST_SUITE_BEGIN("attention");

TEST_CASE("padding, tokens of no sequence, and keys beyond a length or before a window are never read") {
    for (int round = 0; round < 90; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer layer = random_layer();
        layer.group = std::min(layer.group, 4);
        if (round % 2 == 0)
            layer.how.window = in_turn(std::array{1, 6, 45, 130});
        call_form form = random_form(layer);
        form.order = memory_order::fenced;
        batch_call{layer, random_sequences(layer, 2), form}.check(in_turn(varied_streams()));
    }
}

TEST_CASE("nor are they read when a row is computed again, for its range or for a hidden NaN") {
    for (const int queries : {1, 3, 40})
        for (const key_form keys : {key_form::padded, key_form::paged, key_form::packed})
            for (const data_type type : {f32, bf16})
                for (const float special : {nan, 3e38F}) {
                    if (!runs_next_case())
                        continue;
                    const attention_layer layer{
                        .types = {type, type, type, type},
                        .how = {.causal = causal_mask::bottom_right, .window = 50, .math = in_turn(all_math_modes)}};
                    const sequence own{layer, queries, 201};
                    for (const mutable_view& tensor : own.cache)
                        set_at(tensor, {0, 200, 0}, special);
                    const batch_call fenced{layer, {own, {layer, 1, 300}}, {true, keys, 7, memory_order::fenced}};
                    INFO(fenced.description());
                    check_same_bits(fenced.results()[0], batch_call{layer, {own}}.results()[0]);
                }
}

TEST_CASE("nor is a mask read beyond the lengths") {
    // Each row of the mask has two pages. The first sequence sees only the first of each, and has half of the queries.
    const std::int64_t keys = 2 * memory_page();
    const host_tensor mask = guarded({u8, {2, 1, 40, keys}});
    std::memset(mask.begin(), 1, mask.size_bytes());
    for (std::int64_t page = 0; page < 80; ++page)
        if (page % 2 == 1 || page >= 40)
            REQUIRE(mprotect(mask.begin() + page * memory_page(), memory_page(), PROT_NONE) == 0);
    const std::vector<float> ones(2 * keys, 1);
    std::vector<float> dst(80);
    const std::array query_lengths{20, 40};
    const std::array key_lengths{keys / 2, keys};
    const const_view cache = view(ones, {2, 1, keys, 1});
    run_attention({}, {.query = view(ones.data(), {2, 1, 40, 1}),
                       .key = cache,
                       .value = cache,
                       .dst = view(dst, {2, 1, 40, 1}),
                       .mask = mask.view(),
                       .query_lengths = view(query_lengths, {2}),
                       .key_lengths = view(key_lengths, {2})});
    CHECK((dst[19] == 1 && dst[20] == 0 && dst[79] == 1));
}

TEST_SUITE_END();
} // namespace primlet::test
