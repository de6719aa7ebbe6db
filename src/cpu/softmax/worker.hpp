// One task's part of a softmax. The kernels take dense rows of `Real`, so anything else goes through buffers.
#pragma once

#include "cpu/convert/line_streamer.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/softmax/plan.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace primlet::cpu::softmax {

template <class Real>
class softmax_worker {
    using role = core::softmax_problem::role;

public:
    /// The input and the gradient have a buffer each, and the results have two.
    static constexpr int buffers = 4;

    softmax_worker(const core::softmax_problem& problem, const softmax_plan& plan, const passes<Real>& form_passes,
                   const isa& set, Real* memory)
        : problem_(problem), plan_(plan), kernels_(kernels_for(set)), passes_(form_passes), mover_(set),
          memory_(memory), keeps_exponentials_(!problem.backward && problem.algorithm != PRIMLET_SOFTMAX_LOG),
          streamer_(set) {}

    /// Computes a tile whose rows are one piece.
    void run_tile(std::int64_t index) {
        locate(index, 0);
        if (plan_.down_columns) {
            const softmax_tile<Real> args = columns();
            passes_.down_columns(args, batch_, inf_as_zero(), traffic(true));
            return write_columns(args);
        }
        if (is_narrow_backward())
            return narrow_passes().along_rows(narrow_rows(), traffic(true));
        const bool in_place = is_dense(role::output) && !can_stream();
        const softmax_tile<Real> args = inputs(in_place ? tiles_[role::output] : next_result_buffer(size_.columns));
        passes_.along_rows(args, own_statistics(), inf_as_zero(), traffic(in_place));
        if (!in_place)
            write(tile::of(args.output, args.output_stride));
    }

    /// Computes a tile of longer rows, in three passes.
    void run_pieces(std::int64_t index, Real* statistics) {
        holds_row_ = plan_.holds_row;
        for (std::int64_t piece = 0; piece < plan_.pieces; ++piece)
            measure_piece(index, piece, statistics);
        merge_pieces(index, statistics);
        for (std::int64_t piece = plan_.pieces - 1; piece >= 0; --piece) // The last pieces are still in cache.
            apply_piece(index, piece, statistics);
    }

    /// Tasks may share the three passes. `statistics` holds the maxes and then the sums of a tile's rows, for each
    /// piece.
    void measure_piece(std::int64_t index, std::int64_t piece, Real* statistics) {
        locate(index, piece);
        if (plan_.down_columns)
            passes_.measure_down(columns(), own_statistics(), traffic(false));
        else if (is_narrow_backward())
            measure_narrow();
        else
            passes_.measure(inputs(results_of(piece)), own_statistics(),
                            traffic((is_dense(role::output) || holds_row_) && !problem_.backward));
        std::copy_n(maxes_.begin(), size_.rows, statistics_of(statistics, piece).maxes);
        std::copy_n(sums_.begin(), size_.rows, statistics_of(statistics, piece).sums);
    }

    /// Merges the pieces as online softmax does, and leaves in each piece's statistics what apply needs.
    void merge_pieces(std::int64_t index, Real* statistics) {
        locate(index, 0);
        const bool is_log = !problem_.backward && !keeps_exponentials_;
        for (std::int64_t row = 0; row < size_.rows; ++row) {
            const auto max_of = [&](std::int64_t piece) -> Real& {
                return statistics_of(statistics, piece).maxes[row];
            };
            const auto sum_of = [&](std::int64_t piece) -> Real& { return statistics_of(statistics, piece).sums[row]; };
            Real max = std::numeric_limits<Real>::lowest();
            for (std::int64_t piece = 0; piece < plan_.pieces && !problem_.backward; ++piece)
                max = std::max(max, max_of(piece));
            long double total = 0;
            int pieces_with_max = 0;
            for (std::int64_t piece = 0; piece < plan_.pieces; ++piece) {
                const double weight = problem_.backward ? 1 : std::exp(double{max_of(piece)} - max);
                // In the log form each sum lacks a 1. For the first piece with the max, so does the total.
                const bool regains_one = is_log && (max_of(piece) != max || pieces_with_max++ > 0);
                total += (regains_one ? sum_of(piece) + 1.0L : sum_of(piece)) * weight;
                sum_of(piece) = static_cast<Real>(weight);
            }

            const auto sum = static_cast<double>(total == 0 && inf_as_zero() && !problem_.backward ? 1 : total);
            const double shared = is_log ? std::log1p(sum) : sum;
            for (std::int64_t piece = 0; piece < plan_.pieces; ++piece) {
                sum_of(piece) = static_cast<Real>(keeps_exponentials_ ? sum_of(piece) / shared : shared);
                max_of(piece) = max;
            }
        }
    }

