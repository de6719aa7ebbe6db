#include "cases.hpp"

namespace primlet::test {
namespace {

void check_description(const attention::desc& desc, std::initializer_list<std::string_view> words,
                       status expected = status::invalid_argument) {
    check_refused([&] { attention{tested_engine(), desc}; }, words, expected);
}

} // namespace

TEST_SUITE_BEGIN("attention");

TEST_CASE("shapes and types that do not fit are refused") {
    const tensor_desc query{f32, {2, 4, 3, 8}};
    const tensor_desc key{f32, {2, 2, 5, 8}};
    check_description({{f32, {4, 3, 8}}, key, key}, {"query has shape [4, 3, 8]", "[batch, heads"});
    check_description({query, {f32, {2, 2, 5, 7}}, key}, {"key has shape [2, 2, 5, 7]"});
    check_description({query, key, {f32, {2, 2, 6, 8}}}, {"value has shape", "[2, 2, 5, 8]"});
    check_description({{f32, {2, 3, 3, 8}}, key, key}, {"3 heads", "multiple of key's 2"});
    check_description({query, key, key, f32, {boolean, {3, 4}}}, {"mask has shape", "[2, 4, 3, 5]"});
    check_description({query, key, key, f32, {s32, {3, 5}}}, {"mask is s32"}, status::unsupported);
    check_description({.query = query, .key = key, .value = key, .key_lengths = {s32, {3}}},
                      {"key_lengths have shape [3]", "[2]"});
    check_description({query, key, {f32, {2, 2, 5, 20000}}}, {"20000", "16384"}, status::unsupported);
    check_description({query, {u8, key.shape()}, key}, {"key is u8"}, status::unsupported);
    check_description({{s8, query.shape()}, key, key}, {"query is s8"}, status::unsupported);
}

TEST_CASE("forms and options that do not fit are refused") {
    const tensor_desc pages{s8, {5, 2, 4, 8}};
    const tensor_desc tokens{s8, {20, 2, 8}};
    const attention::desc paged{.query = {f32, {6, 4, 8}},
                                .key = pages,
                                .value = pages,
                                .key_lengths = {s32, {3}},
                                .query_offsets = {s32, {4}},
                                .page_table = {s32, {3, 2}}};
    const attention::desc packed{
        .query = paged.query, .key = tokens, .value = tokens, .query_offsets = {s32, {4}}, .key_offsets = {s32, {4}}};
    const auto with = []<class Field>(attention::desc desc, Field attention::desc::* field,
                                      const std::type_identity_t<Field>& value) {
        desc.*field = value;
        return desc;
    };
    using desc = attention::desc;
    check_description(with(paged, &desc::query, {f32, {3, 4, 2, 8}}), {"query has shape [3, 4, 2, 8]", "[tokens"});
    check_description(with(paged, &desc::query_offsets, {s32, {0}}), {"query_offsets have shape [0]"});
    check_description(with(paged, &desc::query_lengths, {s32, {3}}), {"query_offsets", "query_lengths"});
    check_description(with(paged, &desc::key_lengths, {}), {"page_table", "key_lengths"});
    check_description(with(paged, &desc::page_table, {s32, {4, 2}}), {"page_table has shape [4, 2]", "3"});
    check_description(with(paged, &desc::page_table, {s32, {6}}), {"page_table has shape [6]"});
    check_description(with(paged, &desc::page_table, {f32, {3, 2}}), {"page_table is f32"}, status::unsupported);
    check_description(with(paged, &desc::mask, {boolean, {6, 1, 20}}), {"mask has shape", "[6, 4, 8]"});
    check_description(with(paged, &desc::key_scales, {f32, {5, 2, 4, 8}}), {"key's scales", "[5, 2, 4, 1]"});
    check_description(with(paged, &desc::alibi_slopes, {f32, {2}}), {"alibi_slopes have shape [2]", "[4]"});
    check_description(with(paged, &desc::sinks, {f32, {4, 1}}), {"sinks have shape [4, 1]", "[4]"});
    check_description(with(paged, &desc::log_sum_exp, bf16), {"log_sum_exp is bf16"}, status::unsupported);
    check_description(with(paged, &desc::window, -1), {"'window' is -1"});
    check_description(with(paged, &desc::lookahead, 2), {"lookahead is 2", "causal"});
    check_description(with(paged, &desc::soft_cap, -1), {"'soft_cap' is -1"});
    check_description(with(with(paged, &desc::value, {f16, pages.shape()}), &desc::value_scales, {f32, {}}),
                      {"value is f16", "value's scales"}, status::unsupported);
    check_description(with(packed, &desc::key_offsets, {s32, {5}}), {"key_offsets has shape [5]"});
    check_description(with(packed, &desc::key_lengths, {s32, {3}}), {"key_offsets", "key_lengths"});
    check_description(with(packed, &desc::mask, {boolean, {20}}), {"key_offsets", "mask"});
}

TEST_SUITE_END();
} // namespace primlet::test
