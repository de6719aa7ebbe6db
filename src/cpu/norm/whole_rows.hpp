// The usual plan of a norm, in which tasks share tiles of whole rows.
#pragma once

#include "cpu/norm/operands.hpp"

namespace primlet::cpu::norm {

class whole_row_norm {
    using role = operands::role;

public:
    whole_row_norm(const operands& all, const machine& host, int threads) : all_(all), args_(all.common_args()) {
        const core::tensor& dst = all.tensor(role::dst);
        const std::int64_t columns = all.columns;
        is_narrow_ = columns < (all.has_dense_rows() ? all.kernels.least_columns : all.kernels.lanes * 3 / 2);
        is_strided_ = !is_narrow_ && !all.has_dense_rows();
        if (is_narrow_)
            tile_rows_ = std::min<std::int64_t>(l1_tile_floats / columns / 2 & -16, 256);
        else if (is_strided_)
            tile_rows_ = strided_tile_rows(useful_threads(work_ns(), threads));
        else
            tile_rows_ = even_piece(dst.elements(), useful_threads(work_ns(), threads), l1_tile_floats,
                                    all.adds() ? l1_tile_floats : direct_tile_floats) /
                         columns;
        tile_rows_ = std::clamp<std::int64_t>(tile_rows_, 1, all.rows.size);
        down_ = core::ceil_div(all.rows.size, tile_rows_);
        // A line that two rows share cannot take non-temporal stores, so short rows must be whole lines. Kernels stream
        // four vectors at a time.
        const bool in_whole_lines =
            (reinterpret_cast<std::uintptr_t>(dst.data) | (columns | all.rows.strides[role::dst]) * dst.type.bytes()) %
                64 ==
            0;
        const memory_policy policy = all.policy_for(host, threads);
        args_.non_temporal =
            policy.non_temporal && columns >= 4 * all.kernels.lanes && (in_whole_lines || columns >= 512);
        // Measuring only reads and applying only writes, so each pass prefetches for the other, in short turns.
        const prefetching prefetch = is_strided_ || all.adds() ? prefetching::by_hardware : policy.prefetch;
        args_.prefetches = prefetch != prefetching::by_hardware && !args_.non_temporal && columns <= l1_tile_floats / 2;
        args_.prefetches_four_streams = prefetch == prefetching::four_streams && all.rows.strides[role::src] == columns;
        const std::int64_t batch_floats = l1_tile_floats / (columns <= longest_overlapped_row ? 2
                                                            : args_.prefetches                ? 4
                                                                                              : 1);
        args_.batch_rows = std::clamp<std::int64_t>(batch_floats / columns, 1, all.kernels.lanes);
    }

    /// A task has the scale, the shift and a tile, with room for a transposed tile if the rows are narrow. A spare page
    /// keeps its prefetches away from the next task's lines. The result never falls as the rows grow, so it also serves
    /// as a bound.
    static std::int64_t task_floats(std::int64_t columns, bool is_strided) {
        const std::int64_t pitch = odd_line_pitch(columns);
        const std::int64_t tile = is_strided ? strided_tile_floats(pitch) : 0;
        return 2 * pitch + std::max({3 * l1_tile_floats, pitch, tile}) + 1024;
    }

    [[nodiscard]] double work_ns() const { return all_.work_ns(is_narrow_ || is_strided_); }
    [[nodiscard]] std::int64_t workspace_bytes() const {
        return task_floats(all_.columns, is_strided_) * real_type<float>.bytes();
    }
    [[nodiscard]] std::int64_t pieces() const { return all_.outer.elements() * down_; }

    [[nodiscard]] std::string describe() const {
        return core::text("tile_rows=", tile_rows_, " non_temporal=", args_.non_temporal ? "true" : "false",
                          " prefetches_next_pass=", args_.prefetches ? "true" : "false");
    }

