// Each block encodes a tile once, and turns it in shared memory behind one barrier.
#include "gpu/cast_transpose/launch.hpp"

#include "gpu/cast_transpose/narrow_kernel.hpp"
#include "gpu/cast_transpose/ragged_kernel.hpp"

namespace primlet::gpu {
namespace {

/// Transposes 4x4 bytes.
PRIMLET_DEVICE pack<std::uint32_t, 4> transposed(pack<std::uint32_t, 4> lines) {
    const std::uint32_t left_upper = pick_bytes(lines[0], lines[1], 0x5140);
    const std::uint32_t right_upper = pick_bytes(lines[0], lines[1], 0x7362);
    const std::uint32_t left_lower = pick_bytes(lines[2], lines[3], 0x5140);
    const std::uint32_t right_lower = pick_bytes(lines[2], lines[3], 0x7362);
    return {{pick_bytes(left_upper, left_lower, 0x5410), pick_bytes(left_upper, left_lower, 0x7632),
             pick_bytes(right_upper, right_lower, 0x5410), pick_bytes(right_upper, right_lower, 0x7632)}};
}

/// A thread takes a patch of 4 rows by `Width` columns.
template <class Format, int Side, int Width>
struct aligned_kernel {
    static constexpr int across = Side / Width;
    static constexpr int most_threads = across * Side / 4;
    static constexpr int least_blocks = 8;
    static constexpr bool starts_late = true; ///< An early start slows a few blocks for each unit by a quarter.
    static constexpr int vectors_per_line = Side / vector_bytes;
    using stored = stored_of<Format>;

    /// Where a column's vector lies in shared memory. The xor spreads a row's patches over the banks.
    PRIMLET_DEVICE static int vector_at(int column, int vector) {
        return column * vectors_per_line + (vector ^ column / Width % vectors_per_line);
    }

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED aligned_words<vector_bytes> turned[Side * vectors_per_line];
        caster<Format, most_threads> cast{args};
        const square_tile<Side> tile{args, block};
        const int column = thread_index() % across * Width;
        const int row = thread_index() / across * 4;
        const bool is_inside = column < tile.columns && row < tile.rows;

        const stored* const from = tile.template corner_of<stored>(args.src) + row * args.src.row_stride + column;
        pack<stored, Width> bits[4];
        for_each_of<4>([&](int line) {
            bits[line] = is_inside ? load_pack<Width>(from + line * args.src.row_stride) : pack<stored, Width>::of(0);
        });
        pack<std::uint32_t, Width / 4> codes[4];
        fp8_format{args.fp8, args.saturate}.with_encoder([&](auto encode_four) {
            for_each_of<4>([&](int line) { codes[line] = cast.encode(bits[line], encode_four); });
        });

        auto* const straight =
            tile.template corner_of<std::uint8_t>(args.straight) + row * args.straight.row_stride + column;
        if (args.straight.data != nullptr && is_inside)
            for_each_of<4>([&](int line) {
                store_pack(reinterpret_cast<std::uint32_t*>(straight + line * args.straight.row_stride), codes[line]);
            });
        for_each_of<Width / 4>([&](int word) {
            const auto lines = transposed({{codes[0][word], codes[1][word], codes[2][word], codes[3][word]}});
            for_each_of<4>([&](int line) {
                turned[vector_at(column + word * 4 + line, row / vector_bytes)].word[row / 4 % 4] = lines[line];
            });
        });
        barrier();

        auto* const crossed = tile.template corner_of<std::uint8_t>(args.crossed);
        for_each_of<Side * vectors_per_line / most_threads>([&](int turn) {
            const int line = (turn * most_threads + thread_index()) / vectors_per_line;
            const int vector = thread_index() % vectors_per_line;
            if (args.crossed.data != nullptr && line < tile.columns && vector * vector_bytes < tile.rows)
                store_pack(crossed + line * args.crossed.column_stride + vector * vector_bytes,
                           bits_as<pack<std::uint8_t, vector_bytes>>(turned[vector_at(line, vector)]));
        });
        cast.write_scalars(block);
    }

    cast_args args;
};

template <class Visit>
void with_source_format(const cast_args& args, Visit visit) {
    args.type == PRIMLET_F16    ? visit(f16_format{})
    : args.type == PRIMLET_BF16 ? visit(bf16_format{})
                                : visit(real_format<float>{});
}

} // namespace

void launch_cast(native_stream queue, const cast_args& args, bool aligned, int side, std::int64_t blocks) {
    with_source_format(args, [&]<class Format>(Format) {
        if (aligned)
            side == 32 ? launch(queue, aligned_kernel<Format, 32, 4>{args}, blocks)
                       : launch(queue, aligned_kernel<Format, 64, cast_row_pack>{args}, blocks);
        else
            side == 32   ? launch(queue, ragged_kernel<Format, 32>{args}, blocks)
            : side == 64 ? launch(queue, ragged_kernel<Format, 64>{args}, blocks)
                         : launch(queue, ragged_kernel<Format, 128>{args}, blocks);
    });
}

void launch_cast(native_stream queue, const cast_args& args, const narrow_tiles& tiles) {
    with_source_format(args, [&]<class Format>(Format) {
        tiles.turns == narrow_turns ? launch(queue, narrow_kernel<Format, narrow_turns>{args, tiles}, tiles.count)
                                    : launch(queue, narrow_kernel<Format, most_narrow_turns>{args, tiles}, tiles.count);
    });
}

} // namespace primlet::gpu
