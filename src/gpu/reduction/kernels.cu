// A group of threads reduces one leaf: of one output along a row, or of a pack of outputs down columns.
#include "gpu/device/group.hpp"
#include "gpu/reduction/operators.hpp"

namespace primlet::gpu {
namespace {

constexpr int batch = reduction_batch;

/// `Usual` promises one reduced axis, and unit stride along the packs. That leaves out code that would cost registers.
/// The order of the sums is the same either way.
template <class Format, class Real, class Op, bool Usual>
class leaf_reducer {
    using stored = stored_of<Format>;
    using state = typename Op::state;
    static constexpr int width = vector_bytes / sizeof(stored);
    using stored_pack = pack<stored, width>;

public:
    PRIMLET_DEVICE explicit leaf_reducer(const reduction_args& args)
        : args_(args), op_(args), group_(args.shape), neutral_(Format::encode(op_.neutral())) {}

    PRIMLET_DEVICE void along_row(std::int64_t index) const {
        const division unit = divide(index + group_.index(), args_.leaves);
        const std::int64_t output = unit.quotient;
        const bool is_real = output < args_.rows * args_.columns;
        const division place = args_.rows == 1 ? division{0, output} : divide(output, args_.columns);
        const auto offsets = offsets_at(place.quotient, place.remainder);
        const std::int64_t begin = unit.remainder * args_.leaf_length;
        const int length = is_real ? leaf_length_from(begin) : 0;

        const stored* const row = source() + offsets[0];
        const bool has_packs = Usual || args_.aligned || args_.reduced.rank == 1;
        const state own = has_packs ? sum_of_packs(row, begin, length) : sum_of_elements(row, begin, length);
        const state total = group_.reduce(own, [](state a, state b) { return Op::combine(a, b); });
        if (is_real && group_.member() == 0)
            write(total, offsets, output * args_.leaves + unit.remainder, begin);
    }

    PRIMLET_DEVICE void down_columns(std::int64_t index, std::int64_t leaf) const {
        const division place = divide(index + group_.index(), (args_.columns + width - 1) / width);
        const std::int64_t column = place.remainder * width;
        const auto offsets = offsets_at(place.quotient, column);
        const int count =
            place.quotient < args_.rows ? static_cast<int>(smaller<std::int64_t>(args_.columns - column, width)) : 0;
        const std::int64_t begin = leaf * args_.leaf_length;
        const int length = count > 0 ? leaf_length_from(begin) : 0;

        using states = pack<state, width>;
        const int step = args_.shape.members;
        states totals = states::of(Op::none());
        for (int first = group_.member(); first < length; first += batch * step) {
            stored_pack bits[batch];
            const auto load_batch = [&](auto load) {
                for_each_of<batch>([&](int turn) {
                    const int at = first + turn * step;
                    bits[turn] =
                        at < length ? load(source() + offsets[0] + offset_of(begin + at)) : stored_pack::of(neutral_);
                });
            };
            if (args_.aligned)
                load_batch([](const stored* from) { return load_pack<width>(from); });
            else
                load_batch([&](const stored* from) {
                    return gather_pack<width>(from, Usual ? 1 : args_.column_strides[0], count, neutral_);
                });
            for_each_of<width>([&](int lane) {
                const auto item = [&](int turn) { return start(bits[turn][lane], first + turn * step); };
                totals[lane] = Op::append(totals[lane], in_order<batch>(item));
            });
        }
        totals = group_.reduce(totals, [](states a, const states& b) {
            for_each_of<width>([&](int lane) { a[lane] = Op::combine(a[lane], b[lane]); });
            return a;
        });

        const std::int64_t partial = (leaf * args_.rows + place.quotient) * args_.columns + column;
        if constexpr (Usual && std::is_same_v<state, Real>)
            if (args_.writes_packs) {
                if (count > 0 && group_.member() == 0)
                    write_pack(totals, offsets[1], partial);
                return;
            }
        // Every member has all the totals, so they share the writing.
        for (int lane = group_.member(); lane < count; lane += step) {
            state total = totals[0];
            for_each_of<width>([&](int each) { total = each == lane ? totals[each] : total; });
            write(total, {{offsets[0] + lane * args_.column_strides[0], offsets[1] + lane * args_.column_strides[1]}},
                  partial + lane, begin);
        }
    }

private:
    [[nodiscard]] PRIMLET_DEVICE const stored* source() const {
        return reinterpret_cast<const stored*>(args_.src.data);
    }
    [[nodiscard]] PRIMLET_DEVICE state start(stored bits, int place) const {
        return op_.start(Format::decode(bits), place);
    }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t offset_of(std::int64_t input) const {
        return Usual ? input * args_.reduced.strides[0][0] : offsets_of(args_.reduced, input)[0];
    }

