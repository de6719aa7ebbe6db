#pragma once

#include "core/tensor.hpp"

namespace primlet::core {

/// A stack of matrices. Strides count elements, and are 0 along any axis that is broadcast.
struct matrix_stack {
    std::byte* data;
    std::int64_t row_stride;
    std::int64_t column_stride;
    dims batch_strides;
    data_type type;
    std::int64_t first = 0; ///< The offset of the first matrix.

    /// The offset of matrix `index`, counted in row-major order over `batch`.
    [[nodiscard]] std::int64_t offset(const dims& batch, std::int64_t index) const {
        std::int64_t total = first;
        for (int axis = batch_strides.size() - 1; axis > 0; --axis) {
            total += index % batch[axis] * batch_strides[axis];
            index /= batch[axis];
        }
        return batch_strides.empty() ? first : total + index * batch_strides[0];
    }
};

/// A tensor as a stack of matrices under a result of shape `result`, with the batch axes of size 1 left out.
inline matrix_stack stack_of(const tensor& view, const dims& result) {
    const int rank = result.size();
    matrix_stack stack{
        view.data, view.broadcast_stride(rank, rank - 2), view.broadcast_stride(rank, rank - 1), {}, view.type};
    for (int axis = 0; axis < rank - 2; ++axis)
        if (result[axis] != 1)
            stack.batch_strides.push_back(view.broadcast_stride(rank, axis));
    return stack;
}

/// The batch axes of a shape, less those of size 1.
inline dims batch_of(const dims& shape) {
    dims batch;
    for (int axis = 0; axis < shape.size() - 2; ++axis)
        if (shape[axis] != 1)
            batch.push_back(shape[axis]);
    return batch;
}

} // namespace primlet::core
