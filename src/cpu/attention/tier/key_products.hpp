// The products of a few rows of queries with a block's keys, in two ways.
#pragma once

#include "cpu/attention/tier/row_products.hpp"
#include "cpu/convert/tier/transpose.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

/// So many keys are transposed at a time. The copy of more would not stay in L1.
constexpr std::int64_t tile_keys = 4 * lanes;
static_assert(transposed_keys % tile_keys == 0);

/// Writes these keys as the columns of rows of tile_keys elements. The last square steps back to end with them.
template <class Element>
[[gnu::flatten, gnu::noinline]] void transpose_keys(const weigh_args& args, std::int64_t first, std::int64_t count,
                                                    row_prefetcher& given_ahead) {
    constexpr int side = 16 / sizeof(Element);
    constexpr int squares = vector_bytes / 16;
    const std::int64_t size = args.key.size > side ? args.key.size : side;
    const std::int64_t offset = args.key.offset;
    auto* const transposed = reinterpret_cast<Element*>(args.transposed);
    row_prefetcher ahead = given_ahead;
    for (std::int64_t key = 0; key < count; key += lanes_of<Element>) {
        const std::byte* const* const keys = args.key.rows + first + key;
        for (std::int64_t next = 0; next < size; next += side) {
            ahead.advance(side / 2); // Two vectors take about as long as a step of a product.
            const std::int64_t at = smaller(next, size - side);
            const std::int64_t skipped = offset + at * std::int64_t{sizeof(Element)};
            raw<Element> lines[side];
            for_each_of<side>([&](int line) {
                lines[line] = convert::PRIMLET_TIER::load_blocks<Element, squares>(
                    [&](int square) { return keys[square * side + line] + skipped; });
            });
            transpose_lines<Element, squares>(lines);
            Element* const to = transposed + at * tile_keys + key;
            for_each_of<side>([&](int line) { store_raw(to + line * tile_keys, lines[line]); });
        }
    }
    given_ahead = ahead;
    const std::byte** const rows = args.transposed_rows;
    for (std::int64_t row = 0, end = first == 0 ? size : 0; row < end; ++row)
        rows[row] = reinterpret_cast<const std::byte*>(transposed + row * tile_keys);
}

/// Each key has a lane, so each sum has the order that it has in a strip.
[[gnu::flatten]] inline void multiply_across_keys(const weigh_args& args) {
    const std::int64_t keys = args.key.count;
    const auto transpose = args.key.type == PRIMLET_F32 ? transpose_keys<std::uint32_t>
                           : args.key.type == PRIMLET_BF16 || args.key.type == PRIMLET_F16
                               ? transpose_keys<std::uint16_t>
                               : transpose_keys<std::uint8_t>;
    const std::int64_t depth = args.key.size > 0 ? args.key.size : 1; // Copies of rows are padded with zeros.
    row_prefetcher ahead{args.prefetched,
                         steps_of_product(args.rows, depth, keys) + keys * args.key.bytes / (2 * vector_bytes)};
    for (std::int64_t first = 0; first < keys; first += tile_keys) {
        const std::int64_t count = (smaller(keys - first, tile_keys) + 2 * lanes - 1) & -(2 * lanes);
        transpose(args, first, count, ahead);
        multiply({args.queries, args.query_pitch, args.rows, args.transposed_rows, 0, args.key.type, depth, count,
                  args.scores + first, key_block},
                 ahead);
    }
}

/// The queries are read in order, so the keys must be too.
template <class Reader>
using ordered = std::conditional_t<std::is_same_v<Reader, bf16_reader>, plain_reader<bf16_format>, Reader>;

/// The prefetcher's pace is a whole number of steps, so a key counts as many.
constexpr std::int64_t steps_of_key = 16;

/// Each row has a vector for each of `lanes` keys, and gets their sums.
[[gnu::flatten, gnu::noinline]] inline void sum_lanes(vfloat* spread, int rows, float* scores) {
    for (int row = 0; row < rows; ++row)
        store(scores + row * key_block,
              fold_rows<lanes>(spread + row * lanes, [](vfloat a, vfloat b) { return a + b; }));
}

template <class Reader, int Rows>
struct dot_band {
    static constexpr int keys_at_once = Rows == 1 || vector_registers == 32 ? 4 : 2;

    /// Leaves the products with some keys spread over the lanes.
    PRIMLET_INLINE static void multiply_keys(const float* queries, std::int64_t pitch, const std::byte* const* keys,
                                             std::int64_t offset, std::int64_t size, vfloat* spread) {
        raw<float> sums[Rows][keys_at_once]{};
        std::int64_t at = 0;
        do {
            vector_pair own[keys_at_once];
            PRIMLET_UNROLL
            for (int key = 0; key < keys_at_once; ++key)
                own[key] =
                    ordered<Reader>::read(reinterpret_cast<const typename Reader::stored*>(keys[key] + offset) + at);
            PRIMLET_UNROLL
            for (int half = 0; half < 2; ++half) {
                PRIMLET_UNROLL
                for (int row = 0; row < Rows; ++row) {
                    const vfloat query = load(queries + row * pitch + at + half * lanes);
                    PRIMLET_UNROLL
                    for (int key = 0; key < keys_at_once; ++key)
                        add_product(sums[row][key], query, half == 0 ? own[key].first : own[key].second);
                }
            }
            at += 2 * lanes;
        } while (at != size);
        PRIMLET_UNROLL
        for (int index = 0; index < Rows * keys_at_once; ++index)
            spread[index / keys_at_once * lanes + index % keys_at_once] =
                bits_as<vfloat>(sums[index / keys_at_once][index % keys_at_once]);
    }

    [[gnu::flatten]] static void run(std::int64_t first_row, const weigh_args& args, row_prefetcher& given_ahead) {
        row_prefetcher ahead = given_ahead;
        const float* const queries = args.queries + first_row * args.query_pitch;
        for (std::int64_t first = 0; first < args.key.count; first += lanes) {
            vfloat spread[Rows * lanes];
#pragma GCC unroll 1
            for (int key = 0; key < lanes; key += keys_at_once) {
                ahead.advance(keys_at_once * steps_of_key);
                multiply_keys(queries, args.query_pitch, args.key.rows + first + key, args.key.offset, args.key.size,
                              spread + key);
            }
            sum_lanes(spread, Rows, args.scores + first_row * key_block + first);
        }
        given_ahead = ahead;
    }
};

/// The lanes run along each key, and are then added. For one row that is twice as fast as transposing the keys. The
/// size is a multiple of two vectors.
inline void multiply_along_keys(const weigh_args& args) {
    row_prefetcher ahead{args.prefetched,
                         (args.rows + tallest_band - 1) / tallest_band * args.key.count * steps_of_key};
    for_each_band<dot_band>(args.key.type, args.rows, args, ahead);
}

} // namespace primlet::cpu::attention::PRIMLET_TIER
