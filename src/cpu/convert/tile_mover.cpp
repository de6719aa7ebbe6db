#include "cpu/convert/tile_mover.hpp"

namespace primlet::cpu {
namespace {

constexpr std::int64_t buffer_bytes = 8192;

struct alignas(64) small_buffer {
    std::array<std::byte, buffer_bytes> bytes;
};

convert::move_args args_for(const tile& from, const tile& to, tile_size size) {
    return {from.data,     from.row_stride,  from.column_stride, to.data,
            to.row_stride, to.column_stride, size.rows,          size.columns};
}

bool is_real(core::data_type type) { return type == PRIMLET_F32 || type == PRIMLET_F64; }

/// Makes the rows as long and as dense as it can.
void merge_axes(tile& from, tile& to, tile_size& size) {
    if (size.columns == 1 || (size.rows > 1 && from.row_stride == 1 && to.row_stride == 1)) {
        from = from.transposed();
        to = to.transposed();
        size = size.transposed();
    }
    if (size.columns == 1)
        from.column_stride = to.column_stride = 1;
    if (size.rows == 1 ||
        (from.row_stride == from.column_stride * size.columns && to.row_stride == to.column_stride * size.columns)) {
        size = {1, size.rows * size.columns};
        from.row_stride = to.row_stride = 0;
    }
}

} // namespace

void transposing_tiles::shrink_for(tile_size whole, std::int64_t tasks) {
    const auto count = [&] {
        return core::ceil_div(whole.rows, size.rows) * core::ceil_div(whole.columns, size.columns);
    };
    while (tasks > 1 && count() < 4 * tasks && std::max(size.rows, size.columns / 4) > 64) {
        std::int64_t& side = size.rows * 4 >= size.columns ? size.rows : size.columns;
        side = core::round_up(side / 2, 64);
    }
}

transposing_tiles::transposing_tiles(tile_size whole, int element_bytes) {
    // Each column of a tile gives two cache lines of the output, and the rows are long enough to prefetch. A column
    // gives four lines where the rows can spare it, or where the output has partial lines at both ends. A narrow matrix
    // makes up the area along its other side.
    const bool is_tall = whole.columns > 1024 && (element_bytes > 1 || whole.rows % 64 != 0);
    const std::int64_t area = (128 << 10) / element_bytes;
    const std::int64_t rows = std::min<std::int64_t>(whole.rows, (is_tall ? 256 : 128) / element_bytes);
    const std::int64_t columns = std::min(whole.columns, area / rows / 64 * 64);
    size = {std::min(whole.rows, std::max(rows, area / columns / 64 * 64)), columns};
    buffer_stride = columns * element_bytes < 256 ? columns : odd_line_pitch(columns, element_bytes);
}

void tile_mover::move(tile from, tile to, tile_size size) const {
    merge_axes(from, to, size);
    if (from.type.bits() == 4 || to.type.bits() == 4) [[unlikely]]
        return move_nibbles(from, to, size);
    if (from.type == to.type)
        return kernels_.rearrange[__builtin_ctz(to.type.bytes())](args_for(from, to, size));
    // A transpose is cheapest in the narrower type.
    if (from.column_stride == 1 && to.column_stride != 1 && to.row_stride == 1 && size.rows > 1 &&
        from.type.bytes() < to.type.bytes())
        return move_through(from.type, from.transposed(), to.transposed(), size.transposed());
    // A kernel makes a whole vector at once, so short rows are joined first.
    const bool is_short = size.rows >= 8 && (to.type.bytes() < 4 ? size.columns * to.type.bytes() < 24
                                                                 : size.columns < 8 && to.row_stride == size.columns);
    if (from.column_stride != 1 || (is_short && from.row_stride != size.columns))
        return move_through(from.type, from, to, size);
    if (to.column_stride != 1 || is_short)
        return move_through(to.type, from, to, size);
    if (to.type == PRIMLET_F64 || (to.type == PRIMLET_F32 && !is_real(from.type)))
        return conversions_of(to.type).from[from.type.id](args_for(from, to, size), from.type.id, saturate_);
    if (is_real(from.type))
        return conversions_of(from.type).to[to.type.id](args_for(from, to, size), to.type.id, saturate_);
    // This holds any source exactly.
    move_through({from.type == PRIMLET_S32 ? PRIMLET_F64 : PRIMLET_F32}, from, to, size);
}

void tile_mover::move_nibbles(tile from, tile to, tile_size size) const {
    const bool unpacks = from.type.bits() == 4;
    const tile& nibbles = unpacks ? from : to;
    if (nibbles.row_stride == 1 && nibbles.column_stride != 1 && size.rows > 1)
        return move_nibbles(from.transposed(), to.transposed(), size.transposed());
    const bool is_signed = nibbles.type == PRIMLET_S4;
    const core::data_type bytes{is_signed ? PRIMLET_S8 : PRIMLET_U8};
    if (const tile& other = unpacks ? to : from; other.type != bytes || other.column_stride != 1)
        return move_through(bytes, from, to, size);
    (unpacks ? kernels_.unpack_nibbles : kernels_.pack_nibbles)(args_for(from, to, size), nibbles.odd ? 1 : 0,
                                                                is_signed);
}

void tile_mover::move_through(core::data_type middle, tile from, tile to, tile_size size) const {
    small_buffer buffer;
    const std::int64_t capacity = buffer_bytes / middle.bytes();
    const bool transposes = from.row_stride == 1 || to.row_stride == 1;
    const std::int64_t columns =
        std::min(size.columns, transposes ? capacity / std::min<std::int64_t>(size.rows, 32) : capacity);
    for_each_piece(size, {capacity / columns, columns}, [&](std::int64_t row, std::int64_t column, tile_size piece) {
        const tile staged{buffer.bytes.data(), middle, piece.columns, 1};
        move(from.from(row, column), staged, piece);
        move(staged, to.from(row, column), piece);
    });
}

void tile_mover::transpose_with_prefetch(tile from, tile to, tile_size size) const {
    const std::int64_t bytes = to.type.bytes();
    if (std::abs(to.column_stride) * bytes < 128) // The output is then one stream, which the hardware follows.
        return move(from, to, size);
    const tile_size most{32, bytes < 4 ? 128 : 64};
    for_each_piece(size.transposed(), most, [&](std::int64_t column, std::int64_t row, tile_size piece) {
        const tile target = to.from(row, column);
        for (std::int64_t line = 0; line < piece.rows; ++line) {
            const auto first = reinterpret_cast<std::uintptr_t>(target.data + line * to.column_stride * bytes);
            for (std::uintptr_t address = first & -std::uintptr_t{64}; address < first + piece.columns * bytes;
                 address += 64)
                __builtin_prefetch(reinterpret_cast<const void*>(address), 1);
        }
        move(from.from(row, column), target, piece.transposed());
    });
}

void tile_mover::write_out(tile from, tile to, tile_size size, bool non_temporal) const {
    merge_axes(from, to, size);
    const std::int64_t bytes = to.type.bytes();
    if (non_temporal && from.column_stride == 1 && to.column_stride == 1)
        return kernels_.stream_rows({from.data, from.row_stride * bytes, 1, to.data, to.row_stride * bytes, 1,
                                     size.rows, size.columns * bytes});
    if (to.row_stride != 1 || to.column_stride == 1)
        return move(from, to, size);

    // A transpose writes parts of many lines at once, which may all fall in one cache set. So it goes to a buffer.
    small_buffer buffer;
    const std::int64_t capacity = buffer_bytes / bytes;
    const std::int64_t least_rows = std::min(size.rows, 256 / bytes);
    const std::int64_t columns = std::min(size.columns, capacity / least_rows / 16 * 16);
    for_each_piece(size.transposed(), {columns, std::max(least_rows, capacity / columns / 64 * 64)},
                   [&](std::int64_t column, std::int64_t row, tile_size piece) {
                       const tile staged{buffer.bytes.data(), to.type, piece.columns, 1};
                       move(from.from(row, column).transposed(), staged, piece);
                       const tile target = to.from(row, column).transposed();
                       piece.columns > 1 ? write_out(staged, target, piece, non_temporal) : move(staged, target, piece);
                   });
}

void tile_mover::combine(tile values, arithmetic operation, tile operand, tile_size size) const {
    conversions_of(values.type).combine(args_for(operand, values, size), operation);
}

} // namespace primlet::cpu
