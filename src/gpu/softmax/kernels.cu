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
    Real sum; ///< Going forward in the log form, less the max's own 1, beside which small terms would be lost.
};

/// Types, strides and steps are chosen at run time.
struct any_problem {};

/// Each thread holds `Held` elements, in packs that take turns with those of the other members. If `Only` is a format,
/// the problem is a usual one in that type, and the code for all else, which would cost registers, is left out.
template <class Real, int Pack, int Held, bool Backward, class Only>
class piece_of_row {
    static constexpr bool is_usual = !std::is_same_v<Only, any_problem>;
    static constexpr int packs = Held / Pack;
    using held = pack<Real, Held>;

public:
    PRIMLET_DEVICE piece_of_row(const softmax_args& args, std::int64_t block, int groups)
        : args_(args), group_(args.shape) {
        const division place = divide(block, is_usual || step() == softmax_step::merge ? 1 : args.pieces);
        row_ = place.quotient * groups + group_.index();
        piece_ = place.remainder;
        first_ = piece_ * args.shape.members * Held + group_.member() * Pack;
        left_ = is_real_row() ? static_cast<int>(smaller<std::int64_t>(args.length - first_, INT32_MAX)) : 0;
        if constexpr (is_usual)
            for_each_of<3>([&](int which) { offsets_[which] = row_ * args.rows.strides[0][which]; });
        else
            offsets_ = offsets_of(args.rows, row_);
    }

    PRIMLET_DEVICE void prefetch_inputs() const {
        for_each_of<Backward ? 2 : 1>([&](int which) {
            with_tensor(static_cast<role>(which), [&](auto /*format*/, const auto* from) {
                const int spacing = args_.shape.members * Pack;
                for_each_of<packs>([&](int turn) {
                    if (turn * spacing < left_)
                        prefetch(from + turn * spacing * (is_usual ? 1 : args_.strides[which]));
                });
            });
        });
    }

    PRIMLET_DEVICE void run() const {
        if (step() == softmax_step::merge)
            return keep(args_.merged, row_, merged_statistic());

        // The fillers add nothing to the sum.
        held x = load(input, Backward ? 0 : -infinity());
        const held g = Backward ? load(gradient, 0) : x;
        statistic<Real> row{};
        if (step() == softmax_step::apply) {
            row = merged_statistic();
        } else if constexpr (!Backward) {
            row.max = lowest();
            for_each_of<Held>([&](int index) { row.max = std::fmax(row.max, x[index]); });
            row.max = largest_of_group(row.max);
        }

        pack<Real, 4> sums = pack<Real, 4>::of(0);
        int maxima = 0;
        if constexpr (Backward)
            for_each_of<Held>([&](int index) { sums[index % 4] += is_log() ? g[index] : g[index] * x[index]; });
        else if (is_log() && step() == softmax_step::apply)
            for_each_of<Held>([&](int index) { x[index] -= row.max; });
        else if (is_log())
            for_each_of<Held>([&](int index) {
                const Real term = quick_exp(x[index] -= row.max);
                if (x[index] == 0)
                    ++maxima;
                else
                    sums[index % 4] += term;
            });
        else
            for_each_of<Held>([&](int index) { sums[index % 4] += x[index] = quick_exp(x[index] - row.max); });
        if (step() != softmax_step::apply)
            row.sum = sum_of_group((sums[0] + sums[1]) + (sums[2] + sums[3]), maxima);

        if (step() == softmax_step::measure)
            keep(args_.statistics, row_ * args_.pieces + piece_, row);
        else
            store(results(x, g, row.sum));
    }

private:
    [[nodiscard]] PRIMLET_DEVICE softmax_step step() const { return is_usual ? softmax_step::whole : args_.step; }
    [[nodiscard]] PRIMLET_DEVICE bool is_real_row() const { return row_ < args_.row_count; }
    [[nodiscard]] PRIMLET_DEVICE bool is_log() const { return args_.algorithm == PRIMLET_SOFTMAX_LOG; }
    [[nodiscard]] PRIMLET_DEVICE bool omits_max() const { return !Backward && is_log(); }
    PRIMLET_DEVICE static Real lowest() { return static_cast<Real>(sizeof(Real) == 4 ? -FLT_MAX : -DBL_MAX); }

    [[nodiscard]] PRIMLET_DEVICE Real largest_of_group(Real own) const {
        return group_.reduce(own, [](Real a, Real b) { return std::fmax(a, b); });
    }
    [[nodiscard]] PRIMLET_DEVICE Real sum_of_group(Real own, int maxima) const {
        const auto add = [](Real a, Real b) { return a + b; };
        const Real sum = group_.reduce(own, add);
        return omits_max() ? sum + (group_.reduce(static_cast<Real>(maxima), add) - 1) : sum;
    }

