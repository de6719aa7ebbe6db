// Reads and checks tensors of s32 or s64 indices.
#pragma once

#include "core/error.hpp"
#include "core/layout.hpp"

#include <limits>
#include <span>

namespace primlet::cpu {

inline std::int64_t read_index(const core::tensor& indices, std::int64_t offset) {
    return indices.type == PRIMLET_S32 ? reinterpret_cast<const std::int32_t*>(indices.data)[offset]
                                       : reinterpret_cast<const std::int64_t*>(indices.data)[offset];
}

/// Whether all the indices are in [least, end). The loop has no branch, so that the compiler vectorises it.
template <class Index>
bool are_within(const Index* indices, std::int64_t count, Index least, std::int64_t end) {
    const auto last = static_cast<Index>(std::min<std::int64_t>(end - 1, std::numeric_limits<Index>::max()));
    std::make_unsigned_t<Index> signs = 0;
    for (const std::make_unsigned_t<Index> index : std::span(indices, count))
        signs |= (index - least) | (last - index);
    return static_cast<Index>(signs) >= 0;
}

/// Refuses the first index that is not in [least, end), by its position and value. `meaning` says where the range comes
/// from.
inline void check_indices(core::slot name, const core::tensor& indices, std::int64_t end, const char* meaning,
                          std::int32_t least = 0) {
    const core::layout order = core::broadcast_layout(indices, indices.shape, indices.rank());
    const std::int64_t row_length = order.shape.back();
    if (order.is_dense() &&
        (indices.type == PRIMLET_S32
             ? are_within(reinterpret_cast<const std::int32_t*>(indices.data), row_length, least, end)
             : are_within(reinterpret_cast<const std::int64_t*>(indices.data), row_length, std::int64_t{least}, end)))
        return;
    core::layout_cursor cursor{order, 0};
    for (std::int64_t first = 0, count = indices.elements(); first < count;
         first += row_length, cursor.advance(row_length))
        for (std::int64_t column = 0; column < row_length; ++column) {
            const std::int64_t value = read_index(indices, cursor.offset() + column * order.strides.back());
            if (value >= least && value < end) [[likely]]
                continue;
            core::dims coordinates = indices.shape;
            std::int64_t position = first + column;
            for (int axis = coordinates.size() - 1; axis >= 0; position /= indices.shape[axis--])
                coordinates[axis] = position % indices.shape[axis];
            core::invalid(name, coordinates, " is ", value, ", expected ", least, " to ", end - 1, ' ', meaning);
        }
}

} // namespace primlet::cpu
