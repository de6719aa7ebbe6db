// The scales that quantize's recipe of least error tries, which are the same on every engine.
#pragma once

#include "core/types.hpp"

#include <algorithm>
#include <cmath>

namespace primlet::core {

struct search_space {
    static constexpr int trials = 16;

    float least_code;
    float most_code;
    bool has_zero_points;
    float overshoots[trials]; ///< How far beyond the last code each trial puts a group's extreme.

    /// For codes of this type, in groups of this length.
    static search_space of(data_type type, std::int64_t group, bool has_zero_points) {
        const auto codes = static_cast<float>(1 << type.bits());
        const float least_code = type.is_unsigned_code() ? 0 : -codes / 2;
        search_space space{least_code, least_code + codes - 1, has_zero_points, {}};

        // Falling short of the last code only gives other roundings. Going beyond it clips, which pays more in a longer
        // group, whose extreme is more of an outlier.
        constexpr int each_way = trials / 2;
        const float below = type.bits() == 4 ? 1.25F : 8;
        const float above = std::clamp(1.25F + 0.75F * std::log2(static_cast<float>(group) / 32), 1.25F, 7.0F);
        for (int step = 0; step < each_way; ++step) {
            space.overshoots[step] = -below * static_cast<float>(step) / (each_way - 1);
            space.overshoots[each_way + step] = above * static_cast<float>(step + 1) / each_way;
        }
        return space;
    }
};

} // namespace primlet::core
