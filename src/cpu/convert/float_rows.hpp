// Rows that a kernel which computes in f32 can read or write without a copy.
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
    bool repeats = false; ///< In eltwise, a row may be one value that is broadcast along it.
};

} // namespace primlet::cpu
