#include "oracle/experts.hpp"
#include "experts/engines.hpp"
#include "oracle/blocks.hpp"
#include "support/support.hpp"

#include <cmath>
#include <cstring>

namespace primlet::test {
namespace {

using std::int64_t;

struct sizes {
    int64_t tokens = 9;
    int64_t chosen = 3;
    int64_t experts = 5;
    int64_t width = 40;
    int64_t inner_width = 24;
};

/// Integers get a scale for each column, or for each 32 of it, and unsigned ones zero points too.
struct stack {
    stack(const layout& arrangement, bool has_groups, std::uint64_t seed) : codes(guarded(arrangement)) {
        codes.fill_typical(seed);
        if (!oracle::is_integer(arrangement.type))
            return;
        const dims grid{arrangement.shape[0], has_groups ? (arrangement.shape[1] + 31) / 32 : 1, arrangement.shape[2]};
        values.scales = kept.emplace_back(uniform({f16, grid}, seed + 1, 0.01, 0.02)).view();
        if (arrangement.type == u4 || arrangement.type == u8)
            values.zero_points = kept.emplace_back(uniform({u8, grid}, seed + 2, 0, 15)).view();
        described = {values.scales.desc(), values.zero_points.desc(), has_groups ? dims{1, 32, 1} : dims{}};
    }

    host_tensor codes;
    std::vector<host_tensor> kept;
    quantization_args values;
    quantization described;
};

layout stack_layout(data_type type, const dims& shape) {
    return oracle::has_blocks(type) ? oracle::blocks_along_k(type, shape) : layout{type, shape};
}

/// A call with random data, in which some indices are -1 and some repeat within a token.
struct problem {
    explicit problem(const sizes& size, data_type type = f32, data_type weights = f32)
        : problem(size, {type, {size.tokens, size.width}},
                  stack_layout(weights, {size.experts, size.width, 2 * size.inner_width}),
                  stack_layout(weights, {size.experts, size.inner_width, size.width}),
                  {s32, {size.tokens, size.chosen}}, {f32, {size.tokens, size.chosen}},
                  {type, {size.tokens, size.width}}) {}

    problem(const sizes& size, const layout& of_src, const layout& of_gate_up, const layout& of_down,
            const layout& of_indices, const layout& of_routing, const layout& of_dst)
        : src(uniform(of_src, 1)), gate_up(of_gate_up, true, 10), down(of_down, false, 20),
          indices(uniform(of_indices, 2, -1, static_cast<double>(size.experts - 1))), routing(uniform(of_routing, 3)),
          dst(poisoned(of_dst)), desc{.src = src.desc(),
                                      .weights = gate_up.codes.desc(),
                                      .down_weights = down.codes.desc(),
                                      .indices = indices.desc(),
                                      .routing = routing.desc(),
                                      .dst = dst.desc(),
                                      .weights_quantization = gate_up.described,
                                      .down_weights_quantization = down.described},
          args{src.view(),     gate_up.codes.view(), down.codes.view(), indices.view(),
               routing.view(), dst.view(),           gate_up.values,    down.values} {}

    /// The same call, with packs that hold any scales.
    experts::args packed() {
        const experts layer{tested_engine(), desc};
        packs = {layer.pack_weights(default_stream(), gate_up.codes.view(), gate_up.values),
                 layer.pack_down_weights(default_stream(), down.codes.view(), down.values)};
        return {args.src, packs[0], packs[1], args.indices, args.routing, args.dst};
    }

    void check(bool packs_weights, stream& on = default_stream()) {
        INFO("src ", summary(args.src), ", weights ", summary(args.weights.plain), ", indices ", summary(args.indices),
             ", packed ", packs_weights, ", quantize_src ", desc.quantize_src);
        dst.poison();
        run<experts>(on, desc, packs_weights ? packed() : args);
        check_matches(oracle::check_experts(desc, args, 1e6));
        check_gaps_untouched(dst);
    }

