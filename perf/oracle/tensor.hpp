// Host tensors for the oracle, the tests and primlet-perf. Nothing here shares code with the library's own addressing.
#pragma once

#include <primlet/tensor.hpp>

#include <cstddef>
#include <memory>
#include <string>

namespace primlet::oracle {

std::int64_t element_count(const dims& shape);

/// Dense strides, with the axes nested as `order` lists them, outermost first. An empty order means row-major.
dims dense_strides(const dims& shape, const dims& order = {});

/// Sizes joined by 'x'.
std::string to_text(const dims& values);

struct layout {
    layout(data_type element_type, const dims& sizes) : layout(element_type, sizes, dense_strides(sizes)) {}
    layout(data_type element_type, const dims& sizes, const dims& steps)
        : type(element_type), shape(sizes), strides(steps) {}

    [[nodiscard]] int element_bytes() const { return (bits_of(type) + 7) / 8; }

    /// From the lowest element to the highest. A real number, so that it cannot overflow.
    [[nodiscard]] double span_bytes() const;

    /// Where element [0, ..., 0] lies in the span. Negative strides put it above the start.
    [[nodiscard]] std::int64_t origin_bytes() const;

    data_type type;
    dims shape;
    dims strides;
};

using storage = std::shared_ptr<std::byte>;

/// Aligned to a cache line, and on huge pages where the system grants them.
storage allocate(std::size_t bytes);

/// Copies share their elements.
class host_tensor {
public:
    explicit host_tensor(const layout& arrangement, storage (*allocator)(std::size_t) = allocate);

    /// Over a span that someone else owns. If that is a GPU's, only the addresses may be used.
    host_tensor(const layout& arrangement, void* span);

    [[nodiscard]] const layout& arrangement() const { return layout_; }
    [[nodiscard]] tensor_desc desc() const { return {layout_.type, layout_.shape}; }
    [[nodiscard]] mutable_view view() const { return {begin() + layout_.origin_bytes(), desc(), layout_.strides}; }

    /// The whole span, gaps included. The fills below cover all of it.
    [[nodiscard]] std::byte* begin() const { return bytes_.get(); }
    [[nodiscard]] std::size_t size_bytes() const { return size_; }

    [[nodiscard]] host_tensor clone() const;
    [[nodiscard]] bool same_bytes(const host_tensor& other) const;

    /// All bits set, which is NaN in any float of 16 bits or more.
    void poison() const;
    void fill_random_bits(std::uint64_t seed) const;
    void fill_uniform(std::uint64_t seed, double low = -1, double high = 1) const;

    /// Floats from -1 to 1, any integer of 4 or 8 bits, and wider ones up to 1000.
    void fill_typical(std::uint64_t seed) const;

    /// Each byte is non-zero with the given probability, and then 1 unless `any_byte`.
    void fill_mask(std::uint64_t seed, double density, bool any_byte = false) const;

private:
    layout layout_;
    std::size_t size_;
    storage bytes_;
};

/// A view's strides after it is broadcast to `shape`.
dims broadcast_strides(const const_view& tensor, const dims& shape);

/// The shape that two shapes broadcast to, if they do.
dims broadcast_shape(const dims& a, const dims& b);

/// The element offsets of a view that is broadcast to `shape`, in row-major order.
class walker {
public:
    walker(const const_view& tensor, const dims& shape) : shape_(shape), strides_(broadcast_strides(tensor, shape)) {}

    [[nodiscard]] std::int64_t offset() const { return offset_; }

    void advance() {
        for (std::size_t axis = shape_.size(); axis-- > 0;) {
            offset_ += strides_[axis];
            if (++index_[axis] < shape_[axis])
                return;
            offset_ -= strides_[axis] * shape_[axis];
            index_[axis] = 0;
        }
    }

private:
    dims shape_;
    dims strides_;
    std::array<std::int64_t, PRIMLET_MAX_RANK> index_{};
    std::int64_t offset_ = 0;
};

/// SplitMix64: quick enough to fill gigabytes, and the same on every platform.
class random_bits {
public:
    explicit random_bits(std::uint64_t seed) : state_(seed * 0xD1342543DE82EF95) {}

    std::uint64_t next() {
        std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
        return bits ^ bits >> 31;
    }

    double unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }
    std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(next() % bound); }

private:
    std::uint64_t state_;
};

} // namespace primlet::oracle
