// Lists the f32 kernels that this tier's registers can hold.
#include "cpu/matmul/tier/finish.hpp"
#include "cpu/matmul/tier/tiles.hpp"

#include <utility>

namespace primlet::cpu::PRIMLET_TIER {
namespace {

constexpr int dot_columns = lanes / 4;

template <int Rows, int Vectors>
constexpr void add_tiles(gemm_kernels& kernels) {
    constexpr bool within_panel = Vectors <= panel_vectors && Rows * Vectors <= sum_registers;
    constexpr bool spans_panels =
        (Vectors == 2 * panel_vectors && Rows <= 2) || (Vectors == 4 * panel_vectors && Rows == 1);
    if constexpr (within_panel || spans_panels) {
        static_assert(Rows * Vectors * lanes <= max_tile_floats);
        kernels.tiles[Vectors][Rows] = multiply_tile<Rows, Vectors>;
        kernels.tallest_tile[Vectors] = Rows;
        kernels.widest_tile[Rows] = Vectors;
    }
    if constexpr (Vectors <= dot_columns && Rows * Vectors <= vector_registers / 2) {
        kernels.dot_tiles[Vectors][Rows] = multiply_dot_tile<Rows, Vectors>;
        kernels.tallest_dot_tile[Vectors] = Rows;
    }
}

/// In rising order of rows and of vectors, so that the last of each is the largest.
template <int... Index>
constexpr gemm_kernels make_kernels(std::integer_sequence<int, Index...> /*all*/) {
    gemm_kernels kernels{};
    kernels.lanes = lanes;
    kernels.panel_vectors = panel_vectors;
    kernels.max_dot_columns = dot_columns;
    kernels.copy = copy_matrix;
    kernels.finish = finish_tile;
    (add_tiles<Index / max_tile_vectors + 1, Index % max_tile_vectors + 1>(kernels), ...);
    return kernels;
}

} // namespace

constinit const gemm_kernels gemm_f32 =
    make_kernels(std::make_integer_sequence<int, max_tile_rows * max_tile_vectors>{});

} // namespace primlet::cpu::PRIMLET_TIER
