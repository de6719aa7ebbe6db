// A thread's way through one input of a tile, one step of K after another.
#pragma once

#include "gpu/device/formats.hpp"
#include "gpu/matmul/launch.hpp"

namespace primlet::gpu {

/// Where a block's work starts in one input.
struct tile_origin {
    std::int64_t matrix;
    std::int64_t line;
    std::int64_t k;
};

/// In each turn, the threads take packs that follow each other, run by run.
template <matmul_tuning::tile_shape Shape>
class tile_reader {
public:
    static constexpr int turns = Shape.side * Shape.depth / Shape.pack / Shape.threads;

    PRIMLET_DEVICE tile_reader(const tile_input& given, const tile_origin& origin)
        : input(given), lines(static_cast<int>(smaller<std::int64_t>(given.lines - origin.line, Shape.side))),
          next_(given.elements.data + origin.matrix * given.batch_stride +
                ((given.runs_along_k ? origin.line : origin.k) + run(0)) * given.run_stride +
                ((given.runs_along_k ? origin.k : origin.line) + place_in_run()) * given.element_stride) {
        if (has_whole_packs(Shape.depth)) {
            usual_turns_ = 0;
            for_each_of<turns>([&](int turn) { usual_turns_ += count(turn, Shape.depth) > 0 ? 1 : 0; });
        }
    }

    [[nodiscard]] PRIMLET_DEVICE int run(int turn) const {
        const unsigned first = (turn * Shape.threads + thread_index()) * Shape.pack;
        return static_cast<int>(input.runs_along_k ? first / Shape.depth : first / Shape.side);
    }

    [[nodiscard]] PRIMLET_DEVICE int place_in_run() const {
        return thread_index() * Shape.pack & ((input.runs_along_k ? Shape.depth : Shape.side) - 1);
    }

    /// Whether every pack of a step of this depth can be loaded whole, or lies wholly outside the tensor.
    [[nodiscard]] PRIMLET_DEVICE bool has_whole_packs(int depth) const {
        return input.is_aligned && run_length(depth) % Shape.pack == 0;
    }

    /// How many elements there are from the start of this turn's pack to the end of its run. It may be negative.
    [[nodiscard]] PRIMLET_DEVICE int count(int turn, int depth) const {
        return run(turn) < (input.runs_along_k ? lines : depth) ? run_length(depth) - place_in_run() : 0;
    }

    /// A usual step has the full depth and whole packs, which spares it nearly all tests.
    [[nodiscard]] PRIMLET_DEVICE bool is_usual(int depth) const { return depth == Shape.depth && usual_turns_ >= 0; }

    /// Calls visit(turn, address) for the packs of a usual step that lie within the tensor. The others need no zeros,
    /// since they count only in sums that lie outside dst.
    template <class Visit>
    PRIMLET_DEVICE void for_each_usual_pack(Visit visit) const {
        const std::byte* from = next_;
        for_each_of<turns>([&](int turn) {
            if (turn < usual_turns_)
                visit(turn, from);
            from = settled(from + input.turn_stride);
        });
    }

    [[nodiscard]] PRIMLET_DEVICE const std::byte* address(int turn) const { return next_ + turn * input.turn_stride; }

    /// The bits of this turn's elements, read one by one. Those outside the tensor are zeros.
    template <class Word>
    [[nodiscard]] PRIMLET_DEVICE pack<std::uint32_t, Shape.pack> gather(int turn, int depth) const {
        const int available = count(turn, depth);
        const std::byte* from = address(turn);
        pack<std::uint32_t, Shape.pack> bits;
        for_each_of<Shape.pack>([&](int index) {
            bits[index] = index < available ? *reinterpret_cast<const Word*>(from) : 0;
            from = settled(from + input.element_stride);
        });
        return bits;
    }

    PRIMLET_DEVICE void advance() { next_ += input.step_stride; }

    const tile_input& input;
    int lines; ///< Of the tile that lie within the tensor.

private:
    [[nodiscard]] PRIMLET_DEVICE int run_length(int depth) const { return input.runs_along_k ? depth : lines; }

    const std::byte* next_;
    int usual_turns_ = -1; ///< Negative if no step is usual.
};

} // namespace primlet::gpu
