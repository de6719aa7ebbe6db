#include "experts/engines.hpp"
#include "oracle/blocks.hpp"
#include "oracle/experts.hpp"
#include "support/support.hpp"

#include <cstring>
#include <numeric>

namespace primlet::test {
namespace {

using std::int64_t;
using group_sizes = std::vector<int64_t>;

host_tensor typical(const layout& arrangement, std::uint64_t seed) {
    host_tensor tensor = guarded(arrangement);
    tensor.fill_typical(seed);
    return tensor;
}

int64_t rows_of(const group_sizes& sizes) { return std::reduce(sizes.begin(), sizes.end()); }

/// A call with random data, to which a test may add.
struct problem {
    problem(const group_sizes& of_groups, int64_t k, int64_t n, std::array<data_type, 3> types = {f32, f32, f32})
        : problem(of_groups, {types[0], {rows_of(of_groups), k}},
                  oracle::has_blocks(types[1]) ? oracle::blocks_along_k(types[1], {std::ssize(of_groups), k, n})
                                               : layout{types[1], {std::ssize(of_groups), k, n}},
                  {types[2], {rows_of(of_groups), n}}) {}

    problem(group_sizes of_groups, const layout& of_src, const layout& of_weights, const layout& of_dst)
        : sizes(std::move(of_groups)), dst(poisoned(of_dst)) {
        add(desc.src, args.src, of_src);
        add(desc.weights, args.weights.plain, of_weights);
        args.group_sizes = view(sizes, {std::ssize(sizes)});
        args.dst = dst.view();
        desc.group_sizes = args.group_sizes.desc();
        desc.dst = dst.desc();
    }

    void add(tensor_desc& described, const_view& given, const layout& arrangement) {
        given = kept.emplace_back(typical(arrangement, kept.size())).view();
        described = given.desc();
    }

    void execute(bool packs, stream& on = default_stream()) const {
        grouped_matmul::args call = args;
        packed_weights packed;
        if (packs) {
            call.weights = packed =
                grouped_matmul{on.engine(), desc}.pack_weights(on, args.weights.plain, args.weights_quantization);
            call.weights_quantization = {};
        }
        dst.poison();
        run<grouped_matmul>(on, desc, call);
    }

    void check() const {
        oracle::product_inputs inputs{
            .src = {args.src, args.src_quantization, desc.src_quantization.groups},
            .weights = {args.weights.plain, args.weights_quantization, desc.weights_quantization.groups},
            .bias = args.bias,
            .steps = steps,
            .quantize_src = desc.quantize_src};
        for (const bool packs : {false, true}) {
            INFO("src ", summary(args.src), ", weights ", summary(args.weights.plain), ", packed ", packs);
            execute(packs);
            check_matches(oracle::check_grouped_matmul(inputs, sizes, {args.dst, args.dst_quantization}, 3e5));
            check_gaps_untouched(dst);
        }
    }

