// Reduces one tile of outputs, as its plan says. `Real` is the type of the sums.
#pragma once

#include "core/rescaling.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/reduction/kernels.hpp"
#include "cpu/reduction/plan.hpp"

#include <cmath>
#include <utility>

namespace primlet::cpu::reduction {

/// After the plain attempt, sums are repeated with rescaled inputs, and products with their exponents kept apart.
enum class attempt : std::uint8_t { plain, shrunk, stretched, with_exponents };

inline bool has_indices(primlet_reduction algorithm) {
    return algorithm == PRIMLET_REDUCE_PRODUCT || algorithm >= PRIMLET_REDUCE_ARGMAX;
}

/// The results so far for each accumulator and output of a tile.
template <class Real>
struct partial_results {
    Real* values;
    std::int64_t* indices; ///< These serve argmax and argmin. A product keeps its exponents here.

    static std::int64_t bytes(std::int64_t count, bool with_indices) {
        return padded(count) * (sizeof(Real) + (with_indices ? 8 : 0));
    }

    static partial_results at(std::byte* memory, std::int64_t count) {
        return {reinterpret_cast<Real*>(memory),
                reinterpret_cast<std::int64_t*>(memory + padded(count) * sizeof(Real))};
    }

    /// Kernels write whole vectors.
    static std::int64_t padded(std::int64_t count) { return core::round_up(count, 16) + 16; }
};

/// What a task needs besides its stack of partial results.
template <class Real>
struct alignas(64) reduction_workspace {
    std::array<Real, reduction_plan::staging_elements> staged;
    std::array<Real, reduction_plan::widest_tile + 16> positions;
};

template <class Real>
class tile_reducer {
public:
    using partial = partial_results<Real>;

    tile_reducer(const core::reduction_problem& problem, const reduction_plan& plan, const isa& set, std::int64_t index,
                 reduction_workspace<Real>& workspace)
        : problem_(problem), plan_(plan), kernels_(reduction::kernels_for(set)), mover_(set), workspace_(workspace) {
        const std::int64_t first = index % plan.tiles_along * plan.tile_width;
        const std::int64_t matrix = index / plan.tiles_along % plan.tiles_down * plan.tile_batch;
        const auto [src_offset, dst_offset] = plan.other_outputs.offsets(index / plan.tiles_along / plan.tiles_down);
        batch_ = std::min(plan.tile_batch, plan.batch.size - matrix);
        width_ = std::min(plan.tile_width, plan.outputs.size - first);
        src_ = tile{const_cast<std::byte*>(problem.src), problem.src_type, plan.outputs.strides[0],
                    plan.inner_reduced.strides[0]}
                   .moved(src_offset + matrix * plan.batch.strides[0])
                   .from(first, 0);
        dst_ = tile{problem.dst, problem.dst_type, plan.batch.strides[1], plan.outputs.strides[1]}
                   .moved(dst_offset)
                   .from(matrix, first);
    }

    [[nodiscard]] std::int64_t outputs() const { return batch_ * width_; }

    /// The calls that follow belong to this attempt.
    void begin(attempt how) { attempt_ = how; }

    void reduce_leaf(std::int64_t leaf, const partial& to) const {
        const std::int64_t row = leaf / plan_.leaves_per_row;
        const std::int64_t first = leaf % plan_.leaves_per_row * plan_.leaf_length;
        const tile inputs =
            plan_.kind == leaf_kind::gathered ? src_ : src_.moved(plan_.outer_reduced.offsets(row)[0]).from(0, first);
        const std::int64_t length = std::min(plan_.leaf_length, plan_.inner_reduced.size - first);
        switch (plan_.kind) {
        case leaf_kind::rows: reduce_rows(inputs, length, to); break;
        case leaf_kind::columns: reduce_columns(inputs.transposed(), length, to); break;
        case leaf_kind::batch: reduce_batch(inputs.transposed(), length, to); break;
        case leaf_kind::gathered: reduce_gathered(first, to); break;
        }
        if (attempt_ == attempt::with_exponents)
            std::copy_n(workspace_.positions.begin(), plan_.accumulators * outputs(), to.indices);
        if (problem_.finds_index())
            for (std::int64_t accumulator = 0, index = 0; accumulator < plan_.accumulators; ++accumulator)
                for (std::int64_t output = 0; output < outputs(); ++output, ++index)
                    to.indices[index] = row * plan_.inner_reduced.size + first + accumulator +
                                        static_cast<std::int64_t>(workspace_.positions[index]) * plan_.accumulators;
    }

    void combine(const partial& to, const partial& later) const { combine(to, later, plan_.accumulators * outputs()); }

    /// Turns plain products into significands and exponents.
    void split_exponents(const partial& products) const {
        for (std::int64_t index = 0; index < plan_.accumulators * outputs(); ++index)
            keep_product(products, index, products.values[index], 0);
    }

    void fold_accumulators(const partial& total) const {
        for (std::int64_t count = plan_.accumulators / 2 * width_; count >= width_; count /= 2)
            combine(total, {total.values + count, total.indices + count}, count);
    }

