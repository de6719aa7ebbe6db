// A tile's sums by f32 FMA, for any GPU and any types. Inputs are widened on their way into shared memory.
#pragma once

#include "gpu/matmul/tile_reader.hpp"

namespace primlet::gpu {

/// Moves one input from memory to registers, and later from there to shared memory, as a row of f32 for each k.
template <matmul_tuning::tile_shape Shape>
class widening_loader {
    using reader = tile_reader<Shape>;

public:
    static constexpr int pitch = Shape.side + Shape.pack;
    static constexpr int floats = Shape.depth * pitch + 16;

    /// The padding of each row, and a little more after every eighth, spread a transposing store over all banks.
    PRIMLET_DEVICE static int row_of(int k) { return k * pitch + k / 8 * (128 / Shape.depth); }

    PRIMLET_DEVICE widening_loader(const tile_input& input, const tile_origin& origin) : from_(input, origin) {}

    [[nodiscard]] PRIMLET_DEVICE int lines() const { return from_.lines; }

    /// It does not touch what it loads, so that the thread need not wait for it.
    PRIMLET_DEVICE void fetch(int depth) {
        bits_ = {}; // So that no value lives from one step to the next.
        if (from_.input.element_bytes == 4)
            fetch_as<4>(depth);
        else if (from_.input.element_bytes == 2)
            fetch_as<2>(depth);
        else
            fetch_as<1>(depth);
        from_.advance();
    }

    PRIMLET_DEVICE void store(float* tile, int depth) const {
        pack<pack<float, Shape.pack>, reader::turns> values;
        const auto widen = [&](auto format) {
            using stored = stored_of<decltype(format)>;
            constexpr int bytes = sizeof(stored);
            const bool share_words = from_.is_usual(depth);
            for_each_of<reader::turns>([&](int turn) {
                for_each_of<Shape.pack>([&](int index) {
                    const std::uint32_t word =
                        share_words ? bits_[turn][index * bytes / 4] >> index * bytes % 4 * 8 : bits_[turn][index];
                    values[turn][index] = format.decode(bits_as<stored>(static_cast<word_of<bytes>>(word)));
                });
            });
        };
        if (from_.input.element_bytes == 1)
            widen(fp8_format{from_.input.fp8, false});
        else
            with_narrow_format(from_.input.elements.type, widen);

        if (from_.input.runs_along_k)
            for_each_of<reader::turns>([&](int turn) {
                scatter_pack(&tile[row_of(from_.place_in_run()) + from_.run(turn)], pitch, Shape.pack, values[turn]);
            });
        else
            for_each_of<reader::turns>(
                [&](int turn) { store_pack(&tile[row_of(from_.run(turn)) + from_.place_in_run()], values[turn]); });
    }

private:
    template <int Bytes>
    PRIMLET_DEVICE void fetch_as(int depth) {
        constexpr int words = Bytes * Shape.pack / 4;
        if (from_.is_usual(depth))
            from_.for_each_usual_pack([&](int turn, const std::byte* address) {
                const auto loaded = load_pack<words>(reinterpret_cast<const std::uint32_t*>(address));
                for_each_of<words>([&](int word) { bits_[turn][word] = loaded[word]; });
            });
        else
            for_each_of<reader::turns>(
                [&](int turn) { bits_[turn] = from_.template gather<word_of<Bytes>>(turn, depth); });
    }

    reader from_;
    pack<pack<std::uint32_t, Shape.pack>, reader::turns> bits_{};
};

/// The threads form a square, and each holds 4 x 4 sums of every part of the tile, which is as large as that square.
template <bool IsLarge>
class fma_tile {
    static constexpr auto shape = IsLarge ? matmul_tuning::large_fma_tile : matmul_tuning::small_fma_tile;

public:
    static constexpr int side = shape.side;
    static constexpr int depth = shape.depth;
    static constexpr int threads = shape.threads;
    static constexpr int blocks_per_unit = shape.blocks_per_unit;

private:
    using loader = widening_loader<shape>;
    static constexpr int threads_across = 16;
    static constexpr int part = threads_across * 4;
    static constexpr int parts = side / part;
    static constexpr int held = parts * 4; ///< Rows, and also columns.
    static constexpr int input_floats = loader::floats;
    static_assert(threads == threads_across * threads_across);

public:
    static constexpr int stages = 2;
    static constexpr int shared_bytes = stages * 2 * input_floats * 4;
    static constexpr int pass_rows = part;
    static constexpr int sums_pitch = side + 4;
    using sums = pack<float, held * held>;

    PRIMLET_DEVICE fma_tile(const tile_args& args, const tile_origin& in_src, const tile_origin& in_weights)
        : src_(args.src, in_src), weights_(args.weights, in_weights) {}

    PRIMLET_DEVICE void step(sums& own, int stage, int next_stage, int next_depth) {
        if (next_depth > 0) {
            src_.fetch(next_depth);
            weights_.fetch(next_depth);
        }
        if (stage >= 0 && first_row() < src_.lines() && first_column() < weights_.lines())
            multiply(own, inputs_in(stage));
        if (next_depth > 0) {
            src_.store(inputs_in(next_stage), next_depth);
            weights_.store(inputs_in(next_stage) + input_floats, next_depth);
        }
        barrier();
    }

    PRIMLET_DEVICE static void share(const sums& own, int pass, float* rows) {
        for_each_of<held>([&](int row) {
            if (row / 4 == pass)
                for_each_of<parts>([&](int across) {
                    const int first = row * held + across * 4;
                    store_pack(&rows[(first_row() + row % 4) * sums_pitch + across * part + first_column()],
                               pack<float, 4>{{own[first], own[first + 1], own[first + 2], own[first + 3]}});
                });
        });
    }

private:
    // Four neighbouring threads form a square, since shared memory serves vectors twice as fast if they are read in
    // pairs.
    PRIMLET_DEVICE static int first_row() { return thread_index() / 32 * 8 + (thread_index() & 2) * 2; }
    PRIMLET_DEVICE static int first_column() { return (thread_index() & 28) * 2 + (thread_index() & 1) * 4; }

    PRIMLET_DEVICE static float* inputs_in(int stage) {
        return &reinterpret_cast<float*>(shared_memory())[stage * 2 * input_floats];
    }

    PRIMLET_DEVICE static void multiply(sums& own, const float* inputs) {
        for_each_of<depth>([&](int k) {
            pack<pack<float, 4>, parts> a;
            pack<pack<float, 4>, parts> b;
            for_each_of<parts>([&](int which) {
                a[which] = load_pack<4>(&inputs[loader::row_of(k) + which * part + first_row()]);
                b[which] = load_pack<4>(&inputs[input_floats + loader::row_of(k) + which * part + first_column()]);
            });
            for_each_of<held * held>([&](int index) {
                const int row = index / held;
                const int column = index % held;
                own[index] = std::fma(a[row / 4][row % 4], b[column / 4][column % 4], own[index]);
            });
        });
    }

    loader src_;
    loader weights_;
};

} // namespace primlet::gpu