    [[nodiscard]] PRIMLET_DEVICE pack<std::int64_t, 2> offsets_at(std::int64_t row, std::int64_t column) const {
        const auto offsets = offsets_of(args_.kept, row);
        return {{offsets[0] + column * args_.column_strides[0], offsets[1] + column * args_.column_strides[1]}};
    }

    [[nodiscard]] PRIMLET_DEVICE int leaf_length_from(std::int64_t begin) const {
        return static_cast<int>(smaller(args_.leaf_length, args_.length - begin));
    }

    /// Joins item(First) to item(First + Count - 1) in pairs.
    template <int Count, int First = 0, class Item>
    PRIMLET_DEVICE static state in_order(Item item) {
        if constexpr (Count == 1)
            return item(First);
        else
            return Op::append(in_order<Count / 2, First>(item), in_order<Count / 2, First + Count / 2>(item));
    }

    /// A thread gets the same elements whether or not it can load them whole, so alignment changes no bit.
    [[nodiscard]] PRIMLET_DEVICE state sum_of_packs(const stored* row, std::int64_t begin, int length) const {
        const int step = args_.shape.members * width;
        const std::int64_t stride = Usual ? 1 : args_.reduced.strides[0][0];
        const bool whole = args_.aligned && length % width == 0;
        state total = Op::none();
        for (int first = group_.member() * width; first < length; first += batch * step) {
            stored_pack bits[batch];
            const auto load_batch = [&](auto load) {
                for_each_of<batch>([&](int turn) {
                    const int at = first + turn * step;
                    bits[turn] = at < length ? load(at) : stored_pack::of(neutral_);
                });
            };
            if (whole && (Usual || args_.reduced.rank == 1))
                load_batch([&](int at) { return load_pack<width>(row + begin + at); });
            else if (whole)
                load_batch([&](int at) { return load_pack<width>(row + offset_of(begin + at)); });
            else
                load_batch([&](int at) {
                    return gather_pack<width>(row + (begin + at) * stride, stride, length - at, neutral_);
                });
            const auto pack_total = [&](int turn) {
                return in_order<width>([&](int lane) { return start(bits[turn][lane], first + turn * step + lane); });
            };
            total = Op::append(total, first + step < length ? in_order<batch>(pack_total) : pack_total(0));
        }
        return total;
    }

    /// For several axes whose runs do not fall into packs.
    [[nodiscard]] PRIMLET_DEVICE state sum_of_elements(const stored* row, std::int64_t begin, int length) const {
        const int step = args_.shape.members;
        state total = Op::none();
        for (int first = group_.member(); first < length;) {
            state part = Op::none();
            PRIMLET_NO_UNROLL
            for (int chain = 0; chain < width && first < length; ++chain, first += batch * step) {
                stored bits[batch];
                for_each_of<batch>([&](int turn) {
                    bits[turn] = first + turn * step < length ? row[offset_of(begin + first + turn * step)] : neutral_;
                });
                part =
                    Op::append(part, in_order<batch>([&](int turn) { return start(bits[turn], first + turn * step); }));
            }
            total = Op::append(total, part);
        }
        return total;
    }

    /// `offsets` are the output's in src and dst, and `begin` is where the leaf starts.
    PRIMLET_DEVICE void write(state total, pack<std::int64_t, 2> offsets, std::int64_t partial,
                              std::int64_t begin) const {
        Real value = op_.value(total);
        if (args_.leaves > 1)
            static_cast<Real*>(args_.partial_values)[partial] = value;
        if constexpr (std::is_same_v<Op, index_operator<Real>>) {
            // The second pass finds the leaf, whose index lies beside its value.
            const std::int64_t index =
                args_.takes_partials ? args_.partial_indices[offsets[0] + offset_of(total.place)] : begin + total.place;
            (args_.leaves > 1 ? args_.partial_indices[partial]
                              : reinterpret_cast<std::int64_t*>(args_.dst.data)[offsets[1]]) = index;
        } else if (args_.leaves == 1) {
            store_real(args_.dst, offsets[1], finished(value));
        }
    }