    /// Turns folded totals into results.
    void finalise(const partial& total) const {
        Real* const end = total.values + outputs();
        const tile values = tile::of(total.values, width_);
        if (auto length = static_cast<Real>(problem_.reduced.elements()); problem_.algorithm == PRIMLET_REDUCE_MEAN)
            mover_.combine(values, arithmetic::divide, {tile::of(&length, 0).data, values.type, 0, 0}, {1, outputs()});
        if (problem_.algorithm == PRIMLET_REDUCE_L2)
            std::transform(total.values, end, total.values, [](Real sum) { return std::sqrt(sum); });
        if (attempt_ == attempt::with_exponents)
            std::transform(total.values, end, total.indices, total.values,
                           [](Real significand, long exponent) { return std::scalbln(significand, exponent); });
    }

    void write(const partial& results) const {
        mover_.move(problem_.finds_index() ? tile{reinterpret_cast<std::byte*>(results.indices), dst_.type, width_, 1}
                                           : tile::of(results.values, width_),
                    dst_, {batch_, width_});
    }

private:
    [[nodiscard]] const reduce_kernels& kernels_for(const tile& source) const {
        return attempt_ == attempt::with_exponents ? kernels_.products_with_exponents[source.type.id]
                                                   : kernels_.by_algorithm[problem_.algorithm][source.type.id];
    }

    [[nodiscard]] bool rescales() const { return attempt_ == attempt::shrunk || attempt_ == attempt::stretched; }

    /// The kernels sum an f64 source in f64, and any other in f32.
    [[nodiscard]] bool is_readable(const tile& source) const {
        return (source.type == PRIMLET_F64) == std::is_same_v<Real, double> && !rescales();
    }

    /// The source may be staged already, and need only be rescaled.
    [[nodiscard]] tile stage(const tile& source, tile_size size, std::int64_t offset = 0) const {
        Real* const first = workspace_.staged.data() + offset;
        const tile staged = tile::of(first, size.columns);
        if (source.data != staged.data)
            mover_.move(source, staged, size);
        if (rescales()) {
            const Real factor =
                std::ldexp(Real{1}, (attempt_ == attempt::shrunk ? -1 : 1) * core::rescaling<Real>::exponent);
            std::transform(first, first + size.rows * size.columns, first, [=](Real x) { return x * factor; });
        }
        return staged;
    }

    [[nodiscard]] reduce_args args_for(const tile& inputs, tile_size size, const partial& to) const {
        const bool is_staged = inputs.data == reinterpret_cast<std::byte*>(workspace_.staged.data());
        return {inputs.data, inputs.row_stride,          size.rows, size.columns, is_staged ? 0 : plan_.prefetch_bytes,
                to.values,   workspace_.positions.data()};
    }

    void reduce_rows(tile inputs, std::int64_t length, const partial& to) const {
        if (!is_readable(inputs))
            inputs = stage(inputs, {width_, length});
        const bool is_copied = dst_.type == real_type<Real> && dst_.column_stride == 1;
        kernels_for(inputs).reduce_rows(
            {args_for(inputs, {width_, length}, to),
             is_copied ? reinterpret_cast<std::uintptr_t>(dst_.data) : reinterpret_cast<std::uintptr_t>(to.values),
             plan_.reads_in_order});
    }

    /// Counts in wide rows, which have a row of `inputs` for each accumulator. Each quarter of the wide rows is a
    /// stream.
    void reduce_columns(const tile& inputs, std::int64_t rows, const partial& to) const {
        const std::int64_t accumulators = plan_.accumulators;
        const bool rows_adjoin = accumulators == 1 || inputs.row_stride == width_;
        const bool in_place =
            is_readable(inputs) && (inputs.column_stride == 1 || width_ == 1) && (rows_adjoin || width_ >= 24);
        // Rows with gaps between them take a call for each accumulator.
        const auto add_rows = [&](const tile& wide, column_args args) {
            const std::int64_t columns = args.columns;
            args.columns = in_place && !rows_adjoin ? width_ : columns;
            for (std::int64_t first = 0; first < columns; first += args.columns) {
                args.values = to.values + first;
                args.positions = workspace_.positions.data() + first;
                kernels_for(wide).reduce_columns(args);
                args.src += inputs.row_stride * inputs.type.bytes();
            }
        };
        const auto readable = [&](std::int64_t first, std::int64_t count, std::int64_t staging_offset) {
            const tile part = inputs.from(first * accumulators, 0);
            tile wide = in_place ? part : stage(part, {count, width_}, staging_offset);
            wide.row_stride *= accumulators;
            return wide;
        };

        const std::int64_t quarter = rows / accumulators / reduction_streams;
        const std::int64_t pass =
            in_place ? quarter : reduction_plan::staging_elements / reduction_streams / (accumulators * width_);
        for (std::int64_t first = 0; first < quarter; first += pass) {
            const tile_size size{std::min(pass, quarter - first), accumulators * width_};
            const std::int64_t apart = in_place ? quarter * accumulators * inputs.row_stride : size.rows * size.columns;
            tile wide{};
            for (int stream = reduction_streams - 1; stream >= 0; --stream)
                wide = readable(stream * quarter + first, size.rows * accumulators, stream * apart);
            add_rows(wide, {args_for(wide, size, to), first > 0, first, reduction_streams, apart, quarter});
        }

        const std::int64_t done = reduction_streams * quarter;
        const std::int64_t left = rows - done * accumulators;
        if (left == 0)
            return;
        const tile rest = readable(done, left, 0);
        add_rows(rest, {args_for(rest, {1, accumulators * width_}, to), done > 0, done, left / accumulators,
                        rest.row_stride, 1});
        if (left % accumulators != 0) // The last wide row fills only some accumulators.
            add_rows(rest, {args_for(rest.from(left / accumulators, 0), {1, left % accumulators * width_}, to), true,
                            rows / accumulators});
    }

