#include "batches.hpp"

namespace primlet::test {
namespace {

constexpr std::array cache_types{f32, bf16, f16, f8_e4m3, s8};

/// A serving layer with 32 heads on 8, whose sizes are all known.
attention::desc served(std::int64_t tokens, std::int64_t keys, data_type cache) {
    const tensor_desc pages{cache, {4 * keys / 16, 8, 16, 64}};
    return {.query = {cache == f32 ? f32 : bf16, {tokens, 32, 64}},
            .key = pages,
            .value = pages,
            .key_lengths = {s32, {4}},
            .query_offsets = {s32, {5}},
            .page_table = {s32, {4, keys / 16}},
            .causal = causal_mask::bottom_right};
}

std::size_t scratch_of(const attention::desc& desc, int threads) {
    return attention::primitive_desc{tested_engine(), desc}.scratch_size(threads);
}

/// With every size dynamic but those of the heads.
tensor_desc with_any_tokens(const tensor_desc& tensor) {
    dims shape = tensor.shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if (shape.size() < 3 || (axis != 1 && axis + 1 != shape.size()))
            shape[axis] = dynamic;
    return tensor ? tensor_desc{tensor.type(), shape} : tensor;
}

} // namespace

TEST_SUITE_BEGIN("attention");

TEST_CASE("scratch does not grow with the keys") {
    for (const int threads : {1, 2, 16})
        for (const std::int64_t tokens : {4, 512})
            for (const data_type cache : cache_types) {
                const math_mode mode = in_turn(all_math_modes);
                const bool is_invariant = next_turn(2) == 0;
                const auto paged = [&](std::int64_t keys, bool has_mask) {
                    attention::desc desc = served(tokens, keys, cache);
                    desc.mask = has_mask ? tensor_desc{boolean, {tokens, 1, keys}} : tensor_desc{};
                    desc.math = mode;
                    desc.invariant = is_invariant;
                    return scratch_of(desc, threads);
                };
                const auto padded = [&](std::int64_t keys) {
                    const tensor_desc key{cache, {1, 8, keys, 64}};
                    return scratch_of({.query = {f32, {1, 32, tokens, 64}}, .key = key, .value = key, .math = mode},
                                      threads);
                };
                INFO(threads, " threads, ", tokens, " tokens, ", name_of(cache), ", math ", static_cast<int>(mode));
                CHECK(paged(1 << 30, false) == paged(1 << 20, false));
                CHECK(paged(1 << 30, true) == paged(1 << 20, true));
                CHECK(padded(1 << 30) == padded(1 << 20));
                CHECK(paged(1 << 30, true) < (on_cpu() ? (2U + threads) << 21 : 65U << 20));
            }
}

TEST_CASE("scratch is small with two threads, on a CPU") {
    const tensor_desc any{f32, {dynamic, 8, dynamic, 64}};
    const tensor_desc largest{f32, {4, 8, 2048, 64}};
    CHECK(attention::primitive_desc{tested_engine(), {any, any, any}}.scratch_size(2, {largest, largest, largest}) <
          1 << 20);
}

TEST_CASE("the scratch for the largest shapes serves any smaller call") {
    for (int round = 0; round < 60; ++round) {
        if (!runs_next_case())
            continue;
        attention_layer layer = random_layer();
        layer.mask = data_type::undefined;
        layer.scales = {};
        const batch_call call{layer, random_sequences(layer, 1 + round % 5), random_form(layer)};
        attention::desc desc = desc_for(call.how, call.args);
        attention::shapes largest{desc.query, desc.key, desc.value};
        for (tensor_desc* each : {&largest.query, &largest.key, &largest.value}) {
            dims shape = each->shape();
            shape[shape.size() == 3 ? 0 : 2] *= 1 + round % 3;
            *each = {each->type(), shape};
        }
        for (tensor_desc* each : {&desc.query, &desc.key, &desc.value, &desc.query_lengths, &desc.key_lengths,
                                  &desc.query_offsets, &desc.key_offsets, &desc.page_table})
            *each = with_any_tokens(*each);

        stream& on = in_turn(varied_streams());
        INFO(call.description(), ", on ", on.threads(), " threads");
        const attention primitive{tested_engine(), desc};
        const host_tensor scratch = guarded({u8, {primitive.descriptor().scratch_size(on.threads(), largest)}});
        attention::args args = call.args;
        args.scratch = scratch.view();
        primitive.execute(on, args);
        check_matches(oracle::check_attention(call.how, args, 1e5));
    }
}

TEST_SUITE_END();
} // namespace primlet::test
