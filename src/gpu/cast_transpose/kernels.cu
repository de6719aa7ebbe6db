// Each block encodes a square tile once, and turns it in shared memory behind one barrier.
#include "gpu/cast_transpose/launch.hpp"

#include "gpu/device/formats.hpp"
#include "gpu/device/group.hpp"

namespace primlet::gpu {
namespace {

/// What every tile does besides moving its elements.
template <class Format, int Side, int Threads>
class cast_tile {
public:
    using stored = stored_of<Format>;

    PRIMLET_DEVICE cast_tile(const cast_args& args, std::int64_t block)
        : args_(args), scale_(args.scale != nullptr ? *args.scale : 1),
          amax_before_(args.amax != nullptr && thread_index() == 0 ? *static_cast<volatile float*>(args.amax) : 0) {
        const division place = divide(block, args.columns <= Side ? 1 : (args.columns + Side - 1) / Side);
        top_ = place.quotient * Side;
        left_ = place.remainder * Side;
        rows = static_cast<int>(smaller<std::int64_t>(args.rows - top_, Side));
        columns = static_cast<int>(smaller<std::int64_t>(args.columns - left_, Side));
    }

    template <class T>
    [[nodiscard]] PRIMLET_DEVICE T* corner_of(const cast_matrix& matrix) const {
        return reinterpret_cast<T*>(matrix.data) + top_ * matrix.row_stride + left_ * matrix.column_stride;
    }

    /// Also takes them into amax.
    template <int Count, class EncodeFour>
    PRIMLET_DEVICE pack<std::uint32_t, Count / 4> encode(pack<stored, Count> bits, EncodeFour encode_four) {
        pack<std::uint32_t, Count / 4> codes;
        for_each_of<Count / 4>([&](int word) {
            pack<float, 4> scaled;
            for_each_of<4>([&](int lane) {
                const float x = Format::decode(bits[word * 4 + lane]);
                largest_ = larger(largest_, bits_as<std::int32_t>(x) & INT32_MAX);
                scaled[lane] = x * scale_;
            });
            codes[word] = encode_four(scaled);
        });
        return codes;
    }

    PRIMLET_DEVICE void write_scalars() const {
        if (args_.scale_inverse != nullptr && top_ == 0 && left_ == 0 && thread_index() == 0)
            *args_.scale_inverse = 1 / scale_;
        if (args_.amax == nullptr)
            return;
        const std::int32_t most = reduce_block<Threads>(largest_, [](auto a, auto b) { return larger(a, b); });
        // amax only grows, so a stale look at it can cost an atomic but never lose one.
        if (thread_index() == 0 && !is_nan(amax_before_) && most > bits_as<std::int32_t>(amax_before_))
            atomic_max(reinterpret_cast<std::int32_t*>(args_.amax), most > infinity_bits ? nan_bits : most);
    }

    int rows;
    int columns;

private:
    PRIMLET_DEVICE static std::int32_t larger(std::int32_t a, std::int32_t b) { return a < b ? b : a; }

    const cast_args& args_;
    float scale_;
    float amax_before_;
    std::int64_t top_;
    std::int64_t left_;
    std::int32_t largest_ = 0; ///< Magnitudes compare as integers, among which NaN is the largest.
};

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
        cast_tile<Format, Side, most_threads> tile{args, block};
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
            for_each_of<4>([&](int line) { codes[line] = tile.encode(bits[line], encode_four); });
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
        tile.write_scalars();
    }

    cast_args args;
};

/// For any shape and strides. Each line of a tile is cut into packs where its own addresses are aligned. The elements
/// at its two ends go to neighbouring threads, so that those too take one access.
template <class Format, int Side>
struct ragged_kernel {
    static constexpr int most_threads = 4 * Side;
    static constexpr int width = 8;
    static constexpr int pack_turns = Side * Side / width / most_threads;
    static constexpr int end_turns = Side * 2 * width / most_threads;
    static constexpr int pitch = Side + 4;
    using stored = stored_of<Format>;

    template <class T>
    struct tile_lines {
        struct place {
            T* address; ///< Null if there is no such pack or element.
            int line;
            int first;
        };

        [[nodiscard]] PRIMLET_DEVICE place find(int turn, bool is_end) const {
            const int per_line = is_end ? 2 * width : Side / width;
            const int line = (turn * most_threads + thread_index()) / per_line;
            const int slot = thread_index() % per_line;
            T* const start = corner + line * stride;
            const auto lead = static_cast<int>(-(reinterpret_cast<std::uintptr_t>(start) / sizeof(T)) % width);
            const int head = smaller(lead, length);
            const int tail = head + (length - head) / width * width;
            const int first = !is_end ? head + slot * width : slot < width ? slot : tail + slot - width;
            const bool exists = line < count && first < (!is_end ? tail : slot < width ? head : length);
            return {exists ? start + first * step : nullptr, line, first};
        }

