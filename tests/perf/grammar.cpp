#include "perf/tool.hpp"

namespace primlet::test {

TEST_SUITE_BEGIN("perf");

TEST_CASE("options apply left to right, and lists multiply") {
    CHECK(problems("--matmul 2x3:3x4 --bia-dt=f32, --stag=ab,ba 1x1:1x1 --matmul --stag= 2x2:2x2 --threads=1 --reset "
                   "3x3:3x3") == strings{"--matmul 2x3:3x4", "--matmul --stag=ab --bia-dt=f32 1x1:1x1",
                                         "--matmul --stag=ab 1x1:1x1", "--matmul --stag=ba --bia-dt=f32 1x1:1x1",
                                         "--matmul --stag=ba 1x1:1x1", "--matmul --bia-dt=f32 2x2:2x2",
                                         "--matmul 2x2:2x2", "--matmul --threads=1 3x3:3x3"});
}

TEST_CASE("--match filters, and benchdnn's own options are ignored") {
    CHECK(problems("--matmul --fast-ref=false --mem-check=false -v1 --match=ke+p 2x2:2x2_nkeep '3x3:3x3n\"drop\"' "
                   "--reset 4x4:4x4") == strings{"--matmul 2x2:2x2_n\"keep\"", "--matmul 4x4:4x4"});
}

TEST_CASE("--match sees the driver's options too, and --start leaves out the first problems") {
    CHECK(problems("--softmax --match=sdt=bf16 --sdt=f32,bf16 2x2") == strings{"--softmax --sdt=bf16 2x2"});
    CHECK(problems("--softmax --match=^2x --sdt=bf16 2x2 3x2x2") == strings{"--softmax --sdt=bf16 2x2"});
    CHECK(problems("--softmax --start=3 --axis=0,1 2x2 3x3") == strings{"--softmax 3x3"});
    check_usage_error("--softmax '--match=a)(b' 2x2", {"regular expression"});
}

TEST_CASE("a lone backslash continues a list, and otherwise only a line") {
    const temporary_folder folder;
    folder.write("list", "--eltwise \\\n --alg=abs, \\ # one more\r\n  exp \\\n ,log \\\n 2x2 \\\n 3 \\");
    CHECK(problems("--batch=" + folder.path("list")) == strings{"--eltwise --alg=abs 2x2", "--eltwise --alg=exp 2x2",
                                                                "--eltwise --alg=log 2x2", "--eltwise --alg=abs 3",
                                                                "--eltwise --alg=exp 3", "--eltwise --alg=log 3"});
}

TEST_CASE("quotes hold a space in a value and a # in a name") {
    const temporary_folder folder;
    folder.write("quoted", "--softmax --match=\"f16 2x\" --sdt=\"f16\" 2x2n\"layer#1\" 3x3#4x4\n");
    CHECK(problems("--batch=" + folder.path("quoted")) == strings{"--softmax --sdt=f16 2x2_n\"layer#1\""});
}

TEST_CASE("a batch file is also found beside one that was read before") {
    const temporary_folder folder;
    folder.write("set/options", "--sdt=f16");
    folder.write("set/shapes", "2x2");
    CHECK(problems("--softmax --batch=" + folder.path("set/options") + " --batch=shapes --reset --batch=shapes") ==
          strings{"--softmax --sdt=f16 2x2", "--softmax 2x2"});
}

TEST_CASE("batch files nest, and their options persist") {
    const temporary_folder folder;
    folder.write("set/outer", "--masked-select # a comment 9x9\n--dt=u8,\\\n  f64 --batch=inner\n");
    folder.write("set/inner", "--masked-select 4x5:4x1 --dt=bf16");
    CHECK(problems("--batch=" + folder.path("set/outer") + " 7") == strings{"--masked-select --dt=u8 4x5:4x1",
                                                                            "--masked-select --dt=f64 4x5:4x1",
                                                                            "--masked-select --dt=bf16 7"});
}

TEST_CASE("a BOM, CRLF, tabs and an upper-case X read like a clean file") {
    const temporary_folder folder;
    folder.write("clean", "--matmul --dt=f32,\\\nf32 # two\n2x3:3x4_n\"X\"\n");
    folder.write("messy", "\xEF\xBB\xBF--matmul\t--dt=f32,\\\r\nf32\t# two\r\n\r\n\t2X3:3X4_n\"X\"");
    CHECK(problems("--batch=" + folder.path("clean")).size() == 2);
    CHECK(problems("--batch=" + folder.path("messy")) == problems("--batch=" + folder.path("clean")));
}

TEST_CASE("a bad token gets its file, line and cause, and nothing runs") {
    const temporary_folder folder;
    folder.write("typo", "--matmul 2x2:2x2\r\n\r\n--dt=f33 2x2:2x2\r\n");
    check_usage_error("--batch=" + folder.path("typo"), {"typo:3:", "'--dt=f33'", "expected a type"});
    check_usage_error("--matmul 2x2:2x2 2x3:4x5", {"argument 3", "K = 3"});
    check_usage_error("--matmul 2xx3:3x4", {"'2xx3:3x4'", "whole number"});
    check_usage_error("--matmul 2x-3:3x4", {"expected 0 or more"});
    check_usage_error("--matmul 99999999999999999999x1:1x1", {"64 bits"});
    check_usage_error("--matmul 2x3", {"weights"});
    check_usage_error("--matmul --frobnicate=1", {"no such option"});
    check_usage_error("--matmul --dt 2x2:2x2", {"needs a value"});
    check_usage_error("--matmul --stag=aa 2x2:2x2", {"expected a tag"});
    check_usage_error("--matmul --strides=::4x2x1 2x2:2x2", {"gives 3 for dst", "expected 2"});
    check_usage_error("--matmul --attr-post-ops=rleu 2x2:2x2", {"'rleu'", "relu"});
    check_usage_error("--matmul '--match=(' 2x2:2x2", {"regular expression"});
    check_usage_error("--matmul '--match=\\99999999999999999999' 2x2:2x2", {"back-references"});
    check_usage_error("--matmul '--match=((x?){200}){200}' 2x2:2x2", {"at most 2000"});
    CHECK(problems("--matmul '--match=^(.*)*(.*)*[0-9]{2}$' 1x1:1x1_n" + std::string(200, 'a') + " 1x1:1x10") ==
          strings{"--matmul 1x1:1x10"});
    check_usage_error("--matmul --mode=X 2x2:2x2", {"C, P or CP"});
    check_usage_error("--matmul --grid=0x2 2x2:2x2", {"expected 1 to"});
    check_usage_error("--matmul --peer=nobody 2x2:2x2", {"onednn"});
    check_usage_error("--masked-select --density=1.5 9", {"0 to 1"});
    check_usage_error("--masked-select 4x5:3x1", {"mask has shape"});
    check_usage_error("2x2:2x2", {"needs a driver"});
    check_usage_error("--batch=" + folder.path("absent"), {"no such batch file"});
    check_usage_error("--batch=" + folder.path(), {"folder"});
    check_usage_error("", {"--help"});
}

TEST_SUITE_END();
} // namespace primlet::test
