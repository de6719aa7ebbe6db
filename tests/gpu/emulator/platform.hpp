// The emulator's part of gpu/platform/platform.hpp. Each thread of a block is a fiber, and blocks run one by one.
#pragma once

#include <bit>
#include <functional>

#define PRIMLET_DEVICE inline
#define PRIMLET_COLD [[gnu::cold]] inline
#define PRIMLET_SHARED static
#define PRIMLET_UNROLL
#define PRIMLET_NO_UNROLL
#define PRIMLET_HAS_TENSOR_CORES

namespace primlet::gpu {

int thread_index();
int block_threads();
int lane_count();
void barrier();
bool any_in_block(bool flag);
std::uint32_t exchange_word(std::uint32_t word, int distance);
std::byte* shared_memory();
void copy_to_shared(void* to, const void* from, bool reads = true);
void commit_copies();
void finish_copies(int later);

/// Every lane of a set offers up to 48 bytes, and may then read those of the others until it next offers some.
void share_bytes(const void* bytes, std::size_t count);
const std::byte* bytes_shared_by(int lane);

void emulate_multiply(primlet_type type, float* sums, const std::uint32_t* a, const std::uint32_t* b);
std::uint32_t emulate_rounding(primlet_type type, float low, float high);
void emulate_load(bool transposes, std::uint32_t* words, const void* row);

/// Throws if the threads of a block disagree about a barrier, or the lanes of a set about an exchange.
void emulate_blocks(const std::function<void(std::int64_t)>& kernel, std::int64_t first, std::int64_t count,
                    int threads, int shared_bytes);

/// Does the work now, unless the stream is recording a graph.
void enqueue_work(native_stream stream, std::function<void()> work);

template <int Later>
void await_copies() {
    finish_copies(Later);
}

template <primlet_type Type>
void multiply_fragments(float* sums, const std::uint32_t* a, const std::uint32_t* b) {
    emulate_multiply(Type, sums, a, b);
}

template <primlet_type Type>
std::uint32_t rounded_pair(float low, float high) {
    return emulate_rounding(Type, low, high);
}

template <bool Transposes>
void load_fragments(std::uint32_t* words, const void* row) {
    emulate_load(Transposes, words, row);
}

inline void await_earlier_kernels() {}
inline void release_later_kernels() {}
inline void prefetch(const void* address) { std::ignore = *static_cast<const volatile char*>(address); }
inline void spill_to_shared_memory() {}
inline int count_ones(std::uint32_t word) { return std::popcount(word); }
inline void atomic_max(std::int32_t* address, std::int32_t value) { *address = std::max(*address, value); }
inline float quick_exp2(float x) { return x < -126 ? 0 : std::exp2(x); }
inline float quick_reciprocal(float x) {
    return std::fabs(x) > 0x1p126F ? 0 * (1 / x) : 1 / (std::fabs(x) < 0x1p-126F ? 0 * x : x);
}
inline float half_to_float(std::uint16_t bits) { return std::bit_cast<_Float16>(bits); }
inline std::uint16_t float_to_half(float x) { return std::bit_cast<std::uint16_t>(static_cast<_Float16>(x)); }

inline std::int32_t compare_and_swap(std::int32_t* address, std::int32_t expected, std::int32_t value) {
    const std::int32_t found = *address;
    *address = found == expected ? value : found;
    return found;
}

inline std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
    const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
    std::uint32_t picked = 0;
    for (int byte = 0; byte < 4; ++byte)
        picked |= (bytes >> 8 * (picks >> 4 * byte & 7) & 0xFF) << 8 * byte;
    return picked;
}

template <class T>
T* settled(T* address) {
    return address;
}

template <class Kernel>
void launch_blocks(native_stream stream, const Kernel& kernel, std::int64_t first, std::int64_t count, int threads) {
    enqueue_work(stream, [=] {
        emulate_blocks(std::cref(kernel), first, count, threads <= Kernel::most_threads ? threads : 0,
                       shared_bytes<Kernel>);
    });
}

} // namespace primlet::gpu
