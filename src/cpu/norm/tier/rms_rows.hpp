// RMS norm of f32 rows that are not long. It has too little arithmetic to hide a batch's bookkeeping, so each row is
// measured and at once written, and the processor overlaps it with the next.
#pragma once

#include "cpu/norm/kernels.hpp"
#include "cpu/simd/rows.hpp"

namespace primlet::cpu::norm::PRIMLET_TIER {

class rms_rows {
public:
    /// With narrower vectors, batches are faster. The order of the sums differs from theirs, so this must not depend on
    /// the number of rows.
    PRIMLET_INLINE static bool suits(const norm_args& args) {
        return vector_bytes == cache_line && args.shift == nullptr && args.columns > lanes && args.columns <= 1024;
    }

    PRIMLET_INLINE explicit rms_rows(const norm_args& args)
        : is_new_(lane_numbers<float>() >= vfloat(static_cast<float>(-args.columns & (lanes - 1)))), args_(args),
          last_(args.columns - lanes), share_(1 / static_cast<float>(args.columns)),
          rows_ahead_(512 / args.columns + 1) {}

    [[nodiscard]] PRIMLET_INLINE float factor_of(std::int64_t row) const {
        const float_row<true> src{args_.src, row};
        const vfloat ending = xsimd::select(is_new_, src.read_vector(last_, lanes), vfloat(0.0F));
        vfloat squares[2]{ending * ending, vfloat(0.0F)};
        const auto add = [&](int part, std::int64_t at) {
            const vfloat x = src.read_vector(at, lanes);
            squares[part] = mul_add(x, x, squares[part]);
        };
        std::int64_t at = 0;
        for (; at + lanes < last_; at += 2 * lanes)
            for_each_of<2>([&](int part) { add(part, at + part * lanes); });
        if (at < last_)
            add(1, at);
        return 1 / __builtin_sqrtf(sum_of_lanes(squares[0] + squares[1]) * share_ + args_.epsilon);
    }

    /// Only the first and the last vector are unaligned. They overlap the others, and in place must be read before
    /// those are written.
    template <bool Prefetches>
    PRIMLET_INLINE void write(std::int64_t row, vfloat factor) const {
        const float* const src = row_of<real_format<float>>(args_.src, row);
        auto* const dst = reinterpret_cast<float*>(args_.dst.data + row * args_.dst.stride);
        const auto put = [&](std::int64_t at, vfloat x) {
            if constexpr (Prefetches) {
                prefetch_to_l1(address_of(src + at) + rows_ahead_ * args_.src.stride);
                prefetch_to_l1(address_of(dst + at) + rows_ahead_ * args_.dst.stride);
            }
            store(dst + at, x * factor * load(args_.scale + at));
        };
        const vfloat opening = load(src);
        const vfloat ending = load(src + last_);
        for (std::int64_t at = lanes - address_of(dst) % vector_bytes / sizeof(float); at < last_; at += lanes)
            put(at, load(src + at));
        put(0, opening);
        put(last_, ending);
    }

private:
    vfloat::batch_bool_type is_new_; ///< The lanes of the last vector that no other has.
    norm_args args_;
    std::int64_t last_;
    float share_;
    std::int64_t rows_ahead_;
};

} // namespace primlet::cpu::norm::PRIMLET_TIER
