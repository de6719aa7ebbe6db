// A group of threads keeps a row, or a piece of one, in its registers: each element is read once and written once.
#include "gpu/softmax/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/device/formats.hpp"
#include "gpu/device/group.hpp"

#include <cfloat>

namespace primlet::gpu {
namespace {

enum role : std::uint8_t { input, gradient, output };

PRIMLET_DEVICE float quick_exp(float x) { return quick_exp2(x * 1.44269504F); }
PRIMLET_DEVICE double quick_exp(double x) { return std::exp(x); }

template <class Real>
struct statistic {
    Real max; ///< Finite, even for a row of all -inf. A NaN is passed over, and reaches the whole row through its sum.
    Real sum;
};

/// Each thread holds `Held` elements, in packs that take turns with those of the other members.
template <class Real, int Pack, int Held, bool Backward>
class piece_of_row {
    static constexpr int packs = Held / Pack;
    using held = pack<Real, Held>;

public:
    PRIMLET_DEVICE piece_of_row(const softmax_args& args, std::int64_t block, int groups)
        : args_(args), group_(args.shape) {
        const division place = divide(block, args.step == softmax_step::merge ? 1 : args.pieces);
        row_ = place.quotient * groups + group_.index();
        piece_ = place.remainder;
        first_ = piece_ * args.shape.members * Held + group_.member() * Pack;
        left_ = is_real_row() ? static_cast<int>(smaller<std::int64_t>(args.length - first_, INT32_MAX)) : 0;
        offsets_ = offsets_of(args.rows, row_);
    }

    PRIMLET_DEVICE void run() const {
        if (args_.step == softmax_step::merge)
            return keep(args_.merged, row_, merged_statistic());

        // The fillers add nothing to the sum.
        held x = load(input, Backward ? 0 : -infinity());
        const held g = Backward ? load(gradient, 0) : x;
        statistic<Real> row{};
        if (args_.step == softmax_step::apply) {
            row = merged_statistic();
        } else if constexpr (!Backward) {
            row.max = lowest();
            for_each_of<Held>([&](int index) { row.max = std::fmax(row.max, x[index]); });
            row.max = largest_of_group(row.max);
        }

        pack<Real, 4> sums = pack<Real, 4>::of(0);
        if constexpr (Backward)
            for_each_of<Held>([&](int index) { sums[index % 4] += is_log() ? g[index] : g[index] * x[index]; });
        else if (is_log())
            for_each_of<Held>([&](int index) { sums[index % 4] += quick_exp(x[index] -= row.max); });
        else
            for_each_of<Held>([&](int index) { sums[index % 4] += x[index] = quick_exp(x[index] - row.max); });
        if (args_.step != softmax_step::apply)
            row.sum = sum_of_group((sums[0] + sums[1]) + (sums[2] + sums[3]));

        if (args_.step == softmax_step::measure)
            keep(args_.statistics, row_ * args_.pieces + piece_, row);
        else
            store(results(x, g, row.sum));
    }

private:
    [[nodiscard]] PRIMLET_DEVICE bool is_real_row() const { return row_ < args_.row_count; }
    [[nodiscard]] PRIMLET_DEVICE bool is_log() const { return args_.algorithm == PRIMLET_SOFTMAX_LOG; }
    PRIMLET_DEVICE static Real lowest() { return static_cast<Real>(sizeof(Real) == 4 ? -FLT_MAX : -DBL_MAX); }

    [[nodiscard]] PRIMLET_DEVICE Real largest_of_group(Real own) const {
        return group_.reduce(own, [](Real a, Real b) { return std::fmax(a, b); });
    }
    [[nodiscard]] PRIMLET_DEVICE Real sum_of_group(Real own) const {
        return group_.reduce(own, [](Real a, Real b) { return a + b; });
    }

    /// Going forward, x already has the max taken off, and in the plain form is its exponential.
    [[nodiscard]] PRIMLET_DEVICE held results(held x, const held& g, Real sum) const {
        if (Backward && is_log()) {
            for_each_of<Held>([&](int index) { x[index] = g[index] - quick_exp(x[index]) * sum; });
        } else if (Backward) {
            for_each_of<Held>([&](int index) { x[index] *= g[index] - sum; });
        } else if (is_log()) {
            const Real log_sum = std::log(sum);
            for_each_of<Held>([&](int index) { x[index] -= log_sum; });
        } else {
            const Real factor = sum == 0 && args_.algorithm == PRIMLET_SOFTMAX_INF_AS_ZERO ? 0 : 1 / sum;
            for_each_of<Held>([&](int index) { x[index] *= factor; });
        }
        return x;
    }

    PRIMLET_DEVICE void keep(void* statistics, std::int64_t index, statistic<Real> value) const {
        if (is_real_row() && group_.member() == 0)
            static_cast<statistic<Real>*>(statistics)[index] = value;
    }

