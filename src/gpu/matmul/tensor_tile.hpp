// A tile's sums on tensor cores, for inputs that f16 or bf16 holds exactly.
#pragma once

#include "gpu/matmul/tile_reader.hpp"

#ifdef PRIMLET_HAS_TENSOR_CORES

namespace primlet::gpu {

/// Moves one input into shared memory, run by run as it lies, and from there into fragments. The vectors of a run are
/// permuted by its number, so that those at one place in eight runs fall in different banks.
template <matmul_tuning::tile_shape Shape>
class fragment_loader {
    using reader = tile_reader<Shape>;
    static_assert(Shape.pack == 8 && Shape.depth >= 64 && Shape.side >= 64);

public:
    static constexpr int bytes = Shape.side * Shape.depth * 2;

    /// This lane names the 8 x 8 matrix that starts at `line` and `k` when its warp loads its first fragments.
    PRIMLET_DEVICE fragment_loader(const tile_input& input, const tile_origin& origin, int line, int k)
        : from_(input, origin), first_fragment_(input.runs_along_k ? offset_of(line + thread_index() % 8, k)
                                                                   : offset_of(k + thread_index() % 8, line)) {}

    [[nodiscard]] PRIMLET_DEVICE int lines() const { return from_.lines; }

    /// Calls visit(std::bool_constant<whether the runs go along K>).
    template <class Visit>
    PRIMLET_DEVICE void with_direction(Visit visit) const {
        if (from_.input.runs_along_k)
            visit(std::true_type{});
        else
            visit(std::false_type{});
    }

    PRIMLET_DEVICE void fetch(int tile, int depth, primlet_type type) {
        std::byte* const first = shared_memory() + tile + offset_of(from_.run(0), from_.place_in_run());
        constexpr std::ptrdiff_t turn_bytes = std::ptrdiff_t{Shape.threads} * vector_bytes;
        const bool copies = from_.input.element_bytes == 2;
        if (copies && from_.is_usual(depth)) {
            from_.for_each_usual_pack(
                [&](int turn, const std::byte* address) { copy_to_shared(first + turn * turn_bytes, address); });
        } else {
            PRIMLET_NO_UNROLL
            for (int turn = 0; turn < reader::turns; ++turn) {
                const bool exists = from_.count(turn, depth) > 0;
                if (copies && from_.has_whole_packs(depth))
                    copy_to_shared(first + turn * turn_bytes, exists ? from_.address(turn) : from_.input.elements.data,
                                   exists);
                else
                    store_pack(reinterpret_cast<std::uint16_t*>(first + turn * turn_bytes), gather(turn, depth, type));
            }
        }
        from_.advance();
    }

    /// The 16 x 16 elements that lie so many 16s of lines and of K beyond the warp's first.
    template <bool RunsAlongK>
    [[nodiscard]] PRIMLET_DEVICE pack<std::uint32_t, 4> fragments(int tile, int line_step, int k_step) const {
        const int in_first_runs = (tile + first_fragment_) ^ (RunsAlongK ? k_step : line_step) * 32;
        const int to_later_runs = 32 * (RunsAlongK ? line_step * Shape.depth : k_step * Shape.side);
        pack<std::uint32_t, 4> words;
        load_fragments<!RunsAlongK>(words.item, shared_memory() + in_first_runs + to_later_runs);
        return words;
    }

private:
    [[nodiscard]] PRIMLET_DEVICE int offset_of(int run, int place) const {
        return 2 * (run * (from_.input.runs_along_k ? Shape.depth : Shape.side) + (place ^ run % 8 * Shape.pack));
    }

    [[nodiscard]] PRIMLET_DEVICE pack<std::uint16_t, Shape.pack> gather(int turn, int depth, primlet_type type) const {
        pack<std::uint16_t, Shape.pack> elements;
        if (from_.input.element_bytes == 2) {
            const auto bits = from_.template gather<std::uint16_t>(turn, depth);
            for_each_of<Shape.pack>([&](int index) { elements[index] = static_cast<std::uint16_t>(bits[index]); });
        } else {
            const auto codes = from_.template gather<std::uint8_t>(turn, depth);
            for_each_of<Shape.pack>([&](int index) {
                const float x = fp8_format{from_.input.fp8, false}.decode(static_cast<std::uint8_t>(codes[index]));
                elements[index] = type == PRIMLET_BF16 ? bf16_format::encode(x) : f16_format::encode(x);
            });
        }
        return elements;
    }

