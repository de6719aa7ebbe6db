// For a matrix that would leave most of a square tile empty. It moves single elements, which costs a third more than
// packs where those fit.
#pragma once

#include "gpu/cast_transpose/caster.hpp"

namespace primlet::gpu {

PRIMLET_DEVICE int quotient(int value, small_divisor divisor) {
    return static_cast<int>(static_cast<std::uint32_t>(value) * divisor.reciprocal >> 20);
}

/// A thread's elements of a narrow tile. They are evenly spaced, so each address is one addition from the last.
template <int Turns>
class patch_walk {
public:
    /// The tile has this many lines of this length. `is_down` if they are its columns.
    PRIMLET_DEVICE patch_walk(const cast_patch& patch, int lines, int length, bool is_down) {
        const int line = quotient(thread_index(), patch.width);
        const int place = thread_index() - line * patch.width.value;
        const small_divisor step = patch.moves_along ? patch.width : patch.height;
        const int left = patch.moves_along ? length - place : lines - line;
        turns_ = line < smaller(lines, patch.height.value) && place < length ? quotient(left - 1, step) + 1 : 0;
        row_ = is_down ? place : line;
        column_ = is_down ? line : place;
        row_step_ = patch.moves_along == is_down ? step.value : 0;
        column_step_ = step.value - row_step_;
    }

    /// Calls visit(turn, element, place in shared memory) for each.
    template <class T, class Visit>
    PRIMLET_DEVICE void for_each(T* corner, const cast_matrix& matrix, int pitch, Visit visit) const {
        T* element = corner + (row_ * matrix.row_stride + column_ * matrix.column_stride);
        const std::int64_t step = row_step_ * matrix.row_stride + column_step_ * matrix.column_stride;
        int place = row_ * pitch + column_;
        for_each_of<Turns>([&](int turn) {
            if (turn < turns_)
                visit(turn, element, place);
            element += step;
            place += row_step_ * pitch + column_step_;
        });
    }

private:
    int turns_;
    int row_;
    int column_;
    int row_step_;
    int column_step_;
};

template <class Format, int Turns>
struct narrow_kernel {
    static constexpr int most_threads = narrow_threads;
    static constexpr int least_blocks = 4;
    static constexpr bool starts_late = true;
    static constexpr int shared_bytes = narrow_shared_bytes(Turns);
    using stored = stored_of<Format>;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        PRIMLET_SHARED pack<std::uint8_t, shared_bytes> turned;
        const std::int64_t top = tiles.rows < args.rows ? block * tiles.rows : 0;
        const std::int64_t left = tiles.rows < args.rows ? 0 : block * tiles.columns;
        const auto rows = static_cast<int>(smaller<std::int64_t>(args.rows - top, tiles.rows));
        const auto columns = static_cast<int>(smaller<std::int64_t>(args.columns - left, tiles.columns));
        const auto for_each_in = [&]<class T>(const patch_walk<Turns>& walk, const cast_matrix& matrix, T /*type*/,
                                              auto visit) {
            walk.for_each(reinterpret_cast<T*>(matrix.data) + (top * matrix.row_stride + left * matrix.column_stride),
                          matrix, tiles.pitch, visit);
        };

        caster<Format, most_threads> cast{args};
        const patch_walk<Turns> along{tiles.straight, rows, columns, false};
        auto bits = pack<stored, Turns>::of(0);
        for_each_in(along, args.src, stored{},
                    [&](int turn, const stored* from, int /*place*/) { bits[turn] = *from; });
        pack<std::uint32_t, Turns / 4> codes; // As bytes, they would not stay in registers.
        fp8_format{args.fp8, args.saturate}.with_encoder(
            [&](auto encode_four) { codes = cast.encode(bits, encode_four); });
        const auto code_of = [&](int turn) { return static_cast<std::uint8_t>(codes[turn / 4] >> turn % 4 * 8); };

        for_each_in(along, args.src, stored{},
                    [&](int turn, const stored* /*from*/, int place) { turned[place] = code_of(turn); });
        if (args.straight.data != nullptr)
            for_each_in(along, args.straight, std::uint8_t{},
                        [&](int turn, std::uint8_t* to, int /*place*/) { *to = code_of(turn); });
        barrier();
        if (args.crossed.data != nullptr)
            for_each_in({tiles.crossed, columns, rows, true}, args.crossed, std::uint8_t{},
                        [&](int /*turn*/, std::uint8_t* to, int place) { *to = turned[place]; });
        cast.write_scalars(block);
    }

    cast_args args;
    narrow_tiles tiles;
};

} // namespace primlet::gpu
