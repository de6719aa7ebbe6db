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
