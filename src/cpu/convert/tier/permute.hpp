// Copies between layouts whose inner axes are short. See permute_args.
#pragma once

#include "cpu/convert/tier/rearrange.hpp"

namespace primlet::cpu::PRIMLET_TIER {

// A Square has `cell_bytes`, `rows`, `columns` and move(row_at, column_at), which asks those for the address of each of
// its rows in `from` and of each of its columns in `to`.

/// 16 bytes a side, and `Blocks` of them one below another. If it shares its body with transpose_squares, GCC spills
/// the lines, and it takes up to twice as long.
template <class T, int Blocks>
struct whole_square {
    static constexpr int cell_bytes = sizeof(T);
    static constexpr int columns = 16 / sizeof(T);
    static constexpr int rows = columns * Blocks;

    PRIMLET_INLINE static void move(auto row_at, auto column_at) {
        raw<T, rows> lines[columns];
        for_each_of<columns>([&](int line) {
            lines[line] = load_blocks<T, Blocks>([&](int block) { return row_at(block * columns + line); });
        });
        transpose_lines<T, Blocks>(lines);
        for_each_of<columns>([&](int line) { store_raw(column_at(line), lines[line]); });
    }
};

/// Its lines fill only the start of a register.
template <class T, int Side>
struct small_square {
    static constexpr int cell_bytes = sizeof(T);
    static constexpr int columns = Side;
    static constexpr int rows = Side;
    static constexpr int count = 16 / sizeof(T);

    PRIMLET_INLINE static void move(auto row_at, auto column_at) {
        using words = raw<std::uint64_t, 2>;
        constexpr auto zip = [](int lane) { return lane % 2 * count + lane / 2; };
        constexpr auto second_half = [](int lane) { return lane + Side; };
        raw<T, count> lines[Side];
        for_each_of<Side>([&](int line) {
            std::uint64_t word = 0;
            std::memcpy(&word, row_at(line), Side * sizeof(T));
            lines[line] = bits_as<raw<T, count>>(words{word, 0});
        });
        PRIMLET_UNROLL
        for (int round = 0; round < __builtin_ctz(Side); ++round) {
            raw<T, count> zipped[Side / 2];
            PRIMLET_UNROLL
            for (int line = 0; line < Side / 2; ++line)
                zipped[line] = shuffle<count, zip>(lines[line], lines[line + Side / 2]);
            PRIMLET_UNROLL
            for (int line = 0; line < Side / 2; ++line) {
                lines[2 * line] = zipped[line];
                lines[2 * line + 1] = shuffle<count, second_half>(zipped[line], raw<T, count>{});
            }
        }
        for_each_of<Side>([&](int line) {
            const std::uint64_t word = bits_as<words>(lines[line])[0];
            std::memcpy(column_at(line), &word, Side * sizeof(T));
        });
    }
};

/// Three cells of 4 bytes by four, or four by three.
template <int Rows, int Columns>
struct clipped_square {
    static constexpr int cell_bytes = 4;
    static constexpr int columns = Columns;
    static constexpr int rows = Rows;

    PRIMLET_INLINE static void move(auto row_at, auto column_at) {
        using cells = raw<std::uint32_t, 4>;
        using words = raw<std::uint64_t, 2>;
        cells lines[4]{};
        for_each_of<Rows>([&](int line) {
            if constexpr (Columns == 4) {
                lines[line] = load_raw<cells>(row_at(line));
            } else {
                lines[line] = bits_as<cells>(words{load_raw<std::uint64_t>(row_at(line)), 0});
                lines[line][2] = load_raw<std::uint32_t>(row_at(line) + 8);
            }
        });
        transpose_lines<std::uint32_t, 1>(lines);
        for_each_of<Columns>([&](int line) {
            if constexpr (Rows == 4) {
                store_raw(column_at(line), lines[line]);
            } else {
                store_raw(column_at(line), std::uint64_t{bits_as<words>(lines[line])[0]});
                store_raw(column_at(line) + 8, std::uint32_t{lines[line][2]});
            }
        });
    }
};

/// Calls visit(first) for each piece of a length. The last one steps back, and overlaps the one before.
template <int Piece, class Visit>
PRIMLET_INLINE void for_each_start(std::int64_t length, Visit visit) {
    for (std::int64_t next = 0; next < length; next += Piece)
        visit(smaller(next, length - Piece));
}

/// Addresses that an inner loop keeps in registers. Any store of bytes could change the table itself.
template <int Count, class Byte>
struct held_lines {
    PRIMLET_INLINE held_lines(Byte* first, const std::int64_t* starts) {
        for_each_of<Count>([&](int line) { lines[line] = first + starts[line]; });
    }
    [[nodiscard]] PRIMLET_INLINE auto plus(std::int64_t offset) const {
        return [this, offset](int line) { return lines[line] + offset; };
    }

