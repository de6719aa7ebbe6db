// The kernels that move the inputs of a product: into and out of a pack, and into wider types.
#include "gpu/weights/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/device/group.hpp"
#include "gpu/device/post_ops.hpp"
#include "gpu/weights/elements.hpp"

namespace primlet::gpu {
namespace {

/// A thread's run of rows in a column. Neighbours take the columns of a tile, so that any layout moves whole sectors.
struct column_run {
    PRIMLET_DEVICE column_run(std::int64_t block, std::int64_t runs_in_column) {
        const division tile = divide((block * block_threads() + thread_index()) / tile_columns, runs_in_column);
        column = tile.quotient * tile_columns + thread_index() % tile_columns;
        run = tile.remainder;
    }

    std::int64_t column;
    std::int64_t run;
};

/// A thread copies an octet. Two nibbles of a byte may belong to any two threads, so one launch writes the low nibbles
/// and another the high ones.
struct copy_kernel {
    static constexpr int most_threads = 256;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const column_run own{block, octets};
        const division column = divide(own.column, args.columns);
        if (column.quotient >= args.matrices)
            return;
        const std::int64_t first = own.run * octet_length;
        PRIMLET_NO_UNROLL
        for (std::int64_t row = first; row < smaller(first + octet_length, args.rows); ++row) {
            const std::int64_t from = offset_in(args.from, column.quotient, row, column.remainder);
            const std::int64_t to = offset_in(args.to, column.quotient, row, column.remainder);
            with_width(args.to.bits, [&](auto width) { copy<decltype(width)::value>(from, to); });
        }
    }

    template <int Bits>
    PRIMLET_DEVICE void copy(std::int64_t from, std::int64_t to) const {
        const std::byte* const source = args.from.elements.data;
        if constexpr (Bits > 4) {
            reinterpret_cast<word_of<Bits / 8>*>(args.to.elements.data)[to] = load_bits<Bits>(source, from);
        } else if ((to & 1) == half) {
            std::uint8_t& both = reinterpret_cast<std::uint8_t*>(args.to.elements.data)[to >> 1];
            both = (both & 0xF0 >> 4 * half) | load_bits<4>(source, from) << 4 * half;
        }
    }

    copy_args args;
    std::int64_t octets; ///< In a column.
    int half;
};

/// A thread widens a part.
struct widen_kernel {
    static constexpr int most_threads = 256;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const column_run own{block, parts};
        if (own.column >= args.columns)
            return;
        const std::int64_t first = own.run * part_length;
        const weights_part part = load_part(args.weights, 0, first, args.first_column + own.column);
        with_narrow_format(args.to.type, [&](auto format) {
            pack<stored_of<decltype(format)>, part_length> bits;
            for_each_of<part_length>([&](int index) { bits[index] = format.encode(part[index]); });
            store_pack(
                settled(reinterpret_cast<stored_of<decltype(format)>*>(args.to.data) + own.column * args.pitch + first),
                bits);
        });
    }

    widen_args args;
    std::int64_t parts; ///< In a column.
};

/// A team of threads takes a group of a row.
struct convert_kernel {
    static constexpr int most_threads = 256;
    static constexpr int held = 4;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const group<most_threads> team{{members, 1, most_threads}};
        const division row = divide(block * (most_threads / members) + team.index(), groups);
        const std::int64_t begin = row.remainder * length;
        const std::int64_t end = row.quotient < args.rows ? smaller(begin + length, args.k) : 0;
        const auto for_each_pack = [&](auto visit) {
            for (std::int64_t k = begin + team.member() * held; k < end; k += members * held) {
                const matrix_place place{0, row.quotient, k};
                const auto count = static_cast<int>(smaller<std::int64_t>(end - k, held));
                visit(place, count, load_columns<held>(args.from, place, count));
            }
        };

        float most = 0x1p-100F;
        if (args.quantize_src != 0) {
            for_each_pack([&](const matrix_place& /*place*/, int /*count*/, pack<float, held> x) {
                for_each_of<held>([&](int index) { most = max_or_nan(most, std::fabs(x[index])); });
            });
            most = team.reduce(most, [](float a, float b) { return max_or_nan(a, b); });
        }
        const float multiplier = 127 / most;
        const float scale = most / 127;
        for_each_pack([&](const matrix_place& place, int count, pack<float, held> x) {
            if (args.quantize_src != 0)
                for_each_of<held>([&](int index) { x[index] = std::rint(x[index] * multiplier) * scale; });
            store_columns(args.to, place, count, x);
        });
    }

    convert_args args;
    std::int64_t length; ///< Of a group.
    std::int64_t groups; ///< In a row.
    int members;
};

} // namespace

void launch_copy(native_stream queue, const copy_args& args) {
    const std::int64_t octets = core::ceil_div(args.rows, octet_length);
    for (int half = 0; half < (args.to.bits == 4 ? 2 : 1); ++half)
        launch(queue, copy_kernel{args, octets, half},
               core::ceil_div(core::round_up(args.matrices * args.columns, tile_columns) * octets,
                              copy_kernel::most_threads));
}

void launch_widen(native_stream queue, const widen_args& args) {
    const std::int64_t parts = core::ceil_div(args.weights.k, part_length);
    launch(queue, widen_kernel{args, parts},
           core::ceil_div(core::round_up(args.columns, tile_columns) * parts, widen_kernel::most_threads));
}

void launch_convert(native_stream queue, const convert_args& args) {
    constexpr int threads = convert_kernel::most_threads;
    if (args.k == 0)
        return;
    const std::int64_t length = args.quantize_src == PRIMLET_PER_ROW ? args.k
                                : args.quantize_src > 0              ? args.quantize_src
                                                                     : threads * convert_kernel::held;
    int members = 1;
    while (members < threads && members * convert_kernel::held < length && members * convert_kernel::held < args.k)
        members *= 2;
    const std::int64_t groups = core::ceil_div(args.k, length);
    launch(queue, convert_kernel{args, length, groups, members}, core::ceil_div(args.rows * groups, threads / members));
}

} // namespace primlet::gpu
