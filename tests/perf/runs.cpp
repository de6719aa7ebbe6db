#include "oracle/attention.hpp"
#include "oracle/conversion.hpp"
#include "oracle/convolution.hpp"
#include "oracle/eltwise.hpp"
#include "oracle/gather.hpp"
#include "oracle/group_norm.hpp"
#include "oracle/masked_select.hpp"
#include "oracle/matmul.hpp"
#include "oracle/norm.hpp"
#include "oracle/pooling.hpp"
#include "oracle/reduction.hpp"
#include "oracle/resampling.hpp"
#include "oracle/rope.hpp"
#include "oracle/scatter.hpp"
#include "oracle/softmax.hpp"
#include "perf/tool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cmath>

namespace primlet::test {
namespace {

void check_peer(const std::string& peer, const std::string& problems) {
    const std::string arguments = "--mode=CP --max-ms-per-prb=20 --peer=" + peer + " " + problems;
    for (const nlohmann::json& line : json_lines(arguments)) {
        INFO(line.dump());
        CHECK(line["status"] == "passed");
        CHECK(line.value("peer", "") == peer);
        CHECK(!line.contains("reason"));
        CHECK(line.value("peer_time_us", 0.0) > 0);
        CHECK(line.value("speedup", 0.0) > 0);
    }
}

} // namespace

TEST_SUITE_BEGIN("perf");

TEST_CASE("--help, --version and --machine") {
    CHECK(tool_run{"--help"}.says("Examples:"));
    CHECK(tool_run{"--version"}.output == "primlet-perf " + std::string(version()) + "\n");
    CHECK(tool_run{"--machine"}.says(tested_engine().model()));
    CHECK(json_lines("--machine --isa=baseline").at(0)["isa"] == "baseline");
}

TEST_CASE("a timed problem reports its figures") {
    const std::vector<nlohmann::json> lines =
        json_lines("--max-ms-per-prb=10 --mode=P --matmul 40x50:50x60 --cold-cache=wei --fresh-input 400x500:500x600 "
                   "--mode=CP --cold-cache=all --masked-select 300x1000");
    CHECK(column(lines, "status") == std::vector<std::string>{"timed", "timed", "passed"});
    for (const nlohmann::json& line : lines) {
        CHECK(line["rounds"] >= 15);
        CHECK(line.at("error_fraction") < 1);
        for (const char* figure : {"time_us", "create_us", "limit_fraction"})
            CHECK(line.at(figure) > 0);
    }
    const tool_run table{"--max-ms-per-prb=10 --mode=CP --matmul 40x50:50x60"};
    CHECK(table.says("PASSED"));
    CHECK(table.says("1 problem: 1 passed."));
    CHECK(!table.says("\r")); // Progress is for terminals.
}

TEST_CASE("a math mode is timed beside the strict one, each with its error") {
    const std::string command = "--max-ms-per-prb=5 --mode=CP --peer=strict --matmul --attr-fpmath=bf16 64x96:96x80";
    const nlohmann::json line = json_lines(command).at(0);
    CHECK(line.at("peer") == "strict");
    CHECK(line.at("peer_impl").get<std::string>().starts_with("gemm_f32"));
    CHECK(line.at("peer_relative_error") > 1e-8);
    CHECK(line.at("peer_relative_error") < 1e-6);
    CHECK(line.at("relative_error") < 4e-3);
    CHECK((line.at("relative_error") > 1e-3) == line.at("impl").get<std::string>().starts_with("gemm_bf16"));
    CHECK(tool_run{command}.says("error / peer's"));
}

TEST_CASE("packing is timed by the bytes that it reads") {
    const std::string command = "--max-ms-per-prb=5 --mode=CP --matmul --timed=packing --dt=f32:s8:f32 "
                                "--attr-scales=wei:per_ocic:f16:32x1 --pack-scales=true,false 1x256:256x64";
    std::vector<long> kilobytes;
    for (const nlohmann::json& line : json_lines(command)) {
        CHECK(line.at("status") == "passed");
        kilobytes.push_back(std::lround(line.at("gbytes_per_s").get<double>() * line.at("time_us").get<double>()));
    }
    CHECK(kilobytes == std::vector<long>{17, 16});
}

TEST_CASE("a failed problem gives its reason and exit status 1, and the others still run") {
    const tool_run run{"--matmul --strides=::1x1 2x2:2x2 --reset 2x2:2x2"};
    CHECK(run.exit_status == 1);
    CHECK(run.says("dst overlaps itself"));
    CHECK(run.says("1 passed, 1 failed"));
}

TEST_CASE("the oracle notices a wrong result") {
    const std::vector<float> halves{0.5F, 0.5F};
    const std::vector<float> nearly{0.5F, 0.50001F};
    CHECK(!oracle::check_softmax(softmax_algorithm::plain, 0, view(halves, {2}), {}, view(halves, {2})));
    CHECK(oracle::check_softmax(softmax_algorithm::plain, 0, view(halves, {2}), {}, view(nearly, {2})));
    CHECK(oracle::check_reduction(reduce::mean, view(halves, {2}), view(&nearly[1], {1})));
    CHECK(oracle::check_reorder({view(halves, {2})}, {view(nearly.data(), s32, {2})}));
    CHECK(oracle::check_fp8_copy(view(halves, {1, 2}), 1, view(nearly.data(), f8_e4m3, {1, 2})));

    const std::vector<float> ones(40000, 1);
    std::vector<float> dst(40000, 200);
    const auto found = [&](double budget) {
        return oracle::check_matmul({{view(ones, {200, 200})}, {view(ones, {200, 200})}}, {view(dst, {200, 200})},
                                    budget);
    };
    CHECK(!found(1e9));
    dst[12345] = 200.001F;
    CHECK(found(1e9));
    dst[12345] = std::bit_cast<float>(0xFFFFFFFF); // Poison.
    CHECK(found(1));

    const std::vector<std::int8_t> codes(4000, 127);
    const std::int32_t off_by_one = 4000 * 127 * 127 + 1;
    CHECK(oracle::check_matmul({{view(codes, {1, 4000})}, {view(codes, {4000, 1})}}, {view(&off_by_one, {1, 1})}));
    CHECK(oracle::check_quantize(view(ones, {2, 1}), {view(codes.data(), {2, 1}), {view(halves.data(), {1})}}));

    const const_view pair = view(halves, {2});
    std::vector<float> wrong = nearly;
    const std::int32_t first = 0;
    CHECK(oracle::check_eltwise(relu().raw, pair, {}, view(wrong, {2}), 9));
    CHECK(oracle::check_gather({view(halves, {1, 2}), view(&first, {}), view(wrong, {2})}, 9));
    CHECK(oracle::check_scatter({pair, view(&first, {}), view(wrong, {1, 2})}, 9));
    CHECK(oracle::check_rope({}, {pair, view(&first, {}), view(wrong, {2})}, 9));
    CHECK(oracle::check_norm(true, 1, {.src = pair, .shift = pair, .dst = view(wrong, {2})}, 99));
    const const_view head = view(halves, {1, 1, 1, 2});
    CHECK(oracle::check_attention({}, {head, head, head, view(wrong, {1, 1, 1, 2})}, 999));
    std::vector<float> right(halves.begin(), halves.end());
    CHECK(oracle::check_attention({},
                                  {.query = head,
                                   .key = head,
                                   .value = head,
                                   .dst = view(right, {1, 1, 1, 2}),
                                   .log_sum_exp = view(wrong, {1, 1, 1})},
                                  999)
              .value_or("")
              .starts_with("log_sum_exp"));

    const bool all = true;
    const host_tensor selected{{f32, {2}}};
    selected.poison();
    CHECK(oracle::check_masked_select(view(ones, {2}), view(&all, {}), selected, 2));
}

TEST_CASE("the oracles of images take a right result, and notice one that is nearly right") {
    const std::vector<float> ramp{1, 2, 3, 4};
    const const_view src = view(ramp, {1, 1, 4});
    const auto check_only = [](std::vector<float> right, const auto& found) {
        const mutable_view dst = view(right, {1, 1, right.size()});
        check_matches(found(dst));
        right.back() *= 1.0001F;
        CHECK(found(dst));
    };
    const const_view taps = view(ramp, {1, 1, 2});
    check_only({2, 8, 4}, [&](const mutable_view& dst) {
        return oracle::check_convolution({.stride = 2, .padding = 1}, {{src}, {taps}}, {dst});
    });
    check_only({2, 2, 4, 3, 6, 4}, [&](const mutable_view& dst) {
        return oracle::check_convolution({.is_transposed = true, .stride = 2, .padding = 1}, {{src}, {taps}}, {dst});
    });
    check_only({1, 3, 2}, [&](const mutable_view& dst) {
        return oracle::check_pooling(
            {.kind = pooling_kind::average_with_padding, .window = 3, .stride = 2, .padding = 1, .ceil_mode = true},
            {src, dst});
    });
    check_only({2, 3, 4},
               [&](const mutable_view& dst) { return oracle::check_pooling({.output_size = 3}, {src, dst}); });
    check_only({1.5, 3.5}, [&](const mutable_view& dst) {
        return oracle::check_resampling({.kind = interpolation::linear, .output_size = 2}, {src, dst});
    });
    check_only({-1, -1.0F / 3, 1.0F / 3, 1}, [&](const mutable_view& dst) {
        return oracle::check_group_norm({.epsilon = 1}, {.src = src, .dst = dst});
    });
}

TEST_SUITE_END();

// CTest runs each of these alone, and reports it as skipped if its input is missing.

TEST_CASE("progress shows on a terminal, and only there" * doctest::test_suite("terminal")) {
    const std::string problem = "--softmax --mode=P --max-ms-per-prb=10 4x4";
    CHECK_FALSE(tool_run{problem}.says("round 1/"));

    const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
    REQUIRE((terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0));
    CHECK_FALSE(tool_run{problem + " 2>" + ptsname(terminal)}.says("round 1/"));
    std::string shown(4096, '\0');
    CHECK(read(terminal, shown.data(), shown.size()) > 0);
    CHECK(shown.find("round 1/") != std::string::npos);
    close(terminal);
}

TEST_CASE("oneDNN runs as a peer" * doctest::test_suite("onednn")) {
    check_peer(
        "onednn",
        "--matmul --bia-dt=f32 --attr-post-ops=,gelu_erf+add:f32:per_oc+sum 30x40:40x50 --wtag=acb 2x30x40:2x40x50");
    check_peer(
        "onednn",
        "--matmul --dt=s8:s8:f32 --attr-scales=src:common:0.25+wei:per_oc --attr-zero-points=src:common:3 30x1:1x50");
    check_peer("onednn", "--softmax --dir=FWD_I,BWD_D 30x40 --reduction 30x40:1x40 --reorder --dtag=ba 30x40");
    check_peer("onednn",
               "--eltwise --alg=abs 30x40 --binary --alg=sub 30x40:1x40 --gated-activation --alg=relu 30x40:30x40 "
               "--lnorm --flags=CH,CM 30x40");
}

TEST_CASE("oneDNN runs on images, in its own layouts and in given ones" * doctest::test_suite("onednn")) {
    check_peer("onednn",
               "--conv --stag=any,abx --attr-post-ops=,add:f32:per_tensor+prelu:per_oc+sum g2ic8oc12ih9kh3sh2ph1 "
               "--reset --attr-post-ops=sum g32ic32oc32ih7kh3ph1 "
               "--reset --dt=u8:s8:f32 --attr-scales=src:common:0.25+wei:per_oc g4ic4oc4iw9kw1 "
               "--deconv g2ic8oc12ih5oh12kh3sh2ph0 ic3oc5iw6kw2dw1");
    check_peer("onednn",
               "--pool --tag=any,abx --alg=max,avg_np,avg_p ic19ih9oh5kh3sh2ph1 ic8ih6oh2 "
               "--resampling --alg=nearest,linear ic19ih4oh8 --gnorm --flags=CH --inplace=true,false g2ic32ih5");
}

TEST_CASE("the rounds end early only for a very slow peer" * doctest::test_suite("onednn")) {
    const std::vector<nlohmann::json> lines =
        json_lines("--max-ms-per-prb=50 --mode=P --threads=1 --peer=onednn --matmul 30x40:40x50 --dt=f32:s4:f32 "
                   "--attr-scales=wei:per_ocic:f16:32x1 8x1024:1024x1024");
    REQUIRE(lines.size() == 2);
    for (const nlohmann::json& line : lines) {
        const bool is_very_slow = line.at("speedup") > 1000 && line.at("peer_time_us") > 1e5;
        CHECK((line["rounds"] >= 15 || (line["rounds"] == 3 && is_very_slow)));
    }
}

TEST_CASE("PyTorch runs as a peer" * doctest::test_suite("pytorch")) {
    check_peer("pytorch", "--masked-select --dt=f32,u8 100x100:100x1 --matmul --bia-dt=f32 --attr-post-ops=gelu_erf "
                          "--fresh-input 30x40:40x50");
    check_peer("pytorch", "--softmax --dir=FWD_I,BWD_D --alg=,LOGSOFTMAX 30x40 --reduction --alg=sum,argmax 30x40:1x40 "
                          "--cast-transpose 30x40 --reorder --dtag=ba 30x40");
    check_peer(
        "pytorch",
        "--eltwise --alg=log 30x40 --binary --alg=max 30x40:30x1 --gated-activation 30x40:30x40 --gather 9x4:2x3 "
        "--lnorm --flags=CH,CM --residual=sum 30x40 --attention --causal=top_left 1x4x9x8:1x2x9x8");
    check_peer("pytorch", "--attention --causal=none,bottom_right --window=3 --alibi-dt=undef,f32 1x4x5x8:1x2x9x8 "
                          "--reset --causal=top_left --lookahead=1 --query-lengths=2x5 --key-lengths=9x4 --packed=all "
                          "2x4x5x8:2x2x9x8 --packed=none,queries --page-size=4 --mask-dt=boolean 2x4x5x8:2x2x9x8");
    check_peer("pytorch", "--rope --alg=half_split,interleaved --table-rows=0,9 1x2x5x8:5 --top-k --k=3 5x40 "
                          "--quantize --attr-scales=,dst:per_ocic:f32:32x1 64x5");
    check_peer("pytorch", "--scatter --dt=f32:bf16 5x8:9x8 --dt=f32:s8,bf16:f8_e4m3 --dtag=acbd --scales-dt=f32 "
                          "--finds-scales=false,true 5x2x8:3x4x2x8");
    check_peer("pytorch",
               "--conv --attr-post-ops=mish g2ic8oc12ih9kh3sh2ph1 ic3oc4iw9ow9kw2 --deconv ic3oc5ih4oh9kh3sh2ph0 "
               "--pool --alg=max,avg_np,avg_p ic5ih8kh3sh2ph1 ic5ih7oh3 --gnorm --flags=CH g2ic8ih5 "
               "--resampling --alg=nearest,linear ic5ih4oh8");
}

TEST_CASE("every driver checks its results on a GPU" * doctest::test_suite("emulator")) {
    const std::vector<nlohmann::json> lines =
        json_lines("--engine=rocm --softmax --dir=FWD_I,BWD_D --inplace=true 30x40 --reduction 30x40:1x40 "
                   "--cast-transpose --adapt-tiles=true,false 32x48 --reorder --dtag=ba 30x40 --masked-select 30x40 "
                   "--matmul 4x4:4x4 --attention 1x2x3x8 --eltwise 30x40 --lnorm 30x40 --pool ic8ih4kh2");
    std::vector<std::string> expected(11, "passed");
    expected.emplace_back("skipped");
    CHECK(column(lines, "status") == expected);
    CHECK(lines.front()["impl"] == "persistent:rocm");
}

TEST_CASE("a GPU's calls are traced with their plans and results" * doctest::test_suite("emulator")) {
    const scoped_variable verbose{"PRIMLET_VERBOSE", "1"};
    const tool_run traced{"--engine=rocm:1 --masked-select --density=1 30x400"};
    CHECK(traced.says("masked_select engine=rocm:1"));
    CHECK(traced.says("count:s64=12000"));
    CHECK(traced.says("impl=compress:rocm passes=2"));
}

TEST_CASE("the suites pass" * doctest::test_suite("slow")) {
    const std::vector<std::string> statuses = column(
        json_lines("--batch=suites/matmul-f32 --batch=suites/masked-select --batch=suites/softmax "
                   "--batch=suites/reduction --batch=suites/cast-transpose --batch=suites/reorder "
                   "--batch=suites/reduction-varied --batch=suites/softmax-varied --batch=suites/matmul-low-precision "
                   "--batch=suites/matmul-weight-only --batch=suites/matmul-decode --batch=suites/eltwise "
                   "--batch=suites/binary --batch=suites/top-k --batch=suites/experts "
                   "--batch=suites/norm --batch=suites/attention --batch=suites/attention-varied"),
        "status");
    CHECK(statuses == std::vector<std::string>(
                          26 + 18 + 20 + 12 + 13 + 16 + 26 + 22 + 18 + 9 + 33 + 24 + 14 + 8 + 16 + 8 + 6, "passed"));
    CHECK(column(json_lines("--batch=suites/scatter"), "status") == std::vector<std::string>(15, "passed"));
    CHECK(column(json_lines("--batch=suites/matmul-compressed --batch=suites/matmul-packing --batch=suites/dequantize"),
                 "status") == std::vector<std::string>(176 + 14 + 36, "passed"));
    CHECK(column(json_lines("--batch=suites/attention-decoding --batch=suites/attention-windows "
                            "--batch=suites/attention-prompts"),
                 "status") == std::vector<std::string>(39 + 12 + 9, "passed"));
    CHECK(column(json_lines("--batch=suites/conv-f32 --batch=suites/conv-low-precision --batch=suites/conv-winograd "
                            "--batch=suites/conv-varied --batch=suites/pooling --batch=suites/resampling "
                            "--batch=suites/group-norm"),
                 "status") == std::vector<std::string>(114 + 228 + 56 + 16 + 18 + 14 + 14, "passed"));
}

} // namespace primlet::test
