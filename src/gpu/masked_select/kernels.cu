// Two passes, as on the CPU: count each chunk, then compress it to its place. Reading the mask twice costs less than
// blocks waiting for each other's counts.
#include "gpu/masked_select/launch.hpp"

#include "gpu/device/group.hpp"
#include "gpu/masked_select/readers.hpp"

namespace primlet::gpu {
namespace {

constexpr int threads = select_threads;
constexpr int turns = 4;

/// The top bit of each byte that is not zero.
PRIMLET_DEVICE std::uint32_t set_flags(std::uint32_t bytes) {
    return (((bytes & 0x7F7F7F7F) + 0x7F7F7F7F) | bytes) & 0x80808080;
}

PRIMLET_DEVICE std::int64_t sum_of_block(std::int64_t own) {
    return reduce_block<threads>(own, [](std::int64_t a, std::int64_t b) { return a + b; });
}

template <template <class, int> class Reader, int Count>
struct count_kernel {
    static constexpr int most_threads = threads;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const std::int64_t chunk = args.chunks - 1 - block; // The second pass starts with what is still in L2.
        const std::int64_t end = smaller(args.elements, (chunk + 1) * args.chunk);
        Reader<std::uint8_t, Count> mask{args.mask, chunk * args.chunk, end};
        std::int64_t own = 0;
        for (std::int64_t first = chunk * args.chunk; first < end; first += turns * threads * Count) {
            pack<pack<std::uint8_t, Count>, turns> bytes;
            for_each_of<turns>([&](int turn) { bytes[turn] = mask.next(); });
            constexpr int words = turns * Count / 4;
            const auto flags = bits_as<pack<std::uint32_t, words>>(bytes);
            int ones = 0;
            for_each_of<words>([&](int word) { ones += count_ones(set_flags(flags[word])); });
            own += ones;
        }
        const std::int64_t total = sum_of_block(own);
        if (thread_index() == 0)
            args.chunk_counts[chunk] = total;
    }

    select_args args;
};

template <class T, template <class, int> class SrcReader, template <class, int> class MaskReader>
struct compress_kernel {
    static constexpr int most_threads = threads;
    static_assert(turns * threads * select_pack == select_tile);
    using tile_flags = pack<std::uint32_t, turns>;
    using tile_values = pack<pack<T, select_pack>, turns>;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const std::int64_t chunk = first_chunk + block;
        const std::int64_t end = smaller(args.elements, (chunk + 1) * args.chunk);
        MaskReader<std::uint8_t, select_pack> mask{args.mask, chunk * args.chunk, end};
        SrcReader<T, select_pack> src{args.src, chunk * args.chunk, end};
        tile_flags bytes;
        const auto read_mask = [&] {
            for_each_of<turns>([&](int turn) { bytes[turn] = bits_as<std::uint32_t>(mask.next()); });
        };
        read_mask();

        std::int64_t position = 0;
        for (std::int64_t earlier = thread_index(); earlier < chunk; earlier += threads)
            position += args.chunk_counts[earlier];
        position = sum_of_block(position);
        const bool is_counted = args.chunk_counts != nullptr;
        const std::int64_t last = is_counted ? position + args.chunk_counts[chunk] : 0;

        // The mask runs a tile ahead, so that src is read only where something is selected, and without a wait.
        for (std::int64_t first = chunk * args.chunk;
             first < end && (!is_counted || position < smaller(last, args.capacity)); first += select_tile) {
            tile_flags flags;
            tile_values values;
            for_each_of<turns>([&](int turn) {
                flags[turn] = set_flags(bytes[turn]);
                values[turn] = src.next(flags[turn] != 0);
            });
            read_mask();
            position += compress_tile(flags, values, position);
        }
        if (chunk == args.chunks - 1 && thread_index() == 0)
            *args.count = is_counted ? last : position;
    }

    /// Returns how many are selected. They are gathered in shared memory, so that neighbours write neighbours.
    [[nodiscard]] PRIMLET_DEVICE int compress_tile(const tile_flags& flags, const tile_values& values,
                                                   std::int64_t position) const {
        PRIMLET_SHARED T selected[select_tile];

        // One scan serves all the turns, with 16 bits for each.
        std::uint64_t counts = 0;
        for_each_of<turns>(
            [&](int turn) { counts |= static_cast<std::uint64_t>(count_ones(flags[turn])) << 16 * turn; });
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
    if (!is_dense(args.src, select_pack))
        launch(queue, compress_kernel<T, strided_reader, strided_reader>{args, first}, args.chunks - first);
    else if (!is_dense(args.mask, select_pack))
        launch(queue, compress_kernel<T, dense_reader, strided_reader>{args, first}, args.chunks - first);
    else
        launch(queue, compress_kernel<T, dense_reader, dense_reader>{args, first}, args.chunks - first);
}

} // namespace

void launch_select(native_stream queue, const select_args& args, int element_bytes) {
    if (args.chunk_counts != nullptr)
        is_dense(args.mask, count_pack) ? launch(queue, count_kernel<dense_reader, count_pack>{args}, args.chunks)
                                        : launch(queue, count_kernel<strided_reader, select_pack>{args}, args.chunks);
    switch (element_bytes) {
    case 1: return launch_compress<std::uint8_t>(queue, args);
    case 2: return launch_compress<std::uint16_t>(queue, args);
    case 4: return launch_compress<std::uint32_t>(queue, args);
    default: return launch_compress<std::uint64_t>(queue, args);
    }
}

} // namespace primlet::gpu
