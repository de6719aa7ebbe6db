#include "oracle/rope.hpp"
#include "support/support.hpp"

#include <cmath>

namespace primlet::test {
namespace {

constexpr std::array pairings{rope_pairing::half_split, rope_pairing::interleaved};

void run_rope(rope::desc how, const rope::args& args, stream& on = default_stream()) {
    how.src = args.src.desc();
    how.positions = args.positions.desc();
    how.dst = args.dst.type();
    how.cos = args.cos.desc();
    how.sin = args.sin.desc();
    run<rope>(on, how, args);
}

/// With tables a quarter of the time.
void check_rope(const rope::desc& how, const layout& input, const layout& places, const layout& output,
                double latest = 40) {
    const dims angles{41, (how.rotated != 0 ? how.rotated : input.shape[input.shape.size() - 1]) / 2};
    const host_tensor src = uniform(input, 1);
    const host_tensor positions = uniform(places, 2, latest == 40 ? 0 : -latest, latest);
    const host_tensor cos = uniform(in_turn(every_layout(in_turn(f32_types), angles, true)), 3);
    const host_tensor sin = uniform(in_turn(every_layout(in_turn(f32_types), angles, true)), 4);
    const host_tensor dst = poisoned(output);
    rope::args args{src.view(), positions.view(), dst.view()};
    if (latest == 40 && next_turn(4) == 0)
        args = {args.src, args.positions, args.dst, cos.view(), sin.view()};
    INFO("rotated ", how.rotated, ", src ", summary(args.src), ", positions ", summary(args.positions), ", dst ",
         summary(args.dst));
    run_rope(how, args);
    check_matches(oracle::check_rope(how, args, 3e3));
    check_gaps_untouched(dst);
}

} // namespace

TEST_SUITE_BEGIN("rope");

TEST_CASE("each pairing turns the right elements the right way") {
    const std::int32_t position = 2;
    const std::vector<float> x{1, 0, 0, 1};
    std::vector<float> y(4);
    const auto check_is = [&](const std::array<double, 4>& expected) {
        for (int index = 0; index < 4; ++index)
            CHECK(y[index] == doctest::Approx(expected[index]).epsilon(1e-6));
    };
    run_rope({.base = 100}, {view(x, {4}), view(&position, {}), view(y, {4})});
    check_is({std::cos(2), -std::sin(0.2), std::sin(2), std::cos(0.2)});
    run_rope({.pairing = rope_pairing::interleaved, .base = 100}, {view(x, {4}), view(&position, {}), view(y, {4})});
    check_is({std::cos(2), std::sin(2), -std::sin(0.2), std::cos(0.2)});

    const std::int32_t start = 0;
    run_rope({}, {view(x, {4}), view(&start, {}), view(y, {4})});
    CHECK(y == x);
}

TEST_CASE("every size, whole or in part") {
    for (int size = 0; size < 10000; size += size < 140 ? 2 : size)
        for (const rope_pairing pairing : pairings)
            if (runs_next_case()) {
                check_rope({.pairing = pairing}, {in_turn(f32_types), {2, 3, size}}, {s32, {3}},
                           {in_turn(f32_types), {2, 3, size}});
                check_rope({.pairing = pairing, .rotated = size + 2}, {f32, {3, size + 5}}, {s64, {3}},
                           {in_turn(f32_types), {3, size + 5}});
            }
}

TEST_CASE("every layout, with positions along any axes") {
    const dims shape{2, 35, 34, 20};
    for (const dims& positions : {dims{}, dims{34}, dims{35, 1}, dims{2, 1, 34}, dims{2, 35, 34}, dims{2, 1, 1}})
        for (const layout& input : every_layout(in_turn(f32_types), shape, true))
            if (runs_next_case())
                check_rope({.pairing = in_turn(pairings)}, input,
                           positions.empty() ? layout{s32, {}} : in_turn(every_layout(s64, positions, true)),
                           in_turn(every_layout(in_turn(f32_types), shape, false)));
}

TEST_CASE("many heads of the usual sizes, in either order, whole or in part") {
    for (const rope_pairing pairing : pairings)
        for (const dims& positions : {dims{70, 1}, dims{23}, dims{70, 23}})
            for (const std::int64_t rotated : {0, 24})
                if (runs_next_case()) {
                    const dims shape{70, 23, 64};
                    check_rope({.pairing = pairing, .rotated = rotated}, {in_turn(f32_types), shape, {25 * 64, 64, 1}},
                               {s32, positions}, {in_turn(f32_types), shape});
                }
}

TEST_CASE("late and negative positions stay exact") {
    for (const double latest : {1e3, 1e6, 2e9})
        for (const double base : {1.0, 1e4, 5e5})
            check_rope({.base = base}, {f32, {20, 256}}, {s64, {20}}, {f32, {20, 256}}, latest);
}

TEST_CASE("threads, other rows and working in place change no bit") {
    const layout all{bf16, {9, 130, 72}};
    const host_tensor src = uniform(all, 1);
    const host_tensor positions = uniform({s32, {130}}, 2, 0, 9000);
    const host_tensor expected = poisoned(all);
    run_rope({.rotated = 64}, {src.view(), positions.view(), expected.view()});
    for (stream& on : varied_streams()) {
        const host_tensor own = src.clone();
        for (const auto& [first, count] : {std::pair{0, 1}, {1, 129}}) {
            const mutable_view part = slice(own.view(), 1, first, count);
            run_rope({.rotated = 64}, {part, slice(positions.view(), 0, first, count), part}, on);
        }
        CHECK(own.same_bytes(expected));
    }
}

TEST_CASE("offsets beyond 32 bits") {
    const std::array tensors{far_apart({2, 2, 6}, 0), far_apart({2, 2, 6}, 1)};
    const std::vector<std::int32_t> positions{3, 4};
    const rope::args args{tensors[0].view(), view(positions, {2}), tensors[1].view()};
    run_rope({}, args);
    check_matches(oracle::check_rope({}, args, 1e3));
}

TEST_CASE("refusals") {
    const engine& cpu = tested_engine();
    const tensor_desc src{f32, {5, 8}};
    const tensor_desc positions{s32, {5}};
    check_refused([&] { rope{cpu, {.src = {f32, {5, 7}}, .positions = positions}}; }, {"[5, 7]", "even"});
    check_refused([&] { rope{cpu, {.src = src, .positions = positions, .rotated = 10}}; },
                  {"10 elements", "within a row"});
    check_refused([&] { rope{cpu, {.src = src, .positions = {s32, {4}}}}; }, {"positions have shape [4]", "[5]"});
    check_refused([&] { rope{cpu, {.src = src, .positions = positions, .base = 0}}; }, {"'base' is 0"});
    check_refused([&] { rope{cpu, {.src = src, .positions = positions, .cos = {f32, {9, 4}}}}; }, {"sin is missing"});
    check_refused([&] { rope{cpu, {.src = src, .positions = positions, .cos = {f32, {9, 8}}, .sin = {f32, {9, 8}}}}; },
                  {"cos has shape [9, 8]", "[dynamic, 4]"});
}

TEST_CASE("a position beyond the tables is refused on the CPU, and gives zeros and a report on a GPU") {
    const bool is_cpu = tested_engine().name() == "cpu";
    for (const int size : {4, 16})
        for (const std::int32_t outside : {3, -1}) {
            const dims shape{2, size + 4};
            const std::vector<float> ones(3 * size / 2, 1);
            const std::vector<float> zeros(ones.size(), 0);
            const std::vector<std::int32_t> places{2, outside};
            std::vector<float> x(2 * (size + 4), 1);
            const auto rotate = [&] {
                run_rope({.pairing = in_turn(pairings), .rotated = size},
                         {view(x, shape), view(places, {2}), view(x, shape), view(ones, {3, size / 2}),
                          view(zeros, {3, size / 2})});
                default_stream().wait();
            };
            if (is_cpu)
                check_refused(rotate, {"positions[1] is " + std::to_string(outside), "0 to 2"});
            else
                check_refused(rotate, {"rope", "out of range in positions"});
            std::vector<float> expected(x.size(), 1);
            std::fill(expected.begin() + shape[1], expected.end(), is_cpu ? 1 : 0);
            CHECK(x == expected);
        }
}

TEST_SUITE_END();
} // namespace primlet::test