    /// Going forward, x already has the max taken off, and in the plain form is its exponential.
    [[nodiscard]] PRIMLET_DEVICE held results(held x, const held& g, Real sum) const {
        if (Backward && is_log()) {
            for_each_of<Held>([&](int index) { x[index] = g[index] - quick_exp(x[index]) * sum; });
        } else if (Backward) {
            for_each_of<Held>([&](int index) { x[index] *= g[index] - sum; });
        } else if (is_log()) {
            const Real log_sum = std::log1p(sum);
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
        int maxima = 0;
        for (std::int64_t part = group_.member(); part < count; part += args_.shape.members) {
            const bool has_max = parts[part].max == max;
            maxima += has_max ? 1 : 0;
            sum += (parts[part].sum + (omits_max() && !has_max ? 1 : 0)) * quick_exp(parts[part].max - max);
        }
        return {max, sum_of_group(static_cast<Real>(sum), maxima)};
    }

    /// Calls visit(format, address of the thread's first element).
    template <class Visit>
    PRIMLET_DEVICE void with_tensor(role which, Visit visit) const {
        const auto typed = [&](auto format) {
            visit(format, reinterpret_cast<stored_of<decltype(format)>*>(args_.tensors[which].data) + offsets_[which] +
                              first_ * (is_usual ? 1 : args_.strides[which]));
        };
        if constexpr (is_usual)
            typed(Only{});
        else if constexpr (sizeof(Real) == 8)
            typed(real_format<double>{});
        else
            with_narrow_format(args_.tensors[which].type, typed);
    }

    [[nodiscard]] PRIMLET_DEVICE held load(role which, Real filler) const {
        held values;
        with_tensor(which, [&](auto format, const auto* from) {
            using stored_pack = pack<stored_of<decltype(format)>, Pack>;
            const int spacing = args_.shape.members * Pack;
            const std::int64_t stride = args_.strides[which];
            const stored_pack fillers = stored_pack::of(format.encode(filler));
            stored_pack bits[packs];
            if (is_usual || args_.aligned)
                for_each_of<packs>([&](int turn) {
                    bits[turn] = turn * spacing < left_ ? load_pack<Pack>(from + turn * spacing) : fillers;
                });
            else
                for_each_of<packs>([&](int turn) {
                    bits[turn] = gather_pack<Pack>(from + turn * spacing * stride, stride,
                                                   turn * spacing < left_ ? Pack : 0, fillers[0]);
                });
            for_each_of<Held>([&](int index) { values[index] = format.decode(bits[index / Pack][index % Pack]); });
        });
        return values;
    }

    PRIMLET_DEVICE void store(const held& values) const {
        with_tensor(output, [&](auto format, auto* to) {
            const int spacing = args_.shape.members * Pack;
            const std::int64_t stride = args_.strides[output];
            const auto for_each_pack = [&](auto write) {
                for_each_of<packs>([&](int turn) {
                    pack<stored_of<decltype(format)>, Pack> bits;
                    for_each_of<Pack>([&](int index) { bits[index] = format.encode(values[turn * Pack + index]); });
                    if (turn * spacing < left_)
                        write(turn * spacing, bits);
                });
            };
            if (is_usual || args_.aligned)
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

template <class Piece>
struct softmax_kernel {
    static constexpr int most_threads = 1024;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        // The second pass goes backwards, and so starts with what the first has left in L2.
        const Piece piece{args, args.step == softmax_step::apply ? blocks - 1 - block : block, groups};
        if (block < args.early_blocks)
            piece.prefetch_inputs();
        await_earlier_kernels();
        piece.run();
    }

    softmax_args args;
    int groups;
    std::int64_t blocks;
};

template <class Real, int Pack, bool Backward, class Only, int Held = 32 * 4 / sizeof(Real) / (Backward ? 2 : 1)>
void launch_holding(native_stream queue, const softmax_args& args, int held) {
    if constexpr (Held > 8)
        if (held < Held)
            return launch_holding<Real, Pack, Backward, Only, Held - 8>(queue, args, held);
    const int groups = args.shape.groups();
    const std::int64_t blocks =
        core::ceil_div(args.row_count, groups) * (args.step == softmax_step::merge ? 1 : args.pieces);
    launch(queue, softmax_kernel<piece_of_row<Real, Pack, Held, Backward, Only>>{args, groups, blocks}, blocks,
           args.shape.threads);
}

/// Dense, aligned and evenly spaced rows of one piece, all of one type.
bool is_usual(const softmax_args& args) {
    const primlet_type type = args.tensors[input].type;
    return args.aligned && args.rows.rank == 1 && args.pieces == 1 && args.tensors[gradient].type == type &&
           args.tensors[output].type == type;
}

template <class Format, int Pack, bool Backward>
void launch_packs(native_stream queue, const softmax_args& args, int held) {
    using real = decltype(Format::decode({}));
    if constexpr (sizeof(real) == 4)
        if (is_usual(args))
            return launch_holding<real, Pack, Backward, Format>(queue, args, held);
    launch_holding<real, Pack, Backward, any_problem>(queue, args, held);
}

template <class Format>
void launch_from(native_stream queue, const softmax_args& args, int pack_size, int held, bool backward) {
    constexpr int widest = vector_bytes / sizeof(stored_of<Format>);
    const auto chosen = pack_size == 1 ? (backward ? launch_packs<Format, 1, true> : launch_packs<Format, 1, false>)
                        : backward     ? launch_packs<Format, widest, true>
                                       : launch_packs<Format, widest, false>;
    chosen(queue, args, held);
}

} // namespace

void launch_softmax(native_stream queue, const softmax_args& args, int pack, int held, bool backward) {
    switch (args.tensors[input].type) {
    case PRIMLET_F16: return launch_from<f16_format>(queue, args, pack, held, backward);
    case PRIMLET_BF16: return launch_from<bf16_format>(queue, args, pack, held, backward);
    case PRIMLET_F32: return launch_from<real_format<float>>(queue, args, pack, held, backward);
    default: return launch_from<real_format<double>>(queue, args, pack, held, backward);
    }
}

} // namespace primlet::gpu