    reader from_;
    int first_fragment_;
};

/// The warps form two rows, and each takes 32 columns of its half of the tile.
template <bool IsLarge>
class tensor_tile {
    static constexpr auto shape = IsLarge ? matmul_tuning::large_tensor_tile : matmul_tuning::small_tensor_tile;

public:
    static constexpr int side = shape.side;
    static constexpr int depth = shape.depth;
    static constexpr int threads = shape.threads;
    static constexpr int blocks_per_unit = shape.blocks_per_unit;

private:
    using loader = fragment_loader<shape>;
    static constexpr int warps_across = threads / 32 / 2;
    static constexpr int fragments_down = side / 2 / 16;
    static constexpr int fragments_across = side / warps_across / 8;

public:
    static constexpr int stages = matmul_tuning::tensor_stages;
    static constexpr int shared_bytes = stages * 2 * loader::bytes;
    static constexpr int pass_rows = side;
    static constexpr int sums_pitch = side + 8;
    using sums = pack<float, fragments_down * fragments_across * 4>;

    /// The four matrices of a load are one fragment of src, or two of the weights.
    PRIMLET_DEVICE tensor_tile(const tile_args& args, const tile_origin& in_src, const tile_origin& in_weights)
        : type_(args.fragment_type), src_(args.src, in_src, first_row() + (lane() & 8), lane() / 16 * 8),
          weights_(args.weights, in_weights, first_column() + lane() / 16 * 8, lane() & 8) {}

    PRIMLET_DEVICE void step(sums& own, int stage, int next_stage, int next_depth) {
        await_copies<stages - 2>();
        barrier();
        if (next_depth > 0) {
            src_.fetch(next_stage * 2 * loader::bytes, next_depth, type_);
            weights_.fetch((next_stage * 2 + 1) * loader::bytes, next_depth, type_);
        }
        commit_copies();
        if (stage >= 0 && first_row() < src_.lines() && first_column() < weights_.lines())
            src_.with_direction([&](auto of_src) {
                weights_.with_direction([&](auto of_weights) {
                    if (type_ == PRIMLET_BF16)
                        multiply<PRIMLET_BF16, decltype(of_src)::value, decltype(of_weights)::value>(own, stage);
                    else
                        multiply<PRIMLET_F16, decltype(of_src)::value, decltype(of_weights)::value>(own, stage);
                });
            });
    }

    PRIMLET_DEVICE static void share(const sums& own, int /*pass*/, float* rows) {
        for_each_of<fragments_down * fragments_across * 2>([&](int pair) {
            const int row = first_row() + pair / 2 / fragments_across * 16 + pair % 2 * 8 + lane() / 4;
            const int column = first_column() + pair / 2 % fragments_across * 8 + lane() % 4 * 2;
            store_pack(&rows[row * sums_pitch + column], pack<float, 2>{{own[2 * pair], own[2 * pair + 1]}});
        });
    }

private:
    PRIMLET_DEVICE static int lane() { return thread_index() % 32; }
    PRIMLET_DEVICE static int first_row() { return thread_index() / 32 / warps_across * fragments_down * 16; }
    PRIMLET_DEVICE static int first_column() { return thread_index() / 32 % warps_across * fragments_across * 8; }

    template <primlet_type Type, bool SrcAlongK, bool WeightsAlongK>
    PRIMLET_DEVICE void multiply(sums& own, int stage) const {
        for_each_of<depth / 16>([&](int k_step) {
            pack<pack<std::uint32_t, 4>, fragments_across / 2> b;
            for_each_of<fragments_across / 2>([&](int pair) {
                b[pair] = weights_.template fragments<WeightsAlongK>((stage * 2 + 1) * loader::bytes, pair, k_step);
            });
            for_each_of<fragments_down>([&](int down) {
                const auto a = src_.template fragments<SrcAlongK>(stage * 2 * loader::bytes, down, k_step);
                for_each_of<fragments_across>([&](int across) {
                    multiply_fragments<Type>(&own[(down * fragments_across + across) * 4], a.item,
                                             &b[across / 2][across % 2 * 2]);
                });
            });
        });
    }

    primlet_type type_;
    loader src_;
    loader weights_;
};

} // namespace primlet::gpu

#endif
