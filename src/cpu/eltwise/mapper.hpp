// Applies an elementwise function to tiles of any float type and layout, on one thread.
#pragma once

#include "cpu/convert/tile_mover.hpp"
#include "cpu/eltwise/kernels.hpp"
#include "cpu/runtime/memory_policy.hpp"

#include <array>

namespace primlet::cpu::eltwise {

class tile_mapper {
public:
    using tiles = std::array<tile, 3>; ///< The index is a role of core::eltwise_problem.

    tile_mapper(const isa& set, const primlet_post_op& function, bool has_y, const memory_policy& policy = {})
        : kernels_(kernels_for(set)), mover_(set), function_(function), has_y_(has_y), policy_(policy) {}

    /// The inputs must not change between calls, except where the output is exactly one of them.
    void map(const tiles& all, tile_size size);

private:
    static constexpr std::int64_t buffer_floats = 2048;

    /// Where the kernel needs a multiple of `unroll` columns, shorter rows than this are joined into one.
    static constexpr std::int64_t long_row = 512;

    [[nodiscard]] bool is_used(int role) const { return role != 1 || has_y_; }
    [[nodiscard]] bool is_in_place(const tiles& all) const {
        return all[2].data == all[0].data || (has_y_ && all[2].data == all[1].data);
    }
    void map_dense(const tiles& all, tile_size size, bool non_temporal);
    void map_staged(const tiles& all, tile_size size);
    void map_piece(const tiles& all, tile_size size);
    void run_kernel(const tiles& all, tile_size size, bool non_temporal) const;

    struct buffer {
        alignas(64) std::array<float, buffer_floats + 80> values; // The padding keeps the buffers from aliasing.
        const std::byte* source = nullptr;                        ///< The broadcast input that it holds.
        tile_size size{};
    };

    std::array<buffer, 3> buffers_;
    const kernel_table& kernels_;
    tile_mover mover_;
    primlet_post_op function_;
    bool has_y_;
    memory_policy policy_;
};

} // namespace primlet::cpu::eltwise
