// Sorts tokens by their experts, and shows GEMM the rows that an expert gets.
#pragma once

#include "cpu/gemm/row_source.hpp"

#include <span>

namespace primlet::cpu::experts {

/// One token's visit to one expert.
struct visit {
    std::int32_t token; ///< From the first of those that were sorted.
    float weight;
};

/// Refuses the first of [tokens, k] indices that is neither an expert nor -1.
void check_experts(const core::tensor& indices, std::int64_t experts);

/// Lists the visits of these tokens by expert, and within that in the order of the indices. `routing` has their
/// weights, densely. `ends` gets the end of each expert's visits.
void sort_by_expert(const core::tensor& indices, core::range tokens, const float* routing, std::span<std::int64_t> ends,
                    visit* visits);

class visiting_rows final : public gemm::row_source {
public:
    visiting_rows(const tile& tokens, const visit* visits) : row_source({}), tokens_(tokens), visits_(visits) {}

    [[nodiscard]] const std::byte* data(std::int64_t /*matrix*/) const override { return nullptr; }
    void copy(const gemm::method& how, std::int64_t matrix, core::range own_rows, core::range depth,
              const tile& to) const override;

private:
    tile tokens_;
    const visit* visits_;
};

} // namespace primlet::cpu::experts
