// A tile is the groups that a task takes at once. The task reads them twice: first for their ranges, and then to scale
// and round them. The second pass goes through an f32 buffer, a chunk at a time. A search for the least error
// reads them twice more in between.
#pragma once

#include "core/ops/quantize.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/quantize/covering_scales.hpp"
#include "cpu/quantize/scale_search.hpp"
#include "cpu/runtime/executor.hpp"

#include <mutex>

namespace primlet::cpu::quantize {

constexpr std::int64_t most_tile_groups = 512;
constexpr std::int64_t chunk_elements = 4096;

/// The position of a tile's first group. The size of a tile counts groups down and columns across.
struct tile_corner {
    std::int64_t matrix;
    std::int64_t group;
    std::int64_t column;
};

/// What both kinds of tile have: a range, a scale and a zero point for each group, and the buffer.
class group_tile {
protected:
    group_tile(const core::quantize_problem& problem, const isa& set)
        : problem_(problem), kernels_(kernels_for(set)), mover_(set) {}

    /// Moves to a tile. If the last group is shorter than the others, it makes a tile of its own.
    void start(tile_corner corner, tile_size most) {
        corner_ = corner;
        size_ = {std::clamp<std::int64_t>(problem_.rows / problem_.group - corner.group, 1, most.rows),
                 std::min(most.columns, problem_.columns - corner.column)};
        length_ = std::min(problem_.group, problem_.rows - corner.group * problem_.group);
    }

    void clear_ranges(std::int64_t count) {
        std::fill_n(least_.begin(), core::round_up(count, 16), 0.0F);
        std::fill_n(most_.begin(), core::round_up(count, 16), 0.0F);
    }

    /// The tile's part of src or dst, from this row of the tile on.
    [[nodiscard]] tile elements_of(const core::matrix_stack& stack, std::int64_t row) const {
        return tile::of(stack, problem_.batch, corner_.matrix)
            .from(corner_.group * problem_.group + row, corner_.column);
    }

    /// Stores a value for each group and reads it back, so that the codes fit the value as its type rounded it. The
    /// strides are those of the groups in `kept`. A tile of one group may ask for several `copies` of its values.
    void store(float* kept, const core::matrix_stack& stack, std::int64_t group_stride, std::int64_t column_stride,
               std::int64_t copies = 1) const {
        tile stored = tile::of(stack, problem_.batch, corner_.matrix).from(corner_.group, corner_.column);
        stored.row_stride = size_.rows > 1 ? stored.row_stride : 0;
        tile own = tile::of(kept, group_stride);
        own.column_stride = column_stride;
        mover_.move(own, stored, size_);
        mover_.move(stored, own, {size_.rows * copies, size_.columns});
    }

    /// Computes and stores the scales and zero points that cover the ranges. The arguments are those of `store`.
    void choose_scales(std::int64_t group_stride, std::int64_t column_stride, std::int64_t copies = 1) {
        const auto keep = [&](values& kept, const core::matrix_stack& stack) {
            store(kept.data(), stack, group_stride, column_stride, copies);
        };
        const bool has_zero_points = problem_.zero_points.data != nullptr;
        const std::int64_t count = size_.rows * size_.columns;
        const auto steps = static_cast<float>((1 << problem_.dst.type.bits()) - 1);
        values half_ranges; // NOLINT(*-member-init): the loop sets all that are read
        for (std::int64_t index = 0; index < count; ++index)
            half_ranges[index] =
                has_zero_points ? most_[index] / 2 - least_[index] / 2 : std::max(most_[index], -least_[index]);
        set_covering_scales(std::span(half_ranges).first(count),
                            core::integer_extent(problem_.dst.type.bits(), has_zero_points), problem_.scales.type,
                            scales_.data(), [&] { keep(scales_, problem_.scales); });
        std::fill_n(scales_.begin() + count * copies, 16, 1.0F); // The idle lanes must not divide by zero.
        if (!has_zero_points)
            return;
        const float lowest = problem_.dst.type.is_unsigned_code() ? 0 : -(steps + 1) / 2;
        for (std::int64_t index = 0; index < count; ++index)
            zero_points_[index] = lowest + std::min(steps, -least_[index] / scales_[index]);
        keep(zero_points_, problem_.zero_points);
    }

    struct alignas(64) values : std::array<float, most_tile_groups + 16> {};

    values least_{};
    values most_{};
    values scales_{};
    values zero_points_{};
    alignas(64) std::array<float, chunk_elements + 16> buffer_{};
    const core::quantize_problem& problem_;
    const kernel_table& kernels_;
    tile_mover mover_;
    tile_corner corner_{};
    tile_size size_{};
    std::int64_t length_ = 0; ///< The number of rows in each group.
};

/// A tile in which each group takes one lane of a vector. That suits any layout.
class tile_across_groups : protected group_tile {
public:
    tile_across_groups(const core::quantize_problem& problem, const isa& set) : group_tile(problem, set), set_(set) {}