    void run(core::range own_tiles, std::byte* memory) const {
        auto* const workspace = reinterpret_cast<float*>(memory);
        const std::int64_t pitch = odd_line_pitch(all_.columns);
        norm_args args = args_;
        all_.find_weights(args, {0, all_.columns}, tile::of(workspace, pitch));
        const tile buffer = is_strided_ ? all_.buffer_at(workspace + 2 * pitch, all_.columns)
                                        : tile::of(workspace + 2 * pitch, all_.columns);
        for (std::int64_t index = own_tiles.begin; index < own_tiles.end; ++index) {
            const std::int64_t row = index % down_ * tile_rows_;
            const operands::window part{
                all_.outer.offsets(index / down_), row, 0, {std::min(tile_rows_, all_.rows.size - row), all_.columns}};
            if (is_narrow_)
                normalise_narrow(args, part, all_.input(part, buffer, true), workspace + 2 * pitch + l1_tile_floats);
            else
                all_.transform(args, part, buffer, all_.kernels.normalise,
                               [&](std::int64_t /*row*/, const input_row& x, const tile& dst) { redo(args, x, dst); });
        }
        if (args.non_temporal)
            all_.mover.finish_streaming();
    }

private:
    /// What is read twice, or goes through a buffer, stays in L1 unless one row is longer.
    static constexpr std::int64_t l1_tile_floats = 4096;
    static constexpr std::int64_t direct_tile_floats = 16384;

    /// Strided rows come in larger tiles, so that each line of memory serves all the rows that share it. A tile stays
    /// in L2 if that leaves it a line's worth of rows. The result never falls as the rows grow.
    static std::int64_t strided_tile_floats(std::int64_t pitch) {
        return std::max(std::min<std::int64_t>(32 * pitch, 129 << 10), std::min<std::int64_t>(16 * pitch, 1 << 20));
    }

    [[nodiscard]] std::int64_t strided_tile_rows(int tasks) const {
        const std::int64_t pitch = odd_line_pitch(all_.columns);
        // Tasks that write to the same lines take them from each other. Two can afford that in very long rows.
        const std::int64_t gap = std::abs(all_.rows.strides[role::dst]) * all_.tensor(role::dst).type.bytes();
        const std::int64_t in_line = std::min(core::ceil_div(64, std::max<std::int64_t>(gap, 1)), all_.rows.size);
        const std::int64_t share = core::round_up(core::ceil_div(all_.rows.size * all_.outer.elements(), tasks),
                                                  core::ceil_div(in_line, all_.columns > 16384 ? 2 : 1));
        return std::max(l1_tile_floats / all_.columns, std::min(strided_tile_floats(pitch) / pitch, share));
    }

    void redo(const norm_args& args, const input_row& x, const tile& dst) const {
        all_.measure_in_f64(x).write(all_.mover, x, args.scale, args.shift, dst);
    }

    void normalise_narrow(norm_args args, const operands::window& part, const tile& input, float* buffer) const {
        args.rows = part.size.rows;
        const tile staged = tile::of(buffer, odd_line_pitch(args.rows));
        // Subnormals in the padding would be slow.
        for (std::int64_t column = 0; column < args.columns && args.rows % 16 != 0; ++column)
            std::fill_n(buffer + column * staged.row_stride + (args.rows & -16), 16, 0.0F);
        all_.mover.move(input, staged.transposed(), part.size);
        args.src = args.dst = staged.as_float_rows();
        const auto redo_row = [&](std::int64_t row) {
            redo(args, all_.row_after_sum(part, row, staged.transposed()), staged.transposed().from(row, 0));
        };
        args.fallback = handler_for(redo_row);
        all_.kernels.normalise_narrow(args);
        all_.mover.move(staged.transposed(), all_.at(role::dst, part), part.size);
    }

    const operands& all_;
    norm_args args_;
    std::int64_t tile_rows_;
    std::int64_t down_;
    bool is_narrow_;
    bool is_strided_;
};

} // namespace primlet::cpu::norm
