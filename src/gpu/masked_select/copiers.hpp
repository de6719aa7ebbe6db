// Each copy() moves a block's share of the selected elements of a tile, given the list of their flags.
#pragma once

#include "gpu/device/group.hpp"
#include "gpu/masked_select/launch.hpp"

namespace primlet::gpu {

/// The places in a tile whose flags are set.
template <int Flags>
class place_list {
public:
    /// Every thread gives its own flags, and learns the length.
    PRIMLET_DEVICE int fill(std::uint32_t flags) {
        // Its barriers also wait for the readers of the last tile's list.
        const running_sum<int> sums = scan_block<select_threads>(count_ones(flags));
        for (int index = sums.before; flags != 0; flags &= flags - 1)
            places_[padded(index++)] =
                static_cast<std::uint16_t>(thread_index() * Flags + count_ones(~flags & (flags - 1)));
        barrier();
        return sums.total;
    }

    /// `ahead` is a multiple of 32.
    [[nodiscard]] PRIMLET_DEVICE int at(int index, int ahead = 0) const {
        return places_[padded(index) + padded(ahead)];
    }

private:
    /// Or, where all flags are set, the threads would write to two banks.
    PRIMLET_DEVICE static int padded(int index) { return index + (index >> 5 << 1); }

    std::uint16_t places_[Flags * select_threads / 32 * 34];
};

/// What a block has to copy of a tile.
struct tile_copy {
    std::int64_t first_flag;
    std::int64_t position; ///< In dst.
    std::int64_t elements;
    std::int64_t share;
};

/// This thread's place in each turn of stores from `to` on. L2 is slow to take parts of sectors, so the threads are
/// rotated until sets of lanes begin one.
template <class T>
PRIMLET_DEVICE int place_in_turn(const T* to) {
    const auto lead = static_cast<int>(reinterpret_cast<std::uintptr_t>(to) % sector_bytes / sizeof(T));
    return (thread_index() - lead) & (select_threads - 1);
}

/// For a dense src and dst. A flag stands for one element, or `InRuns` for under eight.
template <class T, bool InRuns>
struct dense_copier {
    static constexpr int least_blocks = 5;
    static constexpr int batch = sizeof(T) == 8 ? 4 : 8;

    template <int Flags>
    PRIMLET_DEVICE static void copy(const select_args& args, const place_list<Flags>& list, const tile_copy& tile) {
        const int length = InRuns ? static_cast<int>(args.run) : 1;
        const T* const from = settled(reinterpret_cast<const T*>(args.src) + tile.first_flag * length);
        T* const to = settled(reinterpret_cast<T*>(args.dst) + tile.position);
        const auto end = static_cast<int>(tile.elements);
        const std::uint32_t inverse = ~0U / length + 1; // Exact enough for the few elements of a tile.
        const auto source_of = [&](int first, int ahead) {
            if constexpr (!InRuns)
                return list.at(first, ahead);
            const auto run = static_cast<int>(std::uint64_t{inverse} * static_cast<std::uint32_t>(first + ahead) >> 32);
            return first + ahead + (list.at(run) - run) * length;
        };
        constexpr int step = batch * select_threads;
        const int share = InRuns ? static_cast<int>(tile.share) : 0;
        const int shares = InRuns ? static_cast<int>(args.shares) : 1;
        PRIMLET_NO_UNROLL
        for (int first = share * step + place_in_turn(to); first < end; first += shares * step) {
            pack<T, batch> values;
            for_each_of<batch>([&](int turn) {
                values[turn] =
                    turn * select_threads < end - first ? from[source_of(first, turn * select_threads)] : T{};
            });
            for_each_of<batch>([&](int turn) {
                if (turn * select_threads < end - first)
                    (to + first)[turn * select_threads] = values[turn];
            });
        }
    }
};

/// This thread's part of the `count` values that go to `to`: one in each turn from `first`, up to `end`.
struct thread_share {
    template <class T>
    PRIMLET_DEVICE thread_share(const select_args& args, const tile_copy& tile, const T* to, std::int64_t count) {
        const std::int64_t each = (divide(count + args.shares - 1, args.shares).quotient + 31) & -32;
        first = tile.share * each + place_in_turn(to);
        end = smaller(count, (tile.share + 1) * each);
    }

    /// Calls visit(turns) for Batch turns at a time, and fewer at the end.
    template <int Batch, class Visit>
    PRIMLET_DEVICE void for_each_batch(Visit visit) const {
        PRIMLET_NO_UNROLL
        for (std::int64_t left = end - first; left > 0; left -= Batch * select_threads)
            visit((static_cast<int>(smaller<std::int64_t>(left, Batch * select_threads)) - 1) / select_threads + 1);
    }

    std::int64_t first;
    std::int64_t end;
};

template <class T>
struct any_copier {
    static constexpr int least_blocks = 4;
    static constexpr int batch = sizeof(T) == 8 ? 4 : 8;

    template <int Flags>
    PRIMLET_DEVICE static void copy(const select_args& args, const place_list<Flags>& list, const tile_copy& tile) {
        copy_runs<int>(args, tile, args.run, 0, [&](int run, std::int64_t in_run) {
            return (tile.first_flag + list.at(run)) * args.run + in_run;
        });
    }

