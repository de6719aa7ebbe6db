// How the weights of a convolution are packed. That depends on their type and shape, the groups and the phases alone.
#pragma once

#include "cpu/convolution/kernels.hpp"
#include "cpu/convolution/phases.hpp"
#include "cpu/gemm/gemm.hpp"

namespace primlet::cpu::convolution {

/// Each channel is a group of its own, or a vector of so many lanes holds whole groups.
inline bool is_depthwise(const core::filter& weights, std::int64_t lanes) {
    const std::int64_t width = weights.inputs;
    return weights.groups > 1 && weights.outputs == width && width > 0 && width <= widest_narrow_group &&
           lanes % width == 0;
}

/// The same weights as they lie in a depthwise pack, which is [taps...][output][group][input].
core::filter in_depthwise_pack(core::filter weights, std::byte* pack);

/// One such row of any weights, as [group][input]. Rows count the taps and then the outputs.
tile depthwise_row(const core::filter& weights, std::int64_t row);

/// Copies depthwise weights to others of their shape.
void copy_depthwise(const tile_mover& mover, const core::filter& from, const core::filter& to);

/// Any other pack has GEMM's panels: a matrix for each set of taps and each group, whose K is [taps...][input].
class panel_pack {
public:
    panel_pack(const gemm::multiplier& gemm, const phases& sets, const core::filter& weights);

    [[nodiscard]] std::int64_t offset_of(std::int64_t set) const { return set * set_bytes_; }
    [[nodiscard]] std::int64_t bytes() const { return offset_of(phases_.sets()); }

    void pack(executor& workers, std::byte* panels) const;
    void unpack(executor& workers, std::byte* panels) const;

private:
    struct band;

    /// Calls visit(band) for each band of each panel. One task takes a panel's bands, in order.
    template <class Visit>
    void for_each_band(executor& workers, std::byte* panels, Visit visit) const;

    const gemm::multiplier& gemm_;
    const phases& phases_;
    core::filter weights_;
    std::int64_t set_bytes_ = 0;
};

} // namespace primlet::cpu::convolution