    void apply_piece(std::int64_t index, std::int64_t piece, Real* statistics) {
        locate(index, piece);
        const auto take_statistics = [&] {
            std::copy_n(statistics_of(statistics, piece).maxes, size_.rows, maxes_.begin());
            std::copy_n(statistics_of(statistics, piece).sums, size_.rows, sums_.begin());
            return own_statistics();
        };
        if constexpr (std::is_same_v<Real, float>)
            if (!plan_.down_columns && is_narrow_backward())
                return narrow_passes().apply(narrow_rows(), take_statistics());

        const bool in_place = plan_.down_columns ? has_dense_columns(role::output) : is_dense(role::output);
        const bool are_kept = keeps_exponentials_ && (in_place || holds_row_);
        const softmax_tile<Real> args = plan_.down_columns ? columns(!are_kept)
                                        : are_kept         ? with_output({}, results_of(piece))
                                                           : inputs(results_of(piece));
        if (keeps_exponentials_ && !are_kept) // dst could not hold them exactly, so they are computed again.
            (plan_.down_columns ? passes_.measure_down : passes_.measure)(args, own_statistics(), traffic(false));
        (plan_.down_columns ? passes_.apply_down : passes_.apply)(args, take_statistics());
        if (plan_.down_columns)
            write_columns(args);
        else if (!in_place)
            mover_.move(tile::of(args.output, args.output_stride), tiles_[role::output], size_);
    }

    void finish() {
        if (!plan_.policy.non_temporal)
            return;
        streamer_.stream(pending_);
        streamer_.finish();
    }

private:
    [[nodiscard]] bool inf_as_zero() const { return problem_.algorithm == PRIMLET_SOFTMAX_INF_AS_ZERO; }
    [[nodiscard]] bool is_dense(role which) const {
        return tiles_[which].type == real_type<Real> && tiles_[which].column_stride == 1;
    }

    [[nodiscard]] row_statistics<Real> own_statistics() { return {maxes_.data(), sums_.data()}; }

    [[nodiscard]] bool is_narrow_backward() const {
        return problem_.backward && std::ranges::all_of(tiles_, [&](const tile& each) {
                   return each.type == tiles_[0].type && each.type.bytes() == 2 && each.column_stride == 1;
               });
    }

    [[nodiscard]] bool has_dense_columns(role which) const {
        return tiles_[which].type == real_type<Real> && tiles_[which].row_stride == 1 && size_.rows >= plan_.lanes;
    }

    [[nodiscard]] bool is_contiguous(role which) const {
        return tiles_[which].column_stride == 1 && (size_.rows == 1 || tiles_[which].row_stride == size_.columns);
    }

    [[nodiscard]] bool can_stream() const { return plan_.policy.non_temporal && is_contiguous(role::output); }

    [[nodiscard]] row_statistics<Real> statistics_of(Real* statistics, std::int64_t piece) const {
        return {statistics + 2 * piece * plan_.tile_rows, statistics + (2 * piece + 1) * plan_.tile_rows};
    }

    void locate(std::int64_t index, std::int64_t piece) {
        // There are several tiles along the rows or along the batch, and never along both.
        const std::int64_t inner =
            plan_.interleaves ? plan_.other_rows.elements() : plan_.tiles_along * plan_.tiles_in_batch;
        const std::int64_t other = plan_.interleaves ? index % inner : index / inner;
        const std::int64_t part = plan_.interleaves ? index / inner : index % inner;
        const std::int64_t first = plan_.tiles_in_batch > 1 ? 0 : part * plan_.tile_rows;
        const std::int64_t matrix = plan_.tiles_in_batch > 1 ? part * plan_.tile_batch : 0;
        batch_ = std::min(plan_.tile_batch, plan_.batch.size - matrix);
        const core::range columns = plan_.pieces > 1
                                        ? core::even_part(plan_.length, plan_.pieces, piece)
                                        : core::range{matrix * plan_.length, (matrix + batch_) * plan_.length};
        const auto offsets = plan_.other_rows.offsets(other);
        size_ = {std::min(plan_.tile_rows, plan_.rows.size - first), columns.size()};
        for (std::size_t which = 0; which < tiles_.size(); ++which) {
            const core::tensor& tensor = *problem_.tensors[which];
            tiles_[which] = tile{tensor.data, tensor.type, plan_.rows.strides[which], problem_.along.strides[which]}
                                .moved(offsets[which])
                                .from(first, columns.begin);
        }
    }

    /// The two buffers take turns, so that one can still be on its way to memory.
    tile next_result_buffer(std::int64_t row_stride) {
        turn_ = 1 - turn_;
        return tile::of(memory_ + (2 + turn_) * plan_.buffer_elements, row_stride);
    }

    tile results_of(std::int64_t piece) {
        if (holds_row_)
            return tile::of(
                memory_ + 2 * plan_.buffer_elements + core::even_part(plan_.length, plan_.pieces, piece).begin, 0);
        return is_dense(role::output) ? tiles_[role::output] : next_result_buffer(size_.columns);
    }

    [[nodiscard]] softmax_tile<Real> with_output(softmax_tile<Real> args, const tile& output) const {
        args.output = reinterpret_cast<Real*>(output.data);
        args.output_stride = output.row_stride;
        args.rows = size_.rows;
        args.columns = size_.columns;
        return args;
    }

