// Rounds vectors to 8 bits, each under a scale that is given or that it finds. It borrows quantize's kernels.
#pragma once

#include "cpu/convert/tile_mover.hpp"
#include "cpu/quantize/covering_scales.hpp"
#include "cpu/quantize/kernels.hpp"

namespace primlet::cpu::scatter {

class vector_quantizer {
public:
    /// A call takes at most so many vectors, and so many elements unless they are one vector.
    static constexpr std::int64_t most_vectors = 64;
    static constexpr std::int64_t most_elements = 2048;

    // NOLINTNEXTLINE(*-member-init): clearing the buffers would cost more than one token does
    vector_quantizer(const isa& set, core::data_type codes, bool finds_scales)
        : kernels_(quantize::kernels_for(set).along_rows), mover_(set), extent_(core::symmetric_extent(codes.id)),
          finds_scales_(finds_scales) {}

    /// Each row of `from` is a vector, and `scales` is a row with an element for each.
    void move(const tile& from, const tile& to, const tile& scales, tile_size size) {
        if (finds_scales_)
            find_scales(from, scales, size);
        else
            mover_.move(scales, tile::of(scales_.data(), 0), {1, size.rows});
        for_each_chunk(from, size, [&](const quantize::grouped_rows& rows, std::int64_t column) {
            kernels_.scale(rows, scales_.data(), no_zero_points.data(), scaled_.data(), rows.length);
            mover_.move(tile::of(scaled_.data(), rows.length), to.from(0, column), {rows.rows, rows.length});
        });
    }

private:
    /// The kernels need room for one more vector.
    template <std::int64_t Count>
    struct alignas(64) padded : std::array<float, Count + 16> {};

    /// Adding -0 changes no number, not even the sign of a zero.
    static constexpr auto no_zero_points = [] {
        std::array<float, most_vectors> zeros{};
        zeros.fill(-0.0F);
        return zeros;
    }();

    void find_scales(const tile& from, const tile& stored, tile_size size) {
        std::fill_n(least_.begin(), core::round_up(size.rows, 16), 0.0F);
        std::fill_n(most_.begin(), core::round_up(size.rows, 16), 0.0F);
        for_each_chunk(from, size, [&](const quantize::grouped_rows& rows, std::int64_t /*column*/) {
            kernels_.widen_ranges(rows, least_.data(), most_.data());
        });
        for (std::int64_t row = 0; row < size.rows; ++row)
            most_[row] = std::max(most_[row], -least_[row]);
        quantize::set_covering_scales(std::span(most_).first(size.rows), extent_, stored.type, scales_.data(), [&] {
            mover_.move(tile::of(scales_.data(), 0), stored, {1, size.rows});
            if (stored.type != PRIMLET_F32)
                mover_.move(stored, tile::of(scales_.data(), 0), {1, size.rows});
        });
    }

    /// Calls visit(dense rows, their first column) for each range of columns that fits the buffers.
    template <class Visit>
    void for_each_chunk(const tile& from, tile_size size, Visit visit) {
        for_each_piece(size, {size.rows, most_elements}, [&](std::int64_t, std::int64_t column, tile_size chunk) {
            tile dense = from.from(0, column);
            if (dense.column_stride != 1) {
                const tile staged = tile::of(staged_.data(), chunk.columns);
                mover_.move(dense, staged, chunk);
                dense = staged;
            }
            visit({dense.as_float_rows(), chunk.rows, chunk.columns}, column);
        });
    }

    padded<most_vectors> least_;
    padded<most_vectors> most_;
    padded<most_vectors> scales_;
    padded<most_elements> staged_;
    padded<most_elements> scaled_;
    const quantize::group_kernels& kernels_;
    tile_mover mover_;
    core::code_extent extent_;
    bool finds_scales_;
};

} // namespace primlet::cpu::scatter
