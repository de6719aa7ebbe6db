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
template <int Side, int Depth, int Threads, int Pack>
class tile_reader {
public:
    static constexpr int turns = Side * Depth / Pack / Threads;

    PRIMLET_DEVICE tile_reader(const tile_input& given, const tile_origin& origin)
        : input(given), lines(static_cast<int>(smaller<std::int64_t>(given.lines - origin.line, Side))),
          next_(given.elements.data + origin.matrix * given.batch_stride +
                ((given.runs_along_k ? origin.line : origin.k) + run(0)) * given.run_stride +
                ((given.runs_along_k ? origin.k : origin.line) + place_in_run()) * given.element_stride) {}

    [[nodiscard]] PRIMLET_DEVICE int run(int turn) const {
        const unsigned index = turn * Threads + thread_index();
        return static_cast<int>(input.runs_along_k ? index / (Depth / Pack) : index / (Side / Pack));
    }

    [[nodiscard]] PRIMLET_DEVICE int place_in_run() const {
        return thread_index() * Pack & ((input.runs_along_k ? Depth : Side) - 1);
    }

    /// Whether every pack of a step of this depth can be loaded whole, or lies wholly outside the tensor.
    [[nodiscard]] PRIMLET_DEVICE bool has_whole_packs(int depth) const {
        return input.is_aligned && run_length(depth) % Pack == 0;
    }

    /// How many elements there are from the start of this turn's pack to the end of its run. It may be negative.
    [[nodiscard]] PRIMLET_DEVICE int count(int turn, int depth) const {
        return run(turn) < (input.runs_along_k ? lines : depth) ? run_length(depth) - place_in_run() : 0;
    }

    [[nodiscard]] PRIMLET_DEVICE const std::byte* address(int turn) const {
        return next_ + turn * (Threads * Pack / (input.runs_along_k ? Depth : Side) * input.run_stride);
    }

    /// The bits of this turn's elements, read one by one. Those outside the tensor are zeros.
    template <class Word>
    [[nodiscard]] PRIMLET_DEVICE pack<std::uint32_t, Pack> gather(int turn, int depth) const {
        const int available = count(turn, depth);
        const std::byte* from = address(turn);
        pack<std::uint32_t, Pack> bits;
        for_each_of<Pack>([&](int index) {
            bits[index] = index < available ? *reinterpret_cast<const Word*>(from) : 0;
            from = settled(from + input.element_stride);
        });
        return bits;
    }

    PRIMLET_DEVICE void advance() { next_ += Depth * (input.runs_along_k ? input.element_stride : input.run_stride); }

    const tile_input& input;
    int lines; ///< Of the tile that lie within the tensor.

private:
    [[nodiscard]] PRIMLET_DEVICE int run_length(int depth) const { return input.runs_along_k ? depth : lines; }

    const std::byte* next_;
};

} // namespace primlet::gpu
