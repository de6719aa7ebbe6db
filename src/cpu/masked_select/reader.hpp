#pragma once

#include "core/layout.hpp"
#include "cpu/masked_select/kernels.hpp"

namespace primlet::cpu::masked_select {

/// So many elements are gathered, or compressed to a buffer, at a time. They stay in L1.
constexpr std::int64_t piece_elements = 2048;

template <int LargestElement>
struct alignas(64) piece_buffer {
    std::array<std::byte, (piece_elements + spare_elements) * LargestElement> bytes;
};

/// Hands out a tensor's elements in logical order, as dense pieces.
template <int LargestElement>
class dense_reader {
public:
    dense_reader(const kernel_table& kernels, const void* data, int element_bytes, const core::layout& layout,
                 std::int64_t position)
        : gather_(kernels.by_size[__builtin_ctz(element_bytes)].gather), data_(static_cast<const std::byte*>(data)),
          element_bytes_(element_bytes), layout_(layout), cursor_(layout, position) {}

    /// The most that the next take() should ask for: the rest of a long dense row, or else what the buffer holds.
    [[nodiscard]] std::int64_t piece() const {
        return layout_.strides.back() == 1 && layout_.shape.back() >= least_row_in_place ? cursor_.run()
                                                                                         : piece_elements;
    }

    [[nodiscard]] std::int64_t rest_of_row() const { return cursor_.run(); }
    [[nodiscard]] const std::byte* next() const { return data_ + cursor_.offset() * element_bytes_; }
    void skip(std::int64_t count) { cursor_.advance(count); }

    /// Returns the next `count` elements, which are valid until the next call.
    const std::byte* take(std::int64_t count) {
        const std::int64_t stride = layout_.strides.back();
        if (stride == 1 && count <= cursor_.run()) {
            const std::byte* const in_place = next();
            skip(count);
            return in_place;
        }
        for (std::int64_t done = 0; done < count;) {
            const std::int64_t columns = std::min(cursor_.run(), count - done);
            const std::int64_t rows = std::clamp<std::int64_t>((count - done) / columns, 1, cursor_.even_runs());
            gather_(next(), rows, cursor_.run_stride(), columns, stride, &buffer_.bytes[done * element_bytes_]);
            skip(rows * columns);
            done += rows * columns;
        }
        return buffer_.bytes.data();
    }

private:
    /// Shorter rows are gathered several at a time, since each piece has a scalar tail.
    static constexpr std::int64_t least_row_in_place = 512;

    decltype(element_kernels::gather) gather_;
    const std::byte* data_;
    int element_bytes_;
    const core::layout& layout_;
    core::layout_cursor cursor_;
    piece_buffer<LargestElement> buffer_;
};

} // namespace primlet::cpu::masked_select
