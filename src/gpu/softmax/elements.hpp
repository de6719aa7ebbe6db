// A thread's elements of a row: `Held` at a time, in packs that take turns with those of the other members.
#pragma once

#include "gpu/device/formats.hpp"
#include "gpu/softmax/launch.hpp"

namespace primlet::gpu {

enum softmax_role : std::uint8_t { input, gradient, output };

/// Types and strides are chosen at run time.
struct any_problem {};

/// If `Only` is a format, the problem is a usual one in that type, and the code for all else, which would cost
/// registers, is left out. Most threads of a piece have all of their packs, and that case has code of its own.
template <class Real, int Pack, int Held, class Only, bool IsPiece = false>
class row_elements {
    static constexpr int packs = Held / Pack;

public:
    static constexpr bool is_usual = !std::is_same_v<Only, any_problem>;
    static constexpr bool is_16_bit = std::is_same_v<Only, f16_format> || std::is_same_v<Only, bf16_format>;
    using only = Only;
    using held = pack<Real, Held>;
    static constexpr int count = Held;

    /// The group's elements start at `begin`, and leave out the row's last `spare`. A row beyond the last has none.
    PRIMLET_DEVICE row_elements(const softmax_args& args, std::int64_t row, std::int64_t begin, int member,
                                int spare = 0)
        : args_(args) {
        const std::int64_t first = begin + member * Pack;
        left_ =
            row < args.row_count ? static_cast<int>(smaller<std::int64_t>(args.length - spare - first, 1 << 30)) : 0;
        if constexpr (is_usual) {
            for_each_of<3>([&](int which) { offsets_[which] = row * args.rows.strides[0][which] + first; });
        } else {
            offsets_ = offsets_of(args.rows, row);
            for_each_of<3>([&](int which) { offsets_[which] += first * args.strides[which]; });
            left_ = left_ > 0 ? static_cast<int>((left_ - 1U) / static_cast<unsigned>(spacing())) + 1 : 0;
        }
    }

    [[nodiscard]] PRIMLET_DEVICE bool is_empty() const { return left_ <= 0; }

    PRIMLET_DEVICE void advance() {
        static_assert(!is_usual);
        for_each_of<3>([&](int which) { offsets_[which] += packs * spacing() * args_.strides[which]; });
        left_ -= packs;
    }

    PRIMLET_DEVICE void prefetch_from(softmax_role which) const {
        with_tensor(which, [&](auto /*format*/, const auto* first) {
            for_each_pack(which, first, [](int /*turn*/, const auto* from) { prefetch(from); });
        });
    }

    [[nodiscard]] PRIMLET_DEVICE held load(softmax_role which, Real filler) const {
        held values;
        with_tensor(which, [&](auto format, const auto* first) {
            using stored_pack = pack<stored_of<decltype(format)>, Pack>;
            auto bits = pack<stored_pack, packs>::of(stored_pack::of(format.encode(filler)));
            if (moves_whole_packs())
                for_each_pack(which, first, [&](int turn, const auto* from) { bits[turn] = load_pack<Pack>(from); });
            else
                for_each_pack(which, first, [&](int turn, const auto* from) {
                    bits[turn] = gather_pack<Pack>(from, stride(which), Pack, bits[turn][0]);
                });
            for_each_of<Held>([&](int index) { values[index] = format.decode(bits[index / Pack][index % Pack]); });
        });
        return values;
    }

    PRIMLET_DEVICE void store(const held& values) const {
        with_tensor(output, [&](auto format, auto* first) {
            const auto bits = [&](int turn) {
                pack<stored_of<decltype(format)>, Pack> own;
                for_each_of<Pack>([&](int index) { own[index] = format.encode(values[turn * Pack + index]); });
                return own;
            };
            if (moves_whole_packs())
                for_each_pack(output, first, [&](int turn, auto* to) { store_pack(to, bits(turn)); });
            else
                for_each_pack(output, first,
                              [&](int turn, auto* to) { scatter_pack(to, stride(output), Pack, bits(turn)); });
        });
    }

private:
    [[nodiscard]] PRIMLET_DEVICE int spacing() const { return args_.shape.members * Pack; }
    [[nodiscard]] PRIMLET_DEVICE bool moves_whole_packs() const { return is_usual || Pack == 1 || args_.aligned; }
    [[nodiscard]] PRIMLET_DEVICE std::int64_t stride(softmax_role which) const {
        return is_usual ? 1 : args_.strides[which];
    }

    /// Calls visit(turn, address) for the packs that lie within the row.
    template <class T, class Visit>
    PRIMLET_DEVICE void for_each_pack(softmax_role which, T* first, Visit visit) const {
        const std::int64_t step = spacing() * stride(which);
        if constexpr (is_usual)
            for_each_of<packs>([&](int turn) {
                if (turn * spacing() < left_)
                    visit(turn, first + std::int64_t{turn} * spacing());
            });
        else if (IsPiece && left_ >= packs)
            for_each_of<packs>([&](int turn) {
                visit(turn, first);
                first = settled(first + step);
            });
        else
            for_each_of<packs>([&](int turn) {
                if (turn < left_)
                    visit(turn, first);
                first = settled(first + step);
            });
    }

    /// Calls visit(format, address of the thread's first element).
    template <class Visit>
    PRIMLET_DEVICE void with_tensor(softmax_role which, Visit visit) const {
        const auto typed = [&](auto format) {
            visit(format,
                  settled(reinterpret_cast<stored_of<decltype(format)>*>(args_.tensors[which].data) + offsets_[which]));
        };
        if constexpr (is_usual)
            typed(Only{});
        else if constexpr (sizeof(Real) == 8)
            typed(real_format<double>{});
        else
            with_narrow_format(args_.tensors[which].type, typed);
    }

    const softmax_args& args_;
    int left_; ///< Elements from the first to the end of the row if it is usual, and otherwise its own packs.
    pack<std::int64_t, 3> offsets_;
};

/// Of a usual problem, in the widest packs.
template <class Format, int Held>
using packed_elements = row_elements<float, vector_bytes / sizeof(stored_of<Format>), Held, Format>;

template <class Tally, class Elements>
PRIMLET_DEVICE void prefetch_inputs(const Elements& own) {
    for_each_of<Tally::is_backward ? 2 : 1>([&](int which) { own.prefetch_from(static_cast<softmax_role>(which)); });
}

/// What a thread holds of the input and, going backward, of the gradient.
template <class Elements, class Tally>
struct loaded {
    PRIMLET_DEVICE explicit loaded(const Elements& own)
        : x(own.load(input, Tally::filler())), g(Tally::is_backward ? own.load(gradient, 0) : x) {}

    /// Waits for earlier kernels. A block that may have started before they end uses the time.
    PRIMLET_DEVICE static void await(const Elements& own, bool is_early) {
        if (is_early)
            prefetch_inputs<Tally>(own);
        await_earlier_kernels();
    }

    typename Elements::held x;
    typename Elements::held g;
};

} // namespace primlet::gpu
