// A thread's elements of a row: `Held` at a time, in packs that take turns with those of its group's other members.
//
// `Args` is a kernel's arguments, of which these members describe rows that N tensors share:
//   typed_pointer tensors[N]
//   std::int64_t strides[N]           along a row
//   axes<N> rows                      from one row to the next
//   std::int64_t row_count, length
//   grouping shape
//   bool aligned                      whether packs can be moved whole
#pragma once

#include "gpu/device/formats.hpp"

namespace primlet::gpu {

/// Types and strides are chosen at run time.
struct any_problem {};

/// If `Only` is a format, the rows are dense, aligned, evenly spaced and all of that type, which is the usual case, and
/// the code for all else, which would cost registers, is left out. In a piece of a long row most threads have all of
/// their packs, so `IsPiece` gives that case code of its own.
template <class Args, class Real, int Pack, int Held, class Only, bool IsPiece = false>
class row_elements {
    static constexpr int tensors = std::extent_v<decltype(Args::tensors)>;
    static constexpr int packs = Held / Pack;

public:
    static constexpr bool is_usual = !std::is_same_v<Only, any_problem>;
    static constexpr bool is_16_bit = std::is_same_v<Only, f16_format> || std::is_same_v<Only, bf16_format>;
    using only = Only;
    using held = pack<Real, Held>;
    static constexpr int count = Held;

    /// The group's elements start at `begin`, and leave out the row's last `spare`. A row beyond the last has none.
    PRIMLET_DEVICE row_elements(const Args& args, std::int64_t row, std::int64_t begin, int member, int spare = 0)
        : args_(args) {
        const std::int64_t first = begin + member * Pack;
        left_ =
            row < args.row_count ? static_cast<int>(smaller<std::int64_t>(args.length - spare - first, 1 << 30)) : 0;
        if constexpr (is_usual) {
            for_each_of<tensors>([&](int which) { offsets_[which] = row * args.rows.strides[0][which] + first; });
        } else {
            offsets_ = offsets_of(args.rows, row);
            for_each_of<tensors>([&](int which) { offsets_[which] += first * args.strides[which]; });
            left_ = left_ > 0 ? static_cast<int>((left_ - 1U) / static_cast<unsigned>(spacing())) + 1 : 0;
        }
    }

    [[nodiscard]] PRIMLET_DEVICE bool is_empty() const { return left_ <= 0; }

    PRIMLET_DEVICE void advance() {
        static_assert(!is_usual);
        for_each_of<tensors>([&](int which) { offsets_[which] += packs * spacing() * args_.strides[which]; });
        left_ -= packs;
    }

    PRIMLET_DEVICE void prefetch_from(int which) const {
        with_tensor(which, [&](auto /*format*/, const auto* first) {
            for_each_pack(which, first, [](int /*turn*/, const auto* from) { prefetch(from); });
        });
    }

    [[nodiscard]] PRIMLET_DEVICE held load(int which, Real filler) const {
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

    PRIMLET_DEVICE void store(int which, const held& values) const {
        with_tensor(which, [&](auto format, auto* first) {
            const auto bits = [&](int turn) {
                pack<stored_of<decltype(format)>, Pack> own;
                for_each_of<Pack>([&](int index) { own[index] = format.encode(values[turn * Pack + index]); });
                return own;
            };
            if (moves_whole_packs())
                for_each_pack(which, first, [&](int turn, auto* to) { store_pack(to, bits(turn)); });
            else
                for_each_pack(which, first,
                              [&](int turn, auto* to) { scatter_pack(to, stride(which), Pack, bits(turn)); });
        });
    }

private:
    [[nodiscard]] PRIMLET_DEVICE int spacing() const { return args_.shape.members * Pack; }
    [[nodiscard]] PRIMLET_DEVICE bool moves_whole_packs() const { return is_usual || Pack == 1 || args_.aligned; }
    [[nodiscard]] PRIMLET_DEVICE std::int64_t stride(int which) const { return is_usual ? 1 : args_.strides[which]; }

    /// Calls visit(turn, address) for the packs that lie within the row.
    template <class T, class Visit>
    PRIMLET_DEVICE void for_each_pack(int which, T* first, Visit visit) const {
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
    PRIMLET_DEVICE void with_tensor(int which, Visit visit) const {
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

    const Args& args_;
    int left_; ///< Elements from the first to the end of the row if it is usual, and otherwise its own packs.
    pack<std::int64_t, tensors> offsets_;
};

} // namespace primlet::gpu
