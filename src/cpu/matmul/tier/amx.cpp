// The AMX micro-kernels. Registers 0 to 3 hold a tile of 32x32 sums, 4 and 5 its rows of src, and 6 and 7 its weights.
#include "cpu/simd/x86/amx.hpp"
#include "cpu/matmul/matrix_unit.hpp"
#include "cpu/matmul/tier/tiles.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

template <operands Types, int Sums>
PRIMLET_INLINE void multiply_registers() {
    add_register_product<Types, Sums, 4 + Sums / 2, 6 + Sums % 2>();
}

void claim(std::int64_t rows, std::int64_t step_bytes) {
    register_shapes shapes;
    for (int index = 0; index < 8; ++index) {
        shapes.row_bytes[index] = static_cast<std::uint16_t>(index / 2 == 2 ? step_bytes : register_row_bytes);
        shapes.rows[index] =
            static_cast<std::uint8_t>(index < 6 ? smaller(rows, register_rows) : step_bytes / word_bytes);
    }
    shape_registers(shapes);
}

void release() { release_registers(); }

template <operands Types, bool Tall, bool Wide>
class matrix_tile {
    static constexpr std::int64_t width = Wide ? 2 * lanes : lanes;
    static constexpr std::int64_t per_word = Types == operands::bf16 ? 2 : 4;

public:
    PRIMLET_INLINE explicit matrix_tile(const matrix_tile_args& args)
        : args_(args), a_(args.tile.a), b_(args.tile.b.data), a_stride_(args.tile.a_stride),
          b_stride_(args.tile.b.stride), lower_row_(args.rows - register_rows),
          weights_ahead_(args.tile.prefetch.first), src_ahead_(args.src_prefetch.first), side_left_(args.side.count) {}

    PRIMLET_INLINE void multiply() {
        if (const float* const start = args_.tile.start)
            for_each_sums(
                [&]<int Sums>(std::int64_t offset) { stream_register<Sums>(start + offset, width * word_bytes); });
        else
            clear();
        const std::int64_t steps = args_.tile.depth / (register_rows * per_word);
        const std::int64_t interval = steps > side_left_ && side_left_ > 0 ? steps / side_left_ : 1;
        for (std::int64_t left = steps, wait = 1; left > 0; --left) {
            step();
            if (--wait == 0) {
                wait = interval;
                do_side_work();
            }
        }
        if (args_.b_tail != nullptr) {
            b_ = args_.b_tail;
            step();
        }
        while (side_left_ > 0)
            do_side_work();
        store_sums(args_.tile.c);
    }

    /// The vector units scale each run's sums while the next run is multiplied.
    PRIMLET_INLINE void multiply_in_runs() {
        const tile_args& tile = args_.tile;
        for (std::int64_t place = 0; place < args_.rows * width && tile.start != tile.c; place += lanes)
            store(tile.c + place, tile.start != nullptr ? load(tile.start + place) : vfloat(0.0F));
        alignas(cache_line) float sums[2 * register_rows * width];
        std::int64_t run = 0;
        for (std::int64_t left = tile.depth; left > 0; left -= tile.runs.length, ++run) {
            clear();
            for (std::int64_t rest = smaller(left, tile.runs.length); rest > 0; rest -= args_.step_bytes)
                step();
            if (run > 0)
                add_run(sums, run - 1);
            store_sums(sums);
        }
        while (side_left_ > 0)
            do_side_work();
        if (run > 0)
            add_run(sums, run - 1);
    }

private:
    /// Calls visit<register>(where its sums lie in the tile).
    template <class Visit>
    PRIMLET_INLINE void for_each_sums(Visit visit) const {
        visit.template operator()<0>(0);
        if constexpr (Wide)
            visit.template operator()<1>(lanes);
        if constexpr (Tall)
            visit.template operator()<2>(lower_row_ * width);
        if constexpr (Tall && Wide)
            visit.template operator()<3>(lower_row_ * width + lanes);
    }

    PRIMLET_INLINE void clear() const {
        for_each_sums([]<int Sums>(std::int64_t /*offset*/) { clear_register<Sums>(); });
    }

