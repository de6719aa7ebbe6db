// Normalises rows that are too long for a tile to hold enough of them. Tasks share the columns of a block of rows:
// first to measure it, and then to write it.
#pragma once

#include "cpu/norm/operands.hpp"

namespace primlet::cpu::norm {

class long_row_norm {
    using role = operands::role;
    using window = operands::window;

public:
    long_row_norm(const operands& all, const machine& host, int threads)
        : all_(all),
          row_blocks_(core::ceil_div(all.rows.size, all.has_dense_rows()
                                                        ? std::min(std::int64_t{4} * threads, most_block_rows)
                                                        : most_block_rows)),
          block_rows_(core::ceil_div(all.rows.size, row_blocks_)),
          block_ns_(all.work_ns(!all.has_dense_rows()) / static_cast<double>(row_blocks_ * all.outer.elements())),
          piece_columns_(all.has_dense_rows() && !all.adds() ? 4096 : 2048),
          sums_stride_(sums_before(core::round_up(all.columns, all.kernels.block_columns))),
          non_temporal_(all.policy_for(host, threads).non_temporal) {}

    /// whole_row_norm reads src once and forks once, so it is better unless the rows are too few to share, or too long
    /// for L2.
    static bool suits(const operands& all, const machine& host, int threads) {
        const bool is_dense = all.has_dense_rows();
        if (all.columns < (is_dense ? 65536 : 16384))
            return false;
        const long_row_norm work{all, host, threads};
        const std::int64_t rows = all.rows.size * all.outer.elements();
        const int tasks = work.split_for(threads).tasks;
        // Each unit of whole rows converts all the weights for itself, and strided rows share lines with other tasks.
        if (rows < (!is_dense ? 32 : all.converts_weights() ? 16 : 1) * tasks)
            return true;
        const bool leaves_l2 =
            is_dense ? 3 * all.columns * real_type<float>.bytes() > host.layout.l2_bytes : all.columns >= 65536;
        return leaves_l2 && tasks == threads && all.columns >= 4 * work.piece_columns_ * threads;
    }

    void execute(const core::call& current) const {
        executor& workers = stream::workers_of(current.on);
        const work_split split = split_for(workers.threads());
        // A task has the scale, the shift, a buffer, and a page that keeps its prefetches from the next task's lines.
        const std::int64_t buffer_rows = all_.has_dense_rows() && !all_.adds() ? 0 : block_rows_;
        const std::int64_t pitch = odd_line_pitch(piece_columns_);
        const std::int64_t task_floats = (2 + buffer_rows) * pitch + 1024;
        auto* const workspaces = reinterpret_cast<float*>(
            current.scratch((split.tasks * task_floats + block_rows_ * sums_stride_) * sizeof(float)));
        if (current.plan != nullptr)
            *current.plan =
                core::text("tasks=", split.tasks, " band_rows=", block_rows_, " piece_columns=", piece_columns_,
                           " non_temporal=", non_temporal_ ? "true" : "false");
        const auto for_each_share = [&](const auto& visit) {
            workers.for_each(split.tasks, split.units, [&](const work_item& item) {
                float* const own = workspaces + item.task * task_floats;
                visit(split.part(item), tile::of(own, pitch), all_.buffer_at(own + 2 * pitch, piece_columns_));
            });
        };

        for (std::int64_t index = 0; index < all_.outer.elements() * row_blocks_; ++index) {
            const core::range rows = core::even_part(all_.rows.size, row_blocks_, index % row_blocks_);
            row_block own{{all_.outer.offsets(index / row_blocks_), rows.begin, 0, {rows.size(), all_.columns}},
                          workspaces + split.tasks * task_floats,
                          {},
                          {}};
            bool is_settled = false;
            for (int pass = 1; !is_settled; ++pass) {
                for_each_share([&](core::range pieces, const tile& /*weights*/, const tile& buffer) {
                    measure(own, pieces, buffer);
                });
                is_settled = finalise(own, pass < most_measurements);
            }
            measure_fallback_rows(own, workers, split.tasks);
            for_each_share([&](core::range pieces, const tile& weights, const tile& buffer) {
                write(own, pieces, weights, buffer);
            });
        }
    }

private:
    static constexpr std::int64_t most_block_rows = 64;

