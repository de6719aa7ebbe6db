// Reads the rows of a cache where they lie, in any of its types.
#pragma once

#include "cpu/attention/kernels.hpp"
#include "cpu/simd/fp8_halves.hpp"

namespace primlet::cpu::attention::PRIMLET_TIER {

/// Fetches a list into L2 at an even pace, while other loops take so many steps. Faster prefetches would be dropped.
class row_prefetcher {
public:
    PRIMLET_INLINE row_prefetcher(const prefetch_list& list, std::int64_t steps)
        : list_(&list), next_(list.rows), offset_(list.first_byte) {
        const auto turns =
            static_cast<std::uint32_t>(list.count * ((list.end_byte - list.first_byte + cache_line - 1) / cache_line));
        interval_ = turns > 0 && steps > turns ? static_cast<std::uint32_t>(steps) / turns : 1;
    }

    /// How many steps may pass before advance() has work.
    [[nodiscard]] PRIMLET_INLINE std::int64_t wait() const { return wait_; }

    PRIMLET_INLINE void advance(std::int64_t steps) {
        for (wait_ -= steps; wait_ <= 0; wait_ += interval_) {
            if (next_ == list_->rows + list_->count) {
                wait_ = INT64_MAX;
                return;
            }
            // This is a plain loop, since GCC would drop a lambda that only prefetches.
            PRIMLET_UNROLL
            for (int stream = 0; stream < prefetch_streams; ++stream)
                prefetch_to_l2(address_of(next_[stream * list_->spacing]) + offset_);
            offset_ += cache_line;
            if (offset_ >= list_->end_byte)
                offset_ = list_->first_byte, ++next_;
        }
    }

private:
    const prefetch_list* list_;
    const std::byte* const* next_;
    std::int64_t offset_;
    std::int64_t interval_;
    std::int64_t wait_ = 1;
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

template <primlet_type Type>
struct fp8_reader : plain_reader<byte_format<std::int8_t>> {
    PRIMLET_INLINE static vector_pair read(const stored* from) {
        using format = fp8_halves<Type>;
        if constexpr (format::widens_pairs) {
            const auto halves = format::template as_halves<2 * lanes>(from);
            return {format::from_halves(half_of<0>(halves)), format::from_halves(half_of<1>(halves))};
        } else {
            return {format::from_halves(format::template as_halves<lanes>(from)),
                    format::from_halves(format::template as_halves<lanes>(from + lanes))};
        }
    }
};

/// The kernels take so many rows of queries at a time.
constexpr int tallest_band = 4;

/// Calls Kernel<Reader, Rows>::run(first row, args...) for each band of these rows, with the reader of this type.
template <template <class, int> class Kernel, class... Args>
PRIMLET_INLINE void for_each_band(primlet_type type, std::int64_t rows, Args&... args) {
    const auto run = [&]<class Reader>(Reader /*reader*/) {
        for (std::int64_t row = 0; row < rows;) {
            // One row alone would have too few sums to keep the multipliers busy.
            const std::int64_t height = rows - row == tallest_band + 1 ? 3 : smaller(rows - row, tallest_band);
            (height == 4   ? Kernel<Reader, 4>::run
             : height == 3 ? Kernel<Reader, 3>::run
             : height == 2 ? Kernel<Reader, 2>::run
                           : Kernel<Reader, 1>::run)(row, args...);
            row += height;
        }
    };
    switch (type) {
    case PRIMLET_F32: return run(plain_reader<real_format<float>>{});
    case PRIMLET_BF16: return run(bf16_reader{});
    case PRIMLET_F16: return run(plain_reader<f16_format>{});
    case PRIMLET_S8: return run(plain_reader<byte_format<std::int8_t>>{});
    case PRIMLET_F8_E4M3: return run(fp8_reader<PRIMLET_F8_E4M3>{});
    default: return run(fp8_reader<PRIMLET_F8_E5M2>{});
    }
}

/// The sums of tiles are the compiler's own vectors, since GCC spills arrays of xsimd's.
PRIMLET_INLINE void add_product(raw<float>& sum, vfloat a, vfloat b) {
    sum = bits_as<raw<float>>(mul_add(a, b, bits_as<vfloat>(sum)));
}

} // namespace primlet::cpu::attention::PRIMLET_TIER