    PRIMLET_INLINE void store_sums(float* to) const {
        for_each_sums([&]<int Sums>(std::int64_t offset) { store_register<Sums>(to + offset, width * word_bytes); });
    }

    template <int Register>
    PRIMLET_INLINE void load_weights() const {
        const std::byte* const from = b_ + (Register - 6) * register_row_bytes;
        args_.weights_stay ? load_register<Register>(from, b_stride_) : stream_register<Register>(from, b_stride_);
    }

    PRIMLET_INLINE void step() {
        stream_register<4>(a_, a_stride_);
        load_weights<6>();
        multiply_registers<Types, 0>();
        if constexpr (Wide) {
            load_weights<7>();
            multiply_registers<Types, 1>();
        }
        if constexpr (Tall) {
            stream_register<5>(a_ + lower_row_ * a_stride_, a_stride_);
            multiply_registers<Types, 2>();
        }
        if constexpr (Tall && Wide)
            multiply_registers<Types, 3>();
        prefetch();
        a_ += args_.step_bytes;
        b_ += args_.step_bytes / word_bytes * b_stride_;
    }

    PRIMLET_INLINE void prefetch() {
        if (args_.streams)
            for_each_of<width / 4>([&](int part) { prefetch_four_streams<256>(address_of(b_) + part * 256); });
#pragma GCC unroll 1
        for (std::int64_t line = args_.tile.prefetch.count; line > 0;
             --line, weights_ahead_ += args_.tile.prefetch.step)
            prefetch_to_l2(weights_ahead_);
#pragma GCC unroll 1
        for (std::int64_t row = 0; row < args_.src_prefetch.count; ++row)
            prefetch_to_l2(src_ahead_ + row * args_.src_prefetch.step);
        src_ahead_ += args_.step_bytes;
    }

    PRIMLET_INLINE void do_side_work() {
        if (side_left_ > 0) {
            --side_left_;
            args_.side.step(args_.side.context);
        }
    }

    PRIMLET_INLINE void add_run(const float* sums, std::int64_t run) const {
        const run_terms runs = args_.tile.runs;
        vfloat scales[width / lanes];
        vfloat zero_points[width / lanes];
        for_each_of<width / lanes>([&](int vector) {
            scales[vector] = load(runs.scales + run * runs.scales_step + vector * lanes);
            zero_points[vector] = load(runs.zero_points + run * runs.zero_points_step + vector * lanes);
        });
        float* c = args_.tile.c;
        for (std::int64_t left = args_.rows; left > 0; --left, c += width, sums += width, run += runs.row_stride) {
            const float row_sum = runs.row_sums[run];
            const float row_scale = runs.row_scales[run];
            for_each_of<width / lanes>([&](int vector) {
                store(c + vector * lanes,
                      add_integer_run(load(c + vector * lanes), to_float(load_raw<vint>(sums + vector * lanes)),
                                      zero_points[vector], row_sum, scales[vector], row_scale));
            });
        }
    }

    const matrix_tile_args& args_;
    const std::byte* a_;
    const std::byte* b_;
    std::int64_t a_stride_;
    std::int64_t b_stride_;
    std::int64_t lower_row_; ///< Where the second register of rows starts, so that it ends with the tile.
    std::uintptr_t weights_ahead_;
    std::uintptr_t src_ahead_;
    std::int64_t side_left_;
};

template <operands Types, bool Tall, bool Wide>
[[gnu::flatten]] void multiply_sized(const matrix_tile_args& args) {
    if constexpr (Types == operands::s8_by_u8)
        matrix_tile<Types, Tall, Wide>{args}.multiply_in_runs();
    else
        matrix_tile<Types, Tall, Wide>{args}.multiply();
}

template <operands Types>
void multiply(const matrix_tile_args& args) {
    if (args.rows > register_rows)
        args.width > lanes ? multiply_sized<Types, true, true>(args) : multiply_sized<Types, true, false>(args);
    else
        args.width > lanes ? multiply_sized<Types, false, true>(args) : multiply_sized<Types, false, false>(args);
}

} // namespace

constinit const matrix_unit amx{claim, release, multiply<operands::bf16>, multiply<operands::u8_by_s8>,
                                multiply<operands::s8_by_u8>};

} // namespace primlet::cpu::PRIMLET_TIER
