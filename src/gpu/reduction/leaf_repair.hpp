// Repeats the sum of a leaf that has left the range of its type. See core::rescaling.
//
// A leaf that is its output's only one then writes the result anew. Any other keeps its rescaled sum beside the plain
// one, for the second pass, whose own sum is suspect whenever that matters.
#pragma once

#include "core/rescaling.hpp"
#include "gpu/device/group.hpp"
#include "gpu/reduction/leaves.hpp"
#include "gpu/reduction/operators.hpp"

namespace primlet::gpu {

template <class Real>
PRIMLET_DEVICE bool overflows(Real total) {
    return !(std::fabs(total) < infinity());
}

/// A bit for each of the outputs that a thread has written. Only the first member of a group has any.
struct suspects {
    unsigned lanes = 0;
    unsigned overflowed = 0; ///< The other suspects are tiny.
};

/// Its entries find their leaves anew, so that the kernels need keep nothing in registers for them.
template <class Format>
class leaf_repair {
    using Real = decltype(Format::decode({}));
    using rescaling = core::rescaling<Real>;
    static constexpr int width = vector_bytes / sizeof(stored_of<Format>);

public:
    template <class Sum>
    PRIMLET_DEVICE static bool is_tiny(Sum squares) {
        return squares < static_cast<Sum>(rescaling::least_sound_squares);
    }

    // The whole block calls either of these two.
    PRIMLET_COLD static void row(const reduction_args& args, std::int64_t block, suspects found) {
        const group<reduction_threads> threads{args.shape};
        leaf_repair{args}.repair(threads, leaf_of_row(args, block * args.groups + threads.index()), found);
    }

    PRIMLET_DEVICE static void columns(const reduction_args& args, std::int64_t block, std::int64_t blocks_per_leaf,
                                       suspects found) {
        const group<reduction_threads> threads{args.shape};
        const division place = divide(block, blocks_per_leaf);
        const column_set<width> set{args, place.remainder * args.groups + threads.index()};
        leaf own = set.first_leaf(args, place.quotient);
        PRIMLET_NO_UNROLL
        for (int lane = 0; lane < width; ++lane, set.advance(args, own)) {
            own.length = lane < set.count ? own.length : 0;
            leaf_repair{args}.repair(threads, own, {found.lanes >> lane, found.overflowed >> lane});
        }
    }

    /// One thread repairs a row whose plain sum has overflowed. A call would double its kernel's registers.
    PRIMLET_DEVICE static void short_row(const reduction_args& args, std::int64_t row) {
        const leaf own{args, 0, row, 0, true};
        const leaf_repair self{args};
        self.write(own, self.rescaled_sum(own, 0, 1, true), true);
    }

private:
    PRIMLET_DEVICE explicit leaf_repair(const reduction_args& args) : args_(args) {}

    /// For the first lane of `found`.
    PRIMLET_DEVICE void repair(const group<reduction_threads>& threads, const leaf& own, suspects found) const {
        PRIMLET_NO_UNROLL
        for (unsigned shrinks = 0; shrinks < 2; ++shrinks) {
            const bool is_turn = (found.lanes & 1) != 0 && (found.overflowed & 1) == shrinks;
            if (!any_in_block(is_turn))
                continue;
            const double sum = threads.reduce(
                rescaled_sum(own, threads.member(), args_.shape.members, shrinks != 0),
                [](double a, double b) { return a + b; }, shared_with::first_member);
            if (is_turn)
                write(own, sum, shrinks != 0);
        }
    }

    [[nodiscard]] PRIMLET_DEVICE bool squares() const { return args_.algorithm >= PRIMLET_REDUCE_L2; }

    [[nodiscard]] PRIMLET_DEVICE double rescaled_sum(const leaf& own, int first, int step, bool shrinks) const {
        const double factor = std::ldexp(1.0, shrinks ? -rescaling::exponent : rescaling::exponent);
        const auto* const src = reinterpret_cast<const stored_of<Format>*>(args_.src.data);
        double sum = 0;
        PRIMLET_NO_UNROLL
        for (int at = first; at < own.length; at += step) {
            const std::int64_t offset = own.offsets[0] + offsets_of(args_.reduced, own.begin + at)[0];
            const double x = Format::decode(src[offset]);
            if (!args_.takes_partials)
                sum += squares() ? x * factor * (x * factor) : x * factor;
            else if (shrinks && !overflows(x))
                sum += squares() ? x * factor * factor : x * factor;
            else
                sum += static_cast<const Real*>(args_.rescaled_values)[offset];
        }
        return sum;
    }

    PRIMLET_DEVICE void write(const leaf& own, double sum, bool shrinks) const {
        if (args_.leaves > 1) {
            static_cast<Real*>(args_.rescaled_values)[own.partial] = static_cast<Real>(sum);
            return;
        }
        const int power = args_.algorithm == PRIMLET_REDUCE_SUM_OF_SQUARES ? 2 : 1;
        store_real(args_.dst, own.offsets[1],
                   std::ldexp(finished(args_, sum), (shrinks ? power : -power) * rescaling::exponent));
    }

    const reduction_args& args_;
};

} // namespace primlet::gpu
