// The ways to walk the taps of a pixel. After set(inner taps), for_each_tap(first, start, add) calls start(address,
// weight) for the first tap and add(address, weight) for the others.
#pragma once

#include "cpu/pooling/kernels.hpp"
#include "cpu/simd/vector.hpp"

namespace primlet::cpu::pooling::PRIMLET_TIER {

/// It lies outside a window, whose other members can then stay in registers.
struct tap_list {
    std::int64_t offsets[longest_chain];
    float weights[4];
};

class window_base {
public:
    PRIMLET_INLINE window_base(const pixel_args& args, tap_list& list) : args_(args), list_(list) {}

    float divisor = 1;
    float share = 1; ///< The divisor's reciprocal.

protected:
    PRIMLET_INLINE void divide_by(float inner_divisor) {
        divisor = args_.divisor == 0 ? 1 : args_.divisor * inner_divisor;
        share = 1 / divisor;
    }

    /// Calls visit(offset, plane, row) for each tap along the outer axes.
    template <class Visit>
    PRIMLET_INLINE void for_each_row(Visit visit) const {
        const auto& [planes, rows] = args_.outer;
        for (std::int64_t plane = 0; plane < planes.own.count; ++plane)
            for (std::int64_t row = 0; row < rows.own.count; ++row)
                visit(plane * planes.step + row * rows.step, plane, row);
    }

    const pixel_args& args_;
    tap_list& list_;
};

class one_tap : public window_base {
public:
    using window_base::window_base;

    PRIMLET_INLINE void set(const taps& /*inner*/) {}
    PRIMLET_INLINE void for_each_tap(const std::byte* first, auto start, auto /*add*/) const { start(first, 1.0F); }
};

/// One loop over a list costs far less than three nested ones. The list changes only at the edges of the image.
template <bool Divides>
class listed_window : public window_base {
public:
    using window_base::window_base;

    PRIMLET_INLINE void set(const taps& inner) {
        if (inner.count != inner_count_) [[unlikely]] {
            inner_count_ = inner.count;
            std::int64_t* next = list_.offsets;
            for_each_row([&](std::int64_t offset, std::int64_t /*plane*/, std::int64_t /*row*/) {
                for (std::int64_t tap = 0; tap < inner_count_; ++tap)
                    *next++ = offset + tap * args_.inner_step;
            });
            count_ = next - list_.offsets;
        }
        if (Divides && inner.divisor != inner_divisor_) [[unlikely]]
            divide_by(inner_divisor_ = inner.divisor);
    }

    /// The usual windows have an odd number of taps, or four.
    PRIMLET_INLINE void for_each_tap(const std::byte* first, auto start, auto add) const {
        if (count_ == 0) [[unlikely]]
            return;
        start(first, 1.0F);
        std::int64_t tap = 1;
        for (; tap + 1 < count_; tap += 2) {
            add(first + list_.offsets[tap], 1.0F);
            add(first + list_.offsets[tap + 1], 1.0F);
        }
        if (tap < count_)
            add(first + list_.offsets[tap], 1.0F);
    }

private:
    std::int64_t inner_count_ = 0;
    std::int64_t count_ = 0;
    float inner_divisor_ = 0;
};

class long_window : public window_base {
public:
    using window_base::window_base;

    PRIMLET_INLINE void set(const taps& inner) {
        inner_count_ = inner.count;
        divide_by(inner.divisor);
    }

    PRIMLET_INLINE void for_each_tap(const std::byte* first, auto /*start*/, auto add) const {
        for_each_row([&](std::int64_t offset, std::int64_t /*plane*/, std::int64_t /*row*/) {
            for (std::int64_t tap = 0; tap < inner_count_; ++tap)
                add(first + offset + tap * args_.inner_step, 1.0F);
        });
    }

private:
    std::int64_t inner_count_ = 0;
};

/// Each row has two taps. Where the inner axis has only one, they are two halves of it.
class weighted_window : public window_base {
public:
    PRIMLET_INLINE weighted_window(const pixel_args& args, tap_list& list) : window_base(args, list) {
        list.offsets[1] = 0;
        list.weights[0] = list.weights[1] = 0;
        for_each_row([&](std::int64_t offset, std::int64_t plane, std::int64_t row) {
            list.offsets[rows_] = offset;
            list.weights[rows_++] = args.outer[0].own.weights[plane] * args.outer[1].own.weights[row];
        });
        below_ = list.offsets[1];
        upper_ = vfloat(list.weights[0]);
        lower_ = vfloat(list.weights[1]);
    }

    PRIMLET_INLINE void set(const taps& inner) {
        const bool is_single = __builtin_expect(static_cast<long>(inner.count == 1), 0) != 0;
        step_ = is_single ? 0 : args_.inner_step;
        left_ = is_single ? vfloat(0.5F) : vfloat(inner.weights[0]);
        right_ = is_single ? vfloat(0.5F) : vfloat(inner.weights[1]);
    }

    PRIMLET_INLINE void for_each_tap(const std::byte* first, auto start, auto add) const {
        const auto add_row = [&](const std::byte* from, vfloat weight) {
            add(from, weight * left_);
            add(from + step_, weight * right_);
        };
        start(first, upper_ * left_);
        add(first + step_, upper_ * right_);
        if (rows_ == 1)
            return;
        add_row(first + below_, lower_);
        if (rows_ > 2) [[unlikely]]
            for (int row = 2; row < 4; ++row)
                add_row(first + list_.offsets[row], vfloat(list_.weights[row]));
    }

private:
    std::int64_t rows_ = 0;
    std::int64_t below_;
    std::int64_t step_ = 0;
    vfloat upper_;
    vfloat lower_;
    vfloat left_;
    vfloat right_;
};

} // namespace primlet::cpu::pooling::PRIMLET_TIER
