// Two passes, as on the CPU: count each chunk, then compress it to its place. Reading the mask twice costs less than
// blocks waiting for each other's counts. The second lists where a tile's flags are set, and then copies those
// elements, so that an element that is not selected costs next to nothing.
#include "gpu/masked_select/launch.hpp"

#include "gpu/device/group.hpp"
#include "gpu/masked_select/readers.hpp"

#include <algorithm>

namespace primlet::gpu {
namespace {

constexpr int threads = select_threads;

PRIMLET_DEVICE std::int64_t sum_of_block(std::int64_t own) {
    return reduce_block<threads>(own, [](std::int64_t a, std::int64_t b) { return a + b; });
}

template <class Reader>
struct count_kernel {
    static constexpr int most_threads = threads;
    static constexpr int least_blocks = Reader::least_blocks;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const std::int64_t chunk = args.chunks - 1 - block; // The second pass starts with what is still in L2.
        const std::int64_t end = smaller(args.flags, (chunk + 1) * args.chunk);
        Reader mask{args.mask, chunk * args.chunk, end};
        std::int64_t own = 0;
        for (std::int64_t first = chunk * args.chunk; first < end; first += Reader::flags * threads)
            own += count_ones(mask.next());
        const std::int64_t total = sum_of_block(own);
        if (thread_index() == 0)
            args.chunk_counts[chunk] = total;
    }

    select_args args;
};

/// The places in a tile whose flags are set.
template <int Flags>
class place_list {
public:
    /// Every thread gives its own flags, and learns the length.
    PRIMLET_DEVICE int fill(std::uint32_t flags) {
        // Its barriers also wait for the readers of the last tile's list.
        const running_sum<int> sums = scan_block<threads>(count_ones(flags));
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

    std::uint16_t places_[Flags * threads / 32 * 34];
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
    return (thread_index() - lead) & (threads - 1);
}

/// For a dense src and dst, and a flag for each element.
template <class T>
struct dense_copier {
    static constexpr int least_blocks = 5;
    static constexpr int batch = sizeof(T) == 8 ? 4 : 8;

    template <int Flags>
    PRIMLET_DEVICE static void copy(const select_args& args, const place_list<Flags>& list, const tile_copy& tile) {
        const T* const from = settled(reinterpret_cast<const T*>(args.src) + tile.first_flag);
        T* const to = settled(reinterpret_cast<T*>(args.dst) + tile.position);
        const auto end = static_cast<int>(tile.elements);
        PRIMLET_NO_UNROLL
        for (int first = place_in_turn(to); first < end; first += batch * threads) {
            pack<T, batch> values;
            for_each_of<batch>([&](int turn) {
                values[turn] = turn * threads < end - first ? from[list.at(first, turn * threads)] : T{};
            });
            for_each_of<batch>([&](int turn) {
                if (turn * threads < end - first)
                    (to + first)[turn * threads] = values[turn];
            });
        }
    }
};

template <class T>
struct any_copier {
    static constexpr int least_blocks = 4;
    static constexpr int batch = sizeof(T) == 8 ? 4 : 8;

    template <int Flags>
    PRIMLET_DEVICE static void copy(const select_args& args, const place_list<Flags>& list, const tile_copy& tile) {
        copy_runs<int>(args, tile, args.run, [&](int run, std::int64_t in_run) {
            return (tile.first_flag + list.at(run)) * args.run + in_run;
        });
    }

    /// The selected elements are runs of one length. element_of(run, place in it) finds one in src.
    template <class Index, class Find>
    PRIMLET_DEVICE static void copy_runs(const select_args& args, const tile_copy& tile, std::int64_t length,
                                         Find element_of) {
        const std::int64_t each = (divide(tile.elements + args.shares - 1, args.shares).quotient + 31) & -32;
        const std::int64_t first = tile.share * each + place_in_turn(reinterpret_cast<T*>(args.dst) + tile.position);
        const division start = divide(first, length);
        const division step = divide(threads, length);
        auto index = static_cast<Index>(start.quotient);
        std::int64_t in_run = start.remainder;
        T* to = reinterpret_cast<T*>(args.dst) + (tile.position + first) * args.dst_stride;
        PRIMLET_NO_UNROLL
        for (std::int64_t left = smaller(tile.elements, (tile.share + 1) * each) - first; left > 0;
             left -= batch * threads) {
            const auto turns = static_cast<int>((smaller<std::int64_t>(left, batch * threads) + threads - 1) / threads);
            pack<T, batch> values;
            const auto load = [&](auto offset_of) {
                for_each_of<batch>([&](int turn) {
                    values[turn] =
                        turn < turns ? reinterpret_cast<const T*>(args.src)[offset_of(element_of(index, in_run))] : T{};
                    in_run += step.remainder;
                    const bool carries = in_run >= length;
                    index += static_cast<Index>(step.quotient) + (carries ? 1 : 0);
                    in_run -= carries ? length : 0;
                });
            };
            if (is_dense(args.src_layout))
                load([](std::int64_t element) { return element; });
            else
                load([&](std::int64_t element) { return offsets_of(args.src_layout, element)[0]; });
            scatter_pack(to, threads * args.dst_stride, turns, values);
            to += batch * threads * args.dst_stride;
        }
    }

