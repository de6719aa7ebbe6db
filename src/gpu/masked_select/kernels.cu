// Two passes, as on the CPU: count each chunk, then compress it to its place. Reading the mask twice costs less than
// blocks waiting for each other's counts.
#include "gpu/masked_select/launch.hpp"

#include "gpu/device/group.hpp"

namespace primlet::gpu {
namespace {

constexpr int threads = select_threads;
constexpr int turns = 4;

/// A pack for each turn, from `first` on. Those beyond `end` are zeros. `Dense` promises one aligned run, which leaves
/// out code that would halve the blocks on a unit.
template <class T, int Count, bool Dense>
PRIMLET_DEVICE pack<pack<T, Count>, turns> load_turns(const select_sequence& sequence, std::int64_t first,
                                                      std::int64_t end) {
    const auto* const elements = reinterpret_cast<const T*>(sequence.data);
    const auto place = [&](int turn) { return first + (turn * threads + thread_index()) * Count; };
    const bool has_packs = sequence.widest_pack >= Count;
    pack<pack<T, Count>, turns> own;
    if constexpr (Dense) {
        const int left = static_cast<int>(smaller<std::int64_t>(end - place(0), INT32_MAX));
        const T* const from = elements + place(0);
        constexpr int step = threads * Count;
        if ((end - first) % Count == 0)
            for_each_of<turns>([&](int turn) {
                own[turn] = turn * step < left ? load_pack<Count>(from + turn * step) : pack<T, Count>::of(0);
            });
        else
            for_each_of<turns>([&](int turn) {
                const int count = left - turn * step;
                own[turn] = count >= Count ? load_pack<Count>(from + turn * step)
                                           : gather_pack<Count>(from + turn * step, 1, count, T{});
            });
        return own;
    }
    const int inner = sequence.layout.rank - 1;
    for_each_of<turns>([&](int turn) {
        const int count = static_cast<int>(smaller<std::int64_t>(end - place(turn), Count));
        const T* const from = elements + offsets_of(sequence.layout, place(turn))[0];
        if (has_packs && count == Count) {
            own[turn] = load_pack<Count>(from);
        } else if (inner == 0 || divide(place(turn), sequence.layout.sizes[inner]).remainder + count <=
                                     sequence.layout.sizes[inner]) {
            own[turn] = gather_pack<Count>(from, sequence.layout.strides[inner][0], count, T{});
        } else { // It runs into the next row.
            own[turn] = pack<T, Count>::of(0);
            for (int lane = 0; lane < count; ++lane) {
                const T value = elements[offsets_of(sequence.layout, place(turn) + lane)[0]];
                for_each_of<Count>([&](int each) { own[turn][each] = each == lane ? value : own[turn][each]; });
            }
        }
    });
    return own;
}

/// The top bit of each byte that is not zero.
PRIMLET_DEVICE std::uint32_t set_flags(std::uint32_t bytes) {
    return (((bytes & 0x7F7F7F7F) + 0x7F7F7F7F) | bytes) & 0x80808080;
}

PRIMLET_DEVICE std::int64_t sum_of_block(std::int64_t own) {
    return reduce_block<threads>(own, [](std::int64_t a, std::int64_t b) { return a + b; });
}

template <bool Dense>
struct count_kernel {
    static constexpr int most_threads = threads;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const std::int64_t end = smaller(args.elements, (block + 1) * args.chunk);
        std::int64_t own = 0;
        for (std::int64_t first = block * args.chunk; first < end; first += turns * threads * count_pack) {
            constexpr int words = turns * count_pack / 4;
            const auto flags =
                bits_as<pack<std::uint32_t, words>>(load_turns<std::uint8_t, count_pack, Dense>(args.mask, first, end));
            int ones = 0;
            for_each_of<words>([&](int word) { ones += count_ones(set_flags(flags[word])); });
            own += ones;
        }
        const std::int64_t total = sum_of_block(own);
        if (thread_index() == 0)
            args.chunk_counts[block] = total;
    }