    /// Long contiguous reads are faster, so a tile of dense rows is wide. A narrow tile lays several short groups side
    /// by side.
    static tile_size largest(const core::quantize_problem& problem) {
        const std::int64_t side_by_side = std::min(chunk_elements / problem.group & -16, most_tile_groups);
        return {problem.columns > 48 ? 1 : std::max<std::int64_t>(side_by_side / problem.columns, 1),
                problem.src.column_stride == 1 && problem.columns >= 2 * most_tile_groups ? most_tile_groups : 128};
    }

    /// Quantises a tile, and returns its height in groups.
    std::int64_t run(tile_corner corner, tile_size most) {
        begin(corner, most);
        measure({0, length_});
        choose_scales(size_.columns, 1, fold_);
        encode({0, length_});
        return size_.rows;
    }

    /// Quantises a tile that is one long group high, whose rows these tasks share. Sharing its columns would split its
    /// cache lines between cores.
    void run_shared(tile_corner corner, tile_size most, executor& workers, int tasks) {
        begin(corner, most);
        const std::int64_t folds = core::ceil_div(length_, folded_rows);
        if (folds < tasks) {
            run(corner, most);
            return;
        }
        const auto for_each_share = [&](auto action) {
            workers.for_each(tasks, tasks, [&](const work_item& work) {
                tile_across_groups own{problem_, set_};
                own.begin(corner, most);
                const auto [first, end] = core::even_part(folds, tasks, work.unit);
                action(own, core::range{first * folded_rows, std::min(end * folded_rows, length_)});
            });
        };
        std::mutex merging;
        for_each_share([&](tile_across_groups& own, core::range part) {
            own.measure(part);
            const std::scoped_lock lock{merging};
            merge_ranges(own, 1);
        });
        choose_scales(size_.columns, 1, fold_);
        for_each_share([&](tile_across_groups& own, core::range part) {
            own.scales_ = scales_;
            own.zero_points_ = zero_points_;
            own.encode(part);
        });
    }

protected:
    /// A narrow tile of a long group fills the vectors by folding this many rows into one.
    static constexpr std::int64_t folded_rows = 16;
    static constexpr std::int64_t widest_folded = most_tile_groups / folded_rows;

    [[nodiscard]] std::int64_t width() const { return fold_ * size_.rows * size_.columns; }
    [[nodiscard]] std::int64_t pitch() const { return core::round_up(width(), 16); }
    [[nodiscard]] tile in_buffer(std::int64_t group) {
        return tile::of(buffer_.data() + group * size_.columns, pitch() / fold_);
    }

    void begin(tile_corner corner, tile_size most, bool may_fold = true) {
        start(corner, most);
        fold_ = may_fold && size_.rows == 1 && size_.columns <= widest_folded && length_ >= 4 * folded_rows
                    ? folded_rows
                    : 1;
        clear_ranges(width());
    }

    void measure(core::range part) {
        for_each_chunk(part, true, [&](const grouped_rows& rows, std::int64_t /*row*/, tile_size /*chunk*/) {
            kernels_.down_columns.widen_ranges(rows, least_.data(), most_.data());
        });
        if (fold_ > 1)
            merge_ranges(*this, fold_);
    }

    void encode(core::range part) {
        for_each_chunk(part, false, [&](const grouped_rows& rows, std::int64_t row, tile_size chunk) {
            kernels_.down_columns.scale(rows, scales_.data(), zero_points_.data(), buffer_.data(), pitch());
            for (std::int64_t group = 0; group < size_.rows; ++group)
                mover_.move(in_buffer(group), elements_of(problem_.dst, group * length_ + row), chunk);
        });
    }

    /// Calls visit(folded rows, their first row, the size of each group's part) for each chunk of these rows.
    template <class Visit>
    void for_each_chunk(core::range part, bool is_first_pass, Visit visit) {
        const tile_size most{chunk_elements / pitch() * fold_, size_.columns};
        for_each_piece({part.size(), size_.columns}, most, [&](std::int64_t down, std::int64_t, tile_size chunk) {
            const std::int64_t row = part.begin + down;
            if (problem_.src.column_stride == 1 && width() == size_.columns)
                return visit({elements_of(problem_.src, row).as_float_rows(), chunk.rows, width()}, row, chunk);
            const std::int64_t folded = core::ceil_div(chunk.rows, fold_);
            if (is_first_pass || chunk.rows < length_) { // A lone chunk is still in the buffer.
                // Zeros pad the last row. Every range holds zero anyway.
                std::fill_n(buffer_.begin() + (folded - 1) * pitch(), pitch(), 0.0F);
                for (std::int64_t group = 0; group < size_.rows; ++group)
                    mover_.move(elements_of(problem_.src, group * length_ + row), in_buffer(group), chunk);
            }
            visit({tile::of(buffer_.data(), pitch()).as_float_rows(), folded, width()}, row, chunk);
        });
    }

private:
    /// Widens the ranges of the first folded row to hold those of another tile's first `rows`.
    void merge_ranges(const tile_across_groups& from, std::int64_t rows) {
        for (values ends : {from.least_, from.most_})
            kernels_.down_columns.widen_ranges(
                {tile::of(ends.data(), size_.columns).as_float_rows(), rows, size_.columns}, least_.data(),
                most_.data());
    }

