// Axes that several tensors share, in the order that suits memory rather than the logical one.
#pragma once

#include "core/error.hpp"
#include "core/tensor.hpp"

namespace primlet::core {

/// An axis number, counted from the end if it is negative.
inline int checked_axis(std::int64_t axis, slot name, int rank) {
    if (axis < -rank || axis >= rank)
        invalid("axis is ", axis, " and ", name, " has rank ", rank,
                rank == 0 ? ", expected a tensor with an axis" : text(", expected ", -rank, " to ", rank - 1));
    return static_cast<int>(axis < 0 ? axis + rank : axis);
}

/// By rising key. It is stable, and unlike std::stable_sort it allocates nothing.
template <class Iterator, class Key>
void insertion_sort(Iterator first, Iterator last, Key key) {
    for (Iterator next = first; next != last; ++next)
        for (Iterator place = next; place != first && key(*place) < key(*(place - 1)); --place)
            std::iter_swap(place - 1, place);
}

template <std::size_t Tensors>
struct shared_axis {
    using per_tensor = std::array<std::int64_t, Tensors>;

    std::int64_t size = 1;
    per_tensor strides{};
    per_tensor groups{}; ///< Above 1 for scales that move on only after this many elements.

    /// It rises with the tensor's stride, and is highest where the tensor repeats.
    [[nodiscard]] std::uint64_t outwardness(std::size_t tensor) const {
        return static_cast<std::uint64_t>(std::abs(strides[tensor])) - 1;
    }

    void add_offsets(std::int64_t index, per_tensor& offsets) const {
        for (std::size_t tensor = 0; tensor < Tensors; ++tensor)
            offsets[tensor] += (groups[tensor] > 1 ? index / groups[tensor] : index) * strides[tensor];
    }
};

/// Outermost first, without axes of size 1.
template <std::size_t Tensors>
class shared_axes {
public:
    using axis = shared_axis<Tensors>;
    using per_tensor = typename axis::per_tensor;

    void push_back(const axis& next) {
        if (next.size != 1)
            axes_.push_back(next);
    }

    [[nodiscard]] int size() const { return axes_.size(); }
    const axis& operator[](int index) const { return axes_[index]; }

    /// Puts the smallest stride of one tensor innermost. An axis along which it repeats goes outermost.
    void sort_by(std::size_t tensor) {
        insertion_sort(axes_.begin(), axes_.end(), [&](const axis& each) { return ~each.outwardness(tensor); });
    }

    /// Joins neighbours whose elements are evenly spaced in every tensor.
    void merge() {
        for (int outer = size() - 2; outer >= 0; --outer) {
            const axis& inner = axes_[outer + 1];
            bool even = true;
            for (std::size_t tensor = 0; tensor < Tensors; ++tensor)
                even &= axes_[outer].strides[tensor] == inner.strides[tensor] * inner.size &&
                        axes_[outer].groups[tensor] <= 1 && inner.groups[tensor] <= 1;
            if (even) {
                const std::int64_t outer_size = take(outer).size;
                axes_[outer].size *= outer_size;
            }
        }
    }

    /// Removes an axis. With none left, it gives one of size 1.
    axis take(int index) {
        if (axes_.empty())
            return {};
        std::rotate(axes_.begin() + index, axes_.begin() + index + 1, axes_.end());
        const axis taken = axes_.back();
        axes_.pop_back();
        return taken;
    }

    axis take_innermost() { return take(size() - 1); }

    /// Removes the innermost axis if it has at least `enough` elements, and otherwise the longest.
    axis take_long_enough(std::int64_t enough) {
        if (axes_.empty() || axes_.back().size >= enough)
            return take_innermost();
        return take(static_cast<int>(std::ranges::max_element(axes_, {}, &axis::size) - axes_.begin()));
    }

    [[nodiscard]] std::int64_t elements() const {
        std::int64_t product = 1;
        for (const axis& each : axes_)
            product *= each.size;
        return product;
    }

    /// Where the element at this position in the axes' own order lies in each tensor.
    [[nodiscard]] per_tensor offsets(std::int64_t position) const {
        per_tensor result{};
        for (int index = size() - 1; index > 0; position /= axes_[index--].size)
            axes_[index].add_offsets(position % axes_[index].size, result);
        if (!axes_.empty())
            axes_[0].add_offsets(position, result);
        return result;
    }

private:
    fixed_vector<axis, PRIMLET_MAX_RANK> axes_;
};

} // namespace primlet::core
