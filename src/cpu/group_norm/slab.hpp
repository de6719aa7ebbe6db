// The passes over some groups of one image, on one thread.
#pragma once

#include "cpu/convert/tile_mover.hpp"
#include "cpu/group_norm/plan.hpp"
#include "cpu/group_norm/statistics.hpp"

namespace primlet::cpu::group_norm {

class slab {
public:
    /// The state lasts from one pass to the next, and tasks may share it. The workspace is this task's own.
    slab(const plan& planned, const isa& set, std::int64_t index, std::byte* state, std::byte* workspace);

    static std::int64_t state_bytes(std::int64_t groups, std::int64_t chunks);
    static std::int64_t workspace_bytes(std::int64_t columns);

    /// Clears the state.
    void begin() const;

    /// Sums the groups that are not finished.
    void measure(core::range chunks) const;

    /// Follows each measurement of all chunks, and returns whether every group is now finished.
    [[nodiscard]] bool finish(int measurements) const;

    void write(core::range chunks) const;

private:
    [[nodiscard]] core::range pixels_of(core::range chunks) const;
    [[nodiscard]] std::int64_t channels() const { return groups_ * plan_.group_channels; }

    template <class Visit>
    void for_each_run(core::range pixels, Visit visit) const;
    template <class Visit>
    void for_each_matrix(core::range pixels, Visit visit) const;

    void measure_planes(std::int64_t chunk) const;
    void measure_pixels(std::int64_t chunk) const;
    [[nodiscard]] moments measure_in_f64(std::int64_t group, float pivot) const;

    /// Gives each column the value of its group.
    template <class Get>
    void spread(float* columns, Get get) const;
    [[nodiscard]] coefficients make_coefficients() const;

    const plan& plan_;
    const core::group_norm_problem& problem_;
    const kernel_table& kernels_;
    tile_mover mover_;
    std::int64_t first_channel_;
    std::int64_t groups_;
    tile src_; ///< Its rows are pixels, and its columns are channels.
    tile dst_;
    sums* sums_; ///< For each chunk, and each of its groups.
    group_state* states_;
    std::int64_t pitch_; ///< From each of the workspace's arrays to the next.
    double* column_sums_;
    float* column_terms_;
};

} // namespace primlet::cpu::group_norm
