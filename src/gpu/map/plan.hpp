// Cuts an elementwise map into launches, of which there is usually one.
#pragma once

#include "core/axes.hpp"
#include "gpu/map/arguments.hpp"

#include <optional>

namespace primlet::gpu {

/// A map, or a box within one. It is not empty.
class map_part {
public:
    using axis = core::shared_axis<map_args::roles>;

    /// The axes are in dst's memory order. Without a y, that tensor is null.
    map_part(const std::array<const core::tensor*, map_args::roles>& tensors,
             const core::shared_axes<map_args::roles>& axes);

    /// Calls visit(launch) for each launch that the part needs.
    template <class Visit>
    void for_each_launch(const machine& device, Visit visit) const {
        if (const std::optional<cut> where = next_cut()) {
            slice(where->axis, 0, where->at).for_each_launch(device, visit);
            slice(where->axis, where->at, axes_[where->axis].size - where->at).for_each_launch(device, visit);
        } else {
            visit(in_strips().launch_on(device));
        }
    }

private:
    struct cut {
        int axis;
        std::int64_t at;
    };

    [[nodiscard]] std::int64_t elements() const;
    [[nodiscard]] bool starts_packs(int pack) const;
    [[nodiscard]] int widest_pack() const;
    [[nodiscard]] std::optional<int> transposed_axis() const;
    [[nodiscard]] std::optional<cut> cut_to_fit() const;
    [[nodiscard]] std::optional<cut> next_cut() const;
    [[nodiscard]] map_part slice(int along, std::int64_t first, std::int64_t count) const;
    [[nodiscard]] map_part in_strips() const;
    [[nodiscard]] map_shape shape_on(const machine& device) const;
    [[nodiscard]] map_launch launch_on(const machine& device) const;

    std::array<typed_pointer, map_args::roles> tensors_{};
    core::fixed_vector<axis, PRIMLET_MAX_RANK> axes_; ///< Innermost first. There is at least one.
};

} // namespace primlet::gpu
