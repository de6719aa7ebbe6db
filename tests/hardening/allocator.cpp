#include "hardening/allocator.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <malloc.h>
#include <new>

using primlet::test::allocations;

thread_local constinit primlet::test::allocation_counts primlet::test::allocations;

extern "C" void __libc_free(void* block); // glibc's own name for its free

namespace {

/// Blocks from posix_memalign, which free must tell from those of malloc.
thread_local constinit std::array<void*, 64> aligned_blocks{};

void* counted(std::size_t bytes, std::size_t alignment) {
    void* const block = allocations.asked++ == allocations.failing ? nullptr : memalign(alignment, bytes);
    allocations.live += block != nullptr ? 1 : 0;
    return block;
}

void release(void* block) {
    allocations.live -= block != nullptr ? 1 : 0;
    __libc_free(block);
}

} // namespace

void* operator new(std::size_t bytes, std::align_val_t alignment) {
    if (void* block = counted(bytes, static_cast<std::size_t>(alignment)))
        return block;
    throw std::bad_alloc();
}
void* operator new(std::size_t bytes) { return operator new(bytes, std::align_val_t{alignof(std::max_align_t)}); }
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { release(block); }

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

extern "C" int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
    const auto place = std::ranges::find(aligned_blocks, nullptr);
    if (place == aligned_blocks.end())
        std::abort();
    *block = *place = counted(bytes, alignment);
    return *block != nullptr ? 0 : ENOMEM;
}

extern "C" void free(void* block) noexcept {
    const auto place = std::ranges::find(aligned_blocks, block);
    if (place == aligned_blocks.end())
        return __libc_free(block);
    *place = nullptr;
    release(block);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
