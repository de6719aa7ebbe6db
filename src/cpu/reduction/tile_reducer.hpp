// Reduces one tile of outputs, as its plan says. `Real` is the type of the sums.
#pragma once

#include "cpu/convert/tile_mover.hpp"
#include "cpu/reduction/kernels.hpp"
#include "cpu/reduction/plan.hpp"

#include <cmath>
#include <utility>

namespace primlet::cpu {

/// The results so far for each slot and output of a tile.
template <class Real>
struct partial_results {
    Real* values;
    std::int64_t* indices; ///< For the arg forms.

    static std::int64_t bytes(std::int64_t count, bool with_indices) {
        return padded(count) * (sizeof(Real) + (with_indices ? 8 : 0));
    }

    static partial_results at(std::byte* memory, std::int64_t count) {
        return {reinterpret_cast<Real*>(memory),
                reinterpret_cast<std::int64_t*>(memory + padded(count) * sizeof(Real))};
    }

    /// Kernels write whole vectors.
    static std::int64_t padded(std::int64_t count) { return core::round_up(count, 16); }
};

/// What a task needs besides its stack of partial results.
template <class Real>
struct alignas(64) reduction_workspace {
    std::array<Real, reduction_plan::staging_elements> staged;
    std::array<Real, reduction_plan::widest_tile> places;
};

template <class Real>
class tile_reducer {
public:
    using partial = partial_results<Real>;

    tile_reducer(const core::reduction_problem& problem, const reduction_plan& plan, const isa& set, std::int64_t index,
                 reduction_workspace<Real>& workspace)
        : problem_(problem), plan_(plan), kernels_(reductions_for(set).by_algorithm), mover_(set),
          workspace_(workspace) {
        const std::int64_t first = index % plan.tiles_along * plan.tile_width;
        const auto [src_offset, dst_offset] = plan.other_outputs.offsets(index / plan.tiles_along);
        width_ = std::min(plan.tile_width, plan.outputs.size - first);
        src_ = tile{const_cast<std::byte*>(problem.src), problem.src_type, plan.outputs.strides[0], plan.run.strides[0]}
                   .moved(src_offset)
                   .from(first, 0);
        dst_ = tile{problem.dst, problem.dst_type, 0, plan.outputs.strides[1]}.moved(dst_offset).from(0, first);
    }

    void reduce_leaf(std::int64_t leaf, const partial& to) const {
        const std::int64_t run = leaf / plan_.leaves_per_run;
        const std::int64_t first = leaf % plan_.leaves_per_run * plan_.leaf_length;
        const tile inputs =
            plan_.kind == leaf_kind::gathered ? src_ : src_.moved(plan_.runs.offsets(run)[0]).from(0, first);
        const std::int64_t length = std::min(plan_.leaf_length, plan_.run.size - first);
        switch (plan_.kind) {
        case leaf_kind::rows: reduce_rows(inputs, length, to); break;
        case leaf_kind::columns: reduce_columns(inputs.transposed(), length, to); break;
        case leaf_kind::gathered: reduce_gathered(first, to); break;
        }
        if (problem_.finds_index())
            for (std::int64_t slot = 0, index = 0; slot < plan_.slots; ++slot)
                for (std::int64_t output = 0; output < width_; ++output, ++index)
                    to.indices[index] = run * plan_.run.size + first + slot +
                                        static_cast<std::int64_t>(workspace_.places[index]) * plan_.slots;
    }

    void combine(const partial& to, const partial& later) const { combine(to, later, plan_.slots * width_); }

    /// Folds the slots, and writes the tile's outputs.
    void finish(const partial& total) const {
        for (std::int64_t count = plan_.slots / 2 * width_; count >= width_; count /= 2)
            combine(total, {total.values + count, total.indices + count}, count);
        if (problem_.finds_index())
            return mover_.move({reinterpret_cast<std::byte*>(total.indices), dst_.type, 0, 1}, dst_, {1, width_});

        const tile values = tile::of(total.values, 0);
        if (auto length = static_cast<Real>(problem_.reduced.elements()); problem_.algorithm == PRIMLET_REDUCE_MEAN)
            mover_.combine(values, arithmetic::divide, {tile::of(&length, 0).data, values.type, 0, 0}, {1, width_});
        if (problem_.algorithm == PRIMLET_REDUCE_L2)
            std::transform(total.values, total.values + width_, total.values, [](Real sum) { return std::sqrt(sum); });
        mover_.move(values, dst_, {1, width_});
    }

private:
    [[nodiscard]] const reduce_kernels& kernels_for(const tile& source) const {
        return kernels_[problem_.algorithm][source.type.id];
    }

    /// The kernels sum an f64 source in f64, and any other in f32.
    [[nodiscard]] static bool is_readable(const tile& source) {
        return (source.type == PRIMLET_F64) == std::is_same_v<Real, double>;
    }

    [[nodiscard]] tile stage(const tile& source, tile_size size) const {
        const tile staged = tile::of(workspace_.staged.data(), size.columns);
        mover_.move(source, staged, size);
        return staged;
    }

