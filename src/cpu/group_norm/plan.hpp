// How group_norm is cut up. A slab is some groups of one image, and a chunk is some of its pixels. Each chunk has sums
// of its own, which are added in order. The chunks follow from one image's shape and strides, so that neither the
// threads nor the batch change a bit.
#pragma once

#include "core/ops/group_norm.hpp"
#include "cpu/runtime/memory_policy.hpp"

namespace primlet::cpu::group_norm {

struct plan {
    /// No size is 0.
    plan(const core::group_norm_problem& given, const machine& host, int threads);

    static constexpr std::int64_t least_chunk = 128;
    static constexpr std::int64_t widest_folded_row = 1024;

    /// A round has no more sums than this, unless an image has more groups.
    static constexpr std::int64_t most_sums = 32768;

    [[nodiscard]] std::int64_t slabs() const { return problem.src.shape[0] * slabs_in_image; }
    [[nodiscard]] std::int64_t columns() const { return slab_groups * group_channels * fold; }
    [[nodiscard]] std::string describe() const;

    const core::group_norm_problem& problem;
    core::shared_axes<2> outer_pixels;
    core::shared_axis<2> run; ///< The innermost spatial axis.
    std::int64_t pixels;
    std::int64_t group_channels;

    bool is_interleaved;   ///< A kernel's row is a pixel, where otherwise it is part of a channel.
    std::int64_t fold = 1; ///< A row is so many pixels if they are narrow.
    std::int64_t chunk_pixels = 0;
    std::int64_t chunks = 0;
    std::int64_t slab_groups = 0;
    std::int64_t slabs_in_image = 0;

    /// If this is 0, one task takes each slab from start to finish. Otherwise all tasks measure so many slabs, and then
    /// write them while they are still in cache.
    std::int64_t round_slabs = 0;

    double work_ns;
    memory_policy policy;

private:
    void cut_chunks();
    void cut_slabs(const topology& caches, int tasks);
};

} // namespace primlet::cpu::group_norm
