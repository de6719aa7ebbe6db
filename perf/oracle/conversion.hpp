// reorder and cast_transpose, whose results are exact.
#pragma once

#include "oracle/quantization.hpp"

namespace primlet::oracle {

mismatch check_reorder(const quantized_view& src, const quantized_view& dst, bool saturate = true,
                       double samples = 5e5);

/// `copy` has src's shape, so pass dst_transposed with its axes swapped. Every byte counts, NaN's too.
mismatch check_fp8_copy(const const_view& src, float scale, const const_view& copy, bool saturate = true,
                        double samples = 5e5);

/// The larger of `before` and max |src|, or NaN.
double amax_of(const const_view& src, double before);

const_view transposed(const const_view& matrix);

} // namespace primlet::oracle