    /// `dense(role)` gives that input as the kernels read it.
    template <class Dense>
    [[nodiscard]] softmax_tile<Real> inputs(const tile& output, Dense dense) const {
        const tile input = dense(role::input);
        const tile gradient = problem_.backward ? dense(role::gradient) : input;
        return with_output({reinterpret_cast<const Real*>(input.data), input.row_stride,
                            reinterpret_cast<const Real*>(gradient.data), gradient.row_stride, nullptr, 0, 0, 0},
                           output);
    }

    [[nodiscard]] softmax_tile<Real> inputs(const tile& output) const {
        return inputs(output, [&](role which) {
            const tile staged = tile::of(memory_ + which * plan_.buffer_elements, size_.columns);
            if (!is_dense(which))
                mover_.move(tiles_[which], staged, size_);
            return is_dense(which) ? tiles_[which] : staged;
        });
    }

    [[nodiscard]] const narrow_backward_passes& narrow_passes() const {
        return kernels_.narrow_backward[tiles_[0].type == PRIMLET_F16][problem_.algorithm == PRIMLET_SOFTMAX_LOG];
    }

    [[nodiscard]] softmax_tile<std::uint16_t> narrow_rows() const {
        const auto& [input, gradient, output] = tiles_;
        const auto elements = [](const tile& rows) { return reinterpret_cast<std::uint16_t*>(rows.data); };
        return {elements(input),  input.row_stride,  elements(gradient), gradient.row_stride,
                elements(output), output.row_stride, size_.rows,         size_.columns};
    }

    void measure_narrow() {
        if constexpr (std::is_same_v<Real, float>)
            narrow_passes().measure(narrow_rows(), own_statistics(), traffic(false));
    }

    /// Returns the present tile transposed, with a lane for each row.
    softmax_tile<Real> columns(bool needs_inputs = true) {
        const std::int64_t stride = core::round_up(size_.rows, plan_.tile_batch > 1 && size_.rows > 16 ? 1 : 16);
        const tile results =
            has_dense_columns(role::output) ? tiles_[role::output].transposed() : next_result_buffer(stride);
        softmax_tile<Real> args = inputs(results, [&](role which) {
            if (has_dense_columns(which) || !needs_inputs)
                return tiles_[which].transposed();
            const tile staged = tile::of(memory_ + which * plan_.buffer_elements, stride);
            // The idle lanes may hold subnormals, which would be slow.
            if (plan_.tile_rows < plan_.lanes && size_.columns > cleared_columns_[which]) {
                cleared_columns_[which] = size_.columns;
                std::memset(staged.data, 0, size_.columns * stride * sizeof(Real));
            }
            mover_.move(tiles_[which], staged.transposed(), size_);
            return staged;
        });
        args.rows = plan_.pieces > 1 ? size_.columns : plan_.length;
        args.columns = std::max(size_.rows, plan_.lanes); // Only buffers have fewer, and they are padded.
        return args;
    }

    void write_columns(const softmax_tile<Real>& done) {
        if (!has_dense_columns(role::output))
            mover_.move(tile::of(done.output, done.output_stride).transposed(), tiles_[role::output], size_);
    }

    /// The next tile mostly follows this one in memory, so kernels prefetch beyond the present one.
    background_traffic traffic(bool prefetches_output) {
        background_traffic next{{}, plan_.policy.prefetch, std::exchange(pending_, {})};
        for (const role which : {role::input, role::gradient, role::output})
            if (plan_.policy.prefetch != prefetching::by_hardware && is_contiguous(which) &&
                (which != role::output || prefetches_output))
                next.prefetch_from[which] = reinterpret_cast<std::uintptr_t>(tiles_[which].data);
        return next;
    }

    /// Writes the results. Under non-temporal stores, it leaves the whole cache lines for the next tile's kernel to
    /// stream.
    void write(const tile& results) {
        const tile& output = tiles_[role::output];
        if (!can_stream())
            return mover_.move(results, output, size_);
        if (output.type != results.type)
            mover_.move(results, {results.data, output.type, size_.columns, 1}, size_);
        pending_ = streamer_.write_ends({results.data, output.data, size_.rows * size_.columns * output.type.bytes()});
    }

    const core::softmax_problem& problem_;
    const softmax_plan& plan_;
    const kernel_table& kernels_;
    const passes<Real>& passes_;
    tile_mover mover_;
    Real* memory_;
    bool keeps_exponentials_;
    bool holds_row_ = false;

    std::array<tile, 3> tiles_{}; ///< The present tile, by role.
    tile_size size_{};            ///< The columns of a batch's matrices follow each other.
    std::int64_t batch_ = 1;
    std::array<std::int64_t, 2> cleared_columns_{}; ///< How much of each input's buffer has been cleared.
    int turn_ = 0;
    convert::byte_copy pending_{};
    line_streamer streamer_;
    alignas(64) std::array<Real, softmax_plan::most_rows> maxes_;
    alignas(64) std::array<Real, softmax_plan::most_rows> sums_;
};

} // namespace primlet::cpu::softmax
