// Rows of 16-bit elements in shared memory, laid out for tensor cores, and how they get there.
#pragma once

#include "gpu/attention/tile_keys.hpp"

namespace primlet::gpu::attention {

using word_vector = pack<std::uint32_t, 4>;

/// Eight elements of any layout and type, which `Type` holds exactly.
template <primlet_type Type>
PRIMLET_COLD void gather_vector(word_vector* to, const matrices& tensor, const std::byte* row, int column,
                                bool is_careful) {
    PRIMLET_NO_UNROLL
    for (int word = 0; word < 4; ++word) {
        const float low = element_of(tensor, row, column + 2 * word);
        const float high = element_of(tensor, row, column + 2 * word + 1);
        (*to)[word] =
            is_careful ? rounded_pair<Type>(finite_or_zero(low), finite_or_zero(high)) : rounded_pair<Type>(low, high);
    }
}

/// Eight s8 or FP8 codes as `Type`. FP8's NaN and infinity come out finite.
template <primlet_type Type>
PRIMLET_DEVICE word_vector widened(const matrices& tensor, std::uint32_t low, std::uint32_t high) {
    pack<float, 8> x;
    if (tensor.elements.type == PRIMLET_S8) {
        for_each_of<8>([&](int index) { // The code plus 128 becomes the last byte of 2^23.
            const std::uint32_t codes = (index < 4 ? low : high) ^ 0x80808080;
            x[index] = bits_as<float>(pick_bytes(codes, 0x4B000000, 0x7440 + index % 4)) - (0x1p23F + 128);
        });
    } else { // A code's fields move to where a float has them, and a product then puts its exponent right.
        const int shift = tensor.fp8.mantissa_bits + 1;
        const std::uint32_t fields = 0x80000000 | 0x7F000000 >> shift;
        const auto unit = bits_as<float>((254 - tensor.fp8.bias) << 23);
        for_each_of<8>([&](int index) {
            const auto code_first = static_cast<std::int32_t>((index < 4 ? low : high) << (24 - index % 4 * 8));
            x[index] = bits_as<float>(code_first >> shift & fields) * unit;
        });
    }
    word_vector pairs;
    for_each_of<4>([&](int word) { pairs[word] = rounded_pair<Type>(x[2 * word], x[2 * word + 1]); });
    return pairs;
}

PRIMLET_DEVICE bool has_non_finite_code(const matrices& tensor, const word_vector& codes) {
    const std::uint32_t carries_from_beyond = (0x7F - tensor.fp8.largest) * 0x01010101;
    std::uint32_t carries = 0;
    for_each_of<4>([&](int word) { carries |= (codes[word] & 0x7F7F7F7F) + carries_from_beyond; });
    return tensor.elements.type != PRIMLET_S8 && (carries & 0x80808080) != 0;
}

/// Panels of 64 columns follow each other. In each, vector v of row r is at place v ^ r % 8, so that one vector of
/// eight rows covers all banks. Each of the block's threads fills its own vectors.
template <primlet_type Type, int Threads, int Rows, int Columns>
struct swizzled_tile {
    /// Where a tile's rows come from.
    struct source {
        const matrices& tensor;
        const std::byte* const* rows;
        int first_column;
        bool is_careful;

        [[nodiscard]] PRIMLET_DEVICE bool is_copied() const {
            // The formats without a negative zero have their NaN there, which widened() would miss.
            return tensor.has_vectors && !is_careful &&
                   (tensor.element_bytes == 2 || tensor.elements.type == PRIMLET_S8 || tensor.fp8.has_negative_zero);
        }
    };

    [[nodiscard]] PRIMLET_DEVICE word_vector* at(int row, int vector) {
        return &vectors[(vector >> 3) * Rows * 8 + row * 8 + ((vector ^ row) & 7)];
    }

    /// For rows of 16-bit vectors that fill the tile's width, which need no finishing.
    PRIMLET_DEVICE void start_plain_copy(const std::byte* const* rows, int first_column) {
        copy<2, true>(rows, first_column, 0);
    }

    /// 16 codes of 8 bits wait in the first of the two vectors that they will fill.
    PRIMLET_COLD void start_filling(source from) {
        if (!from.is_copied()) {
            PRIMLET_NO_UNROLL
            for (int index = thread_index(); index < Rows * Columns / 8; index += Threads)
                gather(from, index / (Columns / 8), index % (Columns / 8));
        } else if (from.tensor.element_bytes == 2) {
            copy<2>(from.rows, from.first_column, from.tensor.size);
        } else {
            copy<1>(from.rows, from.first_column, from.tensor.size);
        }
    }

    /// This thread's copies must have arrived.
    PRIMLET_COLD void finish_filling(source from) {
        if (from.tensor.element_bytes == 2 || !from.is_copied())
            return;
        constexpr int across = copies_across<1>;
        PRIMLET_NO_UNROLL
        for (int row = thread_index() / across; row < Rows; row += Threads / across) {
            PRIMLET_NO_UNROLL
            for (int vector = thread_index() % across * 2; vector < Columns / 8; vector += 2 * across) {
                const word_vector codes = load_pack<4>(at(row, vector)->item);
                store_pack(at(row, vector)->item, widened<Type>(from.tensor, codes[0], codes[1]));
                store_pack(at(row, vector + 1)->item, widened<Type>(from.tensor, codes[2], codes[3]));
                if (has_non_finite_code(from.tensor, codes))
                    for_each_of<2>([&](int next) { gather(from, row, vector + next); });
            }
        }
    }

    alignas(1024) word_vector vectors[Rows * Columns / 8];

private:
    /// How many neighbouring threads copy one row, which is a line of cache at a time.
    template <int ElementBytes>
    static constexpr int copies_across = Columns * ElementBytes < 128 ? 4 : 8;

    PRIMLET_DEVICE void gather(const source& from, int row, int vector) {
        gather_vector<Type>(at(row, vector), from.tensor, from.rows[row], from.first_column + 8 * vector,
                            from.is_careful);
    }

    template <int ElementBytes, bool IsFull = false>
    PRIMLET_DEVICE void copy(const std::byte* const* rows, int first_column, int size) {
        constexpr int across = copies_across<ElementBytes>;
        constexpr int elements = vector_bytes / ElementBytes;
        constexpr int rows_at_once = Threads / across;
        constexpr int turns = (Rows + rows_at_once - 1) / rows_at_once;
        const auto own_row = static_cast<int>(static_cast<unsigned>(thread_index()) / across);
        const int own_column = (thread_index() & (across - 1)) * elements;
        if (Rows < rows_at_once && own_row >= Rows)
            return;
        pack<std::uintptr_t, turns> addresses;
        for_each_of<turns>(
            [&](int turn) { addresses[turn] = reinterpret_cast<std::uintptr_t>(rows[own_row + turn * rows_at_once]); });
        word_vector* const to = at(own_row, own_column / 8);
        for_each_of<turns>([&](int turn) {
            const auto from = addresses[turn] + static_cast<unsigned>(first_column + own_column) * ElementBytes;
            for_each_of<Columns / elements / across>([&](int step) {
                const int column = step * across * elements;
                copy_to_shared(to + (column / 64 * Rows + turn * rows_at_once) * 8,
                               reinterpret_cast<const void*>(from + column * ElementBytes),
                               addresses[turn] != 0 && (IsFull || first_column + own_column + column < size));
            });
        });
    }
};

} // namespace primlet::gpu::attention
