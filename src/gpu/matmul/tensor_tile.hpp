// A tile's sums on tensor cores, for inputs that f16 or bf16 holds exactly.
#pragma once

#include "gpu/matmul/tile_reader.hpp"

#ifdef PRIMLET_HAS_TENSOR_CORES

namespace primlet::gpu {

/// Moves one input into shared memory, run by run as it lies, and from there into fragments. The vectors of a run are
/// permuted by its number, so that those at one place in eight runs fall in different banks. It keeps a table
/// at the offset `Table`.
template <matmul_tuning::tile_shape Shape, int Table>
class fragment_loader {
    using reader = tile_reader<Shape>;
    using elements = pack<std::uint16_t, Shape.pack>;
    static_assert(Shape.pack == 8 && Shape.depth >= 64 && Shape.side >= 64);

public:
    /// This lane names the 8 x 8 matrix that starts at `line` and `k` when its warp loads its first fragments.
    PRIMLET_DEVICE fragment_loader(const tile_input& input, const tile_origin& origin, int line, int k)
        : from_(input, origin), first_fragment_(input.runs_along_k ? offset_of(line + thread_index() % 8, k)
                                                                   : offset_of(k + thread_index() % 8, line)) {}

    /// For FP8, since looking a code up takes a fraction of the instructions that decoding it does.
    PRIMLET_DEVICE void fill_table(primlet_type type) const {
        for (int code = thread_index(); is_fp8() && code < 256; code += Shape.threads) {
            const float x = fp8_format{from_.input.fp8, false}.decode(static_cast<std::uint8_t>(code));
            table()[code] = type == PRIMLET_BF16 ? bf16_format::encode(x) : f16_format::encode(x);
        }
    }

    [[nodiscard]] PRIMLET_DEVICE int lines() const { return from_.lines; }

    /// Calls visit(std::bool_constant<whether the runs go along K>).
    template <class Visit>
    PRIMLET_DEVICE void with_direction(Visit visit) const {
        if (from_.input.runs_along_k)
            visit(std::true_type{});
        else
            visit(std::false_type{});
    }

    PRIMLET_DEVICE void fetch(int tile, int depth) {
        auto* const first =
            reinterpret_cast<elements*>(shared_memory() + tile + offset_of(from_.run(0), from_.place_in_run()));
        const auto target = [&](int turn) { return first[turn * Shape.threads].item; };
        if (!from_.is_usual(depth)) {
            PRIMLET_NO_UNROLL
            for (int turn = 0; turn < reader::turns; ++turn)
                fetch_any(target(turn), turn, depth);
        } else if (is_fp8()) {
            pack<pack<std::uint32_t, 2>, reader::turns> codes{};
            from_.for_each_usual_pack([&](int turn, const std::byte* address) {
                codes[turn] = load_pack<2>(reinterpret_cast<const std::uint32_t*>(address));
            });
            for_each_of<reader::turns>([&](int turn) {
                store_each(target(turn),
                           [&](int index) { return table()[codes[turn][index / 4] >> index % 4 * 8 & 0xFF]; });
            });
        } else {
            from_.for_each_usual_pack(
                [&](int turn, const std::byte* address) { copy_to_shared(target(turn), address); });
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

    [[nodiscard]] PRIMLET_DEVICE bool is_fp8() const { return from_.input.element_bytes == 1; }
    PRIMLET_DEVICE static std::uint16_t* table() { return reinterpret_cast<std::uint16_t*>(shared_memory() + Table); }

    template <class Element>
    PRIMLET_DEVICE static void store_each(std::uint16_t* to, Element element) {
        elements all;
        for_each_of<Shape.pack>([&](int index) { all[index] = static_cast<std::uint16_t>(element(index)); });
        store_pack(to, all);
    }

    PRIMLET_DEVICE void fetch_any(std::uint16_t* to, int turn, int depth) const {
        if (is_fp8()) {
            const auto codes = from_.template gather<std::uint8_t>(turn, depth);
            store_each(to, [&](int index) { return table()[codes[index]]; });
        } else if (from_.has_whole_packs(depth)) {
            const bool exists = from_.count(turn, depth) > 0;
            copy_to_shared(to, exists ? from_.address(turn) : from_.input.elements.data, exists);
        } else {
            const auto bits = from_.template gather<std::uint16_t>(turn, depth);
            store_each(to, [&](int index) { return bits[index]; });
        }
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
    static constexpr int input_bytes = side * depth * 2;
    static constexpr int ring_bytes = matmul_tuning::tensor_stages * 2 * input_bytes;
    static constexpr int table_bytes = 256 * 2;
    static constexpr int warps_across = threads / 32 / 2;
    static constexpr int fragments_down = side / 2 / 16;
    static constexpr int fragments_across = side / warps_across / 8;

public:
    static constexpr int stages = matmul_tuning::tensor_stages;
    static constexpr int shared_bytes = ring_bytes + 2 * table_bytes;
    static constexpr int pass_rows = side;
    static constexpr int sums_pitch = side + 8;
    using sums = pack<float, fragments_down * fragments_across * 4>;

    /// The four matrices of a load are one fragment of src, or two of the weights.
    PRIMLET_DEVICE tensor_tile(const tile_args& args, const tile_origin& in_src, const tile_origin& in_weights)
        : type_(args.fragment_type), src_(args.src, in_src, first_row() + (lane() & 8), lane() / 16 * 8),
          weights_(args.weights, in_weights, first_column() + lane() / 16 * 8, lane() & 8) {
        src_.fill_table(type_);
        weights_.fill_table(type_);
    }

    PRIMLET_DEVICE void step(sums& own, int stage, int next_stage, int next_depth) {
        await_copies<stages - 2>();
        barrier();
        if (next_depth > 0) {
            src_.fetch(next_stage * 2 * input_bytes, next_depth);
            weights_.fetch((next_stage * 2 + 1) * input_bytes, next_depth);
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
                b[pair] = weights_.template fragments<WeightsAlongK>((stage * 2 + 1) * input_bytes, pair, k_step);
            });
            for_each_of<fragments_down>([&](int down) {
                const auto a = src_.template fragments<SrcAlongK>(stage * 2 * input_bytes, down, k_step);
                for_each_of<fragments_across>([&](int across) {
                    multiply_fragments<Type>(&own[(down * fragments_across + across) * 4], a.item,
                                             &b[across / 2][across % 2 * 2]);
                });
            });
        });
    }

    primlet_type type_;
    fragment_loader<shape, ring_bytes> src_;
    fragment_loader<shape, ring_bytes + table_bytes> weights_;
};

} // namespace primlet::gpu

#endif
