// Plans the list of blocks for rows that only the device can deal to their matrices.
#pragma once

#include "core/arithmetic.hpp"
#include "gpu/experts/launch.hpp"
#include "gpu/experts/tuning.hpp"

#include <algorithm>

namespace primlet::gpu {

/// The list has no entries yet. A matrix is expected to meet up to `likely` rows, and a block has at most `most`.
inline block_list plan_blocks(std::int64_t rows, std::int64_t matrices, std::int64_t likely, int most) {
    const std::int64_t average = core::ceil_div(rows, std::max<std::int64_t>(matrices, 1));
    const auto size =
        static_cast<int>(std::clamp<std::int64_t>(std::min(experts_tuning::block_slack * average, likely), 1, most));
    return {nullptr, std::min(rows, rows / size + matrices), size};
}

inline row_blocks listed_blocks(const block_list& list, const std::int32_t* src_rows = nullptr) {
    return {list.rows, list.count, 1, 0, list.entries, src_rows};
}

/// Rows of scratch start on a vector.
inline std::int64_t scratch_pitch(std::int64_t columns) { return core::round_up(columns, octet_length); }

inline strided_matrices scratch_rows(std::byte* data, primlet_type type, std::int64_t columns) {
    return {{data, type}, 0, scratch_pitch(columns), 1};
}

} // namespace primlet::gpu
