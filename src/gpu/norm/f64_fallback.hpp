// Redoes a row whose sums left the range of f32 or cancelled. It reads the row again and works in f64, whose range
// holds the square of any f32.
#pragma once

#include "gpu/device/formats.hpp"
#include "gpu/device/tree_sum.hpp"
#include "gpu/norm/launch.hpp"

namespace primlet::gpu {

/// A member's packs in a row.
struct member_place {
    std::int64_t row;
    std::int64_t first;
    int left; ///< The packs that start within so many elements of the first exist.
};

/// A member's elements, one by one.
class f64_elements {
public:
    PRIMLET_DEVICE f64_elements(const norm_args& args, member_place place)
        : args_(args), place_(place), offsets_(offsets_of(args.rows, place.row)) {}

    /// Of the `count` elements that the group has. Every thread of the block must take part.
    template <bool MayLieAcross>
    [[nodiscard]] PRIMLET_DEVICE norm_statistic measure(std::int64_t count) const {
        norm_statistic found{};
        PRIMLET_NO_UNROLL
        for (int power = args_.centres ? 1 : 2; power <= 2; ++power) {
            double own = 0;
            for_each([&](std::int64_t /*column*/, double x) {
                own += power == 1 ? x : (x - found.mean) * (x - found.mean);
            });
            found.variance = tree_sum_in<MayLieAcross>(args_.shape, own) / static_cast<double>(count);
            found.mean = power == 1 ? found.variance : found.mean;
        }
        return found;
    }

    PRIMLET_DEVICE void write(norm_statistic row) const {
        const double factor = 1 / std::sqrt(row.variance + args_.epsilon);
        for_each([&](std::int64_t column, double x) {
            if (has(norm_args::sum))
                store_real(args_.tensors[norm_args::sum], offset_of(norm_args::sum, column), x);
            const double y = (x - row.mean) * factor * element(norm_args::scale, column, 1);
            store_real(args_.tensors[norm_args::dst], offset_of(norm_args::dst, column),
                       y + element(norm_args::shift, column, -0.0F));
        });
    }

private:
    /// Calls visit(column, src + residual). That sum is rounded to f32 as in any other row, unless it overflows.
    template <class Visit>
    PRIMLET_DEVICE void for_each(Visit visit) const {
        PRIMLET_NO_UNROLL
        for (int start = 0; start < place_.left; start += args_.members * args_.pack) {
            PRIMLET_NO_UNROLL
            for (int at = start; at < start + args_.pack; ++at) {
                const float a = element(norm_args::src, place_.first + at, 0);
                const float b = element(norm_args::residual, place_.first + at, -0.0F);
                visit(place_.first + at, std::fabs(a + b) == infinity() ? double{a} + b : a + b);
            }
        }
    }

    [[nodiscard]] PRIMLET_DEVICE bool has(int role) const { return args_.tensors[role].data != nullptr; }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t offset_of(int role, std::int64_t column) const {
        return (role < norm_args::scale ? offsets_[role] : 0) + column * args_.strides[role];
    }

    [[nodiscard]] PRIMLET_DEVICE float element(int role, std::int64_t column, float absent) const {
        return has(role) ? load_float(args_.tensors[role], offset_of(role, column)) : absent;
    }

    const norm_args& args_;
    member_place place_;
    pack<std::int64_t, 4> offsets_;
};

} // namespace primlet::gpu
