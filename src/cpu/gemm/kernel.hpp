// The table of kernels. Each tier lists its rows in tier/<architecture>/<tier>.cpp, and the first row that fits the
// processor, the types and the shape wins.
#pragma once

#include "cpu/gemm/matrix_kernel.hpp"

namespace primlet::cpu::gemm {

struct packed_format;

namespace formats {
extern const packed_format f32, f32_columns, f16, fp8, bf16, int8, int4, uint5, uint6, table4;
}

/// What src must be for a kernel. In s16, each four elements are in the order 0, 2, 1, 3. For terms, see
/// splitting.hpp.
enum class src_form : std::uint8_t { f32, bf16, terms, s16, u8, s8 };

/// The lengths that a kernel's groups may have. See group_terms. Both are 0 if it sums over all of K.
struct group_lengths {
    int least = 0;
    int most = 0;
};

/// No longer group's integer sums would all be exact as floats.
constexpr group_lengths usual_groups{16, 256};

/// The shapes that a kernel takes. It leaves the others to later rows.
struct shape_limits {
    std::int64_t least_rows = 0;
    std::int64_t most_rows = INT64_MAX;
    std::int64_t least_depth = 0;
    std::int64_t most_columns = INT64_MAX;
    std::int64_t depth_multiple = 1; ///< A power of two.
};

/// What a kernel whose src is terms makes of the weights, and the kernels around it.
struct split_weights {
    int terms = 0;
    float gain = 1;
    int most_products = 0; ///< More would be no faster than f32.
    const split_helpers* helpers = nullptr;
    bool dequantizes = false; ///< It applies the weights' groups as it splits them, and rounds the results to one term.
};

/// The rows that fit one pair of types, up to the first that takes every shape, must agree on src, the lanes and the
/// longest group. Those that differ only in the M that they take must also share their format and give the same bits.
struct kernel {
    src_form src;
    const packed_format* format;
    int panel_width = 0;
    int mr = 0;
    int nr = 0;
    int row_step = 1; ///< Fewer rows take as long as this many.

    const tile_set* tiles = nullptr;             ///< Null on a matrix unit.
    const matrix_kernels* matrix_unit = nullptr; ///< Null on vector units.
    void (*widen)(const widen_args&) = nullptr;  ///< Unless it is null, the kernel reads a copy that this makes.

    split_weights split{};
    group_lengths groups{};
    int weights_offset = 0;      ///< The kernel adds this to each weight, to make it unsigned.
    bool symmetric_only = false; ///< It subtracts no zero points from the weights.
    bool is_stationary = false;  ///< It takes only groups of the least length. See tier/x86/stationary.hpp.
    primlet_type only_type =
        PRIMLET_UNDEFINED; ///< Unless it is undefined, the kernel reads no other of its format's types.
    shape_limits limits{};

    float cost = 1;        ///< Of a multiply-add, as a multiple of one in f32.
    float finish_cost = 4; ///< Of writing a vector of dst, in the same unit.
};

/// The rows of one tier, which all need the feature that the tier is named after.
struct kernel_table {
    const char* instructions;
    int lanes;
    const kernel* rows;
    std::size_t count;

    /// Null, or a faster rescale kernel that takes subnormals as zeros where it rounds to bf16.
    rescale_kernel flushing_rescale = nullptr;
};

} // namespace primlet::cpu::gemm
