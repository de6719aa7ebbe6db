#include "measure/generic_loops.hpp"

#include <cstring>

namespace primlet::perf {
namespace {

/// A Neoverse V1 has four multipliers, and BFMMLA takes five cycles there.
constexpr int sums = 22;

/// Register 31 is both factors, and the others are the sums. A call need not keep any of them, as it must 8 to 15.
#define PRIMLET_SUM_LOOP(instruction, factors)                                                                         \
    asm volatile(                                                                                                      \
        ".arch armv8.2-a+dotprod+i8mm+bf16\n"                                                                          \
        ".irp sum,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,31\nmovi v\\sum\\().4s, 0\n.endr\n1:\n"    \
        ".irp sum,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29\n" instruction                             \
        " v\\sum\\().4s, v31." factors ", v31." factors "\n.endr\nsubs %0, %0, 1\nb.ne 1b"                             \
        : "+r"(steps)                                                                                                  \
        :                                                                                                              \
        : "cc")

[[gnu::noinline]] void multiply_floats(std::int64_t steps) { PRIMLET_SUM_LOOP("fmla", "4s"); }
[[gnu::noinline]] void multiply_shorts(std::int64_t steps) { PRIMLET_SUM_LOOP("smlal", "4h"); }
[[gnu::noinline]] void dot_bytes(std::int64_t steps) { PRIMLET_SUM_LOOP("sdot", "16b"); }
[[gnu::noinline]] void multiply_byte_matrices(std::int64_t steps) { PRIMLET_SUM_LOOP("smmla", "16b"); }
[[gnu::noinline]] void multiply_bf16_matrices(std::int64_t steps) { PRIMLET_SUM_LOOP("bfmmla", "8h"); }

} // namespace

/// Arm's cores stop allocating lines by themselves under such a copy.
void copy_past_cache(std::byte* aligned_to, const std::byte* aligned_from, std::size_t bytes) {
    std::memcpy(aligned_to, aligned_from, bytes);
}

limit_loops limit_loops_for(const std::string& isa, data_type multiplies) {
    const auto with = [](int products, void (*loop)(std::int64_t)) {
        return limit_loops{2.0 * products * sums, loop, read<floats4>};
    };
    if (multiplies == s8)
        return isa == "baseline"       ? with(4, multiply_shorts)
               : isa == "neon_dotprod" ? with(16, dot_bytes)
                                       : with(32, multiply_byte_matrices);
    return multiplies == bf16 && isa == "neon_bf16" ? with(16, multiply_bf16_matrices) : with(4, multiply_floats);
}

} // namespace primlet::perf
