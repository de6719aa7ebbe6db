// The rope driver. It computes the cosines and sines of a few positions, and then rotates all the rows that share them.
#include "cpu/primitive.hpp"

#include "core/ops/rope.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/indices.hpp"
#include "cpu/rope/kernels.hpp"

#include <cmath>
#include <numbers>

namespace primlet::cpu::rope {
namespace {

using role = core::rope_problem::role;
using axes = core::shared_axes<role::roles>;

constexpr std::int64_t tile_floats = 4096;
constexpr std::int64_t most_tile_rows = 32;

/// A task's workspace holds the frequencies in f64, the cosines, the sines and a tile, with room for padding.
std::int64_t task_floats(std::int64_t columns) {
    return 3 * core::round_up(std::max(columns, tile_floats), 16) + 2 * 32 * most_tile_rows + 1024;
}

/// Removes the innermost axis along which the positions vary, or the innermost along which they repeat.
axes::axis take_axis(axes& from, bool varies) {
    for (int index = from.size() - 1; index >= 0; --index)
        if ((from[index].strides[role::positions] != 0) == varies)
            return from.take(index);
    return {};
}

class tiled_rope {
public:
    tiled_rope(const core::rope_problem& problem, const isa& set)
        : problem_(problem), kernels_(kernels_for(set)), mover_(set), outer_(problem.rows),
          tokens_(take_axis(outer_, true)), heads_(take_axis(outer_, false)),
          tile_side_(std::clamp<std::int64_t>(tile_floats / problem.along.size, 1, most_tile_rows)),
          pitch_(core::round_up(problem.pairs, 16) + 16), token_tiles_(core::ceil_div(tokens_.size, tile_side_)),
          head_tiles_(core::ceil_div(heads_.size, tile_side_)) {}

    [[nodiscard]] std::int64_t pieces() const { return outer_.elements() * token_tiles_ * head_tiles_; }
    [[nodiscard]] std::int64_t workspace_bytes() const {
        return task_floats(problem_.along.size) * real_type<float>.bytes();
    }
    [[nodiscard]] std::string describe() const { return core::text("tile=", tile_side_, 'x', tile_side_); }

    void run(core::range own_pieces, std::byte* workspace) const {
        auto* const frequencies = reinterpret_cast<double*>(workspace);
        float* const cos = reinterpret_cast<float*>(workspace) + 2 * pitch_;
        float* const sin = cos + tile_side_ * pitch_;
        float* const buffer = sin + tile_side_ * pitch_;
        if (problem_.cos == nullptr)
            compute_frequencies(frequencies);
        for (std::int64_t piece = own_pieces.begin; piece < own_pieces.end; ++piece) {
            axes::per_tensor corner = outer_.offsets(piece / head_tiles_ / token_tiles_);
            const std::int64_t token = piece / head_tiles_ % token_tiles_ * tile_side_;
            const std::int64_t head = piece % head_tiles_ * tile_side_;
            tokens_.add_offsets(token, corner);
            heads_.add_offsets(head, corner);
            axes::axis tokens = tokens_;
            axes::axis heads = heads_;
            tokens.size = std::min(tile_side_, tokens_.size - token);
            heads.size = std::min(tile_side_, heads_.size - head);
            for (std::int64_t row = 0; row < tokens.size && (head == 0 || piece == own_pieces.begin); ++row)
                compute_cos_sin(corner[role::positions] + row * tokens.strides[role::positions], frequencies,
                                cos + row * pitch_, sin + row * pitch_);

            // A tile takes its rows along whichever of the two axes has the smaller stride in src.
            const bool by_heads = tokens.size == 1 || (heads.size > 1 && std::abs(heads.strides[role::src]) <
                                                                             std::abs(tokens.strides[role::src]));
            const axes::axis& tiles = by_heads ? tokens : heads;
            for (std::int64_t index = 0; index < tiles.size; ++index) {
                axes::per_tensor offsets = corner;
                tiles.add_offsets(index, offsets);
                const std::int64_t first = by_heads ? index * pitch_ : 0;
                rotate(offsets, by_heads ? heads : tokens, {cos + first, sin + first, by_heads ? 0 : pitch_}, buffer);
            }
        }
    }

private:
    struct angles {
        const float* cos;
        const float* sin;
        std::int64_t stride;
    };

