// What a kernel that computes in f32 reads or writes in place.
#pragma once

#include <primlet/primlet.h>

#include <cstddef>
#include <cstdint>

namespace primlet::cpu {

/// Dense rows of f32, bf16 or f16.
struct float_rows {
    std::byte* data;
    std::int64_t stride; ///< In bytes.
    primlet_type type;
    bool repeats = false; ///< For eltwise: a row is one value, which stands for all its elements.
};

} // namespace primlet::cpu
