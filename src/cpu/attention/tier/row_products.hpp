// Products of a few rows of floats with a matrix whose rows lie anywhere, in any type of a cache. The lanes run along
// those rows, and each sum starts from zero and takes its products in order, as in GEMM's micro-kernels.
#pragma once

#include "cpu/attention/kernels.hpp"
#include "cpu/simd/formats.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

/// Fetches a list of rows into L2, a few at each tick of another loop.
class row_prefetcher {
public:
    /// A loop ticks once for so many of its steps.
    static constexpr std::int64_t tick_steps = 8;

    PRIMLET_INLINE row_prefetcher(const row_list& list, std::int64_t ticks)
        : rows_(list.rows), bytes_(list.bytes), quarter_((list.count + 3) / 4),
          per_tick_((4 * quarter_ + ticks - 1) / ticks) {}

    /// It takes a row from each quarter of the list in turn, since the hardware follows four streams faster than one.
    PRIMLET_INLINE void tick() {
        for (const std::int64_t end = smaller(next_ + per_tick_, 4 * quarter_); next_ < end; ++next_) {
            const std::uintptr_t row = address_of(rows_[(next_ & 3) * quarter_ + (next_ >> 2)]);
            for (std::uintptr_t line = row & -std::uintptr_t{cache_line}; line < row + bytes_; line += cache_line)
                prefetch_to_l2(line);
        }
    }

private:
    const std::byte* const* rows_;
    std::int64_t bytes_;
    std::int64_t quarter_;
    std::int64_t per_tick_;
    std::int64_t next_ = 0;
};

struct vector_pair {
    vfloat first;
    vfloat second;
};

/// A reader takes two vectors' worth of a row at once, in an order of its own, which in_order() undoes.
template <class Format>
struct plain_reader {
    using stored = typename Format::stored;

    PRIMLET_INLINE static vector_pair read(const stored* from) {
        return {load_as_real(Format{}, from), load_as_real(Format{}, from + lanes)};
    }
    PRIMLET_INLINE static vector_pair in_order(vector_pair pair) { return pair; }
};

struct bf16_reader {
    using stored = std::uint16_t;

    PRIMLET_INLINE static vector_pair read(const stored* from) {
        return {bf16_format::decode_alternate(from, 0), bf16_format::decode_alternate(from, 1)};
    }
    PRIMLET_INLINE static vector_pair in_order(vector_pair pair) {
        const auto even = bits_as<raw<float>>(pair.first);
        const auto odd = bits_as<raw<float>>(pair.second);
        return {
            bits_as<vfloat>(shuffle<lanes, [](int lane) { return lane % 2 * lanes + lane / 2; }>(even, odd)),
            bits_as<vfloat>(shuffle<lanes, [](int lane) { return lane % 2 * lanes + (lane + lanes) / 2; }>(even, odd))};
    }
};

/// e5m2 is the high byte of an f16. e4m3 fits in one too, a bit lower and 256 times too small.
template <primlet_type Type>
struct fp8_reader : plain_reader<byte_format<std::int8_t>> {
    PRIMLET_INLINE static vector_pair read(const stored* from) {
        using halves = raw<std::uint16_t>;
        halves codes = __builtin_convertvector(load_raw<raw<std::int8_t, 2 * lanes>>(from), halves);
        if constexpr (Type == PRIMLET_F8_E5M2) {
            codes <<= 8;
            return {half_to_float(half_of<0>(codes)), half_to_float(half_of<1>(codes))};
        }
        codes <<= 7;
        codes ^= (codes + 0x80) & 0x4000;
        return {half_to_float(half_of<0>(codes)) * 256.0F, half_to_float(half_of<1>(codes)) * 256.0F};
    }
};

/// sums = left * right, where right has at least two vectors' worth of columns.
struct row_product {
    const float* left;
    std::int64_t left_pitch;
    std::int64_t rows;
    const std::byte* const* right;
    primlet_type type;
    std::int64_t depth;
    std::int64_t columns;
    float* sums;
    std::int64_t sums_pitch;
};

constexpr int tallest_tile = 4;

/// So many pairs of vectors fit the registers.
constexpr int pairs_under(std::int64_t rows) { return vector_registers == 32 || rows <= 2 ? 2 : 1; }

