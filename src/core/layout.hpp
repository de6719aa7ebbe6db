#pragma once

#include "core/tensor.hpp"

namespace primlet::core {

/// A tensor's elements in logical row-major order, described with as few axes as possible, and at least one.
struct layout {
    dims shape;
    dims strides;

    /// Adds an inner axis, merged into the previous one if their elements are evenly spaced.
    void push_axis(std::int64_t size, std::int64_t stride) {
        if (size == 1)
            return;
        if (!shape.empty() && strides.back() == stride * size) {
            shape.back() *= size;
            strides.back() = stride;
        } else {
            shape.push_back(size);
            strides.push_back(stride);
        }
    }

    /// Call it after the last push_axis.
    void finish() {
        if (shape.empty()) {
            shape.push_back(1);
            strides.push_back(1);
        }
    }

    [[nodiscard]] bool is_dense() const { return shape.size() == 1 && strides[0] == 1; }
};

/// The layout of axes [0, axes) of a tensor that is broadcast to `shape`.
inline layout broadcast_layout(const tensor& view, const dims& shape, int axes) {
    layout result;
    for (int axis = 0; axis < axes; ++axis)
        result.push_axis(shape[axis], view.broadcast_stride(shape.size(), axis));
    result.finish();
    return result;
}

/// Walks a layout in runs along its last axis.
class layout_cursor {
public:
    layout_cursor(const layout& walked, std::int64_t position) : layout_(walked), index_(walked.shape.size(), 0) {
        advance(position);
    }

    [[nodiscard]] std::int64_t offset() const { return offset_; }

    /// The elements from here to the end of the last axis.
    [[nodiscard]] std::int64_t run() const { return layout_.shape.back() - index_.back(); }

    /// How many runs like this one follow each other at run_stride(), counting this one.
    [[nodiscard]] std::int64_t even_runs() const {
        const int outer = index_.size() - 2;
        return outer < 0 || index_.back() != 0 ? 1 : layout_.shape[outer] - index_[outer];
    }

    [[nodiscard]] std::int64_t run_stride() const { return index_.size() < 2 ? 0 : layout_.strides[index_.size() - 2]; }

    void advance(std::int64_t count) {
        for (int axis = index_.size() - 1; count != 0; --axis) {
            const std::int64_t size = layout_.shape[axis];
            const std::int64_t reached = index_[axis] + count;
            // What carries to the next axis. It is mostly 0 or 1, which need no division.
            count = axis == 0 || reached < size ? 0 : (reached == size ? 1 : reached / size);
            offset_ += (reached - count * size - index_[axis]) * layout_.strides[axis];
            index_[axis] = reached - count * size;
        }
    }

private:
    const layout& layout_;
    dims index_;
    std::int64_t offset_ = 0;
};

} // namespace primlet::core
