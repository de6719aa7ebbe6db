#include "mapped_pages.hpp"

#include <cstdint>
#include <fstream>
#include <limits>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

namespace primlet::ggml {
namespace {

/// The pages of a private mapping may hold the only copy of their bytes, but those of a shared one never do.
bool is_shared_and_read_only(std::uintptr_t begin, std::uintptr_t end) {
    std::ifstream mappings{"/proc/self/maps"};
    std::uintptr_t first = 0;
    std::uintptr_t last = 0;
    char dash = 0;
    for (std::string permissions; mappings >> std::hex >> first >> dash >> last >> permissions;) {
        if (begin < last)
            return first <= begin && end <= last && permissions == "r--s";
        mappings.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    }
    return false;
}

} // namespace

void release_mapped_pages(const void* data, std::size_t bytes) {
    const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
    const auto start = reinterpret_cast<std::uintptr_t>(data);
    const std::uintptr_t begin = (start + page - 1) / page * page;
    const std::uintptr_t end = (start + bytes) / page * page;
    if (begin < end && is_shared_and_read_only(begin, end))
        madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED); // Locked pages refuse, and stay.
}

} // namespace primlet::ggml
