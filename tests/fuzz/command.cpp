// libFuzzer's target for primlet-perf's parser. The input is a batch file.
#include "command/command.hpp"

#include <cstdlib>
#include <iostream>
#include <sys/mman.h>
#include <unistd.h>

namespace {

using namespace primlet::perf;

/// The flags and the problem of each job.
std::vector<std::string> parse(std::string_view batch) {
    static const int file = memfd_create("batch", 0);
    if (ftruncate(file, 0) != 0 || pwrite(file, batch.data(), batch.size(), 0) != std::ssize(batch))
        std::abort();
    const std::string argument = "--batch=/proc/self/fd/" + std::to_string(file);
    std::vector<std::string> lines;
    for_each_job(read_command(read_tokens(std::array{argument.c_str()})),
                 [&](const job& next) { lines.push_back(next.flags + ' ' + next.shapes); });
    return lines;
}

/// Such a batch could open any file. Backslashes, comments and quotes may come between the word's letters.
bool may_name_a_file(const std::string& batch) {
    std::string_view missing = "--batch=";
    for (const char letter : batch)
        if (missing.starts_with(letter))
            missing.remove_prefix(1);
    return batch.find("--batch=") != std::string::npos ||
           (missing.empty() && batch.find_first_of("\\\"") != std::string::npos);
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string batch{data, data + size};
    if (may_name_a_file(batch) || std::ranges::count(batch, ',') > 10) // Each list multiplies the problems.
        return -1;
    std::vector<std::string> lines;
    try {
        lines = parse(batch);
    } catch (const usage_error&) {
        return 0;
    }
    // A result names its problem by a command line that repeats it.
    if (!lines.empty() && parse(lines.back()) != std::vector{lines.back()}) {
        std::cerr << "This does not repeat itself: " << lines.back() << '\n';
        std::abort();
    }
    return 0;
}
