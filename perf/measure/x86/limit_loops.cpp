#include "measure/generic_loops.hpp"

#include <xmmintrin.h>

namespace primlet::perf {
namespace {

using floats8 [[gnu::vector_size(32)]] = float;
using floats16 [[gnu::vector_size(64)]] = float;

[[gnu::target("avx2,fma")]] void multiply_add_avx2(std::int64_t steps) { multiply_add<floats8>(steps); }
[[gnu::target("avx512f")]] void multiply_add_avx512(std::int64_t steps) { multiply_add<floats16>(steps); }
[[gnu::target("avx2")]] void read_avx2(const std::byte* from, std::size_t bytes) { read<floats8>(from, bytes); }
[[gnu::target("avx512f")]] void read_avx512(const std::byte* from, std::size_t bytes) { read<floats16>(from, bytes); }

/// Register 15 is both factors, and the others are the sums.
#define PRIMLET_DOT_LOOP(instruction, kind)                                                                            \
    asm volatile("vzeroall\n1:\n.irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction " %%" kind "15, %%" kind             \
                 "15, %%" kind "\\sum\n"                                                                               \
                 ".endr\ndec %0\njnz 1b\nvzeroupper"                                                                   \
                 : "+r"(steps)                                                                                         \
                 :                                                                                                     \
                 : "cc")

// No vector register outlives a call, so these need not name those that they change.
[[gnu::noinline]] void dot_bytes_avx2(std::int64_t steps) { PRIMLET_DOT_LOOP("%{vex%} vpdpbusd", "ymm"); }
[[gnu::noinline]] void dot_bytes_avx512(std::int64_t steps) { PRIMLET_DOT_LOOP("vpdpbusd", "zmm"); }
[[gnu::noinline]] void dot_bf16_avx512(std::int64_t steps) { PRIMLET_DOT_LOOP("vdpbf16ps", "zmm"); }

/// Half an instruction for each step, which so takes about as long as one of the others. int8 runs at the same rate.
void multiply_tiles(std::int64_t steps) {
    struct alignas(64) {
        std::uint8_t palette[16]{1};
        std::uint16_t row_bytes[16]{64, 64, 64, 64, 64, 64};
        std::uint8_t rows[16]{16, 16, 16, 16, 16, 16};
    } shapes;
    asm volatile("ldtilecfg %0" ::"m"(shapes));
    for (; steps > 0; steps -= 8)
        asm volatile(".irp sums,0,1,2,3\ntdpbf16ps %%tmm5, %%tmm4, %%tmm\\sums\n.endr" :::);
    asm volatile("tilerelease");
}

} // namespace

void copy_past_cache(std::byte* aligned_to, const std::byte* aligned_from, std::size_t bytes) {
    for_each_line(aligned_from, bytes, [=](std::size_t line) {
#pragma GCC unroll 4
        for (std::size_t part = 0; part < 64; part += 16)
            _mm_stream_ps(reinterpret_cast<float*>(aligned_to + line + part),
                          _mm_load_ps(reinterpret_cast<const float*>(aligned_from + line + part)));
    });
    _mm_sfence();
}

limit_loops limit_loops_for(const std::string& isa, data_type multiplies) {
    // Without an instruction for bytes, the exact way is one that multiplies two pairs of 16 bits in each lane.
    const double flops_per_lane = (multiplies == s8 ? 4.0 : 2.0) * chains;
    if (isa == "avx512_amx" && multiplies != f32)
        return {16.0 * 16 * (multiplies == s8 ? 64 : 32), multiply_tiles, read_avx512};
    const bool has_extensions = isa == "avx512";
    if (has_extensions && multiplies == s8 && __builtin_cpu_supports("avx512vnni"))
        return {2 * flops_per_lane * 16, dot_bytes_avx512, read_avx512};
    if (has_extensions && multiplies == bf16 && __builtin_cpu_supports("avx512bf16"))
        return {2 * flops_per_lane * 16, dot_bf16_avx512, read_avx512};
    if (isa.starts_with("avx512"))
        return {flops_per_lane * 16, multiply_add_avx512, read_avx512};
    if (isa == "avx2_vnni" && multiplies == s8)
        return {2 * flops_per_lane * 8, dot_bytes_avx2, read_avx2};
    if (isa.starts_with("avx2"))
        return {flops_per_lane * 8, multiply_add_avx2, read_avx2};
    return {flops_per_lane * 4, multiply_add<floats4>, read<floats4>};
}

} // namespace primlet::perf
