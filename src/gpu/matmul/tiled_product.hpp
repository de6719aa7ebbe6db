#pragma once

#include "core/ops/matmul_problem.hpp"
#include "gpu/matmul/launch.hpp"

#include <string>

namespace primlet::gpu {

/// One call, as launches of our tiled kernel, which takes any problem. If the tiles are too few to fill the device, K
/// is split, and a second kernel adds up the slices.
class tiled_product {
public:
    /// dst is not empty, and the problem outlives this.
    tiled_product(const core::matmul_problem& problem, const machine& device, std::size_t scratch_bytes);

    [[nodiscard]] std::string describe() const;
    void enqueue(native_stream queue, std::byte* scratch) const;

private:
    void split(const machine& device, std::size_t scratch_bytes);

    [[nodiscard]] const matmul_tuning::tile_shape& shape() const;
    [[nodiscard]] std::int64_t tile_count() const;

    const core::matmul_problem& problem_;
    primlet_type fragment_type_;
    std::int64_t matrices_; ///< Along the innermost batch axis, which is what one launch takes.
    std::int64_t pitch_;    ///< Of a slice's sums.
    bool are_large_ = true;
    std::int64_t slices_ = 1;
    std::int64_t slice_depth_ = 0;
};

} // namespace primlet::gpu