    /// Reduces a batch of small matrices. Each row of a matrix is a stream.
    void reduce_batch(const tile& inputs, std::int64_t rows, const partial& to) const {
        const std::int64_t apart = plan_.batch.strides[0];
        const auto add_matrices = [&](const tile& top, std::int64_t batch, const partial& own) {
            const bool adjoin = top.row_stride == width_ && apart == rows * width_;
            for (std::int64_t first = 0; first < rows; first += longest_chain)
                kernels_for(top).reduce_columns({args_for(top.from(first, 0), {1, width_}, own), first > 0, first,
                                                 std::min(longest_chain, rows - first), top.row_stride, 1, batch, apart,
                                                 adjoin});
        };
        if (!rescales())
            return add_matrices(inputs, batch_, to);
        for (std::int64_t matrix = 0; matrix < batch_; ++matrix)
            add_matrices(stage(inputs.moved(matrix * apart), {rows, width_}), 1,
                         {to.values + matrix * width_, nullptr});
    }

    void reduce_gathered(std::int64_t first, const partial& to) const {
        const std::int64_t length = std::min(plan_.leaf_length, problem_.reduced.elements() - first);
        const core::shared_axis<1>& next_axis = plan_.outer_reduced[plan_.outer_reduced.size() - 1];
        const tile staged = tile::of(workspace_.staged.data(), length);
        for (std::int64_t done = 0; done < length;) {
            // This copies the rest of the inner axis, or as many whole rows of it as are evenly spaced.
            const std::int64_t row = (first + done) / plan_.inner_reduced.size;
            const std::int64_t columns =
                std::min(plan_.inner_reduced.size - (first + done) % plan_.inner_reduced.size, length - done);
            const std::int64_t row_count =
                columns < plan_.inner_reduced.size
                    ? 1
                    : std::min((length - done) / columns, next_axis.size - row % next_axis.size);
            const tile from = src_.moved(problem_.reduced.offsets(first + done)[0]);
            if (row_count > width_)
                for (std::int64_t output = 0; output < width_; ++output)
                    mover_.move({from.from(output, 0).data, from.type, next_axis.strides[0], from.column_stride},
                                {staged.from(output, done).data, staged.type, columns, 1}, {row_count, columns});
            else
                for (std::int64_t each = 0; each < row_count; ++each)
                    mover_.move(from.moved(each * next_axis.strides[0]), staged.from(0, done + each * columns),
                                {width_, columns});
            done += row_count * columns;
        }
        reduce_rows(staged, length, to);
    }

    static void keep_product(const partial& to, std::int64_t index, Real product, std::int64_t exponent) {
        int own_exponent = 0;
        to.values[index] = std::frexp(product, &own_exponent);
        to.indices[index] = exponent + own_exponent;
    }

    void combine(const partial& to, const partial& other, std::int64_t count) const {
        const primlet_reduction algorithm = problem_.algorithm;
        if (attempt_ == attempt::with_exponents) {
            for (std::int64_t index = 0; index < count; ++index)
                keep_product(to, index, to.values[index] * other.values[index],
                             to.indices[index] + other.indices[index]);
            return;
        }
        if (!problem_.finds_index()) {
            const bool is_sum = algorithm < PRIMLET_REDUCE_MAX || algorithm > PRIMLET_REDUCE_PRODUCT;
            return kernels_.by_algorithm[is_sum ? PRIMLET_REDUCE_SUM : algorithm][real_type<Real>.id].reduce_columns(
                {{reinterpret_cast<const std::byte*>(other.values), 0, 1, count, 0, to.values, nullptr}, true});
        }
        const Real sign = algorithm == PRIMLET_REDUCE_ARGMAX ? 1 : -1;
        for (std::int64_t index = 0; index < count; ++index) {
            // The earlier value holds unless the later beats it. There is no branch, since either is as likely.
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
    const kernel_table& kernels_;
    tile_mover mover_;
    reduction_workspace<Real>& workspace_;
    std::int64_t width_;
    std::int64_t batch_;
    tile src_{}; ///< It has a row for each output, along the inner reduced axis.
    tile dst_{};
    attempt attempt_ = attempt::plain;
};

} // namespace primlet::cpu::reduction
