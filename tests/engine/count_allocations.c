/* Preloaded, it prints how often a process called glibc's allocator. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

static atomic_long calls;

void* malloc(size_t bytes) {
    ++calls;
    return __libc_malloc(bytes);
}

int posix_memalign(void** block, size_t alignment, size_t bytes) {
    ++calls;
    *block = __libc_memalign(alignment, bytes);
    return *block == NULL;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

__attribute__((destructor)) static void report(void) { fprintf(stderr, "%ld\n", atomic_load(&calls)); }