    Byte* lines[Count];
};

template <class Byte>
PRIMLET_INLINE auto listed_lines(Byte* first, const std::int64_t* starts) {
    return [=](int line) { return first + starts[line]; };
}

/// Like transpose_matrix, it takes a whole cache line of each row at once if the cells are wide.
template <class Square>
[[gnu::flatten, gnu::noinline]] void permute_down_columns(const permute_args& given) {
    const permute_args args = given;
    constexpr int band = Square::cell_bytes >= 4 ? cache_line / Square::cell_bytes : Square::columns;
    for (std::int64_t layer = 0; layer < args.layers; ++layer) {
        const std::byte* const from = args.from + layer * args.from_layer_stride;
        std::byte* const to = args.to + layer * args.to_layer_stride;
        std::int64_t first = 0;
        for (; band > Square::columns && first + band <= args.columns; first += band)
            for_each_start<Square::rows>(args.rows, [&](std::int64_t row) {
                const held_lines<Square::rows, const std::byte> rows{from + first * Square::cell_bytes,
                                                                     args.row_starts + row};
                for_each_of<band / Square::columns>([&](int square) {
                    Square::move(rows.plus(square * Square::columns * Square::cell_bytes),
                                 listed_lines(to + row * Square::cell_bytes,
                                              args.column_starts + first + square * Square::columns));
                });
            });
        for (; first < args.columns; first += Square::columns) {
            const std::int64_t column = smaller(first, args.columns - Square::columns);
            const held_lines<Square::columns, std::byte> columns{to, args.column_starts + column};
            for_each_start<Square::rows>(args.rows, [&](std::int64_t row) {
                Square::move(listed_lines(from + column * Square::cell_bytes, args.row_starts + row),
                             columns.plus(row * Square::cell_bytes));
            });
        }
    }
}

template <class Square>
[[gnu::flatten, gnu::noinline]] void permute_along_rows(const permute_args& given) {
    const permute_args args = given;
    for (std::int64_t layer = 0; layer < args.layers; ++layer)
        for_each_start<Square::rows>(args.rows, [&](std::int64_t row) {
            const held_lines<Square::rows, const std::byte> from{args.from + layer * args.from_layer_stride,
                                                                 args.row_starts + row};
            std::byte* const to = args.to + layer * args.to_layer_stride + row * Square::cell_bytes;
            for_each_start<Square::columns>(args.columns, [&](std::int64_t column) {
                Square::move(from.plus(column * Square::cell_bytes), listed_lines(to, args.column_starts + column));
            });
        });
}

/// Each square goes through this many layers at a time.
template <class Square>
[[gnu::flatten, gnu::noinline]] void permute_through_layers(const permute_args& given, std::int64_t depth) {
    const permute_args args = given;
    for (std::int64_t first = 0; first < args.layers; first += depth)
        for_each_start<Square::columns>(args.columns, [&](std::int64_t column) {
            for_each_start<Square::rows>(args.rows, [&](std::int64_t row) {
                const held_lines<Square::rows, const std::byte> from{args.from + column * Square::cell_bytes,
                                                                     args.row_starts + row};
                const held_lines<Square::columns, std::byte> to{args.to + row * Square::cell_bytes,
                                                                args.column_starts + column};
                for (std::int64_t layer = first; layer < smaller(first + depth, args.layers); ++layer)
                    Square::move(from.plus(layer * args.from_layer_stride), to.plus(layer * args.to_layer_stride));
            });
        });
}

/// How many layers stay in L1 together. Those whose lines crowd a few of its sets do not.
PRIMLET_INLINE std::int64_t layers_in_l1(const permute_args& args) {
    const bool crowds = args.from_layer_stride % 1024 == 0 || args.to_layer_stride % 1024 == 0;
    return smaller(smaller(args.layers, crowds ? 4 : 32), 8192 / (args.rows * args.columns * args.cell_bytes));
}

/// Finding the addresses of a square of few cells takes longer than moving it, so the longest loop goes innermost.
template <class Square>
PRIMLET_INLINE void permute_with(const permute_args& args) {
    if constexpr (Square::rows * Square::columns <= 32) {
        if (const std::int64_t depth = layers_in_l1(args);
            depth * Square::rows > args.rows && depth * Square::columns > args.columns)
            return permute_through_layers<Square>(args, depth);
        if (args.rows <= 2 * Square::rows && args.columns > args.rows)
            return permute_along_rows<Square>(args);
    }
    permute_down_columns<Square>(args);
}

/// Calls copy(to, from) for each cell, in the order of `to` unless that makes the inner loop very short.
template <class Copy>
[[gnu::flatten, gnu::noinline]] void for_each_cell(const permute_args& given, Copy copy) {
    const permute_args args = given;
    const bool along_rows = args.rows < smaller(args.columns, 8);
    for (std::int64_t layer = 0; layer < args.layers; ++layer) {
        const std::byte* const from = args.from + layer * args.from_layer_stride;
        std::byte* const to = args.to + layer * args.to_layer_stride;
        for (std::int64_t row = 0; along_rows && row < args.rows; ++row) {
            const std::byte* const source = from + args.row_starts[row];
#pragma GCC unroll 2
            for (std::int64_t column = 0; column < args.columns; ++column)
                copy(to + row * args.to_step + args.column_starts[column], source + column * args.from_step);
        }
        for (std::int64_t column = 0; !along_rows && column < args.columns; ++column) {
            std::byte* const target = to + args.column_starts[column];
#pragma GCC unroll 2
            for (std::int64_t row = 0; row < args.rows; ++row) {
                const std::byte* const source = from + column * args.from_step + args.row_starts[row];
                prefetch_to_l1(address_of(source) + 2 * cache_line); // The rows are too many streams for the hardware.
                copy(target + row * args.to_step, source);
            }
        }
    }
}

/// For cells of under 2 * Piece bytes.
template <int Piece>
PRIMLET_INLINE void permute_cells(const permute_args& args) {
    with_short_copy<Piece>(args.cell_bytes, [&](auto copy) { for_each_cell(args, copy); });
}

/// Gives the last row or column to permute_cells, if it would take squares of its own.
template <class Square>
PRIMLET_INLINE void peel_edges(permute_args& args) {
    if (Square::columns > 2 && args.columns % Square::columns == 1 && args.columns < 4 * Square::columns) {
        permute_args edge = args;
        edge.from += --args.columns * Square::cell_bytes;
        edge.column_starts += args.columns;
        edge.columns = 1;
        permute_cells<Square::cell_bytes>(edge);
    }
    if (Square::rows > 2 && args.rows % Square::rows == 1 && args.rows < 4 * Square::rows) {
        permute_args edge = args;
        edge.to += --args.rows * Square::cell_bytes;
        edge.row_starts += args.rows;
        edge.rows = 1;
        permute_cells<Square::cell_bytes>(edge);
    }
}

/// In the largest squares that fit.
template <class T, int Rows = lanes_of<T>>
PRIMLET_INLINE void permute_squares(const permute_args& args) {
    constexpr int side = 16 / sizeof(T);
    using square = std::conditional_t<(Rows >= side), whole_square<T, Rows / side>, small_square<T, Rows>>;
    if constexpr (Rows > 2)
        if (args.rows < square::rows || args.columns < square::columns)
            return permute_squares<T, Rows / 2>(args);
    permute_args inner = args;
    peel_edges<square>(inner);
    permute_with<square>(inner);
}

inline void permute(const permute_args& args) {
    const std::int64_t bytes = args.cell_bytes;
    const std::int64_t shorter = smaller(args.rows, args.columns);
    const bool transposes = args.from_step == bytes && args.to_step == bytes;
    if (transposes && shorter == 3 && bytes == 4 && args.rows != args.columns)
        return args.rows == 3 ? permute_with<clipped_square<3, 4>>(args) : permute_with<clipped_square<4, 3>>(args);
    if (transposes && (shorter == 2 || shorter >= 4)) {
        switch (bytes) {
        case 1: return permute_squares<std::uint8_t>(args);
        case 2: return permute_squares<std::uint16_t>(args);
        case 4: return permute_squares<std::uint32_t>(args);
        case 8: return permute_squares<std::uint64_t>(args);
        default: break;
        }
    }
    if (bytes < 2 * vector_bytes)
        return permute_cells<vector_bytes>(args);
    for_each_cell(args, [bytes](std::byte* to, const std::byte* from) { copy_bytes(to, from, bytes); });
}

} // namespace primlet::cpu::PRIMLET_TIER