    group_sizes sizes;
    host_tensor dst;
    std::vector<host_tensor> kept;
    std::vector<oracle::post_op_step> steps;
    grouped_matmul::desc desc;
    grouped_matmul::args args;
};

const group_sizes uneven{3, 0, 1, 40, 0};

} // namespace

TEST_SUITE_BEGIN("experts");

TEST_CASE("groups of every size") {
    for (const group_sizes& sizes : {uneven, {1}, {}, {0, 0}, {700, 2}, group_sizes(300, 2)})
        for (const auto& [k, n] : {std::pair{33, 70}, {1, 1}, {0, 5}, {5, 0}, {300, 3}})
            if (runs_next_case())
                problem{sizes, k, n}.check();
    problem{{2, 9}, 2100, 200}.check();
}

TEST_CASE("a grouped matmul in every layout, with a bias for each group and post-ops") {
    for (const layout& weights : every_layout(in_turn(f32_types), {5, 20, 35}, true))
        for (const dims& bias : {dims{5, 35}, {35}, {5, 1}, {}}) {
            if (!runs_next_case())
                continue;
            problem given{uneven, in_turn(every_layout(in_turn(f32_types), {44, 20}, true)), weights,
                          in_turn(every_layout(in_turn(f32_types), {44, 35}, false))};
            given.add(given.desc.bias, given.args.bias, {in_turn(f32_types), bias});
            const host_tensor factors = uniform({f32, in_turn(std::array{dims{44, 1}, dims{44, 35}, dims{35}})}, 9);
            given.desc.post_ops = {swish(), mul(factors.desc())};
            given.args.post_ops = {factors.view()};
            given.steps = {{swish().raw}, {given.desc.post_ops[1].raw, factors.view()}};
            given.check();
        }
}

TEST_CASE("a grouped matmul of compressed weights") {
    for (const data_type weights : {f8_e4m3, s8, u4, q8_0, q4_k, q6_k, mxfp4})
        for (const int64_t quantize_src : {0, 32}) {
            if ((weights == f8_e4m3 && quantize_src != 0) || !takes_weights(weights) || !runs_next_case())
                continue;
            problem given{uneven, 256, 70, {in_turn(f32_types), weights, f32}};
            given.desc.quantize_src = quantize_src;
            quantization& described = given.desc.weights_quantization;
            if (!oracle::has_blocks(weights)) {
                described.groups = {1, 64, 1};
                given.add(described.scales, given.args.weights_quantization.scales, {f16, {5, 4, 70}});
            }
            if (weights == u4)
                given.add(described.zero_points, given.args.weights_quantization.zero_points, {u4, {5, 4, 70}});
            given.check();
        }
}

TEST_CASE("a grouped matmul of integers is exact, and takes a scale for each row on a CPU") {
    problem exact{uneven, 100, 70, {u8, s8, s32}};
    exact.add(exact.desc.bias, exact.args.bias, {s32, {5, 70}});
    exact.check();

    problem scaled{uneven, 100, 70, {s8, s8, f32}};
    scaled.add(scaled.desc.src_quantization.scales, scaled.args.src_quantization.scales, {f32, {44, 1}});
    scaled.add(scaled.desc.src_quantization.zero_points, scaled.args.src_quantization.zero_points, {s8, {44, 1}});
    scaled.add(scaled.desc.weights_quantization.scales, scaled.args.weights_quantization.scales, {f32, {5, 1, 70}});
    scaled.check();
}

TEST_CASE("under packed weights, a group has matmul's bits on any threads on a CPU") {
    for (const data_type type : {f32, bf16}) {
        const problem given{{1, 300, 7}, 200, 330, {type, type, type}};
        const host_tensor expected = poisoned(given.dst.arrangement());
        const matmul product{tested_engine(), {.src = {type, {dynamic, 200}}, .weights = {type, {200, 330}}}};
        for (int64_t group = 0, first = 0; group < 3; first += given.sizes[group++]) {
            const packed_weights packed =
                product.pack_weights(default_stream(), pick(given.args.weights.plain, 0, group));
            product.execute(default_stream(), {.src = slice(given.args.src, 0, first, given.sizes[group]),
                                               .weights = packed,
                                               .dst = slice(expected.view(), 0, first, given.sizes[group])});
        }
        for (stream& on : varied_streams()) {
            if (!runs_next_case())
                continue;
            given.execute(true, on);
            CHECK(given.dst.same_bytes(expected));
        }
    }
}

TEST_CASE("a row's bits do not depend on the sizes of the groups") {
    for (const data_type type : {f32, bf16}) {
        problem given{{70, 0, 0}, 520, 40, {type, bf16, type}};
        given.execute(true);
        const host_tensor expected = given.dst.clone();
        given.sizes = {3, 0, 0};
        given.args.group_sizes = view(given.sizes, {3});
        given.args.src = slice(given.args.src, 0, 0, 3);
        given.args.dst = slice(given.args.dst, 0, 0, 3);
        given.desc.src = given.args.src.desc();
        given.desc.dst = given.args.dst.desc();
        given.execute(true);
        CHECK(std::memcmp(given.dst.begin(), expected.begin(), 3 * 40 * bits_of(type) / 8) == 0);
    }
}

TEST_CASE("wrong sizes of groups are refused on the CPU, and give zeros and a report on a GPU") {
    const bool on_cpu = tested_engine_name == "cpu";
    problem given{{2, 3, 4}, 8, 8};
    const host_tensor expected = given.dst.clone();
    if (!on_cpu)
        expected.fill_uniform(0, 0, 0);
    const auto call = [&] {
        given.execute(false);
        default_stream().wait();
    };
    for (const auto& [size, words] : {std::pair<int64_t, std::string_view>{-1, "group_sizes[1] is -1"},
                                      {INT64_MAX, "expected 0 to 7"},
                                      {4, "group_sizes[2] is 4"},
                                      {2, "add up to 8, expected src's 9 rows"}}) {
        given.sizes[1] = size;
        check_refused(call, {on_cpu ? words : "out of range in group_sizes"});
        CHECK(given.dst.same_bytes(expected));
    }
    const tensor_desc src{f32, {9, 8}};
    const tensor_desc weights{f32, {3, 8, 4}};
    const auto create = [](const grouped_matmul::desc& desc) { grouped_matmul{tested_engine(), desc}; };
    check_refused([&] { create({src, {f32, {8, 4}}, {s32, {1}}}); }, {"expected [M, K] and [G, K, N]"});
    check_refused([&] { create({src, weights, {s32, {2}}}); }, {"one size for each matrix"});
    check_refused([&] { create({src, weights, {s32, {3}}, {f32, {9, 4}}}); }, {"bias", "broadcasts to [3, 4]"});
    check_refused([&] { create({src, weights, {f32, {3}}}); }, {"s32 or s64"}, status::unsupported);
}

TEST_SUITE_END();
} // namespace primlet::test
