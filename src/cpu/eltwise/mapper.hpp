// Applies an elementwise function to tiles of any float type and layout, on one thread.
#pragma once

#include "cpu/convert/tile_mover.hpp"
#include "cpu/eltwise/kernels.hpp"

#include <array>

namespace primlet::cpu {

/// How a mapper treats memory, which changes no result.
struct map_habits {
    bool streams = false; ///< Outputs go past the cache where they can, and tile_mover::finish_streaming must follow.
    bool fetches_inputs = false;
    bool fetches_output = false;
};

class tile_mapper {
public:
    using tiles = std::array<tile, 3>; ///< By core::eltwise_problem's roles.

    tile_mapper(const isa& set, const primlet_post_op& function, bool has_y, map_habits habits = {})
        : kernels_(eltwises_for(set)), mover_(set), function_(function), has_y_(has_y), habits_(habits) {}

    /// The inputs must not change between calls, except where the output is exactly one of them.
    void map(const tiles& all, tile_size size);

private:
    static constexpr std::int64_t buffer_floats = 2048;

    /// Where the kernel needs whole groups, shorter rows are joined into one.
    static constexpr std::int64_t long_row = 512;

    [[nodiscard]] bool is_used(int role) const { return role != 1 || has_y_; }
    [[nodiscard]] bool is_in_place(const tiles& all) const {
        return all[2].data == all[0].data || (has_y_ && all[2].data == all[1].data);
    }
    void map_dense(const tiles& all, tile_size size, bool streams);
    void map_staged(const tiles& all, tile_size size);
    void map_piece(const tiles& all, tile_size size);
    void run_kernel(const tiles& all, tile_size size, bool streams) const;

    struct buffer {
        alignas(64) std::array<float, buffer_floats + 80> values; // Not a whole number of pages apart.
        const std::byte* source = nullptr;                        ///< What it holds, for an input that is broadcast.
        tile_size size{};
    };

    std::array<buffer, 3> buffers_;
    const eltwise_kernels& kernels_;
    tile_mover mover_;
    primlet_post_op function_;
    bool has_y_;
    map_habits habits_;
};

} // namespace primlet::cpu
