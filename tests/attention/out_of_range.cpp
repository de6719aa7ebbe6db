// Lengths, offsets and pages out of range. A CPU refuses the call, and a GPU gives zeros and fails its next wait.
#include "cases.hpp"

namespace primlet::test {
namespace {

/// The first of the `words` starts with the argument's name, which is all that a GPU tells. The zeros are dst's part
/// that the value spoils.
void check_out_of_range(const attention::desc& how, const attention::args& args, const host_tensor& dst,
                        const const_view& zeros, std::initializer_list<std::string_view> words) {
    dst.poison();
    if (on_cpu()) {
        check_refused([&] { run_attention(how, args); }, words);
        CHECK(dst.same_bytes(poisoned(dst.arrangement())));
        return;
    }
    const auto run_and_wait = [&] {
        run_attention(how, args);
        default_stream().wait();
    };
    check_refused(run_and_wait, {"an earlier attention", words.begin()->substr(0, words.begin()->find('['))});
    CHECK(same_values(zeros, uniform({f32, zeros.shape()}, 0, 0, 0).view()));
    CHECK_FALSE(oracle::check_elements(args.dst, 1e9, [&](const dims& index) {
        const double written = oracle::strided_values{args.dst, args.dst.shape()}.at(index);
        return oracle::estimate{0, 1}.compare("dst", index, written);
    }));
}

/// Three sequences over 5 pages of 4 keys, with 3, 1 and 2 queries. A test spoils one of its integers.
struct paged_case {
    [[nodiscard]] attention::args args() const {
        const auto integers = [&](const std::vector<std::int64_t>& values, const dims& shape) -> const_view {
            // The low half of a little-endian s64 is an s32.
            dims strides = oracle::dense_strides(shape);
            for (std::size_t axis = 0; axis < shape.size() && index_type == s32; ++axis)
                strides[axis] *= 2;
            return view(values.data(), index_type, shape, strides);
        };
        return {.query = query.view(),
                .key = pages.view(),
                .value = pages.view(),
                .dst = dst.view(),
                .key_lengths = integers(lengths, {3}),
                .query_offsets = integers(offsets, {4}),
                .page_table = integers(table, {3, 3}),
                .log_sum_exp = log_sum_exp.view()};
    }

    void check_good(const attention::desc& how) const {
        run_attention(how, args());
        CHECK_NOTHROW(default_stream().wait());
    }

    void check_bad(const attention::desc& how, std::int64_t spoiled_token,
                   std::initializer_list<std::string_view> words) const {
        log_sum_exp.poison();
        check_out_of_range(how, args(), dst, pick(dst.view(), 0, spoiled_token), words);
        CHECK(log_sum_exp.same_bytes(poisoned(log_sum_exp.arrangement())) == on_cpu());
    }

    data_type index_type;
    data_type type;
    host_tensor query = uniform({type, {6, 2, 8}}, 1);
    host_tensor pages = uniform({type, {5, 2, 4, 8}}, 2);
    host_tensor dst = guarded({type, {6, 2, 8}});
    host_tensor log_sum_exp = guarded({f32, {6, 2}});
    std::vector<std::int64_t> offsets{0, 3, 4, 6};
    std::vector<std::int64_t> lengths{4, 5, 12};
    std::vector<std::int64_t> table{4, -1, -1, 0, 3, 99, 1, 2, 0};
};

} // namespace

TEST_SUITE_BEGIN("attention");

TEST_CASE("a length beyond a padded batch is named") {
    for (const int queries : {3, 40}) {
        attention_case problem{{.batch = 2, .queries = queries, .keys = 5}};
        const const_view second = pick(problem.dst.view(), 0, 1);
        const std::vector<std::int32_t> lengths{3, 41};
        problem.args.key_lengths = view(lengths, {2});
        check_out_of_range({}, problem.args, problem.dst, second, {"key_lengths[1] is 41", "0 to 5"});
        std::swap(problem.args.key_lengths, problem.args.query_lengths);
        check_out_of_range({}, problem.args, problem.dst, second,
                           {"query_lengths[1] is 41", "0 to " + std::to_string(queries)});
    }
}

TEST_CASE("a page, an offset or a length out of range is named") {
    using integers = std::vector<std::int64_t> paged_case::*;
    struct fault {
        integers list;
        std::size_t index;
        std::int64_t value;
        const char* name;
        int spoiled_token;
    };
    const attention::desc how{.causal = causal_mask::bottom_right};
    for (const data_type type : {s32, s64})
        for (const fault& each : {fault{&paged_case::table, 0, 5, "page_table[0, 0]", 0},
                                  {&paged_case::table, 4, -1, "page_table[1, 1]", 3},
                                  {&paged_case::table, 8, INT32_MAX, "page_table[2, 2]", 5},
                                  {&paged_case::table, 8, std::int64_t{1} << 32, "page_table[2, 2]", 4},
                                  {&paged_case::lengths, 2, 13, "key_lengths[2]", 4},
                                  {&paged_case::lengths, 1, -1, "key_lengths[1]", 3},
                                  {&paged_case::lengths, 0, INT64_MAX, "key_lengths[0]", 2},
                                  {&paged_case::offsets, 0, -1, "query_offsets[0]", 1},
                                  {&paged_case::offsets, 2, -2, "query_offsets[2]", 3},
                                  {&paged_case::offsets, 3, 3, "query_offsets[3]", 4},
                                  {&paged_case::offsets, 3, 7, "query_offsets[3]", 5},
                                  {&paged_case::offsets, 3, INT64_MIN, "query_offsets[3]", 4}}) {
            if (type == s32 && !std::in_range<std::int32_t>(each.value))
                continue;
            paged_case problem{type, in_turn(std::array{f32, bf16})};
            problem.check_good(how);
            (problem.*each.list)[each.index] = each.value;
            problem.check_bad(how, each.spoiled_token, {std::string{each.name} + " is " + std::to_string(each.value)});
        }
}

TEST_CASE("a prompt's page out of range is named") {
    attention_case problem{{.queries = 40, .keys = 20}, attention_case::dense_bf16};
    const std::array table{0, 1};
    const std::int32_t length = 40;
    problem.args.page_table = view(table, {1, 2});
    problem.args.key_lengths = view(&length, {1});
    check_out_of_range({.causal = causal_mask::top_left}, problem.args, problem.dst,
                       slice(problem.dst.view(), 2, 20, 20), {"page_table[0, 1] is 1"});
}

TEST_CASE("a page may be freed once it is wholly before the window") {
    paged_case problem{s32, f32};
    problem.table[6] = -1; // The first query of this sequence has the position 10, and the page ends with key 3.
    problem.check_good({.causal = causal_mask::bottom_right, .window = 7});
    problem.check_bad({.causal = causal_mask::bottom_right, .window = 8}, 4, {"page_table[2, 0] is -1", "0 to 4"});
}

TEST_CASE("offsets of packed keys that fall or overrun are named") {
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
        check_out_of_range({}, args, dst, slice(dst.view(), 0, 2, 4),
                           {"key_offsets[2] is " + std::to_string(last), "3 to 6"});
    }
}

TEST_SUITE_END();
} // namespace primlet::test
