#include "cases.hpp"

#include <cmath>

namespace primlet::test {

TEST_SUITE_BEGIN("attention");

TEST_CASE("lengths on both sides of every block") {
    for (const int queries : {0, 1, 2, 6, 7, 16, 17, 33, 63, 65, 130, 600})
        for (const int keys : {0, 1, 3, 16, 127, 128, 129, 300})
            for (const causal_mask causal : causal_masks)
                for (const auto arranged : dense_layouts)
                    if (runs_next_case())
                        attention_case{
                            {.key_heads = 2, .group = in_turn(std::array{1, 3}), .queries = queries, .keys = keys},
                            arranged}
                            .check({.causal = causal});
}

TEST_CASE("every head size, in any mix of types") {
    for (int size = 0; size < 300; size += size < 70 ? 1 : 29)
        for (const auto& [queries, arranged] : {std::pair{1, &attention_case::any_type},
                                                {19, attention_case::any_type},
                                                {19, attention_case::dense_bf16}})
            if (runs_next_case())
                attention_case{{.group = 2, .queries = queries, .keys = 133, .size = size, .value_size = 300 - size},
                               arranged}
                    .check({.scale = in_turn(std::array<std::optional<double>, 3>{std::nullopt, 1.0, -0.25})});
    for (int size = 1; size < 20; ++size)
        for (const auto arranged : {attention_case::any_type, attention_case::dense_bf16})
            attention_case{{.group = 70, .queries = 1 + size % 2, .keys = 5, .size = size}, arranged}.check();
}

TEST_CASE("one query, over values of any number of vectors") {
    for (int size = 1; size < 180; size += 3)
        if (runs_next_case())
            attention_case{{.queries = 1, .keys = 21, .size = 9, .value_size = size}, attention_case::any_type}.check();
}

TEST_CASE("any layout, with masks that broadcast along any axes") {
    for (int axes = 0; axes < 16; ++axes)
        for (const int queries : {1, 2, 21})
            for (const data_type type : {boolean, u8, f32, bf16})
                if (runs_next_case()) {
                    attention_case problem{{2, 2, in_turn(std::array{1, 3}), queries, 150, 20, 12},
                                           in_turn(std::array{attention_case::any_layout, attention_case::any_layout,
                                                              attention_case::any_bf16_layout})};
                    dims shape{2, problem.args.query.shape()[1], queries, 150};
                    for (int axis = 0; axis < 4; ++axis)
                        shape[axis] = (axes >> axis & 1) != 0 ? shape[axis] : 1;
                    const host_tensor mask = guarded(in_turn(every_layout(type, shape, true)));
                    bits_of(type) == 8 ? mask.fill_mask(4, 0.6, true) : mask.fill_uniform(4, -5, 5);
                    problem.args.mask = mask.view();
                    problem.check({.causal = in_turn(causal_masks)});
                }
}

TEST_CASE("causal masks start at the top left or end at the bottom right") {
    const std::vector<float> zeros(5);
    const std::vector<float> values{1, 2, 3, 4, 5}; // Equal scores give their mean.
    const auto means = [&](causal_mask causal, int queries, int keys) {
        std::vector<float> dst(queries);
        run_attention({.causal = causal}, {view(zeros, {1, 1, queries, 1}), view(zeros, {1, 1, keys, 1}),
                                           view(values, {1, 1, keys, 1}), view(dst, {1, 1, queries, 1})});
        return dst;
    };
    CHECK(means(causal_mask::top_left, 2, 5) == std::vector<float>{1, 1.5});
    CHECK(means(causal_mask::bottom_right, 2, 5) == std::vector<float>{2.5, 3});
    CHECK(means(causal_mask::bottom_right, 4, 2) == std::vector<float>{0, 0, 1, 1.5});
    CHECK(means(causal_mask::top_left, 1, 5) == std::vector<float>{1});
}

TEST_CASE("a query that sees no key gives zeros, and NaN in a key reaches only those that see it") {
    for (const int queries : {1, 3})
        for (const data_type type : {boolean, f32}) {
            attention_case problem{{.queries = queries, .keys = 200}};
            const host_tensor mask = guarded({type, {queries, 200}});
            for (int place = 0; place < queries * 200; ++place) {
                const bool is_seen = place >= 350;
                type == f32 ? static_cast<void>(floats(mask)[place] = is_seen ? 0 : -infinity)
                            : static_cast<void>(mask.begin()[place] = std::byte{is_seen});
            }
            problem.args.mask = mask.view();
            floats(problem.key)[0] = type == boolean ? nan : 1;
            problem.check();
            CHECK(std::all_of(floats(problem.dst), floats(problem.dst) + 16, [](float each) { return each == 0; }));
            problem.args.mask = {};
            floats(problem.key)[std::ptrdiff_t{199} * 16] = nan;
            problem.check();
            CHECK(std::isnan(*floats(problem.dst)));
        }
}

TEST_CASE("a boolean mask may hide any band of keys, and whole blocks of them") {
    constexpr int queries = 70;
    constexpr int keys = 400;
    for (const int first : {0, 5, 130, 260})
        for (const int width : {0, 1, 9, 140}) {
            attention_case problem{{.key_heads = 2, .group = 2, .queries = queries, .keys = keys}};
            const host_tensor mask = guarded({u8, {4, queries, keys}});
            for (int index = 0; index < 4 * queries * keys; ++index) {
                const int start = first + index / keys % queries + 11 * (index / keys / queries % 2);
                set_element(mask, index, index % keys >= start && index % keys < start + width ? 1 : 0);
            }
            problem.args.mask = mask.view();
            problem.check({.math = in_turn(std::array{math_mode::strict, math_mode::tf32})});
        }
}

TEST_CASE("large scores do not overflow") {
    for (const int queries : {1, 20})
        for (const auto arranged : dense_layouts)
            attention_case{{.queries = queries, .keys = 1000}, arranged}.check({.scale = 50});
}

TEST_CASE("an infinite value gives an infinite result, and NaN in a key gives NaN") {
    for (const int queries : {1, 20})
        for (const auto arranged : dense_layouts) {
            const attention_case problem{{.queries = queries, .keys = 200}, arranged};
            const auto column = [&](std::int64_t index) {
                run_attention({}, problem.args);
                return oracle::strided_values{problem.dst.view(), problem.args.dst.shape()}.row({0, 0, 0, index}, 2);
            };
            set_element(problem.value, 150 * 16 + 3, -infinity);
            CHECK(column(3) == std::vector<double>(queries, -infinity));
            CHECK(std::ranges::all_of(column(4), [](double each) { return std::isfinite(each); }));
            set_element(problem.key, 0, nan);
            CHECK(std::ranges::all_of(column(4), [](double each) { return std::isnan(each); }));
        }
}

TEST_CASE("NaN and infinity in hidden keys and values give the bits of zeros there") {
    constexpr double lowest_bf16 = -0x1.FEp127;
    for (const int queries : {1, 3, 40, 300})
        for (const auto arranged : {attention_case::dense, attention_case::dense_bf16, attention_case::any_type})
            for (const double hiding : {0.0, -double{infinity}, lowest_bf16, -10'000.0}) {
                if (!runs_next_case())
                    continue;
                // The mask hides every third key from all queries, and the whole first block.
                constexpr int keys = 300;
                attention_case problem{
                    {.group = in_turn(std::array{1, 2}), .queries = queries, .keys = keys, .size = 20}, arranged};
                const host_tensor mask = guarded({hiding == 0 ? u8 : f32, {next_turn(2) == 0 ? queries : 1, keys}});
                const auto is_hidden = [](std::int64_t key) { return key < 128 || key % 3 == 0; };
                for (std::int64_t index = 0; index < oracle::element_count(mask.desc().shape()); ++index)
                    set_element(mask, index, is_hidden(index % keys) ? hiding : 1);
                problem.args.mask = mask.view();
                const auto fill_hidden = [&](const std::array<float, 3>& values) {
                    for (std::int64_t key = 0; key < keys; ++key)
                        for (const host_tensor& each : {problem.key, problem.value})
                            if (is_hidden(key))
                                set_element(each, key * 20 + key % 20, values[key / 3 % 3]);
                };
                const attention::desc how{
                    .causal = queries < 100 ? in_turn(std::array{causal_mask::none, causal_mask::bottom_right})
                                            : causal_mask::none};
                fill_hidden({0, 0, 0});
                problem.check(how);
                const host_tensor expected = problem.dst.clone();
                fill_hidden({nan, infinity, -infinity});
                run_attention(how, problem.args, in_turn(varied_streams()));
                CHECK(problem.dst.same_bytes(expected));
            }
}

TEST_CASE("NaN in a value reaches only the queries that see it, and only its own column") {
    for (const int length : {4, 40, 200})
        for (const auto arranged : dense_layouts)
            for (const bool is_causal : {false, true}) {
                attention_case problem{{.queries = length, .keys = length}, arranged};
                const host_tensor mask = guarded({u8, {length, length}});
                for (int index = 0; index < length * length; ++index)
                    set_element(mask, index, index % length <= index / length ? 1 : 0);
                problem.args.mask = is_causal ? const_view{} : mask.view();
                const attention::desc how{.causal = is_causal ? causal_mask::top_left : causal_mask::none};
                problem.check(how);
                const host_tensor clean = problem.dst.clone();
                set_element(problem.value, (length - 2) * 16 + 5, nan);
                problem.check(how);
                CHECK(std::isnan(oracle::element_reader{problem.dst.view()}[(length - 1) * 16 + 5]));
                CHECK(same_values(slice(problem.dst.view(), 2, 0, length - 2), slice(clean.view(), 2, 0, length - 2)));
            }
}

TEST_CASE("scores and sums beyond the range of f32") {
    struct extreme {
        std::array<double, 2> query;
        std::array<double, 2> first_key; ///< The other keys are all `other_keys`.
        std::array<double, 2> other_keys;
        double scale;
        double first_share; ///< Of the weight, or -1 for the same as any other key's.
    };
    constexpr double huge = 0x1p100;
    for (const extreme& each : {extreme{{huge, 0}, {huge, 0}, {1, 0}, 1, 1},
                                {{huge, 0}, {-huge, 0}, {-2 * huge, 0}, 1, 1},
                                {{huge, huge}, {-huge, huge}, {0, 0}, 1, -1},
                                {{huge, 0}, {huge, 0}, {2 * huge, 0}, 1, 0},
                                {{huge, 0}, {0, 1}, {0, 0}, huge, -1},
                                {{huge, 0}, {huge, 0}, {0, 0}, 0x1p-180, 1},
                                {{0, 0}, {0, 0}, {0, 0}, 1, -1}})
        for (const int queries : {1, 20})
            for (const int keys : {2, 200})
                for (const auto arranged : dense_layouts) {
                    // The values are so large that their sum overflows too.
                    attention_case problem{{.queries = queries, .keys = keys, .size = 2, .value_size = 1}, arranged};
                    for (int index = 0; index < 2 * queries; ++index)
                        set_element(problem.query, index, each.query[index % 2]);
                    for (int index = 0; index < 2 * keys; ++index)
                        set_element(problem.key, index, (index < 2 ? each.first_key : each.other_keys)[index % 2]);
                    const double top = each.query[0] == 0 ? 0x1p127 : 1;
                    for (int key = 0; key < keys; ++key)
                        set_element(problem.value, key, key == 0 ? top : top * 1.5);
                    const host_tensor shown = uniform({in_turn(std::array{u8, f32}), {keys}}, 0, 1, 1);
                    problem.args.mask = next_turn(2) == 0 ? shown.view() : const_view{};
                    run_attention({.scale = each.scale}, problem.args);
                    const double share = each.first_share < 0 ? 1.0 / keys : each.first_share;
                    for (int query = 0; query < queries; ++query)
                        CHECK(oracle::element_reader{problem.dst.view()}[query] / top ==
                              doctest::Approx(1.5 - share / 2).epsilon(problem.dst.desc().type() == f32 ? 1e-6 : 2e-3));
                }
}

TEST_CASE("weights keep more bits than bf16 has") {
    // The values nearly cancel, so an error in a weight is far more than a unit of the result.
    const attention_case problem{{.queries = 64, .keys = 2, .size = 1}, attention_case::dense_bf16};
    for (int key = 0; key < 2; ++key) {
        set_element(problem.key, key, key);
        set_element(problem.value, key, 1 - 2 * key);
    }
    problem.check({.scale = 0.01});
}

TEST_CASE("a long sum of values of one sign does not drift") {
    for (const int queries : {1, 20})
        for (const data_type type : {f16, f32})
            if (runs_next_case()) {
                const attention_case problem{{.queries = queries, .keys = 100'000, .size = 8},
                                             {type, type, type, type}};
                problem.value.fill_uniform(3, 1.9, 2);
                problem.check();
            }
}

TEST_CASE("tensor cores take heads of any size, in either 16-bit type") {
    for (const int size : {8, 56, 64, 72, 128, 136, 192, 256, 264})
        for (const int queries : {2, 70})
            for (const data_type type : {bf16, f16})
                if (runs_next_case())
                    attention_case{{1, 2, 2, queries, 200, size, in_turn(std::array{size, 64, 128, 200})},
                                   {type, type, type, type}}
                        .check({.causal = in_turn(causal_masks),
                                .math = in_turn(std::array{math_mode::strict, math_mode::bf16})});
}

TEST_CASE("a sequence has the same bits alone, padded and on any threads, and padding is not read") {
    const std::vector<std::int32_t> key_lengths{300, 1, 140, 0, 77, 290};
    for (const auto& [query_lengths, arranged] :
         {std::pair{std::vector<std::int64_t>{70, 1, 2, 5, 0, 33}, &attention_case::dense},
          {{70, 1, 2, 5, 0, 33}, attention_case::dense_bf16},
          {{1, 1, 0, 1, 1, 1}, attention_case::dense},
          {{2, 1, 0, 2, 2, 1}, attention_case::dense}}) {
        const attention::desc how{.causal = query_lengths[0] == 1 ? causal_mask::none : causal_mask::bottom_right};
        attention_case padded{{6, 2, 3, static_cast<int>(query_lengths[0]), 300, 64}, arranged};
        for (int sequence = 0; sequence < 6; ++sequence)
            for (int head = 0; head < 2; ++head)
                for (const host_tensor& cache : {padded.key, padded.value})
                    for (int place = key_lengths[sequence] * 64; place < 300 * 64; ++place)
                        set_element(cache, (sequence * 2 + head) * 300 * 64 + place, nan);
        padded.args.query_lengths = view(query_lengths, {6});
        padded.args.key_lengths = view(key_lengths, {6});
        padded.check(how);
        const host_tensor expected = padded.dst.clone();
        for (stream& on : varied_streams()) {
            run_attention(how, padded.args, on);
            CHECK(padded.dst.same_bytes(expected));
            for (int sequence = 0; sequence < 6 && runs_next_case(); ++sequence) {
                const auto own = [&](const host_tensor& tensor, std::int64_t length) {
                    return slice(slice(tensor.view(), 0, sequence, 1), 2, 0, length);
                };
                const std::int64_t queries = query_lengths[sequence];
                const host_tensor alone = poisoned(arranged({1, 6, queries, 64}, false));
                run_attention(how,
                              {own(padded.query, queries), own(padded.key, key_lengths[sequence]),
                               own(padded.value, key_lengths[sequence]), alone.view()},
                              on);
                CHECK(same_values(alone.view(), own(expected, queries)));
            }
        }
    }
}

TEST_CASE("tasks that share a long cache give the same bits") {
    const attention::desc how{.causal = causal_mask::bottom_right};
    for (const auto& [group, queries] : {std::pair{4, 1}, {1, 5}}) {
        const attention_case problem{{.key_heads = 2, .group = group, .queries = queries, .keys = 4994, .size = 64},
                                     attention_case::any_type};
        problem.check(how);
        const host_tensor expected = problem.dst.clone();
        for (stream& on : varied_streams()) {
            run_attention(how, problem.args, on);
            CHECK(problem.dst.same_bytes(expected));
        }
    }
}

TEST_CASE("all four tensors may be views of one buffer") {
    const host_tensor fused = uniform({f32, {2, 40, 12 * 16}}, 1);
    const mutable_view heads = swap_axes(split_axis(fused.view(), 2, 12), 1, 2);
    const attention::args args{slice(heads, 1, 0, 4), slice(heads, 1, 4, 2), slice(heads, 1, 6, 2),
                               slice(heads, 1, 8, 4)};
    run_attention({}, args);
    check_matches(oracle::check_attention({}, args, 1e6));
}

TEST_CASE("offsets beyond 32 bits") {
    for (std::size_t axis = 0; axis < 4; ++axis)
        for (const int queries : {1, 2}) {
            const std::array tensors{far_apart({2, 2, 2, 2}, axis), far_apart({2, 2, queries, 2}, axis)};
            const const_view all = tensors[0].view();
            const attention::args args{slice(all, 2, 0, queries), all, all, tensors[1].view()};
            run_attention({}, args);
            check_matches(oracle::check_attention({}, args, 1e6));
        }
}

TEST_SUITE_END();
} // namespace primlet::test
