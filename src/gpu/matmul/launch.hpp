#pragma once

#include "gpu/arguments.hpp"

namespace primlet::gpu {

struct finish_stack {
    typed_pointer elements;
    std::int64_t batch_stride;
    std::int64_t row_stride;
    std::int64_t column_stride;
};

struct finish_step {
    primlet_post_op op;
    finish_stack operand;
};

/// dst = steps(products), for a stack of matrices.
struct finish_args {
    const float* products; ///< Dense but for `pitch`, or null for zeros.
    std::int64_t pitch;
    std::int64_t matrices;
    std::int64_t rows;
    std::int64_t columns;
    finish_stack dst;
    int step_count;
    finish_step steps[PRIMLET_MAX_POST_OPS + 1];
};

void launch_finish(native_stream queue, const finish_args& args);

} // namespace primlet::gpu
