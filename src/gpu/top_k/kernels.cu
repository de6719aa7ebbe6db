// Every kernel orders elements by their keys and then by their indices, so the result is the CPU's.
#include "gpu/top_k/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/device/sort.hpp"
#include "gpu/device/tree_sum.hpp"
#include "gpu/top_k/candidates.hpp"
#include "gpu/top_k/radix_select.hpp"

namespace primlet::gpu {
namespace {

/// Of a member's keys, whose places are `members` apart.
template <int Count>
PRIMLET_DEVICE candidate best_of(const pack<std::uint32_t, Count>& keys, int member, int members) {
    std::uint32_t best = 0;
    int its_turn = 0;
    for_each_of<Count>([&](int turn) {
        its_turn = keys[turn] > best ? turn : its_turn;
        best = keys[turn] > best ? keys[turn] : best;
    });
    return candidate_of(best, its_turn * members + member);
}

/// A group of threads holds a short row, and each round strikes out its best element.
struct rounds_kernel {
    static constexpr int most_threads = top_k_threads;
    [[maybe_unused]] static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const group<most_threads> all{shape};
        const std::int64_t index = block * groups + all.index();
        const top_k_row row{args, index};
        const int count = index < args.row_count ? static_cast<int>(args.length) : 0;
        auto held = row.load<top_k_round_held>(0, count, all.member(), shape.members, block < args.early_blocks);
        const auto k = static_cast<int>(args.k);
        int kept = 0;
        PRIMLET_NO_UNROLL
        for (int rank = 0; rank < k; ++rank) {
            const candidate best = all.reduce(best_of(held, all.member(), shape.members),
                                              [](candidate a, candidate b) { return better(a, b); });
            const int struck = place_of(best) - all.member();
            for_each_of<top_k_round_held>(
                [&](int turn) { held[turn] = turn * shape.members == struck ? 0 : held[turn]; });
            // Each member keeps a result, and they write together.
            const int keeper = rank & (shape.members - 1);
            kept = all.member() == keeper ? place_of(best) : kept;
            if ((keeper == shape.members - 1 || rank == k - 1) && all.member() <= keeper && count > 0)
                row.write_result(rank - keeper + all.member(), kept);
        }
    }

    top_k_args args;
    grouping shape;
    int groups;
};

/// A block lists the best k of a tile. It sorts only the candidates that reach a bound, which are few more than k.
struct tile_kernel {
    static constexpr int most_threads = top_k_threads;
    [[maybe_unused]] static constexpr int least_blocks = 4;
    [[maybe_unused]] static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED candidate kept[top_k_largest_tile];
        const auto [index, tile] = divide(block, lists.count);
        const top_k_row row{args, index};
        const std::int64_t begin = tile * lists.span;
        const auto count = static_cast<int>(smaller(args.length - begin, lists.span));
        const auto held =
            row.load<top_k_tile_held>(begin, count, thread_index(), most_threads, block < args.early_blocks);

        const candidate least = candidate_of(1, INT32_MAX); // Every element beats it, and nothing else.
        const candidate bound =
            bounds ? better(bound_for(best_of(held, thread_index(), most_threads), kept), least) : least;
        // An element with the bound's key reaches it unless it lies further on. `reach` has a bit for each turn.
        const int ties_end = place_of(bound) - thread_index();
        std::uint32_t reach = 0;
        for_each_of<top_k_tile_held>([&](int turn) {
            reach |= held[turn] > key_of(bound) - (turn * most_threads <= ties_end ? 1 : 0) ? 1U << turn : 0;
        });
        running_sum<int> places = scan_block<most_threads>(count_ones(reach));
        for_each_of<top_k_tile_held>([&](int turn) {
            if ((reach >> turn & 1) != 0)
                kept[places.before++] = candidate_of(held[turn], turn * most_threads + thread_index());
        });

        const auto write = [&, list = tile](int rank, candidate found) {
            if (rank < args.k)
                row.write_entry(lists, list, rank, key_of(found), begin + place_of(found));
        };
        if (places.total <= most_threads) {
            barrier();
            if (thread_index() < places.total)
                write(count_better(kept, places.total, kept[thread_index()]), kept[thread_index()]);
            return;
        }
        sort(kept, places.total);
        for (int rank = thread_index(); rank < places.total; rank += most_threads)
            write(rank, kept[rank]);
    }

    PRIMLET_DEVICE static int count_better(const candidate* others, int count, candidate own) {
        int found = 0;
        for (int other = 0; other < count; ++other)
            found += others[other] > own ? 1 : 0;
        return found;
    }

