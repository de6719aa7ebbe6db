// Replaying what PRIMLET_VERBOSE=1 printed.
#include "perf/tool.hpp"

namespace primlet::test {
namespace {

const std::string small = "--softmax --threads=1 2x3";
const std::string large = "--softmax --threads=1 200x3000";

std::string call(const std::string& shape, const std::string& microseconds = "1") {
    return "--softmax --reset --engine=cpu --threads=1 " + shape + " # primlet: impl=any time_us=" + microseconds +
           "\n";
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
    for (const char* original :
         {"--matmul --bia-dt=f32 --attr-post-ops=relu:0.1+add:f32:per_oc+clip:-1e10:1e10+sum:2 --grid=2x1 9x8:8x70",
          "--matmul --wtag=acb --strides=-60x0x2::  2x3x5:1x5x7",
          "--matmul --wtag=packed 2x3x5:2x5x7",
          "--matmul --dt=u8:s8:s8 --attr-scales=src:1+wei:2+dst:common:9 --attr-zero-points=src:common:1 3x8:8x5",
          "--matmul --dt=f32:u4:f32 --attr-zero-points=wei:3:u4:32x1 --quantize-src=32 3x64:64x6",
          "--quantize --ddt=u4 --attr-scales=dst:3:f16:32x1 --attr-zero-points=dst:3:u8:32x1 64x6",
          "--matmul --dt=s8:s8:f32 --attr-scales=src:0:2+wei:0:3:f16 2x3x8:2x8x5",
          "--matmul 4x0:0x4",
          "--masked-select --dt=bf16 --density=1 --capacity=5 --strides=1x4::2 4x6:4x1",
          "--softmax --dir=BWD_D --alg=LOGSOFTMAX --stag=acb --sdt=bf16 2x5x7",
          "--softmax --inplace=true 3x9",
          "--reduction --alg=norm_lp_sum --p=2 --stag=ba --ddt=f64 5x7:1x7",
          "--reduction --alg=argmin 5x1x7:5x1x1",
          "--cast-transpose --copies=transposed --saturate=false 5x7",
          "--reorder --ddt=s8 --dtag=ba --attr-scales=src:common:2+dst:per_tensor:f16:4x1 10x7",
          "--reorder --sdt=u8 --attr-zero-points=src:3:s8:4x1 10x7",
          "--eltwise --dt=bf16:f32 --tag=ba:ab --alg=clip --alpha=-1 --beta=2 5x7",
          "--eltwise --inplace=true --alg=log 9",
          "--binary --sdt=f16:f32 --alg=div 5x1x7:5x3",
          "--gated-activation --alg=gelu_tanh --strides=14x1:14x1: 5x7:5x7",
          "--lnorm --flags=CHM --ss_dt=bf16 --residual=sum --eps=1e-12 --inplace=true 2x5x7",
          "--gather --dt=bf16:f32 --tag=ba 9x4:2x3",
          "--rope --alg=interleaved --base=1e5 --rotated=4 --table-rows=9 --index-dt=s64 2x3x6:3",
          "--attention --tag=acbd --causal=bottom_right --mask-dt=boolean --mask-axes=9 --scale=0.5 2x4x3x8:2x2x5x8",
          "--attention --query-lengths=1x3 --key-lengths=5x2 2x4x3x8:2x2x5x8:2x2x5x6"}) {
        const std::string first = calls(original);
        CHECK(first.find("# primlet: impl=") != std::string::npos);
        CHECK(calls("--batch=" + folder.path("trace")) == first);
    }
}

TEST_CASE("the library's equal calls are merged, in the order of their first") {
    const std::string product = trace_of("--matmul --threads=1 --grid=1x1 2x3:3x4");
    const std::string rows = trace_of("--softmax --threads=1 2x3");
    const std::vector<nlohmann::json> lines = json_lines(trace_file{repeated(product + rows + rows, 50)}.option);
    REQUIRE(lines.size() == 2);
    CHECK(lines[0]["calls"] == 50 * std::ranges::count(product, '\n'));
    CHECK(lines[1]["calls"] == 100 * std::ranges::count(rows, '\n'));
    CHECK(lines[1]["problem"] == "--softmax --threads=1 --strides=3x1:3x1 2x3");
    CHECK(column(lines, "status") == strings{"passed", "passed"});
}

TEST_CASE("a timed replay gives each call's share of the replayed time") {
    const trace_file trace{repeated(call("2x3", "1000"), 3) + call("200x3000") + call("--sdt=s8 2x3")};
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
          "--softmax --reset --s"s}) {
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
    CHECK(counted_calls(call("2x3") + "# " + call("9x9") + call("--axis=0 2x3") + call("2x3") +
                        "4x4\n--isa=baseline\n" + call("2x3") + "--eltwise --alg=abs,\\\nexp 5") ==
          strings{"2 " + small, "1 --softmax --threads=1 --axis=0 2x3", "0 --softmax --threads=1 4x4",
                  "1 --softmax --threads=1 --isa=baseline 2x3", "0 --eltwise --threads=1 --isa=baseline --alg=abs 5",
                  "0 --eltwise --threads=1 --isa=baseline --alg=exp 5"});
    for (const char* typo : {"--mdoe=P\n", "--matmull 2x2:2x2\n", "--matmul 2y2:2x2\n", "--sdt=f33 2x2\n"})
        check_usage_error(trace_file{call("2x3") + typo}.option, {"trace:2:"});
    check_usage_error(trace_file{"# " + call("2x3") + "softmax 2x2\n"}.option, {"trace:2: 'softmax'"});
    check_usage_error(trace_file{"50%\n" + call("--sdt=f33 2x3")}.option, {"trace:2: '--sdt=f33'"});
}

TEST_CASE("--match picks among a trace's calls") {
    CHECK(counted_calls(call("2x3") + call("200x3000"), "--match=3000") == strings{"1 " + large});
}

TEST_SUITE_END();
} // namespace primlet::test
