#include "oracle/tensor.hpp"

#include "oracle/blocks.hpp"
#include "oracle/formats.hpp"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <span>
#include <sys/mman.h>

namespace primlet::oracle {

std::int64_t element_count(const dims& shape) {
    std::int64_t count = 1;
    for (const std::int64_t size : shape)
        count *= size;
    return count;
}

dims dense_strides(const dims& shape, const dims& order) {
    dims strides = shape;
    std::int64_t stride = 1;
    for (std::size_t place = shape.size(); place-- > 0;) {
        const std::size_t axis = order.empty() ? place : order[place];
        strides[axis] = stride;
        if (__builtin_mul_overflow(stride, std::max<std::int64_t>(shape[axis], 1), &stride))
            stride = INT64_MAX; // Such a tensor is refused for its span.
    }
    return strides;
}

std::string to_text(const dims& values) {
    std::string text;
    for (const std::int64_t value : values)
        text.append(text.empty() ? "" : "x").append(std::to_string(value));
    return text;
}

double layout::span_bytes() const {
    double below = 0;
    double above = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == 0)
            return 0;
        (strides[axis] < 0 ? below : above) +=
            static_cast<double>(shape[axis] - 1) * std::abs(static_cast<double>(strides[axis]));
    }
    return std::ceil(below * bytes_per_element(type)) + std::ceil(above * bytes_per_element(type));
}

std::int64_t layout::origin_bytes() const {
    std::int64_t origin = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == 0)
            return 0;
        origin -= (shape[axis] - 1) * std::min<std::int64_t>(strides[axis], 0);
    }
    if (has_blocks(type))
        return origin / block_elements(type) * block_bytes(type);
    return bits_of(type) == 4 ? (origin + 1) / 2 : origin * element_bytes();
}

storage allocate(std::size_t bytes) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    void* block = nullptr;
    if (posix_memalign(&block, bytes >= huge_page ? huge_page : 64, std::max<std::size_t>(bytes, 1)) != 0)
        throw std::bad_alloc();
    if (bytes >= huge_page)
        madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(block), std::free};
}

host_tensor::host_tensor(const layout& arrangement, storage (*allocator)(std::size_t))
    : layout_(arrangement), size_(static_cast<std::size_t>(arrangement.span_bytes())), bytes_(allocator(size_)) {}

host_tensor::host_tensor(const layout& arrangement, void* span)
    : layout_(arrangement), size_(static_cast<std::size_t>(arrangement.span_bytes())),
      bytes_(storage{}, static_cast<std::byte*>(span)) {}

host_tensor host_tensor::clone() const {
    host_tensor copy{layout_};
    std::memcpy(copy.begin(), begin(), size_);
    return copy;
}

bool host_tensor::same_bytes(const host_tensor& other) const {
    return size_ == other.size_ && std::memcmp(begin(), other.begin(), size_) == 0;
}

void host_tensor::poison() const { std::memset(begin(), 0xFF, size_); }

void host_tensor::fill_random_bits(std::uint64_t seed) const {
    random_bits random{seed};
    for (std::size_t done = 0; done < size_; done += 8) {
        const std::uint64_t bits = random.next();
        std::memcpy(begin() + done, &bits, std::min<std::size_t>(8, size_ - done));
    }
}

void host_tensor::fill_uniform(std::uint64_t seed, double low, double high) const {
    if (has_blocks(layout_.type)) // Blocks have a range of their own.
        return fill_blocks(layout_.type, {begin(), size_}, seed);
    random_bits random{seed};
    const std::size_t bytes = layout_.element_bytes();
    // Encoding a small float is slow, so beyond a start they repeat earlier ones, picked at random.
    const std::size_t encoded = bytes > 2 ? size_ : std::min<std::size_t>(size_, 4096);
    for (std::size_t done = 0; done < encoded; done += bytes)
        encode(layout_.type, low + (high - low) * random.unit(), begin() + done);
    for (std::size_t done = 0; done < encoded && bits_of(layout_.type) == 4; ++done) {
        std::byte upper{};
        encode(layout_.type, low + (high - low) * random.unit(), &upper);
        begin()[done] = (begin()[done] & std::byte{15}) | upper << 4;
    }
    for (std::size_t done = encoded; done < size_; done += bytes) {
        const std::byte* const earlier = begin() + (random.next() % 4096 & -bytes);
        begin()[done] = earlier[0];
        begin()[done + bytes - 1] = earlier[bytes - 1];
    }
}

void host_tensor::fill_typical(std::uint64_t seed) const {
    if (!is_integer(layout_.type))
        fill_uniform(seed);
    else
        bits_of(layout_.type) <= 8 ? fill_random_bits(seed) : fill_uniform(seed, -1000, 1000);
}

void host_tensor::fill_mask(std::uint64_t seed, double density, bool any_byte) const {
    random_bits random{seed};
    for (std::byte& flag : std::span(begin(), size_)) {
        const std::int64_t set = any_byte ? 1 + random.below(255) : 1;
        flag = static_cast<std::byte>(set * static_cast<int>(random.unit() < density));
    }
}

dims broadcast_strides(const const_view& tensor, const dims& shape) {
    const dims own_shape = tensor.shape();
    const dims own_strides = tensor.strides();
    const std::size_t missing = shape.size() - own_shape.size();
    dims strides = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        strides[axis] = axis < missing || own_shape[axis - missing] == 1 ? 0 : own_strides[axis - missing];
    return strides;
}

dims broadcast_shape(const dims& a, const dims& b) {
    const dims& shorter = a.size() < b.size() ? a : b;
    dims shape = a.size() < b.size() ? b : a;
    for (std::size_t axis = 0; axis < shorter.size(); ++axis)
        if (std::int64_t& size = shape[shape.size() - shorter.size() + axis]; size == 1)
            size = shorter[axis];
    return shape;
}

} // namespace primlet::oracle
