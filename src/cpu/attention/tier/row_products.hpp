// Products of a few rows of floats with a matrix whose rows lie anywhere, in any type of a cache. The lanes run along
// those rows, and each sum starts from zero and takes its products in order, as in GEMM's micro-kernels.
#pragma once

#include "cpu/attention/tier/cache_rows.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

/// sums = left * right, where right has at least one row, and two vectors' worth of columns.
struct row_product {
    const float* left;
    std::int64_t left_pitch;
    std::int64_t rows;
    const std::byte* const* right;
    std::int64_t right_offset; ///< As in a row_list.
    primlet_type type;
    std::int64_t depth;
    std::int64_t columns;
    float* sums;
    std::int64_t sums_pitch;
};

/// So many pairs of vectors fit the registers.
constexpr int pairs_under(std::int64_t rows) { return rows == 1 ? 4 : vector_registers == 32 || rows == 2 ? 2 : 1; }

/// How often the innermost loop of a product runs, or somewhat less.
PRIMLET_INLINE std::int64_t steps_of_product(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
    const std::int64_t steps = (rows + tallest_band - 1) / tallest_band * (depth * columns / (2 * lanes));
    return steps / smaller(pairs_under(rows), columns >= 8 * lanes ? 4 : columns >= 4 * lanes ? 2 : 1);
}

/// These are plain loops, and none may be skipped, since GCC would otherwise keep some sums in memory.
template <class Reader, int Rows, int Pairs>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const row_product& product, std::int64_t first_row,
                                                   std::int64_t column, row_prefetcher& given_ahead) {
    row_prefetcher ahead = given_ahead;
    const std::int64_t pitch = product.left_pitch;
    const float* left = product.left + first_row * pitch;
    const std::byte* const* right = product.right;
    const std::byte* const* const end = right + product.depth;
    const std::int64_t skipped = product.right_offset + column * std::int64_t{sizeof(typename Reader::stored)};
    raw<float> sums[Rows * Pairs][2]{};
    do {
        const std::int64_t steps = smaller(end - right, ahead.wait());
        const std::byte* const* const stop = right + steps;
        do {
            const auto* const from = reinterpret_cast<const typename Reader::stored*>(*right + skipped);
            PRIMLET_UNROLL
            for (int pair = 0; pair < Pairs; ++pair) {
                const vector_pair own = Reader::read(from + pair * 2 * lanes);
                PRIMLET_UNROLL
                for (int row = 0; row < Rows; ++row) {
                    add_product(sums[row * Pairs + pair][0], vfloat(left[row * pitch]), own.first);
                    add_product(sums[row * Pairs + pair][1], vfloat(left[row * pitch]), own.second);
                }
            }
            ++left;
        } while (++right != stop);
        ahead.advance(steps);
    } while (right != end);
    given_ahead = ahead;
    const std::int64_t sums_pitch = product.sums_pitch;
    float* const first = product.sums + first_row * sums_pitch + column;
    PRIMLET_UNROLL
    for (int index = 0; index < Rows * Pairs; ++index) {
        float* const to = first + index / Pairs * sums_pitch + index % Pairs * 2 * lanes;
        const vector_pair own = Reader::in_order({bits_as<vfloat>(sums[index][0]), bits_as<vfloat>(sums[index][1])});
        store(to, own.first);
        store(to + lanes, own.second);
    }
}

template <class Reader, int Rows>
struct product_band {
    /// The last tile steps back to end with the row, so that nothing after it is read.
    template <int Pairs>
    PRIMLET_INLINE static void run_from(std::int64_t column, std::int64_t first_row, const row_product& product,
                                        row_prefetcher& ahead) {
        constexpr std::int64_t width = Pairs * 2 * lanes;
        for (; product.columns >= width && product.columns - column > (Pairs > 1 ? width / 2 : 0); column += width)
            multiply_tile<Reader, Rows, Pairs>(product, first_row, smaller(column, product.columns - width), ahead);
        if constexpr (Pairs > 1)
            run_from<Pairs / 2>(column, first_row, product, ahead);
    }

    static void run(std::int64_t first_row, const row_product& product, row_prefetcher& ahead) {
        run_from<pairs_under(Rows)>(0, first_row, product, ahead);
    }
};

[[gnu::noinline]] inline void multiply(const row_product& product, row_prefetcher& ahead) {
    for_each_band<product_band>(product.type, product.rows, product, ahead);
}

} // namespace primlet::cpu::attention::PRIMLET_TIER
