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

/// A thread takes patches of 4 rows by `Width` columns.
template <class Format, int Side, int Width, int Threads>
struct aligned_kernel {
    static constexpr int most_threads = Threads;
    static constexpr int across = Side / Width;
    static constexpr int rows_per_turn = 4 * Threads / across;
    static constexpr int turns = Side / rows_per_turn;
    static constexpr int vectors_per_line = Side / vector_bytes;
    using stored = stored_of<Format>;

    /// Where a column's vector lies in shared memory. The xor spreads a row's patches over the banks.
    PRIMLET_DEVICE static int vector_at(int column, int vector) {
        return column * vectors_per_line + (vector ^ column / Width % vectors_per_line);
    }

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED aligned_words<vector_bytes> turned[Side * vectors_per_line];
        cast_tile<Format, Side, Threads> tile{args, block};
        const int column = thread_index() % across * Width;
        const int first_row = thread_index() / across * 4;
        const auto is_inside = [&](int turn) {
            return column < tile.columns && first_row + turn * rows_per_turn < tile.rows;
        };

        const stored* const from = tile.template corner_of<stored>(args.src) + first_row * args.src.row_stride + column;
        pack<stored, Width> bits[turns][4];
        for_each_of<turns * 4>([&](int line) {
            const int row = line / 4 * rows_per_turn + line % 4;
            bits[line / 4][line % 4] =
                is_inside(line / 4) ? load_pack<Width>(from + row * args.src.row_stride) : pack<stored, Width>::of(0);
        });

        auto* const straight = tile.template corner_of<std::uint8_t>(args.straight) + column;
        fp8_format{args.fp8, args.saturate}.with_encoder([&](auto encode_four) {
            for_each_of<turns>([&](int turn) {
                const int row = first_row + turn * rows_per_turn;
                pack<std::uint32_t, Width / 4> codes[4];
                for_each_of<4>([&](int line) {
                    codes[line] = tile.encode(bits[turn][line], encode_four);
                    if (args.straight.data != nullptr && is_inside(turn))
                        store_pack(reinterpret_cast<std::uint32_t*>(straight + (row + line) * args.straight.row_stride),
                                   codes[line]);
                });
                for_each_of<Width / 4>([&](int word) {
                    const auto lines = transposed({{codes[0][word], codes[1][word], codes[2][word], codes[3][word]}});
                    for_each_of<4>([&](int line) {
                        turned[vector_at(column + word * 4 + line, row / vector_bytes)].word[row / 4 % 4] = lines[line];
                    });
                });
            });
        });
        barrier();

        auto* const crossed = tile.template corner_of<std::uint8_t>(args.crossed);
        for_each_of<Side * vectors_per_line / Threads>([&](int turn) {
            const int line = (turn * Threads + thread_index()) / vectors_per_line;
            const int vector = thread_index() % vectors_per_line;
            if (args.crossed.data != nullptr && line < tile.columns && vector * vector_bytes < tile.rows)
                store_pack(crossed + line * args.crossed.column_stride + vector * vector_bytes,
                           bits_as<pack<std::uint8_t, vector_bytes>>(turned[vector_at(line, vector)]));
        });
        tile.write_scalars();
    }

    cast_args args;
};

/// For any shape and strides. Each line of a tile is cut where its own addresses are aligned, so only its two ends are
/// moved element by element.
template <class Format, int Side>
struct ragged_kernel {
    static constexpr int most_threads = 192;
    static constexpr int width = 8;
    static constexpr int chunks_per_line = Side / width + 1;
    static constexpr int turns = (Side * chunks_per_line + most_threads - 1) / most_threads;
    using stored = stored_of<Format>;

    template <class T>
    struct chunk {
        PRIMLET_DEVICE chunk(int turn, T* corner, std::int64_t line_stride, std::int64_t step, int lines,
                             int line_length)
            : line((turn * most_threads + thread_index()) / chunks_per_line), length(line < lines ? line_length : 0) {
            constexpr int aligned_elements = width * sizeof(T) < vector_bytes ? width : vector_bytes / sizeof(T);
            T* const start = corner + line * line_stride;
            first = (turn * most_threads + thread_index()) % chunks_per_line * width -
                    static_cast<int>(reinterpret_cast<std::uintptr_t>(start) / sizeof(T) % aligned_elements);
            address = start + first * step;
            is_whole = step == 1 && first >= 0 && first + width <= length;
        }

