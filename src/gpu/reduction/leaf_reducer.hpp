// A group of threads reduces one leaf: of one output along a row, or of a pack of outputs down columns.
#pragma once

#include "gpu/reduction/leaf_repair.hpp"

namespace primlet::gpu {

/// `Usual` promises one reduced axis, and unit stride along the packs. That leaves out code that would cost registers.
/// The order of the sums is the same either way.
template <class Format, class Real, class Op, bool Usual>
class leaf_reducer {
    using stored = stored_of<Format>;
    using state = typename Op::state;
    static constexpr int batch = reduction_batch;
    static constexpr int width = vector_bytes / sizeof(stored);
    static constexpr bool finds_index = std::is_same_v<Op, index_operator<Real>>;
    static constexpr bool multiplies = std::is_same_v<Op, product_operator<Real>>;

    using stored_pack = pack<stored, width>;
    using states = pack<state, width>;

public:
    using repair = leaf_repair<Format>;

    /// No sum of f16 leaves the range of f32.
    static constexpr bool may_repair = std::is_base_of_v<sum_operator<Real>, Op> && !std::is_same_v<Format, f16_format>;

    PRIMLET_DEVICE explicit leaf_reducer(const reduction_args& args)
        : args_(args), op_(args), group_(args.shape), neutral_(Format::encode(op_.neutral())) {}

    PRIMLET_DEVICE suspects along_row(std::int64_t index, bool is_early) const {
        const leaf own = leaf_of_row(args_, index + group_.index());
        const stored* const row = source() + own.offsets[0];
        if (Usual && is_early)
            prefetch_batch(own.length, width, [&](int at) { return row + own.begin + at; });
        await_earlier_kernels();
        const bool has_packs = Usual || args_.aligned || args_.reduced.rank == 1;
        const state part =
            has_packs ? sum_of_packs(row, own.begin, own.length) : sum_of_elements(row, own.begin, own.length);
        const state total =
            group_.reduce(part, [](state a, state b) { return Op::combine(a, b); }, shared_with::first_member);
        suspects found;
        if (own.partial >= 0 && group_.member() == 0) {
            write(total, own.offsets, own.partial, own.begin);
            inspect(total, 0, found);
        }
        return found;
    }

    /// Adjoining rows of one or two packs come through shared memory, so that the loads are wide and many. The order of
    /// each sum is that of sum_of_packs.
    PRIMLET_DEVICE void along_short_rows(std::int64_t block, bool is_early) const {
        PRIMLET_SHARED aligned_words<vector_bytes> staged[batch * reduction_threads];
        const std::int64_t first_row = block * args_.staged_rows;
        const auto rows = static_cast<int>(smaller<std::int64_t>(args_.columns - first_row, args_.staged_rows));
        const auto length = static_cast<int>(args_.length);
        const stored* const from = source() + first_row * length + thread_index() * width;
        const int left = rows * length - thread_index() * width;
        constexpr int step = reduction_threads * width;
        for (int at = 0; is_early && at < left; at += step)
            prefetch(from + at);
        await_earlier_kernels();

        stored_pack bits[batch];
        for_each_of<batch>([&](int turn) {
            const int at = turn * step;
            bits[turn] = at + width <= left ? load_pack<width>(from + at)
                                            : gather_pack<width>(from + at, 1, left - at, neutral_);
        });
        auto* const elements = reinterpret_cast<stored*>(staged);
        for_each_of<batch>([&](int turn) { store_pack(elements + turn * step + thread_index() * width, bits[turn]); });
        barrier();
        for (int row = thread_index(); row < rows; row += reduction_threads) {
            const auto pack_total = [&](int first) {
                // Single elements of rows that are whole packs would crowd a few banks.
                const stored* const at = elements + row * length + first;
                const stored_pack own =
                    length % width == 0 ? load_pack<width>(at) : gather_pack<width>(at, 1, length - first, neutral_);
                return in_order<width>([&](int lane) { return start(own[lane], first + lane); });
            };
            const state total = length > width ? Op::append(pack_total(0), pack_total(width)) : pack_total(0);
            const std::int64_t offset = (first_row + row) * args_.column_strides[1];
            if constexpr (finds_index)
                write(total, {{(first_row + row) * length, offset}}, 0, 0);
            else
                store_real(args_.dst, offset, finished(args_, op_.value(Op::append(Op::none(), total))));
            if constexpr (may_repair)
                if (args_.repairs && overflows(total))
                    repair::short_row(args_, first_row + row);
        }
    }

