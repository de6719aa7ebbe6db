// Reduces one tile of outputs, as its plan says. `Real` is the type of the sums.
#pragma once

#include "core/rescaling.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/reduction/kernels.hpp"
#include "cpu/reduction/plan.hpp"

#include <cmath>
#include <utility>

namespace primlet::cpu {

/// After the plain attempt, sums are repeated with rescaled inputs, and products with their exponents kept apart.
enum class attempt : std::uint8_t { plain, shrunk, stretched, with_exponents };

inline bool has_indices(primlet_reduction algorithm) {
    return algorithm == PRIMLET_REDUCE_PRODUCT || algorithm >= PRIMLET_REDUCE_ARGMAX;
}

/// The results so far for each slot and output of a tile.
template <class Real>
struct partial_results {
    Real* values;
    std::int64_t* indices; ///< For the arg forms. A product keeps its exponents here.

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
    std::array<Real, reduction_plan::widest_tile + 16> places;
};

template <class Real>
class tile_reducer {
public:
    using partial = partial_results<Real>;

    tile_reducer(const core::reduction_problem& problem, const reduction_plan& plan, const isa& set, std::int64_t index,
                 reduction_workspace<Real>& workspace)
        : problem_(problem), plan_(plan), kernels_(reductions_for(set)), mover_(set), workspace_(workspace) {
        const std::int64_t first = index % plan.tiles_along * plan.tile_width;
        const std::int64_t layer = index / plan.tiles_along % plan.tiles_down * plan.tile_layers;
        const auto [src_offset, dst_offset] = plan.other_outputs.offsets(index / plan.tiles_along / plan.tiles_down);
        layers_ = std::min(plan.tile_layers, plan.layers.size - layer);
        width_ = std::min(plan.tile_width, plan.outputs.size - first);
        src_ = tile{const_cast<std::byte*>(problem.src), problem.src_type, plan.outputs.strides[0], plan.run.strides[0]}
                   .moved(src_offset + layer * plan.layers.strides[0])
                   .from(first, 0);
        dst_ = tile{problem.dst, problem.dst_type, plan.layers.strides[1], plan.outputs.strides[1]}
                   .moved(dst_offset)
                   .from(layer, first);
    }

    [[nodiscard]] std::int64_t outputs() const { return layers_ * width_; }

    /// The calls that follow belong to this attempt.
    void begin(attempt how) { attempt_ = how; }

    void reduce_leaf(std::int64_t leaf, const partial& to) const {
        const std::int64_t run = leaf / plan_.leaves_per_run;
        const std::int64_t first = leaf % plan_.leaves_per_run * plan_.leaf_length;
        const tile inputs =
            plan_.kind == leaf_kind::gathered ? src_ : src_.moved(plan_.runs.offsets(run)[0]).from(0, first);
        const std::int64_t length = std::min(plan_.leaf_length, plan_.run.size - first);
        switch (plan_.kind) {
        case leaf_kind::rows: reduce_rows(inputs, length, to); break;
        case leaf_kind::columns: reduce_columns(inputs.transposed(), length, to); break;
        case leaf_kind::layers: reduce_layers(inputs.transposed(), length, to); break;
        case leaf_kind::gathered: reduce_gathered(first, to); break;
        }
        if (attempt_ == attempt::with_exponents)
            std::copy_n(workspace_.places.begin(), plan_.slots * outputs(), to.indices);
        if (problem_.finds_index())
            for (std::int64_t slot = 0, index = 0; slot < plan_.slots; ++slot)
                for (std::int64_t output = 0; output < outputs(); ++output, ++index)
                    to.indices[index] = run * plan_.run.size + first + slot +
                                        static_cast<std::int64_t>(workspace_.places[index]) * plan_.slots;
    }

    void combine(const partial& to, const partial& later) const { combine(to, later, plan_.slots * outputs()); }

    /// Turns plain products into significands and exponents.
    void split_exponents(const partial& products) const {
        for (std::int64_t index = 0; index < plan_.slots * outputs(); ++index)
            keep_product(products, index, products.values[index], 0);
    }

