// Where a call of experts keeps its lists and its unfinished results. None of them grows beyond one round of tokens.
#pragma once

#include "core/ops/experts.hpp"

namespace primlet::cpu::experts {

/// So many tokens are sorted at once, and each expert's weights are read anew for them.
constexpr std::int64_t most_round_tokens = 2048;

/// Offsets in bytes into one aligned buffer, and pitches in elements.
struct workspace {
    workspace(const core::experts_sizes& sizes, core::data_type hidden_type, int threads);

    std::int64_t round_tokens;
    std::int64_t wave_rows;

    std::int64_t projection_pitch;
    std::int64_t hidden_pitch;
    std::int64_t sum_pitch;

    std::int64_t ends; ///< Of each expert's visits.
    std::int64_t routing;
    std::int64_t visits;
    std::int64_t sums;        ///< A row of f32 for each token.
    std::int64_t projections; ///< A row of f32 for each visit of a wave: its gate and up, and later its result.
    std::int64_t hidden;      ///< Likewise, after the activation.
    std::int64_t tasks;       ///< GEMM's own scratch follows the rest.

    /// No smaller sizes and no fewer threads have a larger `tasks` than this.
    std::int64_t bound;
};

} // namespace primlet::cpu::experts