    struct row_block {
        window whole;
        float* sums;
        std::array<row_coefficients, most_block_rows> coefficients;
        std::array<f64_norm, most_block_rows> fallback; ///< These are set only for the rows that need them.

        [[nodiscard]] window part(core::range columns) const {
            return {whole.offsets, whole.row, columns.begin, {whole.size.rows, columns.size()}};
        }
    };

    [[nodiscard]] work_split split_for(int threads) const {
        return {block_ns_, core::ceil_div(all_.columns, piece_columns_), threads};
    }

    [[nodiscard]] std::int64_t sums_before(std::int64_t column) const {
        return column / all_.kernels.block_columns * 2 * all_.kernels.lanes;
    }

    void measure(const row_block& own, core::range pieces, const tile& buffer) const {
        for (std::int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
            const window part =
                own.part({piece * piece_columns_, std::min((piece + 1) * piece_columns_, all_.columns)});
            norm_args args = all_.common_args();
            args.rows = part.size.rows;
            args.columns = part.size.columns;
            args.src = all_.as_dense_rows(all_.input(part, buffer, false), part.size, buffer);
            all_.kernels.measure_piece(args, own.coefficients.data(), own.sums + sums_before(part.column),
                                       sums_stride_);
        }
    }

    [[nodiscard]] bool finalise(row_block& own, bool may_move) const {
        bool is_settled = true;
        for (std::int64_t row = 0; row < own.whole.size.rows; ++row)
            is_settled &= all_.kernels.finalise_row(all_.common_args(), own.sums + row * sums_stride_, may_move,
                                                    own.coefficients[row]);
        return is_settled;
    }

    void measure_fallback_rows(row_block& own, executor& workers, int tasks) const {
        core::fixed_vector<std::int64_t, most_block_rows> rows;
        for (std::int64_t row = 0; row < own.whole.size.rows; ++row)
            if (!is_trusted(own.coefficients[row].factor))
                rows.push_back(row);
        workers.for_each(tasks, rows.size(), [&](const work_item& item) {
            const std::int64_t row = rows[static_cast<int>(item.unit)];
            own.fallback[row] = all_.measure_in_f64(all_.row_of(own.whole, row));
        });
    }

    void write(const row_block& own, core::range pieces, const tile& weights, const tile& buffer) const {
        norm_args args = all_.common_args();
        args.batch_rows = 1;
        args.non_temporal = non_temporal_;
        // The last piece takes columns from the one before, rather than be too short.
        const auto start_of = [&](std::int64_t piece) {
            const std::int64_t start = piece * piece_columns_;
            return start >= all_.columns ? all_.columns
                                         : std::min(start, (all_.columns - 4 * all_.kernels.lanes) & -64);
        };
        for (std::int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
            const core::range columns{start_of(piece), start_of(piece + 1)};
            all_.find_weights(args, columns, weights);
            all_.transform(
                args, own.part(columns), buffer,
                [&](const norm_args& staged) { all_.kernels.apply_to_piece(staged, own.coefficients.data()); },
                [&](std::int64_t row, const input_row& x, const tile& dst) {
                    own.fallback[row].write(all_.mover, x, args.scale, args.shift, dst);
                });
        }
        if (non_temporal_)
            all_.mover.finish_streaming();
    }

    const operands& all_;
    std::int64_t row_blocks_; ///< How many blocks each matrix has.
    std::int64_t block_rows_;
    double block_ns_;
    std::int64_t piece_columns_; ///< This is a multiple of block_columns on any tier.
    std::int64_t sums_stride_;
    bool non_temporal_;
};

} // namespace primlet::cpu::norm