    void fold_slots(const partial& total) const {
        for (std::int64_t count = plan_.slots / 2 * width_; count >= width_; count /= 2)
            combine(total, {total.values + count, total.indices + count}, count);
    }

    /// Turns folded totals into results.
    void conclude(const partial& total) const {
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
                    dst_, {layers_, width_});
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
        return {inputs.data, inputs.row_stride,       size.rows, size.columns, is_staged ? 0 : plan_.prefetch_bytes,
                to.values,   workspace_.places.data()};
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

    /// Counts in wide rows, which have a row of `inputs` in each slot. Each quarter of them is a stream.
    void reduce_columns(const tile& inputs, std::int64_t rows, const partial& to) const {
        const std::int64_t slots = plan_.slots;
        const bool slots_adjoin = slots == 1 || inputs.row_stride == width_;
        const bool in_place =
            is_readable(inputs) && (inputs.column_stride == 1 || width_ == 1) && (slots_adjoin || width_ >= 24);
        // Slots with gaps between them take a call each.
        const auto add_rows = [&](const tile& wide, column_args args) {
            const std::int64_t columns = args.columns;
            args.columns = in_place && !slots_adjoin ? width_ : columns;
            for (std::int64_t first = 0; first < columns; first += args.columns) {
                args.values = to.values + first;
                args.places = workspace_.places.data() + first;
                kernels_for(wide).reduce_columns(args);
                args.src += inputs.row_stride * inputs.type.bytes();
            }
        };
        const auto readable = [&](std::int64_t first, std::int64_t count, std::int64_t staging_offset) {
            const tile part = inputs.from(first * slots, 0);
            tile wide = in_place ? part : stage(part, {count, width_}, staging_offset);
            wide.row_stride *= slots;
            return wide;
        };

        const std::int64_t quarter = rows / slots / reduction_streams;
        const std::int64_t pass =
            in_place ? quarter : reduction_plan::staging_elements / reduction_streams / (slots * width_);
        for (std::int64_t first = 0; first < quarter; first += pass) {
            const tile_size size{std::min(pass, quarter - first), slots * width_};
            const std::int64_t apart = in_place ? quarter * slots * inputs.row_stride : size.rows * size.columns;
            tile wide{};
            for (int stream = reduction_streams - 1; stream >= 0; --stream)
                wide = readable(stream * quarter + first, size.rows * slots, stream * apart);
            add_rows(wide, {args_for(wide, size, to), first > 0, first, reduction_streams, apart, quarter});
        }

        const std::int64_t done = reduction_streams * quarter;
        const std::int64_t left = rows - done * slots;
        if (left == 0)
            return;
        const tile rest = readable(done, left, 0);
        add_rows(rest, {args_for(rest, {1, slots * width_}, to), done > 0, done, left / slots, rest.row_stride, 1});
        if (left % slots != 0) // A last wide row that fills only some slots.
            add_rows(rest, {args_for(rest.from(left / slots, 0), {1, left % slots * width_}, to), true, rows / slots});
    }

    /// Each row is a stream.
    void reduce_layers(const tile& inputs, std::int64_t rows, const partial& to) const {
        const std::int64_t apart = plan_.layers.strides[0];
        const auto add_layers = [&](const tile& top, std::int64_t layers, const partial& own) {
            const bool adjoin = top.row_stride == width_ && apart == rows * width_;
            for (std::int64_t first = 0; first < rows; first += longest_chain)
                kernels_for(top).reduce_columns({args_for(top.from(first, 0), {1, width_}, own), first > 0, first,
                                                 std::min(longest_chain, rows - first), top.row_stride, 1, layers,
                                                 apart, adjoin});
        };
        if (!rescales())
            return add_layers(inputs, layers_, to);
        for (std::int64_t layer = 0; layer < layers_; ++layer)
            add_layers(stage(inputs.moved(layer * apart), {rows, width_}), 1, {to.values + layer * width_, nullptr});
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
    const reduction_kernels& kernels_;
    tile_mover mover_;
    reduction_workspace<Real>& workspace_;
    std::int64_t width_;
    std::int64_t layers_;
    tile src_{}; ///< A row for each output, along the first run.
    tile dst_{};
    attempt attempt_ = attempt::plain;
};

} // namespace primlet::cpu
