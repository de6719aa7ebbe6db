#include "cpu/runtime/host_memory.hpp"

#include <cstdlib>
#include <sys/mman.h>

namespace primlet::cpu {

core::buffer allocate_host_memory(std::size_t bytes) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    void* block = nullptr;
    if (bytes > static_cast<std::size_t>(core::max_size) ||
        posix_memalign(&block, bytes >= huge_page ? huge_page : core::scratch_alignment,
                       std::max<std::size_t>(bytes, 1)) != 0)
        core::fail(PRIMLET_OUT_OF_MEMORY, "could not allocate ", bytes, " bytes");
#ifdef MADV_HUGEPAGE
    if (bytes >= huge_page) // Whole huge pages only, so that resident memory does not grow. A refusal is harmless.
        madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    return {static_cast<std::byte*>(block), {[](std::byte* freed, int /*device*/) { std::free(freed); }, 0}};
}

} // namespace primlet::cpu
