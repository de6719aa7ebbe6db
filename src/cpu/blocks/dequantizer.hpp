// Does for a matrix of a block type what tile_mover does for the others.
#pragma once

#include "cpu/blocks/kernels.hpp"
#include "cpu/convert/tile_mover.hpp"

namespace primlet::cpu::blocks {

class dequantizer {
public:
    explicit dequantizer(const isa& set) : kernels_(kernels_for(set)), mover_(set) {}

    /// The rows of `from` are whole blocks. Each value is found in f32, and then rounded to the type of `to`.
    void move(const tile& from, const tile& to, tile_size size) const {
        if (to.is_dense_f32())
            return write_floats(from, to, size);
        alignas(64) std::array<float, buffer_elements> buffer;
        const std::int64_t columns = std::min(size.columns, buffer_elements);
        for_each_piece(size, {buffer_elements / columns, columns},
                       [&](std::int64_t row, std::int64_t column, tile_size piece) {
                           const tile staged = tile::of(buffer.data(), piece.columns);
                           write_floats(from.from(row, column), staged, piece);
                           mover_.move(staged, to.from(row, column), piece);
                       });
    }

private:
    static constexpr std::int64_t buffer_elements = std::int64_t{8} * longest_block;

    void write_floats(const tile& from, const tile& to, tile_size size) const {
        for (std::int64_t row = 0; row < size.rows; ++row)
            kernels_.dequantize(from.type.id, from.from(row, 0).data, size.columns,
                                reinterpret_cast<float*>(to.from(row, 0).data));
    }

    const kernel_table& kernels_;
    tile_mover mover_;
};

} // namespace primlet::cpu::blocks