    PRIMLET_DEVICE void write_pack(pack<Real, width> totals, std::int64_t offset, std::int64_t partial) const {
        for_each_of<width>([&](int lane) { totals[lane] = op_.value(totals[lane]); });
        if (args_.leaves > 1)
            return store_pack(static_cast<Real*>(args_.partial_values) + partial, totals);
        for_each_of<width>([&](int lane) { totals[lane] = finished(totals[lane]); });
        with_narrow_format(args_.dst.type, [&](auto format) {
            pack<stored_of<decltype(format)>, width> bits;
            for_each_of<width>([&](int lane) { bits[lane] = format.encode(totals[lane]); });
            store_pack(reinterpret_cast<stored_of<decltype(format)>*>(args_.dst.data) + offset, bits);
        });
    }

    [[nodiscard]] PRIMLET_DEVICE Real finished(Real total) const {
        if (args_.algorithm == PRIMLET_REDUCE_MEAN)
            return total / static_cast<Real>(args_.mean_count);
        return args_.algorithm == PRIMLET_REDUCE_L2 ? std::sqrt(total) : total;
    }

    const reduction_args& args_;
    Op op_;
    group<reduction_threads> group_;
    stored neutral_;
};

template <class Reducer, bool DownColumns>
struct reduction_kernel {
    static constexpr int most_threads = reduction_threads;
    static constexpr int least_blocks = 4;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        if constexpr (DownColumns) {
            const division place = divide(block, blocks_per_leaf);
            Reducer{args}.down_columns(place.remainder * groups, place.quotient);
        } else {
            Reducer{args}.along_row(block * groups);
        }
    }

    reduction_args args;
    int groups;
    std::int64_t blocks_per_leaf;
};

struct reduction_launch {
    native_stream queue;
    const reduction_args& args;
    bool down_columns;
    std::int64_t blocks;

    template <class Format, class Real, template <class> class Op, bool Usual = false>
    void with() const {
        using reducer = leaf_reducer<Format, Real, Op<Real>, Usual>;
        if (down_columns)
            launch(queue, reduction_kernel<reducer, true>{args, args.shape.groups(), blocks / args.leaves}, blocks);
        else
            launch(queue, reduction_kernel<reducer, false>{args, args.shape.groups(), 0}, blocks);
    }

    /// `Real` holds every value of the format.
    template <class Format, class Real>
    void from(bool sums_in_f64) const {
        if constexpr (sizeof(Real) == 4) {
            const bool is_usual =
                args.reduced.rank == 1 && (down_columns ? args.column_strides[0] : args.reduced.strides[0][0]) == 1;
            const primlet_reduction algorithm = args.algorithm;
            if (is_usual && algorithm <= PRIMLET_REDUCE_MEAN && !sums_in_f64)
                return with<Format, Real, sum_operator, true>();
            if (is_usual && (algorithm == PRIMLET_REDUCE_MAX || algorithm == PRIMLET_REDUCE_MIN))
                return with<Format, Real, extreme_operator, true>();
            if constexpr (std::is_same_v<stored_of<Format>, float>) // As in a second pass.
                if (is_usual && algorithm <= PRIMLET_REDUCE_MEAN)
                    return with<Format, double, sum_operator, true>();
        }
        switch (args.algorithm) {
        case PRIMLET_REDUCE_MAX:
        case PRIMLET_REDUCE_MIN: return with<Format, Real, extreme_operator>();
        case PRIMLET_REDUCE_ARGMAX:
        case PRIMLET_REDUCE_ARGMIN: return with<Format, Real, index_operator>();
        case PRIMLET_REDUCE_PRODUCT:
            return sums_in_f64 ? with<Format, double, product_operator>() : with<Format, Real, product_operator>();
        default: return sums_in_f64 ? with<Format, double, norm_operator>() : with<Format, Real, norm_operator>();
        }
    }
};

} // namespace

void launch_reduction(native_stream queue, const reduction_args& args, bool down_columns, bool sums_in_f64,
                      std::int64_t blocks) {
    const reduction_launch chosen{queue, args, down_columns, blocks};
    switch (args.src.type) {
    case PRIMLET_F16: return chosen.from<f16_format, float>(sums_in_f64);
    case PRIMLET_BF16: return chosen.from<bf16_format, float>(sums_in_f64);
    case PRIMLET_F32: return chosen.from<real_format<float>, float>(sums_in_f64);
    default: return chosen.from<real_format<double>, double>(sums_in_f64);
    }
}

} // namespace primlet::gpu