    /// Each team of threads finds a candidate that its share of k reaches. So at least k reach the worst of those.
    PRIMLET_DEVICE candidate bound_for(candidate best, candidate* room) const {
        constexpr int team_threads = 32;
        constexpr int teams = most_threads / team_threads;
        const int team = thread_index() / team_threads;
        room[thread_index()] = best;
        barrier();
        if (count_better(room + team * team_threads, team_threads, best) == static_cast<int>(args.k - 1) / teams)
            room[most_threads + team] = best;
        barrier();
        candidate bound = room[most_threads];
        for_each_of<teams - 1>([&](int other) { bound = smaller(bound, room[most_threads + other + 1]); });
        return bound;
    }

    /// Best first.
    PRIMLET_DEVICE static void sort(candidate* all, int count) {
        sort_in_block<most_threads>(all, count, [](candidate a, candidate b) { return a > b; });
    }

    top_k_args args;
    top_k_lists lists;
    bool bounds;
};

/// An entry's rank in a merged list is the number of entries that beat it. A thread counts those of one list.
struct merge_kernel {
    static constexpr int most_threads = top_k_merge_width * top_k_merge_width;
    [[maybe_unused]] static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const auto [lists, part] = divide(block, parts);
        const auto [index, list] = divide(lists, from.count);
        const top_k_row row{args, index};
        const group<most_threads> all{shape};
        const std::int64_t entry = part * top_k_merge_width + all.index();
        const std::int64_t other = (list & -shape.members) + all.member();
        const bool exists = entry < size_of(list);
        await_earlier_kernels();

        const std::uint32_t key = exists ? from.keys[row.start_of(from, list) + entry] : 0;
        const bool writes = exists && all.member() == 0;
        const std::int64_t found = writes ? from.indices[row.start_of(from, list) + entry] : 0;
        std::int64_t rank = entry;
        if (other != list)
            rank = count_before(from.keys + row.start_of(from, other), exists ? size_of(other) : 0, key, other < list);
        rank = tree_sum_in<true>(shape, rank);
        if (writes && rank < args.k)
            row.write_entry(to, list >> count_ones(shape.members - 1), rank, key, found);
    }

    [[nodiscard]] PRIMLET_DEVICE int size_of(std::int64_t list) const {
        return list < from.count ? static_cast<int>(smaller(args.length - list * from.span, from.room)) : 0;
    }

    PRIMLET_DEVICE static int count_before(const std::uint32_t* keys, int size, std::uint32_t key, bool wins_ties) {
        int low = 0;
        for (int high = size; low < high;) {
            const int middle = (low + high) / 2;
            if (keys[middle] > key || (wins_ties && keys[middle] == key))
                low = middle + 1;
            else
                high = middle;
        }
        return low;
    }

    top_k_args args;
    top_k_lists from;
    top_k_lists to;
    grouping shape;
    std::int64_t parts; ///< Of a list.
};

} // namespace

void launch_top_k_narrowing(native_stream queue, const top_k_args& args, const top_k_parts& parts) {
    // The further digits of a 16-bit type's key follow from its first.
    const primlet_type type = args.tensors[top_k_args::src].type;
    const int digits = type == PRIMLET_BF16 ? 2 : type == PRIMLET_F16 ? 3 : 4;
    for (int known = 0; known < digits; ++known)
        launch(queue, radix_kernel<false>{args, parts, known}, args.row_count * parts.count);
    launch(queue, radix_kernel<true>{args, parts, digits}, args.row_count * parts.count);
}

void launch_top_k_rounds(native_stream queue, const top_k_args& args, int members) {
    const grouping shape{members, 1, top_k_threads};
    launch(queue, rounds_kernel{args, shape, shape.groups()}, core::ceil_div(args.row_count, shape.groups()));
}

void launch_top_k_tiles(native_stream queue, const top_k_args& args, const top_k_lists& to, bool bounds) {
    launch(queue, tile_kernel{args, to, bounds}, args.row_count * to.count);
}

void launch_top_k_merge(native_stream queue, const top_k_args& args, const top_k_lists& from, const top_k_lists& to) {
    const auto lists = static_cast<int>(to.span / from.span);
    const grouping shape{lists, top_k_merge_width, lists * top_k_merge_width};
    const std::int64_t parts = core::ceil_div(from.room, top_k_merge_width);
    launch(queue, merge_kernel{args, from, to, shape, parts}, args.row_count * from.count * parts, shape.threads);
}

} // namespace primlet::gpu