/// The ticks of a product, or somewhat fewer.
PRIMLET_INLINE std::int64_t ticks_in(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
    return (rows + tallest_tile - 1) / tallest_tile * (depth * columns / row_prefetcher::tick_steps) /
               (2 * lanes * pairs_under(rows)) +
           1;
}

template <class Reader, int Rows, int Pairs>
PRIMLET_INLINE void multiply_tile(const row_product& product, std::int64_t first_row, std::int64_t column,
                                  row_prefetcher& ahead) {
    const float* const left = product.left + first_row * product.left_pitch;
    vector_pair sums[Rows * Pairs];
    for_each_of<Rows * Pairs>([&](int index) { sums[index] = {vfloat(0.0F), vfloat(0.0F)}; });
    for (std::int64_t k = 0; k < product.depth;) {
        ahead.tick();
        for (const std::int64_t end = smaller(k + row_prefetcher::tick_steps, product.depth); k < end; ++k) {
            const auto* const from = reinterpret_cast<const typename Reader::stored*>(product.right[k]) + column;
            PRIMLET_UNROLL
            for (int pair = 0; pair < Pairs; ++pair) {
                const vector_pair right = Reader::read(from + pair * 2 * lanes);
                PRIMLET_UNROLL
                for (int row = 0; row < Rows; ++row) {
                    const vfloat factor(left[row * product.left_pitch + k]);
                    accumulate(sums[row * Pairs + pair].first, factor, right.first);
                    accumulate(sums[row * Pairs + pair].second, factor, right.second);
                }
            }
        }
    }
    for_each_of<Rows * Pairs>([&](int index) {
        float* const to =
            product.sums + (first_row + index / Pairs) * product.sums_pitch + column + index % Pairs * 2 * lanes;
        const vector_pair own = Reader::in_order(sums[index]);
        store(to, own.first);
        store(to + lanes, own.second);
    });
}

/// The last tile steps back to end with the row, so that nothing after it is read.
template <class Reader, int Rows>
[[gnu::flatten, gnu::noinline]] void multiply_band(const row_product& given, std::int64_t first_row,
                                                   row_prefetcher& given_ahead) {
    const row_product product = given;
    row_prefetcher ahead = given_ahead;
    std::int64_t column = 0;
    if constexpr (pairs_under(Rows) == 2)
        for (; product.columns >= 4 * lanes && product.columns - column > 2 * lanes; column += 4 * lanes)
            multiply_tile<Reader, Rows, 2>(product, first_row, smaller(column, product.columns - 4 * lanes), ahead);
    for (; column < product.columns; column += 2 * lanes)
        multiply_tile<Reader, Rows, 1>(product, first_row, smaller(column, product.columns - 2 * lanes), ahead);
    given_ahead = ahead;
}

template <class Reader>
PRIMLET_INLINE void multiply_bands(const row_product& product, row_prefetcher& ahead) {
    for (std::int64_t row = 0; row < product.rows;) {
        // One row alone would have too few sums to keep the multipliers busy.
        const std::int64_t left = product.rows - row;
        const std::int64_t height = left == tallest_tile + 1 ? 3 : smaller(left, tallest_tile);
        (height == 4   ? multiply_band<Reader, 4>
         : height == 3 ? multiply_band<Reader, 3>
         : height == 2 ? multiply_band<Reader, 2>
                       : multiply_band<Reader, 1>)(product, row, ahead);
        row += height;
    }
}

[[gnu::noinline]] inline void multiply(const row_product& product, row_prefetcher& ahead) {
    switch (product.type) {
    case PRIMLET_F32: return multiply_bands<plain_reader<real_format<float>>>(product, ahead);
    case PRIMLET_BF16: return multiply_bands<bf16_reader>(product, ahead);
    case PRIMLET_F16: return multiply_bands<plain_reader<f16_format>>(product, ahead);
    case PRIMLET_S8: return multiply_bands<plain_reader<byte_format<std::int8_t>>>(product, ahead);
    case PRIMLET_F8_E4M3: return multiply_bands<fp8_reader<PRIMLET_F8_E4M3>>(product, ahead);
    default: return multiply_bands<fp8_reader<PRIMLET_F8_E5M2>>(product, ahead);
    }
}

} // namespace primlet::cpu::attention::PRIMLET_TIER