    const isa& set_;
    std::int64_t fold_ = 1;
};

/// The same for the recipe of least error, whose arithmetic outweighs a transpose.
class searching_tile : tile_across_groups {
public:
    searching_tile(const core::quantize_problem& problem, const isa& set)
        : tile_across_groups(problem, set), search_(problem, kernels_.search) {}

    static tile_size largest(const core::quantize_problem& problem) {
        const std::int64_t fitting = std::max<std::int64_t>(most_searched_groups / problem.columns, 1);
        return {std::min(tile_across_groups::largest(problem).rows, fitting), most_searched_groups};
    }

    /// Quantises a tile, and returns its height in groups.
    std::int64_t run(tile_corner corner, tile_size most) {
        begin(corner, most, false);
        measure({0, length_});
        choose_scales(size_.columns, 1);
        const auto show_rows = [&](auto visit) {
            for_each_chunk({0, length_}, false,
                           [&](const grouped_rows& rows, std::int64_t, tile_size) { visit(rows); });
        };
        const auto store_scales = [&](float* scales) { store(scales, problem_.scales, size_.columns, 1); };
        search_.improve({least_.data(), most_.data(), width()}, scales_.data(), zero_points_.data(), show_rows,
                        store_scales);
        store_scales(scales_.data());
        if (problem_.zero_points.data != nullptr)
            store(zero_points_.data(), problem_.zero_points, size_.columns, 1);
        encode({0, length_});
        return size_.rows;
    }

private:
    scale_search search_;
};

/// A tile whose groups are contiguous, as in weights that are stored transposed. Vectors lie along the groups.
class tile_along_groups : group_tile {
public:
    tile_along_groups(const core::quantize_problem& problem, const isa& set) : group_tile(problem, set) {}

    static bool suits(const core::quantize_problem& problem) {
        return problem.src.row_stride == 1 && std::min(problem.group, problem.rows) >= 16;
    }

    /// A tile stays in L2 between its two passes. It has an even number of columns, so that no two tiles share a byte
    /// of nibbles.
    static tile_size largest(const core::quantize_problem& problem) {
        const std::int64_t fitting = std::min(longest_piece(problem), problem.rows) / problem.group;
        const std::int64_t groups = std::clamp<std::int64_t>(fitting, 1, 32);
        return {groups, std::clamp(4 * chunk_elements / (groups * problem.group),
                                   std::max<std::int64_t>(chunk_elements / longest_piece(problem), 2),
                                   most_tile_groups / groups) &
                            -2};
    }

    /// Quantises a tile, and returns its height in groups.
    std::int64_t run(tile_corner corner, tile_size most) {
        start(corner, most);
        const tile src = elements_of(problem_.src, 0).transposed();
        const tile dst = elements_of(problem_.dst, 0).transposed();
        clear_ranges(size_.rows * size_.columns);
        kernels_.along_rows.widen_ranges({src.as_float_rows(), size_.columns, length_, size_.rows}, least_.data(),
                                         most_.data());
        choose_scales(1, size_.rows);

        // A piece has all the groups of a column, or a part of its only group.
        const tile_size lines{size_.columns, size_.rows * length_};
        const std::int64_t piece = std::min(lines.columns, longest_piece(problem_));
        for_each_piece(
            lines, {chunk_elements / piece, piece}, [&](std::int64_t line, std::int64_t at, tile_size chunk) {
                kernels_.along_rows.scale(
                    {src.from(line, at).as_float_rows(), chunk.rows, chunk.columns / size_.rows, size_.rows},
                    &scales_[line * size_.rows], &zero_points_[line * size_.rows], buffer_.data(), chunk.columns);
                mover_.move(tile::of(buffer_.data(), chunk.columns), dst.from(line, at), chunk);
            });
        return size_.rows;
    }

private:
    /// How much of a column the buffer takes. If the buffer is then transposed, it must hold 16 columns.
    static std::int64_t longest_piece(const core::quantize_problem& problem) {
        return chunk_elements / (problem.dst.row_stride == 1 ? 1 : 16);
    }
};

} // namespace primlet::cpu::quantize
