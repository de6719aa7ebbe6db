// Commands at and beyond the limits that docs/perf.md states.
#include "perf/tool.hpp"

namespace primlet::test {
namespace {

std::string list_of(const std::string& option, int values) {
    return " --" + option + "=1" + repeated(",1", values - 1);
}

/// Each file includes the next `times` times. Returns the option that reads the first.
std::string write_chain(const temporary_folder& folder, int files, int times, const std::string& last) {
    for (int index = 1; index < files; ++index)
        folder.write(std::to_string(index), repeated("--batch=" + std::to_string(index + 1) + "\n", times));
    folder.write(std::to_string(files), last);
    return " --batch=" + folder.path("1");
}

} // namespace

TEST_SUITE_BEGIN("perf");

TEST_CASE("a batch cycle and a problem too big for memory are refused at once") {
    const temporary_folder folder;
    folder.write("a", "--matmul 2x2:2x2 --batch=b");
    folder.write("b", "\n--batch=./a");
    check_usage_error("--batch=" + folder.path("a"), {"b:2:", "cycle"});
    check_usage_error("--matmul 2x2:2x2 3000000x3000000:3000000x3000000", {"too big", "GiB"});
    check_usage_error("--masked-select 9000000x9000000", {"too big"});
    check_usage_error("--masked-select 4000000000x4000000000x4000000000", {"overflow"});
}

TEST_CASE("a batch file's problem that is too big for memory is skipped") {
    const temporary_folder folder;
    folder.write("large", "--softmax 9000000x9000000 2x2");
    const std::vector<nlohmann::json> lines = json_lines("--batch=" + folder.path("large"));
    CHECK(column(lines, "status") == strings{"skipped", "passed"});
    CHECK(lines[0]["reason"].get<std::string>().find("too big") != std::string::npos);
}

TEST_CASE("combinations and problems are counted before any is made") {
    const std::string most = "--softmax" + list_of("threads", 100) + list_of("axis", 1000);
    CHECK(problems(most + " --start=99999 2x2") == strings{"--softmax --threads=1 2x2"});
    check_usage_error(most + " --mode=C,P 2x2", {"more than 100000 combinations"});
    check_usage_error(most + repeated(" 2x2", 21), {"argument 24", "more than 2000000 problems"});
    check_usage_error("--conv" + list_of("mb", 1000) + list_of("threads", 1000) + " ic1ih1", {"combinations"});
    CHECK(tool_run{"--machine" + list_of("threads", 1000) + list_of("rotate", 1000)}.exit_status == 0);
}

TEST_CASE("batch files that each include the next twice are refused, whatever the last holds") {
    for (const char* last : {"", "# nothing", "2x2", "--axis=0"}) {
        const temporary_folder folder;
        check_usage_error("--softmax" + write_chain(folder, 40, 2, last), {"more than 1000000 tokens"});
    }
    const temporary_folder folder;
    check_usage_error(write_chain(folder, 10, 2, "--impl=" + std::string(500'000, 'a')), {"more than 64 MiB"});
    CHECK(problems("--softmax" + write_chain(folder, 4, 2, "2x2")).size() == 8);
}

TEST_CASE("batch files nest 64 deep") {
    const temporary_folder folder;
    CHECK(problems("--softmax" + write_chain(folder, 64, 1, "2x2")).size() == 1);
    const std::string deeper = write_chain(folder, 65, 1, "2x2");
    check_usage_error("--softmax" + deeper, {"64 deep"});
    check_usage_error("--softmax --batch=" + folder.path("30") + deeper, {"64 deep"});
}

TEST_CASE("too large a file, token or problem is refused") {
    const temporary_folder folder;
    const auto batch_of = [&](const std::string& content) {
        folder.write("file", content);
        return "--softmax --batch=" + folder.path("file");
    };
    check_usage_error("--batch=/dev/zero", {"NUL bytes"});
    check_usage_error(batch_of(std::string((32 << 20) + 1, '#')), {"larger than 32 MiB"});
    check_usage_error(batch_of("--axis=" + repeated("1,\\\n", 1 << 19)), {"file:1:", "at most 1 MiB"});
    check_usage_error(batch_of(repeated("2 ", 1'000'001)), {"more than 1000000 tokens"});
    check_usage_error(batch_of("2x2n" + std::string(4096, 'a')), {"at most 4096"});
    check_usage_error(batch_of("primlet: softmax # impl=any\n" + std::string((32 << 20) + 1, '.')),
                      {"32 MiB without a call"});

    folder.write("empty", "");
    std::string spellings;
    for (int index = 0; index < 10'000; ++index)
        spellings +=
            "--batch=." + std::string(1 + index / 100, '/') + '.' + std::string(1 + index % 100, '/') + "empty\n";
    check_usage_error(batch_of(spellings), {"more than 10000 batch files"});
}

TEST_SUITE_END();
} // namespace primlet::test