        T* corner;
        std::int64_t stride;
        std::int64_t step;
        int count;
        int length;
    };

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED std::uint8_t codes[Side * pitch];
        cast_tile<Format, Side, most_threads> tile{args, block};
        encode(tile, codes);
        barrier();
        PRIMLET_NO_UNROLL
        for (int which = 0; which < 2; ++which)
            if (const cast_matrix& copy = which == 0 ? args.straight : args.crossed; copy.data != nullptr) {
                auto* const corner = tile.template corner_of<std::uint8_t>(copy);
                if (copy.row_stride == 1)
                    write<1, pitch>({corner, copy.column_stride, 1, tile.columns, tile.rows}, codes);
                else
                    write<pitch, 1>({corner, copy.row_stride, copy.column_stride, tile.rows, tile.columns}, codes);
            }
        tile.write_scalars();
    }

    PRIMLET_DEVICE void encode(cast_tile<Format, Side, most_threads>& tile, std::uint8_t* codes) const {
        const tile_lines<const stored> lines{tile.template corner_of<stored>(args.src), args.src.row_stride,
                                             args.src.column_stride, tile.rows, tile.columns};
        pack<stored, width> packs[pack_turns];
        pack<stored, end_turns> ends;
        pack<int, pack_turns + end_turns> targets;
        for_each_of<pack_turns + end_turns>([&](int turn) {
            const bool is_end = turn >= pack_turns;
            const auto [from, line, first] = lines.find(is_end ? turn - pack_turns : turn, is_end);
            targets[turn] = from != nullptr ? line * pitch + first : -1;
            if (is_end)
                ends[turn - pack_turns] = from != nullptr ? *from : 0;
            else if (from != nullptr)
                packs[turn] =
                    lines.step == 1 ? load_pack<width>(from) : gather_pack<width>(from, lines.step, width, stored{});
            else
                packs[turn] = pack<stored, width>::of(0);
        });
        fp8_format{args.fp8, args.saturate}.with_encoder([&](auto encode_four) {
            for_each_of<pack_turns>([&](int turn) {
                const auto own = bits_as<pack<std::uint8_t, width>>(tile.encode(packs[turn], encode_four));
                if (targets[turn] >= 0)
                    scatter_pack(codes + targets[turn], 1, width, own);
            });
            const auto own = bits_as<pack<std::uint8_t, end_turns>>(tile.encode(ends, encode_four));
            for_each_of<end_turns>([&](int turn) {
                if (targets[pack_turns + turn] >= 0)
                    codes[targets[pack_turns + turn]] = own[turn];
            });
        });
    }

    /// The parameters say how the codes lie.
    template <int LineStride, int Step>
    PRIMLET_DEVICE static void write(const tile_lines<std::uint8_t>& lines, const std::uint8_t* codes) {
        for_each_of<pack_turns>([&](int turn) {
            if (const auto [to, line, first] = lines.find(turn, false); to != nullptr) {
                const auto own =
                    gather_pack<width>(codes + line * LineStride + first * Step, Step, width, std::uint8_t{});
                lines.step == 1 ? store_pack(to, own) : scatter_pack(to, lines.step, width, own);
            }
        });
        for_each_of<end_turns>([&](int turn) {
            if (const auto [to, line, first] = lines.find(turn, true); to != nullptr)
                *to = codes[line * LineStride + first * Step];
        });
    }

    cast_args args;
};

template <class Format>
void launch_from(native_stream queue, const cast_args& args, bool aligned, int side, std::int64_t blocks) {
    if (aligned)
        side == 32 ? launch(queue, aligned_kernel<Format, 32, 4>{args}, blocks)
                   : launch(queue, aligned_kernel<Format, 64, cast_row_pack>{args}, blocks);
    else
        side == 32 ? launch(queue, ragged_kernel<Format, 32>{args}, blocks)
                   : launch(queue, ragged_kernel<Format, 64>{args}, blocks);
}

} // namespace

void launch_cast(native_stream queue, const cast_args& args, bool aligned, int side, std::int64_t blocks) {
    const auto chosen = args.type == PRIMLET_F16    ? launch_from<f16_format>
                        : args.type == PRIMLET_BF16 ? launch_from<bf16_format>
                                                    : launch_from<real_format<float>>;
    chosen(queue, args, aligned, side, blocks);
}

} // namespace primlet::gpu
