// Runs an epilogue on a few neighbours in a row. It holds the code of every function, so a kernel calls it in one
// place.
#pragma once

#include "gpu/device/formats.hpp"
#include "gpu/device/functions.hpp"
#include "gpu/epilogue.hpp"

namespace primlet::gpu {

PRIMLET_DEVICE std::int64_t offset_in(const strided_matrices& matrices, const matrix_place& place) {
    return place.matrix * matrices.batch_stride + place.row * matrices.row_stride +
           place.column * matrices.column_stride;
}

/// Calls visit(format, address, whether the `count` elements there are a whole pack that one access can move).
template <int Count, class Visit>
PRIMLET_DEVICE void with_columns(const strided_matrices& matrices, const matrix_place& first, int count, Visit visit) {
    const std::int64_t offset = offset_in(matrices, first);
    with_narrow_format(matrices.elements.type, [&](auto format) {
        auto* const address = reinterpret_cast<stored_of<decltype(format)>*>(matrices.elements.data) + offset;
        constexpr std::size_t alignment = alignof(aligned_words<sizeof(*address) * Count>);
        visit(format, address,
              Count > 1 && count >= Count && matrices.column_stride == 1 &&
                  reinterpret_cast<std::uintptr_t>(address) % alignment == 0);
    });
}

/// The first `count` values are read, and the others are zeros.
template <int Count>
PRIMLET_DEVICE pack<float, Count> load_columns(const strided_matrices& from, const matrix_place& first, int count) {
    pack<float, Count> values;
    with_columns<Count>(from, first, count, [&](auto format, const auto* address, bool is_whole) {
        const auto bits =
            is_whole ? load_pack<Count>(address) : gather_pack<Count>(address, from.column_stride, count, {});
        for_each_of<Count>([&](int index) { values[index] = format.decode(bits[index]); });
    });
    return values;
}

template <int Count>
PRIMLET_DEVICE void store_columns(const strided_matrices& to, const matrix_place& first, int count,
                                  const pack<float, Count>& values) {
    with_columns<Count>(to, first, count, [&](auto format, auto* address, bool is_whole) {
        pack<stored_of<decltype(format)>, Count> bits;
        for_each_of<Count>([&](int index) { bits[index] = format.encode(values[index]); });
        if (is_whole)
            store_pack(address, bits);
        else
            scatter_pack(address, to.column_stride, count, bits);
    });
}

/// `x` holds the sums of `Count` columns from `first` on, which is a power of two. Only the first `count` exist.
template <int Count>
PRIMLET_DEVICE pack<float, Count> apply_post_ops(const epilogue& ending, const matrix_place& first, int count,
                                                 pack<float, Count> x) {
    PRIMLET_NO_UNROLL
    for (int next = 0; next < ending.step_count; ++next) {
        const epilogue_step& step = ending.steps[next];
        x = has_operand(step.op) ? combine(step.op, x, load_columns<Count>(step.operand, first, count))
                                 : activation(step.op, x);
    }
    return x;
}

/// Applies the post-ops likewise, and writes dst.
template <int Count>
PRIMLET_DEVICE void finish(const epilogue& ending, const matrix_place& first, int count, pack<float, Count> x) {
    store_columns(ending.dst, first, count, apply_post_ops(ending, first, count, x));
}

} // namespace primlet::gpu
