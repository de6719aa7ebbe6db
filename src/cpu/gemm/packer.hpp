// Makes and reads the packs of a product's weights.
//
// A pack has its matrices one after another, as packed_format.hpp lays each out. Then come dense copies of those
// scales, zero points and offsets that do not lie in the panels.
#pragma once

#include "core/backend.hpp"
#include "core/ops/weights.hpp"
#include "cpu/gemm/gemm.hpp"

namespace primlet::cpu::gemm {

class packer {
public:
    /// It refers to the first two.
    packer(const multiplier& gemm, const core::weights_operand& weights, const isa& set)
        : gemm_(gemm), weights_(weights), tier_(core::text("cpu:", set.tier_name(), ':')) {}

    // These do what core::primitive's do.
    [[nodiscard]] std::size_t packed_size(const core::packed_weights& packed) const;
    void pack(executor& workers, const core::arguments& args, core::packed_weights& packed) const;
    void unpack(executor& workers, const core::packed_weights& packed, const core::arguments& args) const;

    /// If the weights are packed, this completes what weights_operand::describe has set for the same result. It refuses
    /// a pack for other kernels.
    void bind(const core::arguments& args, const core::dims& result, core::matmul_problem& problem) const;

private:
    const multiplier& gemm_;
    const core::weights_operand& weights_;
    std::string tier_; ///< A pack records this, and then the name of its format.
};

/// Makes a problem's weights and their values those of one matrix of `batch`, for which they were described.
void select_weights(const core::dims& batch, std::int64_t matrix, core::matmul_problem& problem);

} // namespace primlet::cpu::gemm