    host_tensor src;
    stack gate_up;
    stack down;
    host_tensor indices;
    host_tensor routing;
    host_tensor dst;
    experts::desc desc;
    experts::args args;
    std::array<packed_weights, 2> packs{};
};

bool by_turns() { return next_turn(2) == 0; }

} // namespace

TEST_SUITE_BEGIN("experts");

TEST_CASE("experts of every type of weights, plain and packed") {
    for (const data_type weights :
         {f32, bf16, f16, f8_e4m3, s8, u8, s4, u4, q8_0, q4_0, q5_0, q4_k, q5_k, q6_k, iq4_nl, mxfp4})
        for (const int64_t quantize_src : {int64_t{0}, int64_t{32}, per_row}) {
            const bool has_codes = oracle::is_integer(weights) || oracle::has_blocks(weights);
            if ((quantize_src != 0 && !has_codes) || !takes_weights(weights) || !runs_next_case())
                continue;
            const int64_t width = std::max(block_elements(weights), 64);
            problem given{{in_turn(std::array{1, 7, 45}), 2, 3, width, width},
                          weights == f8_e4m3 ? f32 : in_turn(f32_types),
                          weights};
            given.desc.quantize_src = quantize_src;
            given.check(false);
            given.check(true);
        }
}

TEST_CASE("experts of every size") {
    // The last three have more than one block of rows for an expert, one round of tokens and one wave of blocks.
    for (const sizes& size : std::initializer_list<sizes>{{1, 1, 1, 1, 1},
                                                          {1, 8, 32, 200, 192},
                                                          {17, 2, 3, 33, 65},
                                                          {5, 2, 2, 2100, 3},
                                                          {5, 2, 2, 3, 2100},
                                                          {0, 2, 3, 8, 8},
                                                          {4, 0, 3, 8, 8},
                                                          {4, 2, 0, 8, 8},
                                                          {4, 2, 3, 0, 8},
                                                          {4, 2, 3, 8, 0},
                                                          {600, 2, 2, 20, 64},
                                                          {4200, 2, 7, 9, 5},
                                                          {500, 4, 700, 9, 5}})
        for (const data_type type : {f32, bf16})
            if (runs_next_case())
                problem{size, type, type}.check(by_turns());
}

TEST_CASE("experts in every layout, function and math mode") {
    for (const layout& gate_up : every_layout(bf16, {5, 40, 48}, true))
        for (const layout& src : every_layout(in_turn(f32_types), {9, 40}, true)) {
            if (!runs_next_case())
                continue;
            problem given{{},
                          src,
                          gate_up,
                          in_turn(every_layout(in_turn(f32_types), {5, 24, 40}, true)),
                          in_turn(every_layout(by_turns() ? s32 : s64, {9, 3}, true)),
                          in_turn(every_layout(in_turn(f32_types), {9, 3}, true)),
                          in_turn(every_layout(in_turn(f32_types), {9, 40}, false))};
            given.desc.function = in_turn(std::array{swish(), gelu_tanh(), relu()});
            given.check(by_turns());
        }
    for (const math_mode math : {math_mode::relaxed, math_mode::tf32, math_mode::bf16}) {
        problem given{{40, 2, 3, 96, 64}};
        given.desc.math = math;
        given.check(by_turns());
    }
}

TEST_CASE("a token's bits depend neither on the others nor on the threads") {
    for (const auto& [type, weights] : {std::pair{f32, f32}, {bf16, bf16}, {f32, s4}, {bf16, q8_0}})
        for (const bool packs : {false, true}) {
            if (!takes_weights(weights) || !runs_next_case())
                continue;
            CAPTURE(name_of(weights));
            CAPTURE(packs);
            problem given{{330, 2, 2, 320, by_turns() ? 128 : 96}, type, weights};
            given.desc.src = given.desc.dst = {type, {dynamic, 320}};
            given.desc.indices = {s32, {dynamic, 2}};
            given.desc.routing = {f32, {dynamic, 2}};
            given.desc.quantize_src = weights == s4 ? 32 : 0;
            const experts layer{tested_engine(), given.desc};
            const experts::args all = packs ? given.packed() : given.args;
            layer.execute(default_stream(), all);
            const host_tensor expected = given.dst.clone();
            const auto check_part = [&](stream& on, int64_t first, int64_t count) {
                experts::args part = all;
                for (const_view* rows : {&part.src, &part.indices, &part.routing})
                    *rows = slice(*rows, 0, first, count);
                part.dst = slice(all.dst, 0, first, count);
                std::memset(part.dst.data(), 0xFF, count * 320 * bits_of(type) / 8);
                layer.execute(on, part);
                CHECK_MESSAGE(given.dst.same_bytes(expected), count, " tokens on ", on.threads(), " threads");
            };
            for (stream& on : varied_streams())
                for (const int64_t count : {1, in_turn(std::array{2, 5, 19, 70})})
                    check_part(on, static_cast<int64_t>(next_turn(200)), count);
            check_part(in_turn(varied_streams()), 0, 330);
        }
}

TEST_CASE("experts with the gate's weights apart") {
    for (const data_type weights : {f32, bf16, q4_0, q6_k})
        for (const int64_t tokens : {1, 5, 300}) {
            if (!takes_weights(weights) || !runs_next_case())
                continue;
            CAPTURE(name_of(weights));
            CAPTURE(tokens);
            const int64_t inner = oracle::has_blocks(weights) ? 256 : in_turn(std::array{24, 128, 200});
            problem given{{tokens, 2, 3, 256, inner}, f32, weights};
            given.desc.quantize_src = oracle::has_blocks(weights) ? 32 : 0;
            const const_view gate = slice(given.args.weights.plain, 2, 0, inner);
            const const_view up = slice(given.args.weights.plain, 2, inner, inner);
            experts::desc desc = given.desc;
            desc.gate = desc.weights = up.desc();
            const experts layer{tested_engine(), desc};
            const packed_weights packed_gate = layer.pack_weights(default_stream(), gate);
            const packed_weights packed_up = layer.pack_weights(default_stream(), up);
            for (const auto& [of_gate, of_up] :
                 {std::pair<weights_arg, weights_arg>{packed_gate, packed_up}, {packed_gate, up}, {gate, up}}) {
                experts::args args = given.args;
                args.gate = of_gate;
                args.weights = of_up;
                given.dst.poison();
                layer.execute(in_turn(varied_streams()), args);
                check_matches(oracle::check_experts(given.desc, given.args, 3e5));
            }
        }
}

TEST_CASE("an expert that a token did not choose cannot spoil it") {
    problem given{{2, 2, 2, 8, 8}};
    const std::vector<std::int32_t> indices{0, -1, -1, -1};
    const std::vector<float> routing{0.5, nan, nan, infinity};
    given.args.indices = view(indices, {2, 2});
    given.args.routing = view(routing, {2, 2});
    std::fill_n(floats(given.gate_up.codes) + 128, 128, nan);
    std::fill_n(floats(given.src) + 8, 8, nan);
    given.check(true);
    CHECK(std::isfinite(floats(given.dst)[0]));
    CHECK(std::ranges::count(std::span{floats(given.dst) + 8, 8}, 0.0F) == 8);
}

TEST_CASE("the oracle of experts notices a result that is nearly right") {
    problem given{{1, 1, 1, 2, 2}};
    set_element(given.indices, 0, 0);
    given.check(false);
    floats(given.dst)[1] *= 1.01F;
    CHECK(oracle::check_experts(given.desc, given.args));
}

TEST_CASE("a wrong expert is named, and nothing is written on a CPU") {
    problem given{{.tokens = 3000}};
    given.desc.indices = {s64, {3000, 3}};
    const host_tensor before = given.dst.clone();
    std::vector<int64_t> indices(9000);
    given.args.indices = view(indices, {3000, 3});
    for (const int64_t wrong : {int64_t{5}, int64_t{-2}, int64_t{1} << 32}) {
        indices[8998] = wrong;
        check_refused([&] { run<experts>(default_stream(), given.desc, given.args); },
                      {"experts: indices[2999, 1] is " + std::to_string(wrong), "expected 0 to 4", "-1 for none"});
    }
    CHECK(given.dst.same_bytes(before));
}

TEST_CASE("on a GPU, a token with a wrong expert gets zeros, and the stream reports it" *
          doctest::test_suite("gpu_weights")) {
    problem given{{}};
    given.desc.indices = {s64, {9, 3}};
    std::vector<int64_t> indices(27, -1);
    indices[0] = indices[26] = 4;
    given.args.indices = view(indices, {9, 3});
    given.check(true);
    const host_tensor expected = given.dst.clone();
    indices[12] = 1;
    for (const int64_t wrong : {int64_t{5}, int64_t{-2}, int64_t{1} << 32}) {
        indices[13] = wrong;
        given.dst.poison();
        const auto call = [&] {
            run<experts>(default_stream(), given.desc, given.packed());
            default_stream().wait();
        };
        check_refused(call, {"experts", "out of range in indices"});
        CHECK(given.dst.same_bytes(expected));
    }
}

TEST_CASE("refusals of experts") {
    problem given{{}};
    const auto refuses = [&](tensor_desc experts::desc::* field, const tensor_desc& wrong, std::string_view words,
                             status expected = status::invalid_argument) {
        experts::desc desc = given.desc;
        desc.*field = wrong;
        check_refused([&] { experts{tested_engine(), desc}; }, {words}, expected);
    };
    refuses(&experts::desc::src, {f32, {1, 9, 40}}, "expected [tokens, H]");
    refuses(&experts::desc::weights, {f32, {5, 48, 40}}, "expected [E, H, 2I]");
    refuses(&experts::desc::weights, {f32, {5, 40, 47}}, "expected [E, H, 2I]");
    refuses(&experts::desc::down_weights, {f32, {5, 40, 24}}, "expected [5, 24, 40]");
    refuses(&experts::desc::indices, {s32, {8, 3}}, "expected [tokens, k]");
    refuses(&experts::desc::routing, {f32, {9, 2}}, "that of the indices");
    refuses(&experts::desc::indices, {f32, {9, 3}}, "s32 or s64", status::unsupported);
    refuses(&experts::desc::src, {s8, {9, 40}}, "src is s8", status::unsupported);
    refuses(&experts::desc::down_weights, {f64, {5, 24, 40}}, "down_weights is f64", status::unsupported);
    refuses(&experts::desc::dst, {s32, {9, 40}}, "dst is s32", status::unsupported);

    refuses(&experts::desc::gate, {f32, {5, 40, 24}}, "expected that of the weights");
    refuses(&experts::desc::gate, {f32, {5, 40, 48}}, "expected [5, 48, 40]");
    refuses(&experts::desc::gate, {bf16, {5, 40, 48}}, "expected the type of the weights", status::unsupported);
    experts::desc scaled = problem{{}, f32, s8}.desc;
    scaled.gate = scaled.weights;
    check_refused([&] { experts{tested_engine(), scaled}; }, {"described with a gate"}, status::unsupported);

    experts::args swapped = given.packed();
    std::swap(swapped.weights, swapped.down_weights);
    check_refused([&] { run<experts>(default_stream(), given.desc, swapped); }, {"weights"});
    given.args.src = given.args.dst;
    check_refused([&] { run<experts>(default_stream(), given.desc, given.args); }, {"overlap"});
}

TEST_SUITE_END();
} // namespace primlet::test