        [[nodiscard]] PRIMLET_DEVICE bool holds(int lane) const { return first + lane >= 0 && first + lane < length; }

        int line;
        int length;
        int first; ///< Its place in the line, which may be negative.
        T* address;
        bool is_whole;
    };

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        constexpr int pitch = Side + 4;
        PRIMLET_SHARED std::uint8_t codes[Side * pitch];
        cast_tile<Format, Side, most_threads> tile{args, block};
        const auto source = [&](int turn) {
            return chunk<const stored>{turn,
                                       tile.template corner_of<stored>(args.src),
                                       args.src.row_stride,
                                       args.src.column_stride,
                                       tile.rows,
                                       tile.columns};
        };
        pack<stored, width> bits[turns];
        for_each_of<turns>([&](int turn) {
            const auto part = source(turn);
            if (part.is_whole)
                bits[turn] = load_pack<width>(part.address);
            else
                for_each_of<width>([&](int lane) {
                    bits[turn][lane] = part.holds(lane) ? part.address[lane * args.src.column_stride] : 0;
                });
        });
        fp8_format{args.fp8, args.saturate}.with_encoder([&](auto encode_four) {
            for_each_of<turns>([&](int turn) {
                const auto part = source(turn);
                const auto own = bits_as<pack<std::uint8_t, width>>(tile.encode(bits[turn], encode_four));
                for_each_of<width>([&](int lane) {
                    if (part.holds(lane))
                        codes[part.line * pitch + part.first + lane] = own[lane];
                });
            });
        });
        barrier();

        PRIMLET_NO_UNROLL
        for (int which = 0; which < 2; ++which) {
            const cast_matrix& copy = which == 0 ? args.straight : args.crossed;
            const bool by_rows = copy.row_stride != 1;
            const std::int64_t step = by_rows ? copy.column_stride : 1;
            for (int turn = 0; turn < turns && copy.data != nullptr; ++turn) {
                const chunk<std::uint8_t> part{
                    turn, tile.template corner_of<std::uint8_t>(copy), by_rows ? copy.row_stride : copy.column_stride,
                    step, by_rows ? tile.rows : tile.columns,          by_rows ? tile.columns : tile.rows};
                const int origin = part.line * (by_rows ? pitch : 1);
                const auto code = [&](int lane) { return codes[origin + (part.first + lane) * (by_rows ? 1 : pitch)]; };
                if (part.is_whole) {
                    pack<std::uint8_t, width> own;
                    for_each_of<width>([&](int lane) { own[lane] = code(lane); });
                    store_pack(part.address, own);
                } else {
                    for_each_of<width>([&](int lane) {
                        if (part.holds(lane))
                            part.address[lane * step] = code(lane);
                    });
                }
            }
        }
        tile.write_scalars();
    }

    cast_args args;
};

template <class Format>
void launch_from(native_stream queue, const cast_args& args, bool aligned, int side, std::int64_t blocks) {
    if (!aligned)
        side == 32 ? launch(queue, ragged_kernel<Format, 32>{args}, blocks)
                   : launch(queue, ragged_kernel<Format, 64>{args}, blocks);
    else if (side == 32)
        launch(queue, aligned_kernel<Format, 32, 4, 64>{args}, blocks);
    else if (side == 64)
        launch(queue, aligned_kernel<Format, 64, cast_row_pack, 128>{args}, blocks);
    else
        launch(queue, aligned_kernel<Format, 128, cast_row_pack, 256>{args}, blocks);
}

} // namespace

void launch_cast(native_stream queue, const cast_args& args, bool aligned, int side, std::int64_t blocks) {
    const auto chosen = args.type == PRIMLET_F16    ? launch_from<f16_format>
                        : args.type == PRIMLET_BF16 ? launch_from<bf16_format>
                                                    : launch_from<real_format<float>>;
    chosen(queue, args, aligned, side, blocks);
}

} // namespace primlet::gpu
