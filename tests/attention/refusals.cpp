#include "cases.hpp"

namespace primlet::test {
namespace {

/// Three sequences over 5 pages of 4 keys, with 3, 1 and 2 queries. A test spoils one of its integers.
struct paged_case {
    explicit paged_case(data_type indices) : index_type(indices) {}

    void run(const attention::desc& how = {.causal = causal_mask::bottom_right}) {
        const auto integers = [&](const std::vector<std::int64_t>& values, const dims& shape) -> const_view {
            // The low half of a little-endian s64 is an s32.
            dims strides = oracle::dense_strides(shape);
            for (std::size_t axis = 0; axis < shape.size() && index_type == s32; ++axis)
                strides[axis] *= 2;
            return view(values.data(), index_type, shape, strides);
        };
        dst.poison();
        log_sum_exp.poison();
        run_attention(how, {.query = query.view(),
                            .key = pages.view(),
                            .value = pages.view(),
                            .dst = dst.view(),
                            .key_lengths = integers(lengths, {3}),
                            .query_offsets = integers(offsets, {4}),
                            .page_table = integers(table, {3, 3}),
                            .log_sum_exp = log_sum_exp.view()});
    }

    void check_refusal(std::initializer_list<std::string_view> words,
                       const attention::desc& how = {.causal = causal_mask::bottom_right}) {
        check_refused([&] { run(how); }, words);
        for (const host_tensor& output : {dst, log_sum_exp})
            CHECK(output.same_bytes(poisoned(output.arrangement())));
    }

    data_type index_type;
    host_tensor query = uniform({f32, {6, 2, 8}}, 1);
    host_tensor pages = uniform({f32, {5, 2, 4, 8}}, 2);
    host_tensor dst = guarded({f32, {6, 2, 8}});
    host_tensor log_sum_exp = guarded({f32, {6, 2}});
    std::vector<std::int64_t> offsets{0, 3, 4, 6};
    std::vector<std::int64_t> lengths{4, 5, 12};
    std::vector<std::int64_t> table{4, -1, -1, 0, 3, 99, 1, 2, 0};
};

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

TEST_CASE("a length beyond a padded batch is refused, and nothing is written") {
    attention_case problem{{.batch = 2, .queries = 3, .keys = 5}};
    problem.dst.poison();
    const std::vector<std::int32_t> lengths{3, 6};
    problem.args.key_lengths = view(lengths, {2});
    check_refused([&] { run_attention({}, problem.args); }, {"key_lengths[1] is 6", "0 to 5"});
    std::swap(problem.args.key_lengths, problem.args.query_lengths);
    check_refused([&] { run_attention({}, problem.args); }, {"query_lengths[1] is 6", "0 to 3"});
    CHECK(problem.dst.same_bytes(poisoned(problem.dst.arrangement())));
}

TEST_CASE("a page, an offset or a length out of range is named, and nothing is written") {
    using integers = std::vector<std::int64_t> paged_case::*;
    struct fault {
        integers list;
        std::size_t index;
        std::int64_t value;
        const char* name;
    };
    for (const data_type type : {s32, s64})
        for (const fault& each : {fault{&paged_case::table, 0, 5, "page_table[0, 0]"},
                                  {&paged_case::table, 4, -1, "page_table[1, 1]"},
                                  {&paged_case::table, 8, INT32_MAX, "page_table[2, 2]"},
                                  {&paged_case::table, 8, std::int64_t{1} << 32, "page_table[2, 2]"},
                                  {&paged_case::lengths, 2, 13, "key_lengths[2]"},
                                  {&paged_case::lengths, 1, -1, "key_lengths[1]"},
                                  {&paged_case::lengths, 0, INT64_MAX, "key_lengths[0]"},
                                  {&paged_case::offsets, 0, -1, "query_offsets[0]"},
                                  {&paged_case::offsets, 2, 2, "query_offsets[2]"},
                                  {&paged_case::offsets, 3, 7, "query_offsets[3]"},
                                  {&paged_case::offsets, 3, INT64_MIN, "query_offsets[3]"}}) {
            if (type == s32 && !std::in_range<std::int32_t>(each.value))
                continue;
            paged_case problem{type};
            CHECK_NOTHROW(problem.run());
            (problem.*each.list)[each.index] = each.value;
            problem.check_refusal({std::string{each.name} + " is " + std::to_string(each.value)});
        }
}

TEST_CASE("a page may be freed once it is wholly before the window") {
    paged_case problem{s32};
    problem.table[6] = -1; // The first query of this sequence has the position 10, and the page ends with key 3.
    CHECK_NOTHROW(problem.run({.causal = causal_mask::bottom_right, .window = 7}));
    problem.check_refusal({"page_table[2, 0] is -1", "0 to 4"}, {.causal = causal_mask::bottom_right, .window = 8});
}

TEST_CASE("offsets of packed keys that fall or overrun are refused, and nothing is written") {
    const host_tensor tokens = uniform({f32, {6, 2, 8}}, 1);
    const host_tensor dst = poisoned(tokens.arrangement());
    const std::array query_offsets{0, 2, 6};
    for (const int last : {2, 7}) {
        const std::array key_offsets{0, 3, last};
        const attention::args args{.query = tokens.view(),
                                   .key = tokens.view(),
                                   .value = tokens.view(),
                                   .dst = dst.view(),
                                   .query_offsets = view(query_offsets, {3}),
                                   .key_offsets = view(key_offsets, {3})};
        check_refused([&] { run_attention({}, args); }, {"key_offsets[2] is " + std::to_string(last), "3 to 6"});
    }
    CHECK(dst.same_bytes(poisoned(dst.arrangement())));
}

TEST_SUITE_END();
} // namespace primlet::test
