// Two passes, as on the CPU: count each chunk, then compress it to its place. Reading the mask twice costs less than
// blocks waiting for each other's counts. The second lists where a tile's flags are set, and then copies those
// elements, so that an element that is not selected costs next to nothing.
#include "gpu/masked_select/launch.hpp"

#include "gpu/masked_select/copiers.hpp"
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

/// The flags that are set in the chunks before this one.
PRIMLET_DEVICE std::int64_t count_before(const select_args& args, std::int64_t chunk) {
    std::int64_t own = 0;
    for (int earlier = thread_index(); earlier < chunk; earlier += threads)
        own += args.chunk_counts[earlier];
    return sum_of_block(own);
}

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
            position = count_before(args, chunk) * args.run;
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

/// For a mask that repeats along the first axis. One period is counted, and a block lists a tile once for all its
/// periods.
template <class Reader, class T>
struct repeat_kernel {
    static constexpr int most_threads = threads;
    static constexpr int least_blocks = any_copier<T>::least_blocks;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED place_list<Reader::flags> list;
        const auto [chunk, share] = divide(block, args.shares);
        const std::int64_t end = smaller(args.flags, (chunk + 1) * args.chunk);
        Reader mask{args.mask, chunk * args.chunk, end};
        const bool is_counted = args.chunk_counts != nullptr;
        std::int64_t position = is_counted ? count_before(args, chunk) : 0;
        std::int64_t in_period = is_counted ? count_before(args, args.chunks) : 0;
        for (std::int64_t first = chunk * args.chunk; first < end; first += Reader::flags * threads) {
            const std::int64_t selected = list.fill(mask.next());
            in_period = is_counted ? in_period : selected;
            const std::int64_t count = divide(in_period, args.joined_repeats).quotient * args.repeats;
            if (first == 0 && share == 0 && thread_index() == 0)
                *args.count = count;
            if (const std::int64_t room = smaller(count, args.capacity) - position; selected > 0 && room > 0)
                copy(list, {first, position, selected, share}, in_period, room);
            position += selected;
        }
    }

    /// `tile` is that of the first period. dst has so much `room` from its position on.
    PRIMLET_DEVICE void copy(const place_list<Reader::flags>& list, tile_copy tile, std::int64_t in_period,
                             std::int64_t room) const {
        const std::int64_t selected = tile.elements;
        // Period by period takes fewer instructions, but needs enough elements to keep several loads in flight.
        if (selected >= 4 * threads && args.src_is_dense && args.dst_stride == 1) {
            PRIMLET_NO_UNROLL
            for (std::int64_t period = tile.share; period * in_period < room; period += args.shares)
                dense_copier<T, false>::copy(args, list,
                                             {tile.first_flag + period * args.flags, tile.position + period * in_period,
                                              smaller(selected, room - period * in_period), 0});
            return;
        }
        const division periods = divide(room, in_period);
        tile.elements = selected * periods.quotient + smaller(selected, periods.remainder);
        any_copier<T>::template copy_runs<std::int64_t>(
            args, tile, selected, in_period - selected, [&](std::int64_t period, std::int64_t place) {
                return period * args.flags + tile.first_flag + list.at(static_cast<int>(place));
            });
    }

    select_args args;
};

template <class Reader, class T>
void launch_passes(native_stream queue, const select_args& args) {
    if (args.chunk_counts != nullptr)
        launch(queue, count_kernel<Reader>{args}, args.chunks);
    const std::int64_t blocks = args.chunks * args.shares;
    if (args.repeats > 1)
        return launch(queue, repeat_kernel<Reader, T>{args}, args.capacity == 0 ? 1 : blocks);
    const std::int64_t first = args.capacity == 0 ? blocks - 1 : 0; // The last block writes the count.
    const auto compress = [&]<class Copier>(Copier /*type*/) {
        launch(queue, compress_kernel<Reader, Copier>{args, first}, blocks - first);
    };
    const bool is_dense = args.dst_stride == 1 && args.src_is_dense;
    if (is_dense && args.run == 1)
        return compress(dense_copier<T, false>{});
    if constexpr (sizeof(T) < 4) // Wider elements keep memory busy as they are.
        if (is_dense && args.run <= word_copier::longest_run)
            return args.run * sizeof(T) < word_copier::word_bytes ? compress(dense_copier<T, true>{})
                                                                  : compress(word_copier{});
    compress(any_copier<T>{});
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

void launch_select(native_stream queue, const select_args& args, int thread_flags) {
    const auto launch_as = [&]<class T>(T /*type*/) {
        thread_flags == few_flags ? launch_for<few_flags, T>(queue, args) : launch_for<many_flags, T>(queue, args);
    };
    switch (args.element_bytes) {
    case 1: return launch_as(std::uint8_t{});
    case 2: return launch_as(std::uint16_t{});
    case 4: return launch_as(std::uint32_t{});
    default: return launch_as(std::uint64_t{});
    }
}

} // namespace primlet::gpu
