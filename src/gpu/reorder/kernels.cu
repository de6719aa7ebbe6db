// A block moves a tile, or several boxes. Types are chosen at run time, with one branch around all that a thread holds.
#include "gpu/reorder/launch.hpp"

#include "gpu/device/formats.hpp"
#include "gpu/reorder/box_mover.hpp"
#include "gpu/reorder/byte_transpose.hpp"

namespace primlet::gpu {
namespace {

enum role : std::uint8_t { src, dst, src_zero_points, src_scales, dst_scales, dst_zero_points };

constexpr int threads = 256;
constexpr int width = reorder_pack;
constexpr int held = reorder_tile_elements / threads;
constexpr int turns = held / width;

/// Calls visit(elements) with the tensor's address, as unsigned words of its elements' size.
template <class Real, class Visit>
PRIMLET_DEVICE void with_words(const reorder_elements& tensor, Visit visit) {
    if (tensor.bytes == 1)
        visit(reinterpret_cast<std::uint8_t*>(tensor.data));
    else if (tensor.bytes == 2)
        visit(reinterpret_cast<std::uint16_t*>(tensor.data));
    else if (tensor.bytes == 4 || sizeof(Real) == 4)
        visit(reinterpret_cast<std::uint32_t*>(tensor.data));
    else
        visit(reinterpret_cast<word_of<sizeof(Real)>*>(tensor.data));
}

template <class Real, class Visit>
PRIMLET_DEVICE void with_format(const reorder_elements& tensor, Visit visit) {
    const primlet_type type = tensor.type;
    if (type == PRIMLET_S8)
        visit(integer_format<std::int8_t, INT8_MIN, INT8_MAX>{});
    else if (type == PRIMLET_U8)
        visit(integer_format<std::uint8_t, 0, UINT8_MAX>{});
    else if (tensor.bytes == 1)
        visit(fp8_format{tensor.fp8, tensor.saturate});
    else if (type != PRIMLET_S32 && type != PRIMLET_F64)
        with_narrow_format(type, visit);
    else if constexpr (sizeof(Real) == 8)
        type == PRIMLET_S32 ? visit(integer_format<std::int32_t, INT32_MIN, INT32_MAX>{})
                            : visit(real_format<double>{});
}

template <class Real, class Word, int Count>
PRIMLET_DEVICE pack<Real, Count> decode(const reorder_elements& tensor, pack<Word, Count> bits) {
    auto values = pack<Real, Count>::of(0);
    with_format<Real>(tensor, [&](auto format) {
        using stored = stored_of<decltype(format)>;
        for_each_of<Count>([&](int index) {
            values[index] = format.decode(bits_as<stored>(static_cast<word_of<sizeof(stored)>>(bits[index])));
        });
    });
    return values;
}

template <class Real, int Count>
PRIMLET_DEVICE auto encode(const reorder_elements& tensor, pack<Real, Count> values) {
    auto bits = pack<word_of<sizeof(Real)>, Count>::of(0);
    with_format<Real>(tensor, [&](auto format) {
        using stored = stored_of<decltype(format)>;
        for_each_of<Count>(
            [&](int index) { bits[index] = bits_as<word_of<sizeof(stored)>>(format.encode(values[index])); });
    });
    return bits;
}

template <class Real>
class tile_mover {
    using word = word_of<sizeof(Real)>;
    using words = pack<word, held>;

public:
    PRIMLET_DEVICE tile_mover(const reorder_args& args, std::int64_t block) : args_(args) {
        const int tile_columns = 1 << args.column_bits;
        const int tile_rows = reorder_tile_elements >> args.column_bits;
        const std::int64_t rows = args.sizes[args.rank - 2];
        const std::int64_t columns = args.sizes[args.rank - 1];
        const division across = divide(block, (columns + tile_columns - 1) >> args.column_bits);
        const division down = divide(across.quotient, (rows + tile_rows - 1) / tile_rows);
        matrix_ = down.quotient;
        top_ = down.remainder * tile_rows;
        left_ = across.remainder * tile_columns;
        rows_ = static_cast<int>(smaller<std::int64_t>(rows - top_, tile_rows));
        columns_ = static_cast<int>(smaller<std::int64_t>(columns - left_, tile_columns));
    }

