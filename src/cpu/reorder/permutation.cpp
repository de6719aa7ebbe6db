#include "cpu/reorder/permutation.hpp"

#include "cpu/runtime/executor.hpp"

namespace primlet::cpu::reorder {
namespace {

using core::per_axis;
using std::int64_t;

constexpr int64_t least_volume = 4096;
constexpr int64_t most_volume = 16384;
static_assert(most_volume * sizeof(double) <= transposing_tiles::most_bytes);

template <class Axes>
bool contains(const Axes& axes, int axis) {
    return std::ranges::find(axes, axis) != axes.end();
}

template <class Box, class Axes>
int64_t take_all(Box& part, const Axes& axes) {
    int64_t size = 1;
    for (const int axis : axes)
        size *= part.take(axis);
    return size;
}

/// The longest of the axes that are free. If none is, any axis will do: it has been taken, and has one element left.
template <class IsFree>
int longest_axis(int count, const per_axis<int64_t>& extents, IsFree is_free) {
    return core::axes_by(count, [&](int axis) { return is_free(axis) ? -extents[axis] : 0; })[0];
}

} // namespace

permutation::permutation(const core::reorder_problem& problem, const isa& set, int tasks)
    : src_(*problem.tensors[core::reorder_problem::src]), dst_(*problem.tensors[core::reorder_problem::dst]),
      kernels_(convert::best_conversions(set)), mover_(set, problem.saturate),
      target_(src_.type == dst_.type ? dst : staged), grid_(plan(problem.axes_of_src_and_dst(), tasks)) {
    fill(rows_, target_, src);
    fill(columns_, src, target_);
}

permutation::grid permutation::plan(core::shared_axes<2> axes, int tasks) {
    axes.sort_by(dst); // Tasks then seldom write to the same cache line.
    per_axis<int64_t> extents = core::box_extents(axes, even_piece(axes.elements(), tasks, least_volume, most_volume));
    choose_sides(axes, extents);

    const int last = axes.size() - 1;
    converted_columns_.push_back(last);
    for (int inner = last; inner > 0 && extents[inner] == axes[inner].size &&
                           axes[inner - 1].strides[dst] == axes[inner].strides[dst] * axes[inner].size;
         --inner)
        converted_columns_.push_back(inner - 1);
    converted_rows_ = longest_axis(axes.size(), extents, [&](int axis) { return !contains(converted_columns_, axis); });

    // The buffer holds a box densely, in the order of dst.
    for (const int64_t extent : extents)
        volume_ *= extent;
    core::shared_axes<roles> with_buffer;
    for (int64_t stride = volume_; with_buffer.size() <= last;) {
        const int axis = with_buffer.size();
        stride /= extents[axis];
        with_buffer.push_back({axes[axis].size, {axes[axis].strides[src], axes[axis].strides[dst], stride}});
    }
    return {with_buffer, extents};
}

void permutation::choose_sides(const core::shared_axes<2>& axes, per_axis<int64_t>& extents) {
    if (const int last = axes.size() - 1; axes[last].strides[src] == 1 && axes[last].strides[dst] == 1)
        element_.push_back(last);
    const auto is_free = [&](int axis) {
        return !contains(element_, axis) && !contains(rows_.axes, axis) && !contains(columns_.axes, axis);
    };

    std::array<int64_t, 2> lengths{1, 1};
    const std::array orders{core::memory_order(axes, src), core::memory_order(axes, dst)};
    const auto extend = [&](role own) {
        axis_list& joined = (own == src ? columns_ : rows_).axes;
        const int count = joined.size() + element_.size();
        if (count == axes.size())
            return false;
        const int next = orders[own][count];
        if (!is_free(next) || 2 * lengths[own] > longest_side)
            return false;
        if (!joined.empty()) {
            const core::shared_axis<2>& inner = axes[joined.back()];
            if (extents[joined.back()] < inner.size || axes[next].strides[own] != inner.strides[own] * inner.size)
                return false;
        }
        // A side that is long already is not worth a smaller box.
        if (lengths[own] >= longest_side / 4 && extents[next] * lengths[own] > longest_side)
            return false;
        extents[next] = std::min(extents[next], longest_side / lengths[own]);
        lengths[own] *= extents[next];
        joined.push_back(next);
        return true;
    };
    for (bool grew = true; grew;) // Where both sides could take an axis, the shorter one does.
        grew = lengths[src] < lengths[dst] ? extend(src) || extend(dst) : extend(dst) || extend(src);
    batch_axis_ = longest_axis(axes.size(), extents, is_free);
}

void permutation::fill(side& table, role own, role other) const {
    const int64_t bytes = src_.type.bytes();
    table.stride = table.axes.empty() ? 0 : grid_.stride(table.axes[0], own) * bytes;
    table.starts[0] = 0;
    int64_t inner = 1;
    for (const int axis : table.axes) {
        const int64_t stride = grid_.stride(axis, other) * bytes;
        const int64_t length = inner * grid_.extent(axis);
        for (int64_t index = 1; inner == 1 && index < length; ++index)
            table.starts[index] = index * stride;
        for (int64_t index = inner; inner > 1 && index < length; ++index)
            table.starts[index] = table.starts[index - inner] + stride;
        inner = length;
    }
}

int64_t permutation::workspace_bytes() const {
    return target_ == staged ? core::round_up(volume_ * src_.type.bytes(), 4096) : 0;
}

std::string permutation::describe() const {
    const auto length = [&](const axis_list& axes) {
        grid::box first = grid_.at(0);
        return take_all(first, axes);
    };
    return core::text("boxes=", pieces(), " tile=", length(rows_.axes), 'x', length(columns_.axes),
                      " element=", length(element_));
}

void permutation::run(core::range own_boxes, std::byte* buffer) const {
    for (int64_t index = own_boxes.begin; index < own_boxes.end; ++index) {
        grid::box part = grid_.at(index);
        part.corner[staged] = 0;
        permute_box(part, target_ == staged ? buffer : dst_.data);
        if (target_ == staged)
            convert_box(part, buffer);
    }
}

void permutation::permute_box(grid::box part, std::byte* to) const {
    const int64_t bytes = src_.type.bytes();
    convert::permute_args args{.from = nullptr,
                               .to = nullptr,
                               .element_bytes = take_all(part, element_) * bytes,
                               .rows = take_all(part, rows_.axes),
                               .row_starts = rows_.starts.data(),
                               .to_row_stride = rows_.stride,
                               .columns = take_all(part, columns_.axes),
                               .column_starts = columns_.starts.data(),
                               .from_column_stride = columns_.stride,
                               .batch = part.take(batch_axis_),
                               .from_batch_stride = grid_.stride(batch_axis_, src) * bytes,
                               .to_batch_stride = grid_.stride(batch_axis_, target_) * bytes};
    grid_.for_each(part, [&](const grid::offsets& position) {
        args.from = src_.data + position[src] * bytes;
        args.to = to + position[target_] * bytes;
        kernels_.permute(args);
    });
}

void permutation::convert_box(grid::box part, std::byte* buffer) const {
    const int64_t columns = take_all(part, converted_columns_);
    const tile_size size{part.take(converted_rows_), columns};
    const tile from{buffer, src_.type, grid_.stride(converted_rows_, staged), 1};
    const tile to = tile::of(dst_, 0, grid_.stride(converted_rows_, dst), grid_.stride(converted_columns_[0], dst));
    grid_.for_each(part, [&](const grid::offsets& position) {
        mover_.move(from.moved(position[staged]), to.moved(position[dst]), size);
    });
}

} // namespace primlet::cpu::reorder