    PRIMLET_DEVICE suspects down_columns(std::int64_t index, std::int64_t number, bool is_early) const {
        const column_set<width> columns{args_, index + group_.index()};
        leaf own = columns.first_leaf(args_, number);
        const int count = columns.count;
        const std::int64_t src_step = columns.spacing * (Usual ? 1 : args_.column_strides[0]);
        const stored* const top = source() + own.offsets[0];
        if (Usual && is_early)
            prefetch_batch(own.length, 1, [&](int at) { return top + offset_of(own.begin + at); });
        await_earlier_kernels();
        const auto whole = [](const stored* from) { return load_pack<width>(from); };
        const auto gathered = [&](const stored* from) {
            return gather_pack<width>(settled(from), src_step, count, neutral_);
        };
        // Single elements take a register each. Beside the places, a whole batch would spill, and each spill waits for
        // its load.
        constexpr int gathered_batch = finds_index && width > 4 ? batch / 2 : batch;
        states totals = args_.aligned ? sums_of_columns<batch>(top, own.begin, own.length, whole)
                                      : sums_of_columns<gathered_batch>(top, own.begin, own.length, gathered);
        const auto combine = [](states a, const states& b) {
            for_each_of<width>([&](int lane) { a[lane] = Op::combine(a[lane], b[lane]); });
            return a;
        };
        totals = group_.reduce(totals, combine, shared_with::first_member);
        suspects found;
        if (count == 0 || group_.member() != 0)
            return found;

        for_each_of<width>([&](int lane) { inspect(totals[lane], lane, found); });
        found.lanes &= (1U << count) - 1;
        if constexpr (Usual && std::is_same_v<state, Real>)
            if (args_.writes_packs) {
                write_pack(totals, own.offsets[1], own.partial);
                return found;
            }
        PRIMLET_NO_UNROLL
        for (int lane = 0; lane < count; ++lane, columns.advance(args_, own)) {
            write(totals[0], own.offsets, own.partial, own.begin);
            // Indexing them by the lane would move them out of registers.
            for_each_of<width - 1>([&](int each) { totals[each] = totals[each + 1]; });
        }
        return found;
    }

private:
    PRIMLET_DEVICE void inspect(state total, int lane, suspects& found) const {
        if constexpr (may_repair) {
            const bool squares = !Usual && args_.algorithm >= PRIMLET_REDUCE_L2; // The usual kernels only add.
            found.lanes |= overflows(total) || (squares && repair::is_tiny(total)) ? 1U << lane : 0;
            found.overflowed |= overflows(total) ? 1U << lane : 0;
        }
    }

    [[nodiscard]] PRIMLET_DEVICE const stored* source() const {
        return reinterpret_cast<const stored*>(args_.src.data);
    }
    [[nodiscard]] PRIMLET_DEVICE state start(stored bits, int place) const {
        return op_.start(Format::decode(bits), place);
    }

    [[nodiscard]] PRIMLET_DEVICE std::int64_t offset_of(std::int64_t input) const {
        return Usual ? input * args_.reduced.strides[0][0] : offsets_of(args_.reduced, input)[0];
    }

    /// This thread's first loads, each of `inputs` inputs.
    template <class Address>
    PRIMLET_DEVICE void prefetch_batch(int length, int inputs, Address address) const {
        for_each_of<batch>([&](int turn) {
            if (const int at = (turn * args_.shape.members + group_.member()) * inputs; at < length)
                prefetch(address(at));
        });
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

    template <int Batch, class Load>
    [[nodiscard]] PRIMLET_DEVICE states sums_of_columns(const stored* top, std::int64_t begin, int length,
                                                        Load load) const {
        const int step = args_.shape.members;
        states totals = states::of(Op::none());
        PRIMLET_NO_UNROLL
        for (int first = group_.member(); first < length; first += Batch * step) {
            stored_pack bits[Batch];
            for_each_of<Batch>([&](int turn) {
                const int at = first + turn * step;
                bits[turn] = at < length ? load(top + offset_of(begin + at)) : stored_pack::of(neutral_);
            });
            for_each_of<width>([&](int lane) {
                const auto item = [&](int turn) { return start(bits[turn][lane], first + turn * step); };
                totals[lane] = Op::append(totals[lane], in_order<Batch>(item));
            });
        }
        return totals;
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
        if constexpr (finds_index) {
            // The second pass finds the leaf, whose index lies beside its value.
            const std::int64_t index =
                args_.takes_partials ? args_.partial_indices[offsets[0] + offset_of(total.place)] : begin + total.place;
            (args_.leaves > 1 ? args_.partial_indices[partial]
                              : reinterpret_cast<std::int64_t*>(args_.dst.data)[offsets[1]]) = index;
        } else if constexpr (multiplies) {
            std::int64_t exponent = total.exponent;
            for (std::int64_t each = 0; args_.takes_partials && each < args_.length; ++each)
                exponent += args_.partial_indices[offsets[0] + offset_of(each)];
            constexpr std::int64_t beyond_range = 4096;
            const auto limited =
                static_cast<int>(exponent < -beyond_range ? -beyond_range : smaller(exponent, beyond_range));
            if (args_.leaves > 1)
                args_.partial_indices[partial] = exponent;
            else
                store_real(args_.dst, offsets[1], std::ldexp(double{value}, limited));
        } else if (args_.leaves == 1) {
            store_real(args_.dst, offsets[1], finished(args_, value));
        }
    }

    PRIMLET_DEVICE void write_pack(pack<Real, width> totals, std::int64_t offset, std::int64_t partial) const {
        for_each_of<width>([&](int lane) { totals[lane] = op_.value(totals[lane]); });
        if (args_.leaves > 1)
            return store_pack(static_cast<Real*>(args_.partial_values) + partial, totals);
        for_each_of<width>([&](int lane) { totals[lane] = finished(args_, totals[lane]); });
        with_narrow_format(args_.dst.type, [&](auto format) {
            pack<stored_of<decltype(format)>, width> bits;
            for_each_of<width>([&](int lane) { bits[lane] = format.encode(totals[lane]); });
            store_pack(reinterpret_cast<stored_of<decltype(format)>*>(args_.dst.data) + offset, bits);
        });
    }

    const reduction_args& args_;
    Op op_;
    group<reduction_threads> group_;
    stored neutral_;
};

} // namespace primlet::gpu
