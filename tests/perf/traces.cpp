// Replaying what PRIMLET_VERBOSE=1 printed.
#include "perf/tool.hpp"

#include <primlet/names.hpp>

namespace primlet::test {
namespace {

const std::string small = "--softmax --threads=1 --strides=3x1:3x1 2x3";
const std::string large = "--softmax --threads=1 --strides=3000x1:3000x1 200x3000";

/// What the library prints for a softmax of a dense matrix.
std::string call(const std::string& shape, const std::string& microseconds = "1", const std::string& type = "f32",
                 const std::string& axis = "1") {
    const std::string layout = shape + ':' + shape.substr(shape.find('x') + 1) + "x1";
    return "primlet: softmax engine=cpu threads=1 src:" + type + ':' + layout + " dst:f32:" + layout +
           " algorithm=plain axis=" + axis + " # impl=any time_us=" + microseconds + "\n";
}

struct trace_file {
    explicit trace_file(const std::string& content) { folder.write("trace", content); }

    temporary_folder folder;
    std::string option = " --batch=" + folder.path("trace");
};

/// Each problem, after its count of calls.
strings counted_calls(const std::string& content, const std::string& options = "") {
    strings found;
    for (const nlohmann::json& line : json_lines(options + trace_file{content}.option))
        found.push_back(std::to_string(line.value("calls", 0)) + ' ' + line["problem"].get<std::string>());
    return found;
}

} // namespace

TEST_SUITE_BEGIN("perf");

TEST_CASE("a trace shows the plan, and replays as the same call") {
    const scoped_variable verbose{"PRIMLET_VERBOSE", "1"};
    const temporary_folder folder;
    const auto calls = [&](const std::string& arguments) {
        const tool_run run{arguments + " >/dev/null"};
        CHECK(run.exit_status == 0);
        folder.write("trace", run.output);
        return run.output.substr(0, run.output.find(" time_us="));
    };
    CHECK(calls("--matmul --threads=2 --grid=1x2 --rotate=false 64x64:64x256").find("tasks=2 grid=1x2 rotate=false") !=
          std::string::npos);
    std::string all;
    for (const char* original :
         {"--matmul --bia-dt=f32 --attr-post-ops=relu:0.1+add:f32:per_oc+clip:-1e10:1e10+sum:2 --grid=2x1 9x8:8x70",
          "--matmul --wtag=acb --strides=-60x0x2::  2x3x5:1x5x7",
          "--matmul --attr-fpmath=relaxed --wtag=packed 2x3x5:2x5x7",
          "--matmul --dt=u8:s8:s8 --attr-scales=src:1+wei:2+dst:common:9 --attr-zero-points=src:common:1 3x8:8x5",
          "--matmul --dt=f32:u4:f32 --attr-zero-points=wei:3:u4:32x1 --quantize-src=32 3x64:64x6",
          "--quantize --ddt=u4 --attr-scales=dst:3:f16:32x1 --attr-zero-points=dst:3:u8:32x1 64x6",
          "--matmul --dt=s8:s8:f32 --attr-scales=src:0:2+wei:0:3:f16 2x3x8:2x8x5",
          "--matmul --dt=f32:u4:f32 --attr-offsets=wei:3:f16:32x1 --pack-scales=false 3x64:64x6",
          "--matmul --dt=f32:q4_k:f32 --quantize-src=32 3x256:256x6",
          "--matmul --dt=bf16:q5_0:f32 2x3x64:2x64x6",
          "--reorder --sdt=q8_0 --ddt=f16 --stag=ba --dtag=ab 64x3",
          "--gather --dt=q6_k:bf16 9x256:5",
          "--matmul 4x0:0x4",
          "--matmul --grouped=0:3:2+0+3 --bia-dt=f32 --bia_mask=3 --attr-post-ops=mul:f32:1 --wtag=acb 5x8:3x8x6",
          "--matmul --grouped=0:2:balanced --dt=s8:s8:f32 --attr-scales=src:1+wei:5 5x8:2x8x6",
          "--experts --dt=bf16 --index-dt=s64 --routing-dt=f16 --wtag=acb --alg=gelu_tanh 5x2:3x16x8",
          ("--experts --dt=f32:s4:f32 --down-dt=s8 --attr-scales=wei:7:f16:32x1+wei_down:5 --quantize-src=32 "
           "5x2:3x64x32"),
          "--masked-select --dt=bf16 --density=1 --capacity=5 --strides=1x4::2 4x6:4x1",
          "--softmax --dir=BWD_D --alg=LOGSOFTMAX --stag=acb --sdt=bf16 2x5x7",
          "--softmax --inplace=true 3x9",
          "--reduction --alg=norm_lp_sum --p=2 --stag=ba --ddt=f64 5x7:1x7",
          "--reduction --alg=argmin 5x1x7:5x1x1",
          "--reduction --alg=mul 5x3x7:1x3x1",
          "--cast-transpose --copies=transposed --saturate=false 5x7",
          "--reorder --ddt=s8 --dtag=ba --attr-scales=src:common:2+dst:per_tensor:f16:4x1 10x7",
          "--reorder --sdt=u8 --attr-zero-points=src:3:s8:4x1 10x7",
          "--eltwise --dt=bf16:f32 --tag=ba:ab --alg=clip --alpha=-1 --beta=2 5x7",
          "--eltwise --inplace=true --alg=log 9",
          "--binary --sdt=f16:f32 --alg=div 5x1x7:5x3",
          "--gated-activation --alg=gelu_tanh --strides=14x1:14x1: 5x7:5x7",
          "--lnorm --flags=CHM --ss_dt=bf16 --residual=sum --eps=1e-12 --inplace=true 2x5x7",
          "--lnorm --flags=H --residual=add 5x7",
          "--gather --dt=bf16:f32 --tag=ba 9x4:2x3",
          "--scatter --dt=f32:s8 --finds-scales=true --scales-dt=f16 --index-axes=2 2x3x2x8:4x4x2x8",
          "--scatter --dt=bf16:f8_e4m3 --scales-dt=f32 --scales-mask=4 --dtag=acbd 5x2x8:3x4x2x8",
          "--top-k --dt=bf16 --index-dt=s32 --k=3 --axis=0 --largest=false --tag=ba 9x4",
          "--quantize --alg=least_error --ddt=s4 64x6",
          "--rope --alg=interleaved --base=1e5 --rotated=4 --table-rows=9 --index-dt=s64 2x3x6:3",
          "--attention --tag=acbd --causal=bottom_right --mask-dt=boolean --mask-axes=9 --scale=0.5 2x4x3x8:2x2x5x8",
          "--attention --attr-fpmath=tf32 --query-lengths=1x3 --key-lengths=5x2 2x4x3x8:2x2x5x8:2x2x5x6",
          ("--attention --packed=queries --page-size=2 --tag=any:acbd:acbd:any --query-lengths=3x1 "
           "--key-lengths=2-5 --mask-dt=f16 --causal=top_left --lookahead=1 2x4x3x8:2x2x5x8"),
          ("--attention --dt=bf16:s8:f8_e4m3:f32 --packed=all --key-lengths=5x0 --key-scales=3:f16 "
           "--value-scales=0 --window=2 --invariant=true 2x4x3x8:2x2x5x8"),
          "--attention --packed=keys --query-lengths=1x3 --key-lengths=5x2 2x4x3x8:2x2x5x8",
          ("--attention --soft-cap=1.5 --alibi-dt=f32 --sinks-dt=bf16 --log-sum-exp=true --page-size=4 "
           "2x4x3x8:2x2x5x8"),
          ("--conv --attr-fpmath=relaxed --attr-post-ops=prelu:per_oc+add:f32:per_tensor+hardswish:0.25:0.5 "
           "ic4ih9oc6kh3sh2ph1"),
          ("--conv --dt=u8:s8:s8 --stag=abx --wtag=hwigo --attr-scales=src:common:2+wei:per_oc+dst:2 "
           "--attr-zero-points=src:0:3 g2ic4oc6ih9oh8kh3ph0dh1_iw5kw1"),
          "--deconv --dir=FWD_I --dt=bf16 g2ic4iw5oc6ow12kw3sw2pw0",
          "--pool --alg=avg_p --tag=abx ic3id6od3kd3sd2",
          "--pool --dt=u8 ic3ih7oh2",
          "--resampling --alg=linear --coordinates=align_corners ic3ih4oh9",
          "--gnorm --flags=CH --inplace=true --attr-post-ops=swish:1 g2ic4ih3iw4eps1e-5",
          "--gnorm --dt=bf16:f32 g3ic6"}) {
        const std::string first = calls(original);
        CHECK(first.find(" # impl=") != std::string::npos);
        all += first;
        CHECK(calls("--batch=" + folder.path("trace")) == first);
    }
    for (const names::entry& op : names::operations)
        CHECK_MESSAGE(all.find("primlet: " + std::string{op.name} + ' ') != std::string::npos, op.name, " is not here");
}

TEST_CASE("a trace gives a call's tensors, what they overwrite or count, and every setting") {
    const auto described = [](const std::string& arguments) {
        const std::string trace = trace_of("--threads=1 " + arguments);
        return trace.substr(0, trace.find(" # "));
    };
    CHECK(described("--softmax --alg=LOGSOFTMAX --inplace=true 3x9") ==
          "primlet: softmax engine=cpu threads=1 src:f32:3x9:9x1 dst:f32:3x9:9x1=src algorithm=log axis=1");
    CHECK(described("--masked-select --density=1 4x6") ==
          "primlet: masked_select engine=cpu threads=1 src:f32:4x6:6x1 mask:boolean:4x6:6x1 dst:f32:24:1 count:s64=24");
    CHECK(described(
              "--matmul --dt=f32:s8:f32 --attr-scales=wei:3:f16:32x1 --attr-post-ops=relu:0.1+add:f32:2 3x64:64x6") ==
          "primlet: matmul engine=cpu threads=1 src:f32:3x64:64x1 weights:s8:64x6:packed post_op1:f32:1x6:0x1 "
          "weights_scales:f16:2x6:packed dst:f32:3x6:6x1 math=strict weights_groups=32x1 quantize_src=0 rotate=1 "
          "grid_rows=0 grid_columns=0 post_op0=relu:0.1 post_op1=add");
}

TEST_CASE("calls that primlet-perf never makes itself are replayed too") {
    const auto replayed = [](const std::string& words) {
        const nlohmann::json line =
            json_lines(trace_file{"primlet: " + words + " engine=cpu threads=1 # impl=any\n"}.option).at(0);
        CHECK(line["status"] == "passed");
        return line["problem"].get<std::string>();
    };
    CHECK(replayed("reduction src:f32:2x3x4:12x4x1 dst:f32:3:2 algorithm=max keep_dims=0 axis=-1x0") ==
          "--reduction --threads=1 --strides=12x4x1:0x2x0 --alg=max 2x3x4:1x3x1");
    CHECK(replayed("reduction src:f32:2x3:3x1 dst:f32 algorithm=sum keep_dims=0").ends_with(" 2x3:1x1"));
    CHECK(replayed("binary src:f32 operand:f32:2x3:3x1 dst:f32:2x3:3x1 algorithm=sub").ends_with(" 1x1:2x3"));
    CHECK(replayed("masked_select src:f32:3:1 mask:u8:2x3:3x1 count:s64").ends_with(" 1x3:2x3"));
    CHECK(replayed("matmul src:f32:2x3x32:96x32x1 weights:s8:32x4:4x1 weights_scales:f32:4:1 dst:f32:2x3x4:12x4x1 "
                   "math=strict quantize_src=0 rotate=1 grid_rows=0 grid_columns=0")
              .ends_with("wei:4:f32:1x1x1 2x3x32:1x32x4"));
    CHECK(
        replayed("convolution src:f32:1x2x5x6:60x30x6x1 weights:f32:3x2x3x3:packed dst:f32:1x3x5x6:90x30x6x1 groups=1 "
                 "padding=1 math=strict")
            .ends_with(" mb1ic2ih5iw6oc3oh5ow6kh3kw3sh1sw1ph1pw1"));
    CHECK(replayed("pooling src:f32:1x2x5:10x5x1 dst:f32:1x2x3:6x3x1 algorithm=max window=2 ceil_mode=1")
              .ends_with(" mb1ic2iw5ow3kw2sw2pw0"));
    CHECK(replayed("resampling src:f32:1x2x5:10x5x1 dst:f32:1x2x7:14x7x1 algorithm=nearest coordinates=asymmetric "
                   "scale_factor=1.5")
              .ends_with(" mb1ic2iw5ow7"));
}

TEST_CASE("a malformed call is refused with its place") {
    for (const auto& [words, cause] : {std::pair{"dst:f32:2:1 algorithm=plain axis=0", "lacks the tensor src"},
                                       {"src:f32:2:1 dst:f32:2:1 axis=0", "lacks the option algorithm"},
                                       {"src:f32:2x3:1", "1 strides, expected 2"},
                                       {"src:f32:2", "NAME:TYPE"},
                                       {"src:f32:1x1x1x1x1x1x1x1x1:1", "at most 8"}})
        check_usage_error(
            trace_file{call("2x3") + "primlet: softmax engine=cpu threads=1 " + words + " # impl=any\n"}.option,
            {"trace:2:", cause});
}

TEST_CASE("the library's equal calls are merged, in the order of their first") {
    const std::string product = trace_of("--matmul --threads=1 --grid=1x1 2x3:3x4");
    const std::string rows = trace_of("--softmax --threads=1 2x3");
    const std::vector<nlohmann::json> lines = json_lines(trace_file{repeated(product + rows + rows, 50)}.option);
    REQUIRE(lines.size() == 2);
    CHECK(lines[0]["calls"] == 50 * std::ranges::count(product, '\n'));
    CHECK(lines[1]["calls"] == 100 * std::ranges::count(rows, '\n'));
    CHECK(lines[1]["problem"] == small);
    CHECK(column(lines, "status") == strings{"passed", "passed"});
}

TEST_CASE("a timed replay gives each call's share of the replayed time") {
    const trace_file trace{repeated(call("2x3", "1000"), 3) + call("200x3000") + call("2x3", "1", "s8")};
    const std::vector<nlohmann::json> lines = json_lines("--mode=P --max-ms-per-prb=10" + trace.option);
    REQUIRE(column(lines, "status") == strings{"timed", "timed", "skipped"});
    const double first = 3 * lines[0]["time_us"].get<double>();
    const double second = lines[1]["time_us"];
    CHECK(lines[0]["total_us"].get<double>() == doctest::Approx(first));
    CHECK(lines[0]["share"].get<double>() == doctest::Approx(first / (first + second)));
    CHECK(lines[1]["share"].get<double>() == doctest::Approx(second / (first + second)));
    CHECK(lines[2]["calls"] == 1);
    CHECK(!lines[2].contains("share"));
    CHECK(tool_run{"--mode=P --max-ms-per-prb=10" + trace.option}.says(", as replayed"));
}

TEST_CASE("a replay that only checks ends with the shares of the traced time, largest first") {
    const trace_file trace{call("2x3", "2e+05") + call("200x3000", "750000") + "50%\r" + call("2x3", "50000")};
    const tool_run run{trace.option};
    CHECK(run.says("2 problems: 2 passed.\nLeft out 1 line of other output.\n"));
    CHECK(run.output.ends_with("trace: 3 calls in 1.00 s, as traced\n"
                               "   share      calls      each     total  call\n"
                               "   75.0%          1    750 ms    750 ms  " +
                               large +
                               "\n"
                               "   25.0%          2    125 ms    250 ms  " +
                               small + "\n"));
}

TEST_CASE("each replay under a list of general options has its own total") {
    const trace_file trace{call("2x3", "1") + call("200x3000", "3")};
    std::vector<double> shares;
    for (const nlohmann::json& line : json_lines("--isa=,baseline" + trace.option))
        shares.push_back(std::round(line["share"].get<double>() * 100));
    CHECK(shares == std::vector<double>{25, 25, 75, 75});
}

TEST_CASE("another program's output in a trace is left out") {
    using namespace std::string_literals;
    for (const std::string& noise :
         {"\r 50%|#####     | 1/2 [00:01<00:01]\r100%|##########| 2/2\n"s, "\r 50%|\xE2\x96\x88 | 1/2 [00:01, 9it/s]"s,
          "\x1B[32mloading\x1B[0m\x1B[K"s, "[rank0]: "s, "#####"s, "----"s, "\0\0\0\xFF"s, "42\n12:30:01\n2x faster\n"s,
          "model.py:3: UserWarning: don't \"use\" --this # at all \\\n  warnings.warn(\n"s,
          "Flags:\n--batch=32\n--mode=train\n--softmax\n224x224\n"s, "--- step 1 ---\n--matmul is slow\n"s,
          "primlet: softmax engine=cpu thr"s, "primlet: shuffle src:f32 # impl=any\n"s}) {
        INFO(noise);
        std::string trace = noise;
        for (const char* shape : {"2x3", "200x3000", "2x3"})
            trace += call(shape) + noise;
        CHECK(counted_calls(trace) == strings{"2 " + small, "1 " + large});
    }
}

TEST_CASE("a trace may end anywhere in a line") {
    const std::string last = call("200x3000");
    for (std::size_t size = 1; size < last.find("impl="); size += 3)
        CHECK(counted_calls(call("2x3") + last.substr(0, size)) == strings{"1 " + small});
}

TEST_CASE("a trace may have a BOM and CRLF, and more calls than a batch file may have tokens or bytes") {
    std::string line = call("2x3");
    line.insert(line.size() - 1, "\r");
    CHECK(counted_calls("\xEF\xBB\xBF" + repeated(line, 500'000)) == strings{"500000 " + small});
}

TEST_CASE("calls that are pasted into a batch file keep the lines around them, and their typos") {
    CHECK(counted_calls(call("2x3") + "# " + call("9x9") + call("2x3", "1", "f32", "0") + call("2x3") +
                        "2x2\n--isa=baseline\n" + call("2x3") + "--eltwise --alg=abs,\\\nexp 5") ==
          strings{"2 " + small, "1 --softmax --threads=1 --strides=3x1:3x1 --axis=0 2x3",
                  "0 --softmax --threads=1 --strides=3x1:3x1 2x2",
                  "1 --softmax --threads=1 --isa=baseline --strides=3x1:3x1 2x3",
                  "0 --eltwise --threads=1 --isa=baseline --alg=abs 5",
                  "0 --eltwise --threads=1 --isa=baseline --alg=exp 5"});
    CHECK(counted_calls("50%\n" + call("2x3") + "--pool ic3iw4kw2\n").back() == "0 --pool --threads=1 ic3iw4kw2");
    for (const char* typo : {"--mdoe=P\n", "--matmull 2x2:2x2\n", "--matmul 2y2:2x2\n", "--sdt=f33 2x2\n"})
        check_usage_error(trace_file{call("2x3") + typo}.option, {"trace:2:"});
    check_usage_error(trace_file{"# " + call("2x3") + "softmax 2x2\n"}.option, {"trace:2: 'softmax'"});
    check_usage_error(trace_file{"50%\n" + call("2x3", "1", "f33")}.option, {"trace:2: '--sdt=f33'"});
}

TEST_CASE("--match picks among a trace's calls") {
    CHECK(counted_calls(call("2x3") + call("200x3000"), "--match=3000") == strings{"1 " + large});
}

TEST_SUITE_END();
} // namespace primlet::test