    void reduce_rows(tile inputs, std::int64_t length, const partial& to) const {
        if (!is_readable(inputs))
            inputs = stage(inputs, {width_, length});
        reduce_args args{inputs.data, inputs.row_stride, width_, length, 0, to.values, workspace_.places.data()};
        if (plan_.prefetches && inputs.data != reinterpret_cast<std::byte*>(workspace_.staged.data())) {
            const std::int64_t bytes = inputs.type.bytes();
            args.in_order = width_ == 1 || inputs.row_stride == length;
            args.ahead = core::ceil_div(4096, std::max<std::int64_t>(length * bytes, 128)) * inputs.row_stride * bytes;
        }
        kernels_for(inputs).reduce_rows(args);
    }

    void reduce_columns(const tile& inputs, std::int64_t rows, const partial& to) const {
        const std::int64_t slots = plan_.slots;
        const bool in_place = is_readable(inputs) && (inputs.column_stride == 1 || width_ == 1) &&
                              (slots == 1 || inputs.row_stride == width_);
        const std::int64_t pass_rows = reduction_plan::rows_per_pass * slots;
        for (std::int64_t row = 0; row < rows; row += pass_rows) {
            const std::int64_t count = std::min(pass_rows, rows - row);
            const tile pass = in_place ? inputs.from(row, 0) : stage(inputs.from(row, 0), {count, width_});
            // Rows that lie far apart share a few cache sets, which have no room for a second pass.
            const std::int64_t next_pass = pass_rows * pass.row_stride * pass.type.bytes();
            reduce_args args{pass.data,
                             pass.row_stride * slots,
                             count / slots,
                             slots * width_,
                             plan_.prefetches && std::abs(next_pass) <= 128 << 10 ? next_pass : 0,
                             to.values,
                             workspace_.places.data(),
                             row / slots};
            kernels_for(pass).reduce_columns(args);
            if (count % slots == 0)
                continue;
            // A last wide row that fills only some slots.
            args.src = pass.from(args.rows * slots, 0).data;
            args.rows_before += std::exchange(args.rows, 1);
            args.columns = count % slots * width_;
            kernels_for(pass).reduce_columns(args);
        }
    }

    void reduce_gathered(std::int64_t first, const partial& to) const {
        const std::int64_t length = std::min(plan_.leaf_length, problem_.reduced.elements() - first);
        const core::shared_axis<1>& next_axis = plan_.runs[plan_.runs.size() - 1];
        const tile staged = tile::of(workspace_.staged.data(), length);
        for (std::int64_t done = 0; done < length;) {
            // The rest of a run, or as many whole runs as are evenly spaced.
            const std::int64_t run = (first + done) / plan_.run.size;
            const std::int64_t columns = std::min(plan_.run.size - (first + done) % plan_.run.size, length - done);
            const std::int64_t runs = columns < plan_.run.size
                                          ? 1
                                          : std::min((length - done) / columns, next_axis.size - run % next_axis.size);
            const tile from = src_.moved(problem_.reduced.offsets(first + done)[0]);
            if (runs > width_)
                for (std::int64_t output = 0; output < width_; ++output)
                    mover_.move({from.from(output, 0).data, from.type, next_axis.strides[0], from.column_stride},
                                {staged.from(output, done).data, staged.type, columns, 1}, {runs, columns});
            else
                for (std::int64_t each = 0; each < runs; ++each)
                    mover_.move(from.moved(each * next_axis.strides[0]), staged.from(0, done + each * columns),
                                {width_, columns});
            done += runs * columns;
        }
        reduce_rows(staged, length, to);
    }

    void combine(const partial& to, const partial& other, std::int64_t count) const {
        const primlet_reduction algorithm = problem_.algorithm;
        if (!problem_.finds_index()) {
            const bool is_sum = algorithm < PRIMLET_REDUCE_MAX || algorithm > PRIMLET_REDUCE_PRODUCT;
            return kernels_[is_sum ? PRIMLET_REDUCE_SUM : algorithm][real_type<Real>.id].reduce_columns(
                {reinterpret_cast<const std::byte*>(other.values), 0, 1, count, 0, to.values, nullptr, 1});
        }
        const Real sign = algorithm == PRIMLET_REDUCE_ARGMAX ? 1 : -1;
        for (std::int64_t index = 0; index < count; ++index) {
            // The earlier one holds unless the later beats it. Without branches, since either is as likely.
            const std::array values{to.values[index], other.values[index]};
            const std::array indices{to.indices[index], other.indices[index]};
            const int first = indices[1] < indices[0] ? 1 : 0;
            const bool holds = static_cast<int>(sign * values[1 - first] <= sign * values[first]) |
                               static_cast<int>(std::isnan(values[first]));
            to.values[index] = values[holds ? first : 1 - first];
            to.indices[index] = indices[holds ? first : 1 - first];
        }
    }

    const core::reduction_problem& problem_;
    const reduction_plan& plan_;
    const decltype(reduction_kernels::by_algorithm)& kernels_;
    tile_mover mover_;
    reduction_workspace<Real>& workspace_;
    std::int64_t width_;
    tile src_{}; ///< A row for each output, along the first run.
    tile dst_{};
};

} // namespace primlet::cpu
