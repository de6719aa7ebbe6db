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

/// For any shape and strides. Each line of a tile is cut into packs where its own addresses are aligned. A thread takes
/// one pack, and two of the elements at the line's ends.
template <class Format, int Side>
struct ragged_kernel {
    static constexpr int width = 8;
    static constexpr int per_line = width; ///< Threads, so that there are enough for the ends.
    static constexpr int turns = 2;
    static constexpr int most_threads = Side * per_line / turns;
    static constexpr int least_blocks = 1280 / most_threads;
    static constexpr bool starts_late = true;
    static constexpr int pitch = Side + 4;
    using stored = stored_of<Format>;

    template <class T>
    struct tile_lines {
        /// Places along the line, which are negative if there is no such pack or element.
        struct share {
            T* start;
            int line;
            int first; ///< Of the pack.
            int ends[2];
        };

        [[nodiscard]] PRIMLET_DEVICE share find(int turn) const {
            const int line = (turn * most_threads + thread_index()) / per_line;
            const int slot = thread_index() % per_line;
            T* const start = corner + line * stride;
            const int own_length = line < count ? length : 0;
            const auto lead = static_cast<int>(-(reinterpret_cast<std::uintptr_t>(start) / sizeof(T)) % width);
            const int head = smaller(lead, own_length);
            const int body = (own_length - head) & -width;
            // The head and the tail are numbered as one run. That of a whole line fills the first access.
            const auto end = [&](int at) { return at < head ? at : at + body < own_length ? at + body : -1; };
            return {start, line, slot * width < body ? head + slot * width : -1, {end(slot), end(slot + per_line)}};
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
        typename tile_lines<const stored>::share shares[turns];
        pack<stored, width> packs[turns];
        pack<stored, 2 * turns> ends;
        for_each_of<turns>([&](int turn) {
            const auto own = shares[turn] = lines.find(turn);
            packs[turn] = own.first < 0 ? pack<stored, width>::of(0)
                          : lines.step == 1
                              ? load_pack<width>(own.start + own.first)
                              : gather_pack<width>(own.start + own.first * lines.step, lines.step, width, stored{});
            for_each_of<2>(
                [&](int end) { ends[2 * turn + end] = own.ends[end] < 0 ? 0 : own.start[own.ends[end] * lines.step]; });
        });
        fp8_format{args.fp8, args.saturate}.with_encoder([&](auto encode_four) {
            const auto end_codes = bits_as<pack<std::uint8_t, 2 * turns>>(tile.encode(ends, encode_four));
            for_each_of<turns>([&](int turn) {
                const auto pack_codes = bits_as<pack<std::uint8_t, width>>(tile.encode(packs[turn], encode_four));
                const auto& own = shares[turn];
                if (own.first >= 0)
                    scatter_pack(codes + own.line * pitch + own.first, 1, width, pack_codes);
                for_each_of<2>([&](int end) {
                    if (own.ends[end] >= 0)
                        codes[own.line * pitch + own.ends[end]] = end_codes[2 * turn + end];
                });
            });
        });
    }

    /// The parameters say how the codes lie.
    template <int LineStride, int Step>
    PRIMLET_DEVICE static void write(const tile_lines<std::uint8_t>& lines, const std::uint8_t* codes) {
        for_each_of<turns>([&](int turn) {
            const auto own = lines.find(turn);
            const std::uint8_t* const line = codes + own.line * LineStride;
            if (own.first >= 0) {
                const auto bytes = gather_pack<width>(line + own.first * Step, Step, width, std::uint8_t{});
                lines.step == 1 ? store_pack(own.start + own.first, bytes)
                                : scatter_pack(own.start + own.first * lines.step, lines.step, width, bytes);
            }
            for_each_of<2>([&](int end) {
                if (own.ends[end] >= 0)
                    own.start[own.ends[end] * lines.step] = line[own.ends[end] * Step];
            });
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
