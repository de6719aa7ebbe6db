// Tensors of s32 or s64 that name places in other tensors.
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

/// Without a branch, so that the compiler takes several at once.
template <class Index>
bool are_below(const Index* indices, std::int64_t count, std::int64_t end) {
    const auto last = static_cast<Index>(std::min<std::int64_t>(end - 1, std::numeric_limits<Index>::max()));
    std::make_unsigned_t<Index> signs = 0;
    for (const std::make_unsigned_t<Index> index : std::span(indices, count))
        signs |= index | (last - index);
    return static_cast<Index>(signs) >= 0;
}

/// Refuses the first that is not in [0, end), by its place and value. `meaning` says where the range comes from.
inline void check_indices(core::slot name, const core::tensor& indices, std::int64_t end, const char* meaning) {
    const core::layout order = core::broadcast_layout(indices, indices.shape, indices.rank());
    const std::int64_t run = order.shape.back();
    if (order.is_dense() &&
        (indices.type == PRIMLET_S32 ? are_below(reinterpret_cast<const std::int32_t*>(indices.data), run, end)
                                     : are_below(reinterpret_cast<const std::int64_t*>(indices.data), run, end)))
        return;
    core::layout_cursor cursor{order, 0};
    for (std::int64_t first = 0, count = indices.elements(); first < count; first += run, cursor.advance(run))
        for (std::int64_t step = 0; step < run; ++step) {
            const std::int64_t value = read_index(indices, cursor.offset() + step * order.strides.back());
            if (value >= 0 && value < end) [[likely]]
                continue;
            core::dims place = indices.shape;
            std::int64_t position = first + step;
            for (int axis = place.size() - 1; axis >= 0; position /= indices.shape[axis--])
                place[axis] = position % indices.shape[axis];
            core::invalid(name, place, " is ", value, ", expected 0 to ", end - 1, ' ', meaning);
        }
}

} // namespace primlet::cpu