    PRIMLET_DEVICE static bool is_dense(const axes<1>& layout) { return layout.rank == 1 && layout.strides[0][0] == 1; }
};

template <class Reader, class Copier>
struct compress_kernel {
    static constexpr int most_threads = threads;
    static constexpr int least_blocks = std::min(Reader::least_blocks, Copier::least_blocks);

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED place_list<Reader::flags> list;
        const auto [chunk, share] = divide(first_block + block, args.shares);
        std::int64_t first = chunk * args.chunk;
        Reader mask{args.mask, first, smaller(args.flags, first + args.chunk)};
        const bool writes_count = first_block + block == args.chunks * args.shares - 1 && thread_index() == 0;

        // A single tile has not been counted.
        std::int64_t position = 0;
        std::int64_t end = 0;
        if (args.chunk_counts != nullptr) {
            const std::int64_t own = args.chunk_counts[chunk];
            for (int earlier = thread_index(); earlier < chunk; earlier += threads)
                position += args.chunk_counts[earlier];
            position = sum_of_block(position) * args.run;
            if (writes_count)
                *args.count = (position + own * args.run) * args.fused;
            end = smaller(position + own * args.run, args.capacity);
            if (position >= end)
                return;
        }
        do {
            const std::int64_t selected = list.fill(mask.next()) * args.run;
            if (args.chunk_counts == nullptr && writes_count)
                *args.count = selected * args.fused;
            Copier::copy(args, list, {first, position, smaller(selected, args.capacity - position), share});
            position += selected;
            first += Reader::flags * threads;
        } while (position < end && first < args.flags);
    }

    select_args args;
    std::int64_t first_block;
};

/// A mask of one tile that repeats along the first axis needs no count: each block lists it once, for all its rows.
template <class Reader, class T>
struct repeat_kernel {
    static constexpr int most_threads = threads;
    static constexpr int least_blocks = any_copier<T>::least_blocks;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED place_list<Reader::flags> list;
        const std::int64_t selected = list.fill(Reader{args.mask, 0, args.flags}.next());
        if (block == 0 && thread_index() == 0)
            *args.count = selected * args.repeats;
        if (selected > 0)
            any_copier<T>::template copy_runs<std::int64_t>(
                args, {0, 0, smaller(selected * args.repeats, args.capacity), block}, selected,
                [&](std::int64_t row, std::int64_t place) {
                    return row * args.flags + list.at(static_cast<int>(place));
                });
    }

    select_args args;
};

template <class Reader, class T>
void launch_passes(native_stream queue, const select_args& args) {
    if (args.repeats > 1)
        return launch(queue, repeat_kernel<Reader, T>{args}, args.shares);
    if (args.chunk_counts != nullptr)
        launch(queue, count_kernel<Reader>{args}, args.chunks);
    const std::int64_t blocks = args.chunks * args.shares;
    const std::int64_t first = args.capacity == 0 ? blocks - 1 : 0; // The last block writes the count.
    if (args.run == 1 && args.dst_stride == 1 && args.src_layout.rank == 1 && args.src_layout.strides[0][0] == 1)
        launch(queue, compress_kernel<Reader, dense_copier<T>>{args, first}, blocks - first);
    else
        launch(queue, compress_kernel<Reader, any_copier<T>>{args, first}, blocks - first);
}

template <int Flags, class T>
void launch_for(native_stream queue, const select_args& args) {
    if (args.mask.layout.rank == 1 && args.mask.widest_pack == vector_bytes)
        launch_passes<dense_reader<Flags>, T>(queue, args);
    else if (Flags == many_flags && args.mask.span > 0 && args.mask.columns >= vector_bytes)
        launch_passes<row_reader<many_flags>, T>(queue, args);
    else
        launch_passes<strided_reader<Flags>, T>(queue, args);
}

} // namespace

void launch_select(native_stream queue, const select_args& args, int element_bytes, int thread_flags) {
    const auto launch_as = [&]<class T>(T /*type*/) {
        thread_flags == few_flags ? launch_for<few_flags, T>(queue, args) : launch_for<many_flags, T>(queue, args);
    };
    switch (element_bytes) {
    case 1: return launch_as(std::uint8_t{});
    case 2: return launch_as(std::uint16_t{});
    case 4: return launch_as(std::uint32_t{});
    default: return launch_as(std::uint64_t{});
    }
}

} // namespace primlet::gpu
