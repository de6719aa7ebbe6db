#include "cpu/gemm/row_source.hpp"

#include "cpu/gemm/packed_format.hpp"

namespace primlet::cpu::gemm {

strided_rows::strided_rows(const core::matrix_stack& stack, const core::dims& batch, std::int64_t depth)
    : row_source({.is_dense = stack.column_stride == 1 || depth <= 1,
                  .starts_lines =
                      (reinterpret_cast<std::uintptr_t>(stack.data) | stack.row_stride * stack.type.bytes()) % 64 == 0,
                  .stride = stack.row_stride * stack.type.bytes()}),
      stack_(stack), batch_(batch) {}

const std::byte* strided_rows::data(std::int64_t matrix) const { return tile::of(stack_, batch_, matrix).data; }

void strided_rows::copy(const method& how, std::int64_t matrix, core::range own_rows, core::range depth,
                        const tile& to) const {
    const tile from = tile::of(stack_, batch_, matrix).from(own_rows.begin, depth.begin);
    if (from.type == PRIMLET_F32)
        how.helpers.copy(as_floats(from), own_rows.size(), depth.size(), reinterpret_cast<float*>(to.data),
                         to.row_stride);
    else
        how.mover.move(from, to, {own_rows.size(), depth.size()});
}

} // namespace primlet::cpu::gemm