    PRIMLET_DEVICE void run() const {
        words bits = load();
        if (args_.converts)
            bits = convert(bits);
        store(args_.transposes ? turn_tile(bits) : bits);
    }

private:
    /// A thread's pack: along a row, or down a column.
    struct place {
        int row;
        int column;
        int count; ///< Of its elements that are inside the tensor.
    };

    [[nodiscard]] PRIMLET_DEVICE place place_of(int turn, bool down) const {
        const int index = (turn * threads + thread_index()) * width;
        const int line_bits = down ? count_ones(reorder_tile_elements - 1) - args_.column_bits : args_.column_bits;
        const int line = index >> line_bits;
        const int first = index & ((1 << line_bits) - 1);
        return down ? place{first, line, line < columns_ ? rows_ - first : 0}
                    : place{line, first, line < rows_ ? columns_ - first : 0};
    }

    PRIMLET_DEVICE static std::int64_t offset_along(reorder_axis axis, std::int64_t index) {
        return divide(index, axis.group).quotient * axis.stride;
    }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t matrix_offset(const reorder_tensor& tensor) const {
        std::int64_t offset = 0;
        division index{matrix_, 0};
        PRIMLET_NO_UNROLL
        for (int axis = args_.rank - 3; axis >= 0; --axis) {
            index = divide(index.quotient, args_.sizes[axis]);
            offset += offset_along(tensor.along[axis], index.remainder);
        }
        return offset;
    }

    /// Calls visit(address, stride, count, turn) for each pack of src or dst.
    template <class Visit>
    PRIMLET_DEVICE void for_each_pack(const reorder_tensor& tensor, bool down, Visit visit) const {
        const std::int64_t row_stride = tensor.along[args_.rank - 2].stride;
        const std::int64_t column_stride = tensor.along[args_.rank - 1].stride;
        const std::int64_t corner = matrix_offset(tensor) + top_ * row_stride + left_ * column_stride;
        with_words<Real>(tensor.elements, [&](auto* elements) {
            for_each_of<turns>([&](int turn) {
                const place own = place_of(turn, down);
                visit(elements + corner + own.row * row_stride + own.column * column_stride,
                      down ? row_stride : column_stride, own.count, turn);
            });
        });
    }

    [[nodiscard]] PRIMLET_DEVICE words load() const {
        words bits;
        for_each_pack(args_.tensors[src], false, [&](auto* from, std::int64_t stride, int count, int turn) {
            using element = std::remove_pointer_t<decltype(from)>;
            const auto own = args_.tensors[src].aligned && count >= width
                                 ? load_pack<width>(from)
                                 : gather_pack<width>(from, stride, count, element{});
            for_each_of<width>([&](int lane) { bits[turn * width + lane] = own[lane]; });
        });
        return bits;
    }

    PRIMLET_DEVICE void store(const words& bits) const {
        for_each_pack(args_.tensors[dst], args_.transposes, [&](auto* to, std::int64_t stride, int count, int turn) {
            using element = std::remove_pointer_t<decltype(to)>;
            pack<element, width> own;
            for_each_of<width>([&](int lane) { own[lane] = static_cast<element>(bits[turn * width + lane]); });
            if (args_.tensors[dst].aligned && count >= width)
                store_pack(to, own);
            else
                scatter_pack(to, stride, count, own);
        });
    }

    /// From packs along rows to packs down columns. The padding keeps both out of each other's banks.
    [[nodiscard]] PRIMLET_DEVICE words turn_tile(words bits) const {
        PRIMLET_SHARED word tile[reorder_tile_elements + reorder_tile_elements / 32];
        const auto at = [&](int row, int column) -> word& {
            const int index = (row << args_.column_bits) + column;
            return tile[index + index / 32];
        };
        for_each_of<held>([&](int index) {
            const place own = place_of(index / width, false);
            at(own.row, own.column + index % width) = bits[index];
        });
        barrier();
        for_each_of<held>([&](int index) {
            const place own = place_of(index / width, true);
            bits[index] = at(own.row + index % width, own.column);
        });
        return bits;
    }