    [[nodiscard]] PRIMLET_DEVICE statistic<Real> merged_statistic() const {
        const std::int64_t count = is_real_row() ? args_.statistics_per_row : 0;
        const auto* const parts = static_cast<const statistic<Real>*>(args_.statistics) + row_ * count;
        Real max = lowest();
        for (std::int64_t part = group_.member(); part < count; part += args_.shape.members)
            max = std::fmax(max, parts[part].max);
        max = largest_of_group(max);
        double sum = 0;
        for (std::int64_t part = group_.member(); part < count; part += args_.shape.members)
            sum += parts[part].sum * quick_exp(parts[part].max - max);
        return {max, sum_of_group(static_cast<Real>(sum))};
    }

    /// Calls visit(format, address of the thread's first element).
    template <class Visit>
    PRIMLET_DEVICE void with_tensor(role which, Visit visit) const {
        const auto typed = [&](auto format) {
            visit(format, reinterpret_cast<stored_of<decltype(format)>*>(args_.tensors[which].data) + offsets_[which] +
                              first_ * args_.strides[which]);
        };
        if constexpr (sizeof(Real) == 8)
            typed(real_format<double>{});
        else
            with_narrow_format(args_.tensors[which].type, typed);
    }

    [[nodiscard]] PRIMLET_DEVICE held load(role which, Real filler) const {
        held values;
        with_tensor(which, [&](auto format, const auto* from) {
            using stored_pack = pack<stored_of<decltype(format)>, Pack>;
            const int step = args_.shape.members * Pack;
            const std::int64_t stride = args_.strides[which];
            const stored_pack fillers = stored_pack::of(format.encode(filler));
            stored_pack bits[packs];
            if (args_.aligned)
                for_each_of<packs>([&](int turn) {
                    bits[turn] = turn * step < left_ ? load_pack<Pack>(from + turn * step) : fillers;
                });
            else
                for_each_of<packs>([&](int turn) {
                    bits[turn] = gather_pack<Pack>(from + turn * step * stride, stride, turn * step < left_ ? Pack : 0,
                                                   fillers[0]);
                });
            for_each_of<Held>([&](int index) { values[index] = format.decode(bits[index / Pack][index % Pack]); });
        });
        return values;
    }

    PRIMLET_DEVICE void store(const held& values) const {
        with_tensor(output, [&](auto format, auto* to) {
            const int step = args_.shape.members * Pack;
            const std::int64_t stride = args_.strides[output];
            const auto for_each_pack = [&](auto write) {
                for_each_of<packs>([&](int turn) {
                    pack<stored_of<decltype(format)>, Pack> bits;
                    for_each_of<Pack>([&](int index) { bits[index] = format.encode(values[turn * Pack + index]); });
                    if (turn * step < left_)
                        write(turn * step, bits);
                });
            };
            if (args_.aligned)
                for_each_pack([&](int at, auto bits) { store_pack(to + at, bits); });
            else
                for_each_pack([&](int at, auto bits) { scatter_pack(to + at * stride, stride, Pack, bits); });
        });
    }

    const softmax_args& args_;
    group<1024> group_;
    std::int64_t row_;
    std::int64_t piece_;
    std::int64_t first_; ///< This thread's first place in the row.
    int left_;           ///< From there to the row's end.
    pack<std::int64_t, 3> offsets_;
};

template <class Real, int Pack, int Held, bool Backward>
struct softmax_kernel {
    static constexpr int most_threads = 1024;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        piece_of_row<Real, Pack, Held, Backward>{args, block, groups}.run();
    }

    softmax_args args;
    int groups;
};

template <class Real, int Pack, bool Backward, int Held = 32 * 4 / sizeof(Real) / (Backward ? 2 : 1)>
void launch_holding(native_stream queue, const softmax_args& args, int held) {
    if constexpr (Held > 8)
        if (held < Held)
            return launch_holding<Real, Pack, Backward, Held / 2>(queue, args, held);
    const int groups = args.shape.groups();
    launch(queue, softmax_kernel<Real, Pack, Held, Backward>{args, groups},
           core::ceil_div(args.row_count, groups) * (args.step == softmax_step::merge ? 1 : args.pieces),
           args.shape.threads);
}

template <bool Backward>
void launch_packs(native_stream queue, const softmax_args& args, int pack_size, int held) {
    const auto chosen =
        args.tensors[input].type == PRIMLET_F64
            ? (pack_size == 2 ? launch_holding<double, 2, Backward> : launch_holding<double, 1, Backward>)
        : pack_size == 8 ? launch_holding<float, 8, Backward>
        : pack_size == 4 ? launch_holding<float, 4, Backward>
                         : launch_holding<float, 1, Backward>;
    chosen(queue, args, held);
}

} // namespace

void launch_softmax(native_stream queue, const softmax_args& args, int pack, int held, bool backward) {
    backward ? launch_packs<true>(queue, args, pack, held) : launch_packs<false>(queue, args, pack, held);
}

} // namespace primlet::gpu
