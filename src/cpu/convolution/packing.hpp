// How the weights of a convolution are packed. That depends on their type and shape, the groups and the phases alone.
#pragma once

#include "cpu/convolution/phases.hpp"
#include "cpu/gemm/gemm.hpp"

namespace primlet::cpu::convolution {

/// Each channel is a group of its own.
inline bool is_depthwise(const core::filter& weights) {
    return weights.groups > 1 && weights.inputs == 1 && weights.outputs == 1;
}

/// The same weights as they lie in a depthwise pack, which is [taps...][channel].
core::filter in_depthwise_pack(core::filter weights, std::byte* pack);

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