    select_args args;
};

template <class T, bool Dense>
struct compress_kernel {
    static constexpr int most_threads = threads;
    static_assert(turns * threads * select_pack == select_tile);

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const std::int64_t chunk = first_chunk + block;
        std::int64_t position = 0;
        for (std::int64_t earlier = thread_index(); earlier < chunk; earlier += threads)
            position += args.chunk_counts[earlier];
        position = sum_of_block(position);

        const bool is_counted = args.chunk_counts != nullptr;
        const std::int64_t last = is_counted ? position + args.chunk_counts[chunk] : 0;
        const std::int64_t end = smaller(args.elements, (chunk + 1) * args.chunk);
        for (std::int64_t first = chunk * args.chunk;
             first < end && (!is_counted || position < smaller(last, args.capacity)); first += select_tile)
            position += compress_tile(first, end, position);
        if (chunk == args.chunks - 1 && thread_index() == 0)
            *args.count = is_counted ? last : position;
    }

    /// Returns how many are selected. They are gathered in shared memory, so that neighbours write neighbours.
    [[nodiscard]] PRIMLET_DEVICE int compress_tile(std::int64_t first, std::int64_t end, std::int64_t position) const {
        PRIMLET_SHARED T selected[select_tile];
        const auto bytes = load_turns<std::uint8_t, select_pack, Dense>(args.mask, first, end);
        const auto values = load_turns<T, select_pack, Dense>(args.src, first, end);

        // One scan serves all the turns, with 16 bits for each.
        pack<std::uint32_t, turns> flags;
        std::uint64_t counts = 0;
        for_each_of<turns>([&](int turn) {
            flags[turn] = set_flags(bits_as<std::uint32_t>(bytes[turn]));
            counts |= static_cast<std::uint64_t>(count_ones(flags[turn])) << 16 * turn;
        });
        const running_sum<std::uint64_t> sums = scan_block<threads>(counts);
        int total = 0;
        for_each_of<turns>([&](int turn) {
            int place = total + static_cast<std::uint16_t>(sums.before >> 16 * turn);
            for_each_of<select_pack>([&](int lane) {
                if ((flags[turn] >> 8 * lane & 0x80) != 0)
                    selected[place++] = values[turn][lane];
            });
            total += static_cast<std::uint16_t>(sums.total >> 16 * turn);
        });
        barrier();

        // The next tile's scan has barriers before anything overwrites these.
        T* const to = reinterpret_cast<T*>(args.dst) + position * args.dst_stride;
        const auto kept =
            static_cast<int>(position < args.capacity ? smaller<std::int64_t>(total, args.capacity - position) : 0);
        for (int place = thread_index(); place < kept; place += threads)
            to[place * args.dst_stride] = selected[place];
        return total;
    }

    select_args args;
    std::int64_t first_chunk;
};

bool is_dense(const select_sequence& sequence, int count) {
    return sequence.layout.rank == 1 && sequence.widest_pack >= count;
}

template <class T>
void launch_compress(native_stream queue, const select_args& args) {
    const std::int64_t first = args.capacity == 0 ? args.chunks - 1 : 0; // The last block writes the count.
    if (is_dense(args.src, select_pack) && is_dense(args.mask, select_pack))
        launch(queue, compress_kernel<T, true>{args, first}, args.chunks - first);
    else
        launch(queue, compress_kernel<T, false>{args, first}, args.chunks - first);
}

} // namespace

void launch_select(native_stream queue, const select_args& args, int element_bytes) {
    if (args.chunk_counts != nullptr)
        is_dense(args.mask, count_pack) ? launch(queue, count_kernel<true>{args}, args.chunks)
                                        : launch(queue, count_kernel<false>{args}, args.chunks);
    switch (element_bytes) {
    case 1: return launch_compress<std::uint8_t>(queue, args);
    case 2: return launch_compress<std::uint16_t>(queue, args);
    case 4: return launch_compress<std::uint32_t>(queue, args);
    default: return launch_compress<std::uint64_t>(queue, args);
    }
}

} // namespace primlet::gpu
