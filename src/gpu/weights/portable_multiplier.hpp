// Multiplies weights of any type and layout with FMA. Each thread of a team takes a column.
#pragma once

#include "gpu/weights/team.hpp"
#include "gpu/weights/tuning.hpp"

namespace primlet::gpu {

class portable_multiplier {
    static constexpr int most_rows = weights_tuning::portable_rows;

public:
    static constexpr primlet_type staged_type = PRIMLET_F32;
    static constexpr int team_threads = tile_columns;
    static constexpr int shared_bytes = weights_tuning::portable_shared_bytes;
    static constexpr int least_blocks = 1;
    static constexpr int staged_at_once = 2;

    PRIMLET_DEVICE portable_multiplier(const few_rows_args& args, const team_work& work)
        : args_(args), work_(work), column_(work.tile * tile_columns + thread_index() % tile_columns),
          next_(work.is_idle || column_ >= args.weights.n ? args.weights.k : work.slice * part_length) {}

    PRIMLET_DEVICE void start() {}

    PRIMLET_DEVICE void stage(std::byte* line, int octet, const float_octet& x) const {
        store_pack(reinterpret_cast<float*>(line) + octet * octet_length, x);
    }

    /// For the piece that starts at `first`.
    PRIMLET_DEVICE void multiply(std::int64_t first) {
        const std::int64_t end = smaller(first + args_.plan.piece, args_.weights.k);
        for (; next_ < end; next_ += args_.plan.slices * part_length) {
            const weights_part weights = load_part(args_.weights, work_.matrix, next_, column_);
            for_each_of<most_rows>([&](int row) {
                if (row >= work_.lines)
                    return;
                const auto* const line = reinterpret_cast<const float*>(shared_memory() + row * args_.plan.line_bytes);
                const auto x = load_pack<part_length>(line + static_cast<int>(next_ - first));
                auto chains = pack<float, 2>::of(0);
                for_each_of<part_length>([&](int k) { chains[k % 2] = std::fma(weights[k], x[k], chains[k % 2]); });
                sums_[row] += chains[0] + chains[1];
            });
        }
    }

    /// As [line][column].
    PRIMLET_DEVICE void store_sums(float* to) const {
        for_each_of<most_rows>([&](int row) {
            if (row < work_.lines)
                to[row * tile_columns + thread_index() % tile_columns] = sums_[row];
        });
    }

private:
    const few_rows_args& args_;
    team_work work_;
    std::int64_t column_;
    std::int64_t next_; ///< The row of the weights at which this thread's next part starts.
    pack<float, most_rows> sums_{};
};

} // namespace primlet::gpu