    /// The selected elements are runs of one length, and dst has a gap after each. element_of(run, place in it) finds
    /// one in src.
    template <class Index, class Find>
    PRIMLET_DEVICE static void copy_runs(const select_args& args, const tile_copy& tile, std::int64_t length,
                                         std::int64_t gap, Find element_of) {
        const auto* const src = reinterpret_cast<const T*>(args.src);
        auto* const dst = reinterpret_cast<T*>(args.dst);
        const thread_share share{args, tile, dst + tile.position, tile.elements};
        run_cursor<Index, std::int64_t> place{share.first, length, select_threads};
        T* to = dst + (tile.position + share.first) * args.dst_stride;
        share.for_each_batch<batch>([&](int turns) {
            pack<T, batch> values;
            auto stored = place;
            const auto load = [&](auto offset_of) {
                for_each_of<batch>([&](int turn) {
                    values[turn] = turn < turns ? src[offset_of(element_of(place.run, place.in_run))] : T{};
                    place.advance();
                });
            };
            if (args.src_is_dense)
                load([](std::int64_t element) { return element; });
            else
                load([&](std::int64_t element) { return offsets_of(args.src_layout, element)[0]; });
            if (gap == 0)
                scatter_pack(to, select_threads * args.dst_stride, turns, values);
            else
                for_each_of<batch>([&](int turn) {
                    if (turn < turns)
                        to[(turn * select_threads + stored.run * gap) * args.dst_stride] = values[turn];
                    stored.advance();
                });
            to += batch * select_threads * args.dst_stride;
        });
    }
};

/// Eight bytes at any address, from the aligned 12 around them.
class loose_word {
public:
    loose_word() = default;

    PRIMLET_DEVICE loose_word(const std::byte* from, bool is_wanted) {
        const auto lead = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(from) % 4);
        around_ = gather_pack<3>(reinterpret_cast<const std::uint32_t*>(from - lead), 1, is_wanted ? 3 : 0, 0U);
        picks_ = 0x3210 + 0x1111 * lead;
    }

    [[nodiscard]] PRIMLET_DEVICE std::uint64_t value() const {
        return bits_as<std::uint64_t>(pack<std::uint32_t, 2>{
            {pick_bytes(around_[0], around_[1], picks_), pick_bytes(around_[1], around_[2], picks_)}});
    }

private:
    pack<std::uint32_t, 3> around_;
    std::uint32_t picks_;
};

/// For a dense src and dst, and runs of a word or more. Whatever their length and alignment, it writes whole words of
/// dst, each from one run or two.
struct word_copier {
    using word = std::uint64_t;
    static constexpr int word_bytes = sizeof(word);
    static constexpr std::int64_t longest_run = 1 << 29; ///< In elements, so that its bytes fit an int.
    static constexpr int least_blocks = 4;
    static constexpr int batch = 2;

    template <int Flags>
    PRIMLET_DEVICE static void copy(const select_args& args, const place_list<Flags>& list, const tile_copy& tile) {
        const auto length = static_cast<int>(args.run) * args.element_bytes;
        const std::byte* const src = settled(args.src + tile.first_flag * length);
        std::byte* const dst = args.dst + tile.position * args.element_bytes;
        const auto source_of = [&](int run, int in_run) {
            return src + (std::int64_t{list.at(run)} * length + in_run);
        };

        // A word or more at either end goes byte by byte, so that no loose word reaches beyond src.
        const std::int64_t bytes = tile.elements * args.element_bytes;
        const int head = word_bytes + static_cast<int>(-reinterpret_cast<std::uintptr_t>(dst) % word_bytes);
        const std::int64_t words = bytes > head + word_bytes ? (bytes - head) / word_bytes - 1 : 0;
        if (const std::int64_t at = thread_index() + (thread_index() < head ? 0 : words * word_bytes);
            tile.share == 0 && at < bytes) {
            const division place = divide(at, length);
            dst[at] = *source_of(static_cast<int>(place.quotient), static_cast<int>(place.remainder));
        }
        if (words == 0)
            return;

        auto* to = reinterpret_cast<word*>(dst + head);
        const thread_share share{args, tile, to, words};
        run_cursor<int, int> place{head + share.first * word_bytes, length, select_threads * word_bytes};
        to += share.first;
        share.for_each_batch<batch>([&](int turns) {
            pack<loose_word, batch> own;
            pack<loose_word, batch> next;
            pack<int, batch> own_bytes;
            for_each_of<batch>([&](int turn) {
                own_bytes[turn] = length - place.in_run;
                const bool spans_two = turn < turns && own_bytes[turn] < word_bytes;
                own[turn] = {source_of(turn < turns ? place.run : 0, place.in_run), turn < turns};
                next[turn] = {source_of(spans_two ? place.run + 1 : 0, -own_bytes[turn]), spans_two};
                place.advance();
            });
            pack<word, batch> values;
            for_each_of<batch>([&](int turn) {
                const word from_next = own_bytes[turn] < word_bytes ? ~word{0} << 8 * own_bytes[turn] : 0;
                values[turn] = (own[turn].value() & ~from_next) | (next[turn].value() & from_next);
            });
            scatter_pack(to, select_threads, turns, values);
            to += batch * select_threads;
        });
    }
};

} // namespace primlet::gpu
