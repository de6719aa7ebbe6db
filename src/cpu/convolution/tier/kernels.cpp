#include "cpu/convolution/tier/depthwise.hpp"
#include "cpu/convolution/tier/few_tiles.hpp"
#include "cpu/convolution/tier/sliding.hpp"

namespace primlet::cpu::convolution::PRIMLET_TIER {
namespace {

/// Copies in pieces of the widest size that fits, of which the last may overlap the one before.
template <int Piece>
PRIMLET_INLINE void copy_in_pieces(dense_rows<const std::byte> from, dense_rows<std::byte> to, std::int64_t rows,
                                   std::int64_t bytes) {
    if constexpr (Piece > 1)
        if (bytes < Piece)
            return copy_in_pieces<Piece / 2>(from, to, rows, bytes);
    using piece = raw<std::uint8_t, Piece>;
    const std::int64_t last = bytes - Piece;
    for (std::int64_t row = 0; row < rows; ++row) {
        const std::byte* const src = from.data + row * from.stride;
        std::byte* const dst = to.data + row * to.stride;
        for (std::int64_t at = 0; at < last; at += Piece) {
            store_raw(dst + at, load_raw<piece>(src + at));
            asm(""); // Or the compiler calls memcpy after all.
        }
        store_raw(dst + last, load_raw<piece>(src + last));
    }
}

/// A window's rows are often only a vector or two long, where a call of memcpy would take most of the time.
[[gnu::flatten]] void copy_rows(dense_rows<const std::byte> from, dense_rows<std::byte> to, std::int64_t rows,
                                std::int64_t bytes) {
    copy_in_pieces<vector_bytes>(from, to, rows, bytes);
}

[[gnu::flatten]] void fill_rows(std::byte value, dense_rows<std::byte> to, std::int64_t rows, std::int64_t bytes) {
    const vbyte all = vbyte{} + static_cast<std::uint8_t>(value);
    for (std::int64_t row = 0; row < rows; ++row)
        for (std::int64_t at = 0; at < bytes; at += vector_bytes)
            store_bytes_up_to(to.data + row * to.stride + at, all, bytes - at);
}

} // namespace

constinit const kernel_table kernels{
    .lanes = lanes,
    .copy_rows = copy_rows,
    .fill_rows = fill_rows,
    .depthwise = {depthwise<1>, depthwise<2>, depthwise<4>, depthwise<(lanes < 8 ? lanes : 8)>},
    .sliding = {{{slide<3, 1, 1>, slide<3, 1, 2>}, {slide<3, 2, 1>, slide<3, 2, 2>}},
                {{slide<5, 1, 1>, slide<5, 1, 2>}, {slide<5, 2, 1>, slide<5, 2, 2>}},
                {{slide<7, 1, 1>, slide<7, 1, 2>}, {}}},
    .transform_patch = transform_patch,
    .transform_filter = transform_filter,
    .few_tiles = few_tiles(),
    .transform_tile = transform_tile,
    .write_tile = write_tile};

} // namespace primlet::cpu::convolution::PRIMLET_TIER