    /// The frequencies are in full turns for each position. Every 64th is computed afresh, so that no error builds up.
    void compute_frequencies(double* frequencies) const {
        const double exponent = -1 / static_cast<double>(problem_.pairs);
        const double ratio = std::pow(problem_.base, exponent);
        for (std::int64_t pair = 0; pair < pitch_; ++pair)
            frequencies[pair] =
                pair % 64 != 0 ? frequencies[pair - 1] * ratio
                               : std::pow(problem_.base, exponent * static_cast<double>(pair)) / (2 * std::numbers::pi);
    }

    void compute_cos_sin(std::int64_t offset, const double* frequencies, float* cos, float* sin) const {
        const std::int64_t position = read_index(*problem_.tensors[role::positions], offset);
        if (problem_.cos == nullptr)
            return kernels_.compute_cos_sin(static_cast<double>(position), frequencies, problem_.pairs, cos, sin);
        for (const auto& [table, to] : {std::pair{problem_.cos, cos}, {problem_.sin, sin}})
            mover_.move(tile::of(*table, position * table->strides[0], 0, table->strides[1]), tile::of(to, 0),
                        {1, problem_.pairs});
    }

    void rotate(const axes::per_tensor& offsets, const axes::axis& rows, angles by, float* buffer) const {
        const auto at = [&](role which) {
            return tile::of(*problem_.tensors[which], offsets[which], rows.strides[which],
                            problem_.along.strides[which]);
        };
        const tile src = at(role::src);
        const tile dst = at(role::dst);
        const tile_size rotated{rows.size, 2 * problem_.pairs};
        const tile staged = tile::of(buffer, rotated.columns);
        const tile input = src.is_dense_f32() ? src : staged;
        const tile output = dst.is_dense_f32() ? dst : staged;
        if (!src.is_dense_f32())
            mover_.move(src, staged, rotated);
        (problem_.is_interleaved ? kernels_.rotate_interleaved : kernels_.rotate_halves)(
            {reinterpret_cast<const float*>(input.data), input.row_stride, reinterpret_cast<float*>(output.data),
             output.row_stride, by.cos, by.sin, by.stride, rows.size, problem_.pairs});
        if (!dst.is_dense_f32())
            mover_.move(staged, dst, rotated);
        if (rotated.columns < problem_.along.size && (src.data != dst.data || src.type != dst.type))
            mover_.move(src.from(0, rotated.columns), dst.from(0, rotated.columns),
                        {rows.size, problem_.along.size - rotated.columns});
    }

    const core::rope_problem& problem_;
    const kernel_table& kernels_;
    tile_mover mover_;
    axes outer_;
    axes::axis tokens_; ///< The positions vary along this axis.
    axes::axis heads_;  ///< The positions repeat along this axis.
    std::int64_t tile_side_;
    std::int64_t pitch_;
    std::int64_t token_tiles_;
    std::int64_t head_tiles_;
};

class primitive final : public core::primitive_for<core::rope> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("rows:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        return threads * task_floats(largest.front().desc.shape.back()) * sizeof(float);
    }

    void execute(const core::call& current) const override {
        const core::rope_problem problem = op().problem(current.args);
        if (problem.cos != nullptr)
            check_indices({PRIMLET_ARG_POSITIONS}, *problem.tensors[role::positions], problem.cos->shape[0],
                          "for the rows of cos and sin");
        const core::tensor& src = *problem.tensors[role::src];
        if (src.empty())
            return;
        share_pieces(tiled_rope{problem, host_.instructions}, static_cast<double>(src.elements()) * 0.2, current);
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::rope

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_rope(operation_ptr op, const machine& host) {
    return std::make_unique<rope::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
