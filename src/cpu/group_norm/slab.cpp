#include "cpu/group_norm/slab.hpp"

#include "cpu/norm/kernels.hpp"

#include <memory>
#include <span>

namespace primlet::cpu::group_norm {
namespace {

constexpr std::int64_t buffer_elements = 4096;

template <class Real>
struct alignas(64) buffer {
    std::array<Real, buffer_elements> values;
};

/// The pieces in which a matrix goes through a buffer. A tall one's have whole blocks of rows.
tile_size staged_size(tile_size whole) {
    const std::int64_t columns = std::min(whole.columns, buffer_elements / std::min(whole.rows, block_rows) / 64 * 64);
    return {std::max(buffer_elements / columns / block_rows, std::int64_t{1}) * block_rows, columns};
}

/// Calls visit(dense rows, first column, size) for a matrix, or for each of its pieces if its rows are not dense.
template <class Visit>
void for_each_dense(const tile_mover& mover, const tile& matrix, tile_size size, Visit visit) {
    if (matrix.column_stride == 1 || size.columns == 1)
        return visit(matrix.as_float_rows(), 0, size);
    buffer<float> staged;
    for_each_piece(size, staged_size(size), [&](std::int64_t row, std::int64_t column, tile_size piece) {
        const tile dense = tile::of(staged.values.data(), piece.columns);
        mover.move(matrix.from(row, column), dense, piece);
        visit(dense.as_float_rows(), column, piece);
    });
}

void add(sums& total, const sums& part) {
    total.values += part.values;
    total.squares += part.squares;
}

std::int64_t pitch_for(std::int64_t columns) { return odd_line_pitch(columns + column_padding); }

} // namespace

slab::slab(const plan& planned, const isa& set, std::int64_t index, std::byte* state, std::byte* workspace)
    : plan_(planned), problem_(planned.problem), kernels_(kernels_for(set)), mover_(set),
      first_channel_(index % plan_.slabs_in_image * plan_.slab_groups * plan_.group_channels),
      groups_(std::min(plan_.slab_groups, problem_.groups - first_channel_ / plan_.group_channels)),
      src_(tile::of(problem_.src, index / plan_.slabs_in_image * problem_.src.strides[0], plan_.run.strides[0],
                    problem_.src.strides[1])
               .from(0, first_channel_)),
      dst_(tile::of(problem_.dst, index / plan_.slabs_in_image * problem_.dst.strides[0], plan_.run.strides[1],
                    problem_.dst.strides[1])
               .from(0, first_channel_)),
      sums_(reinterpret_cast<sums*>(state)), states_(reinterpret_cast<group_state*>(sums_ + plan_.chunks * groups_)),
      pitch_(pitch_for(plan_.columns())), column_sums_(reinterpret_cast<double*>(workspace)),
      column_terms_(reinterpret_cast<float*>(workspace)) {}

std::int64_t slab::state_bytes(std::int64_t groups, std::int64_t chunks) {
    return core::round_up(groups * std::int64_t(chunks * sizeof(sums) + sizeof(group_state)), 64);
}

/// Measuring takes two arrays of doubles and then one of floats, and writing takes four of floats.
std::int64_t slab::workspace_bytes(std::int64_t columns) { return 20 * pitch_for(columns); }

void slab::begin() const { std::uninitialized_fill_n(states_, groups_, group_state{}); }

core::range slab::pixels_of(core::range chunks) const {
    return {chunks.begin * plan_.chunk_pixels, std::min(chunks.end * plan_.chunk_pixels, plan_.pixels)};
}

/// Calls visit(src, dst, pixels) for each run of evenly spaced pixels.
template <class Visit>
void slab::for_each_run(core::range pixels, Visit visit) const {
    if (plan_.outer_pixels.size() == 0)
        return visit(src_.from(pixels.begin, 0), dst_.from(pixels.begin, 0), pixels.size());
    for (std::int64_t next = pixels.begin; next < pixels.end;) {
        const auto offsets = plan_.outer_pixels.offsets(next / plan_.run.size);
        const std::int64_t first = next % plan_.run.size;
        const std::int64_t count = std::min(plan_.run.size - first, pixels.end - next);
        visit(src_.moved(offsets[0]).from(first, 0), dst_.moved(offsets[1]).from(first, 0), count);
        next += count;
    }
}

/// Calls visit(src, dst, size) for matrices whose rows are the kernels'.
template <class Visit>
void slab::for_each_matrix(core::range pixels, Visit visit) const {
    for_each_run(pixels, [&](const tile& src, const tile& dst, std::int64_t count) {
        if (!plan_.is_interleaved)
            return visit(src.transposed(), dst.transposed(), tile_size{channels(), count});
        const auto folded = [&](tile pixel_rows) {
            pixel_rows.row_stride *= plan_.fold;
            return pixel_rows;
        };
        const std::int64_t rest = count % plan_.fold;
        if (count > rest)
            visit(folded(src), folded(dst), tile_size{count / plan_.fold, plan_.fold * channels()});
        if (rest > 0)
            visit(src.from(count - rest, 0), dst.from(count - rest, 0), tile_size{1, rest * channels()});
    });
}

template <class Get>
void slab::spread(float* columns, Get get) const {
    for (std::int64_t pixel = 0; pixel < plan_.fold; ++pixel)
        for (const group_state& group : std::span(states_, groups_))
            columns = std::fill_n(columns, plan_.group_channels, get(group));
    std::fill_n(columns, column_padding, 0.0F);
}

void slab::measure(core::range chunks) const {
    if (std::ranges::all_of(std::span(states_, groups_), &group_state::is_finished))
        return;
    if (plan_.is_interleaved)
        spread(column_terms_ + 4 * pitch_, [](const group_state& group) { return group.pivot; });
    for (std::int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
        std::uninitialized_fill_n(sums_ + chunk * groups_, groups_, sums{});
        plan_.is_interleaved ? measure_pixels(chunk) : measure_planes(chunk);
    }
}

void slab::measure_planes(std::int64_t chunk) const {
    for_each_matrix(pixels_of({chunk, chunk + 1}), [&](const tile& src, const tile& /*dst*/, tile_size size) {
        size.rows = plan_.group_channels;
        if (src.row_stride == src.column_stride * size.columns)
            size = {1, size.rows * size.columns};
        for (std::int64_t group = 0; group < groups_; ++group)
            if (!states_[group].is_finished)
                for_each_dense(mover_, src.from(group * plan_.group_channels, 0), size,
                               [&](const float_rows& rows, std::int64_t /*column*/, tile_size piece) {
                                   add(sums_[chunk * groups_ + group],
                                       kernels_.measure_rows(rows, piece.rows, piece.columns, states_[group].pivot));
                               });
    });
}

void slab::measure_pixels(std::int64_t chunk) const {
    double* const values = column_sums_;
    double* const squares = column_sums_ + pitch_;
    std::fill_n(column_sums_, 2 * pitch_, 0.0);
    const float* const pivots = column_terms_ + 4 * pitch_;
    const bool prefetches = plan_.policy.level != cache_level::l2 && src_.column_stride == 1;
    for_each_matrix(pixels_of({chunk, chunk + 1}), [&](const tile& src, const tile& /*dst*/, tile_size size) {
        for_each_dense(mover_, src, size, [&](const float_rows& rows, std::int64_t column, tile_size piece) {
            kernels_.measure_columns(
                {rows, piece.rows, piece.columns, pivots + column, values + column, squares + column, prefetches});
        });
    });
    std::int64_t column = 0;
    for (std::int64_t pixel = 0; pixel < plan_.fold; ++pixel)
        for (sums& total : std::span(sums_ + chunk * groups_, groups_)) {
            sums own;
            for (const std::int64_t end = column + plan_.group_channels; column < end; ++column)
                add(own, {values[column], squares[column]});
            add(total, own);
        }
}

/// The range of f64 holds the square of any f32.
moments slab::measure_in_f64(std::int64_t group, float pivot) const {
    sums total;
    buffer<double> staged;
    for_each_run({0, plan_.pixels}, [&](const tile& src, const tile& /*dst*/, std::int64_t count) {
        const tile planes = src.from(0, group * plan_.group_channels).transposed();
        const tile_size size{plan_.group_channels, count};
        for_each_piece(size, staged_size(size), [&](std::int64_t row, std::int64_t column, tile_size piece) {
            mover_.move(planes.from(row, column), tile::of(staged.values.data(), piece.columns), piece);
            sums own;
            for (const double x : std::span(staged.values).first(piece.rows * piece.columns))
                add(own, {x - pivot, (x - pivot) * (x - pivot)});
            add(total, own);
        });
    });
    return {total, static_cast<double>(plan_.group_channels * plan_.pixels)};
}

bool slab::finish(int measurements) const {
    bool are_finished = true;
    for (std::int64_t group = 0; group < groups_; ++group) {
        group_state& state = states_[group];
        if (state.is_finished)
            continue;
        sums total;
        for (std::int64_t chunk = 0; chunk < plan_.chunks; ++chunk)
            add(total, sums_[chunk * groups_ + group]);
        const moments found{total, static_cast<double>(plan_.group_channels * plan_.pixels)};
        const bool is_in_range = found.are_in_range(problem_.epsilon);
        if (std::isnan(found.square) || (is_in_range && found.are_accurate(problem_.epsilon))) {
            state.finish(found, problem_.epsilon);
        } else if (is_in_range && measurements < norm::most_measurements) {
            state.pivot = static_cast<float>(state.pivot + found.mean);
            are_finished = false;
        } else {
            state.pivot = static_cast<float>(measure_in_f64(group, 0).mean);
            state.finish(measure_in_f64(group, state.pivot), problem_.epsilon);
        }
    }
    return are_finished;
}

coefficients slab::make_coefficients() const {
    const coefficients terms{column_terms_, column_terms_ + pitch_, column_terms_ + 2 * pitch_,
                             column_terms_ + 3 * pitch_,
                             std::ranges::all_of(std::span(states_, groups_), &group_state::is_plain)};
    spread(terms.factors, [](const group_state& group) { return group.factor; });
    spread(terms.offsets, [](const group_state& group) { return group.offset; });
    const auto combine = [&](const core::tensor& by_channel, arithmetic operation, std::initializer_list<float*> all) {
        const tile staged = tile::of(terms.gains, channels());
        mover_.move(tile::of(by_channel, 0, 0, by_channel.strides[0]).from(0, first_channel_), staged,
                    {plan_.fold, channels()});
        std::fill_n(terms.gains + plan_.fold * channels(), column_padding, 0.0F);
        for (float* const values : all)
            mover_.combine(tile::of(values, 0), operation, staged, {1, plan_.fold * channels()});
    };
    if (problem_.scale != nullptr)
        combine(*problem_.scale, arithmetic::multiply, {terms.factors, terms.offsets});
    if (problem_.shift != nullptr)
        combine(*problem_.shift, arithmetic::add, {terms.offsets});
    if (!terms.are_plain) {
        spread(terms.gains, [](const group_state& group) { return group.gain; });
        spread(terms.lifts, [](const group_state& group) { return -group.pivot * group.gain; });
    }
    return terms;
}

void slab::write(core::range chunks) const {
    const coefficients terms = make_coefficients();
    const auto apply = [&](const tile& src, const tile& dst, tile_size size, std::int64_t first_term, bool streams) {
        (plan_.is_interleaved ? kernels_.apply_by_column : kernels_.apply_by_row)(
            {src.as_float_rows(), dst.as_float_rows(), size.rows, size.columns, terms, first_term,
             problem_.post_ops.begin(), problem_.post_ops.size(), streams});
    };
    for_each_matrix(pixels_of(chunks), [&](const tile& src, const tile& dst, tile_size size) {
        if (src.column_stride == 1 && dst.column_stride == 1)
            return apply(src, dst, size, 0, plan_.policy.non_temporal);
        buffer<float> staged;
        for_each_piece(size, staged_size(size), [&](std::int64_t row, std::int64_t column, tile_size piece) {
            const tile dense = tile::of(staged.values.data(), piece.columns);
            const tile from = src.from(row, column);
            const tile to = dst.from(row, column);
            if (from.column_stride != 1)
                mover_.move(from, dense, piece);
            apply(from.column_stride == 1 ? from : dense, to.column_stride == 1 ? to : dense, piece,
                  plan_.is_interleaved ? column : row, false);
            if (to.column_stride != 1)
                mover_.move(dense, to, piece);
        });
    });
    if (plan_.policy.non_temporal)
        mover_.finish_streaming();
}

} // namespace primlet::cpu::group_norm
