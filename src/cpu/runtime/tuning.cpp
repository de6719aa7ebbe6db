#include "cpu/runtime/tuning.hpp"

#include "cpu/runtime/isa.hpp"

namespace primlet::cpu {

tuning detect_tuning() {
    // On a Zen 4, software prefetch ahead of several streams from memory costs them a quarter of their speed.
    return {!is_amd()         ? prefetching::four_streams
            : is_zen_3_or_4() ? prefetching::by_hardware
                              : prefetching::one_stream};
}

} // namespace primlet::cpu