    [[nodiscard]] PRIMLET_DEVICE words convert(words bits) const {
        pack<Real, held> values = decode<Real>(args_.tensors[src].elements, bits);
        PRIMLET_NO_UNROLL
        for (int which = src_zero_points; which <= dst_zero_points; ++which)
            if (args_.tensors[which].elements.data != nullptr)
                quantize(which, values);
        return encode(args_.tensors[dst].elements, values);
    }

    PRIMLET_DEVICE static Real load_operand(typed_pointer from, std::int64_t offset) {
        switch (from.type) {
        case PRIMLET_S32: return static_cast<Real>(reinterpret_cast<const std::int32_t*>(from.data)[offset]);
        case PRIMLET_S8: return reinterpret_cast<const std::int8_t*>(from.data)[offset];
        case PRIMLET_U8: return reinterpret_cast<const std::uint8_t*>(from.data)[offset];
        default: return load_float(from, offset);
        }
    }

    PRIMLET_DEVICE void quantize(int which, pack<Real, held>& values) const {
        const reorder_tensor& tensor = args_.tensors[which];
        const reorder_axis columns = tensor.along[args_.rank - 1];
        const std::int64_t matrix = matrix_offset(tensor);
        for_each_of<turns>([&](int turn) {
            const place own = place_of(turn, false);
            const std::int64_t row = matrix + offset_along(tensor.along[args_.rank - 2], top_ + own.row);
            division column = divide(left_ + own.column, columns.group);
            Real operand = 0;
            for_each_of<width>([&](int lane) {
                if (lane < own.count && (lane == 0 || (column.remainder == 0 && columns.stride != 0)))
                    operand = load_operand({tensor.elements.data, tensor.elements.type},
                                           row + column.quotient * columns.stride);
                if (++column.remainder == columns.group)
                    column = {column.quotient + 1, 0};
                Real& x = values[turn * width + lane];
                x = which == src_zero_points ? x - operand
                    : which == src_scales    ? x * operand
                    : which == dst_scales    ? x / operand
                                             : x + operand;
            });
        });
    }

    const reorder_args& args_;
    std::int64_t matrix_;
    std::int64_t top_;
    std::int64_t left_;
    int rows_;
    int columns_;
};

template <class Real>
struct reorder_kernel {
    static constexpr int most_threads = threads;

    PRIMLET_DEVICE void operator()(std::int64_t block) const { tile_mover<Real>{args, block}.run(); }

    reorder_args args;
};

template <class Real>
struct box_kernel {
    static constexpr int most_threads = box_threads;
    static constexpr int least_blocks = 2;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        move_boxes<word_of<sizeof(Real)>>(
            args.all, block, [&](int tensor, auto visit) { with_words<Real>(args.tensors[tensor], visit); },
            [&](auto bits) {
                const auto& [from, to] = args.tensors;
                return from.type == to.type ? bits : encode(to, decode<Real>(from, bits));
            });
    }

    reorder_box_args args;
};

} // namespace

void launch_reorder(native_stream queue, const reorder_box_args& args, bool wide) {
    wide ? launch(queue, box_kernel<double>{args}, args.all.blocks)
         : launch(queue, box_kernel<float>{args}, args.all.blocks);
}

void launch_reorder(native_stream queue, const reorder_args& args, bool wide, std::int64_t blocks) {
    wide ? launch(queue, reorder_kernel<double>{args}, blocks) : launch(queue, reorder_kernel<float>{args}, blocks);
}

void launch_reorder(native_stream queue, const byte_transpose_args& args, std::int64_t blocks) {
    launch(queue, byte_transpose_kernel{args}, blocks);
}

} // namespace primlet::gpu
