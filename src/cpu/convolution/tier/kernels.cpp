#include "cpu/convolution/tier/depthwise.hpp"
#include "cpu/convolution/tier/winograd.hpp"

namespace primlet::cpu::convolution::PRIMLET_TIER {
namespace {

/// A window's rows are often only a vector or two long, where a call of memcpy would take most of the time.
[[gnu::flatten]] void copy_rows(dense_rows<const std::byte> from, dense_rows<std::byte> to, std::int64_t rows,
                                std::int64_t bytes) {
    const std::int64_t whole = bytes & -vector_bytes;
    for (std::int64_t row = 0; row < rows; ++row) {
        const std::byte* const src = from.data + row * from.stride;
        std::byte* const dst = to.data + row * to.stride;
        for (std::int64_t at = 0; at < whole; at += vector_bytes) {
            store_raw(dst + at, load_raw<vbyte>(src + at));
            asm(""); // Or the compiler calls memcpy after all.
        }
        if (whole < bytes)
            store_bytes_up_to(dst + whole, load_padded(src + whole, bytes - whole), bytes - whole);
    }
}

[[gnu::flatten]] void fill_rows(std::byte value, dense_rows<std::byte> to, std::int64_t rows, std::int64_t bytes) {
    const vbyte all = vbyte{} + static_cast<std::uint8_t>(value);
    for (std::int64_t row = 0; row < rows; ++row)
        for (std::int64_t at = 0; at < bytes; at += vector_bytes)
            store_bytes_up_to(to.data + row * to.stride + at, all, bytes - at);
}

} // namespace

constinit const kernel_table kernels{lanes,           copy_rows,        fill_rows,      depthwise,
                                     transform_patch, transform_filter, transform_tile, write_tile};

} // namespace primlet::cpu::convolution::PRIMLET_TIER
