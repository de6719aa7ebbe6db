// Checked forms of the C ABI's tensor descriptors and views.
#pragma once

#include "core/fixed_vector.hpp"
#include "core/types.hpp"

#include <cstddef>
#include <cstdint>

namespace primlet::core {

using dims = fixed_vector<std::int64_t, PRIMLET_MAX_RANK>;

constexpr std::int64_t dynamic = PRIMLET_DYNAMIC;

/// No tensor has more elements or spans more bytes. The headroom lets sums of sizes, and padding, go unchecked.
constexpr std::int64_t max_size = std::int64_t{1} << 56;

/// A primlet_slot that prints as its name.
struct slot {
    primlet_slot id;
};

struct tensor_desc {
    data_type type;
    dims shape;

    [[nodiscard]] int rank() const { return shape.size(); }
    [[nodiscard]] bool is_static() const { return std::ranges::find(shape, dynamic) == shape.end(); }

    /// For a static shape.
    [[nodiscard]] std::int64_t elements() const {
        std::int64_t product = 1;
        for (const std::int64_t extent : shape)
            product *= extent;
        return product;
    }

    /// For a static shape, stored densely.
    [[nodiscard]] std::int64_t bytes() const { return type.bytes_of(elements()); }

    /// Whether `actual` is this descriptor with some dynamic dimensions filled in.
    [[nodiscard]] bool admits(const tensor_desc& actual) const;

    [[nodiscard]] primlet_tensor_desc to_c() const;
    bool operator==(const tensor_desc&) const = default;
};

/// A view that is known to be addressable. Dimensions of size 1, and all those of an empty tensor, have stride 0.
struct tensor : tensor_desc {
    std::byte* data;
    dims strides;
    std::int64_t first_byte; ///< The elements lie in [data + first_byte, data + end_byte).
    std::int64_t end_byte;

    [[nodiscard]] bool empty() const { return end_byte == first_byte; }

    /// The stride along an axis of a result of rank `result_rank` to which this tensor broadcasts.
    [[nodiscard]] std::int64_t broadcast_stride(int result_rank, int axis) const {
        const int own_axis = axis - (result_rank - rank());
        return own_axis < 0 ? 0 : strides[own_axis];
    }
};

/// These refuse unknown types, bad ranks, negative or overflowing sizes, and null or misaligned data.
tensor_desc checked_desc(slot name, const primlet_tensor_desc& raw);
tensor_desc checked_static_desc(slot name, const primlet_tensor_desc& raw);
void check_view(slot name, const primlet_view& raw, tensor& result);

/// Refuses a shape whose static dimensions, empty ones aside, hold more than max_size bytes.
void check_size(slot name, const tensor_desc& desc);

/// These refuse a tensor of a block type unless it has whole blocks along this axis. Others pass.
void check_blocks(slot name, const tensor_desc& desc, int axis);
void check_blocks(slot name, const tensor& view, int axis);

dims dense_strides(const dims& shape);

void append(std::string& out, slot name);
void append(std::string& out, const dims& values);      ///< [2, dynamic, 3]
void append(std::string& out, const tensor_desc& desc); ///< f32[2, dynamic, 3]

} // namespace primlet::core
