// libFuzzer's target for primlet-perf's parser. The input is a batch file.
#include "command/command.hpp"

#include <cstdlib>
#include <iostream>
#include <sys/mman.h>
#include <unistd.h>

namespace {

using namespace primlet::perf;

command parse(std::string_view batch) {
    static const int file = memfd_create("batch", 0);
    if (ftruncate(file, 0) != 0 || pwrite(file, batch.data(), batch.size(), 0) != std::ssize(batch))
        std::abort();
    const std::string argument = "--batch=/proc/self/fd/" + std::to_string(file);
    return read_command(read_tokens(std::array{argument.c_str()}));
}

/// Such a batch could open any file. A backslash may join the word from pieces, with comments between them.
bool may_name_a_file(const std::string& batch) {
    std::string joined;
    bool in_comment = false;
    for (const unsigned char letter : batch) {
        in_comment = letter == '#' || (in_comment && letter != '\n' && letter != '\r');
        if (!in_comment && letter != '\\' && std::isspace(letter) == 0)
            joined += static_cast<char>(letter);
    }
    return joined.find("--batch=") != std::string::npos;
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string batch{data, data + size};
    if (may_name_a_file(batch) || std::ranges::count(batch, ',') > 10) // Each list multiplies the problems.
        return -1;
    command read;
    try {
        read = parse(batch);
    } catch (const usage_error&) {
        return 0;
    }
    // A result names its problem by a command line that repeats it.
    if (!read.jobs.empty()) {
        const job& last = read.jobs.back();
        const command again = parse(last.flags + ' ' + last.shapes);
        if (again.jobs.size() != 1 || again.jobs[0].flags != last.flags || again.jobs[0].shapes != last.shapes) {
            std::cerr << "This does not repeat itself: " << last.flags << ' ' << last.shapes << '\n';
            std::abort();
        }
    }
    return 0;
}
