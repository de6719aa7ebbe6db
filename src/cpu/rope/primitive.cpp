// The rope driver: finds the angles of a few positions, and then turns all the rows that share them.
#include "cpu/primitive.hpp"

#include "core/ops/rope.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/indices.hpp"
#include "cpu/rope/kernels.hpp"

#include <cmath>
#include <numbers>

namespace primlet::cpu {
namespace {

using role = core::rope_problem::role;
using axes = core::shared_axes<role::roles>;

constexpr std::int64_t tile_floats = 4096;
constexpr std::int64_t most_tile_rows = 32;

/// Frequencies in f64, cosines, sines and a tile, with room for padding.
std::int64_t task_floats(std::int64_t columns) {
    return 3 * core::round_up(std::max(columns, tile_floats), 16) + 2 * 32 * most_tile_rows + 1024;
}

/// Removes the innermost axis along which the positions vary, or repeat.
axes::axis take_axis(axes& from, bool varies) {
    for (int index = from.size() - 1; index >= 0; --index)
        if ((from[index].strides[role::positions] != 0) == varies)
            return from.take(index);
    return {};
}

class tiled_rope {
public:
    tiled_rope(const core::rope_problem& problem, const isa& set)
        : problem_(problem), kernels_(ropes_for(set)), mover_(set), outer_(problem.rows),
          steps_(take_axis(outer_, true)), heads_(take_axis(outer_, false)),
          side_(std::clamp<std::int64_t>(tile_floats / problem.along.size, 1, most_tile_rows)),
          pitch_(core::round_up(problem.pairs, 16) + 16), down_(core::ceil_div(steps_.size, side_)),
          across_(core::ceil_div(heads_.size, side_)) {}

    [[nodiscard]] std::int64_t pieces() const { return outer_.elements() * down_ * across_; }
    [[nodiscard]] std::int64_t workspace_bytes() const {
        return task_floats(problem_.along.size) * real_type<float>.bytes();
    }
    [[nodiscard]] std::string describe() const { return core::text("tile=", side_, 'x', side_); }

    void run(core::range own_pieces, std::byte* workspace) const {
        auto* const frequencies = reinterpret_cast<double*>(workspace);
        float* const cos = reinterpret_cast<float*>(workspace) + 2 * pitch_;
        float* const sin = cos + side_ * pitch_;
        float* const buffer = sin + side_ * pitch_;
        if (problem_.cos == nullptr)
            find_frequencies(frequencies);
        for (std::int64_t piece = own_pieces.begin; piece < own_pieces.end; ++piece) {
            axes::per_tensor corner = outer_.offsets(piece / across_ / down_);
            const std::int64_t step = piece / across_ % down_ * side_;
            const std::int64_t head = piece % across_ * side_;
            steps_.add_offsets(step, corner);
            heads_.add_offsets(head, corner);
            axes::axis steps = steps_;
            axes::axis heads = heads_;
            steps.size = std::min(side_, steps_.size - step);
            heads.size = std::min(side_, heads_.size - head);
            for (std::int64_t row = 0; row < steps.size && (head == 0 || piece == own_pieces.begin); ++row)
                find_angles(corner[role::positions] + row * steps.strides[role::positions], frequencies,
                            cos + row * pitch_, sin + row * pitch_);

            // A tile's rows are those that lie closer together.
            const bool by_heads = steps.size == 1 || (heads.size > 1 && std::abs(heads.strides[role::src]) <
                                                                            std::abs(steps.strides[role::src]));
            const axes::axis& tiles = by_heads ? steps : heads;
            for (std::int64_t index = 0; index < tiles.size; ++index) {
                axes::per_tensor offsets = corner;
                tiles.add_offsets(index, offsets);
                const std::int64_t first = by_heads ? index * pitch_ : 0;
                rotate(offsets, by_heads ? heads : steps, {cos + first, sin + first, by_heads ? 0 : pitch_}, buffer);
            }
        }
    }

private:
    struct angles {
        const float* cos;
        const float* sin;
        std::int64_t stride;
    };

    /// In turns for each position.
    void find_frequencies(double* frequencies) const {
        const double step = -1 / static_cast<double>(problem_.pairs);
        const double ratio = std::pow(problem_.base, step);
        for (std::int64_t pair = 0; pair < pitch_; ++pair) // Afresh now and then, so that no error builds up.
            frequencies[pair] =
                pair % 64 != 0 ? frequencies[pair - 1] * ratio
                               : std::pow(problem_.base, step * static_cast<double>(pair)) / (2 * std::numbers::pi);
    }

    void find_angles(std::int64_t offset, const double* frequencies, float* cos, float* sin) const {
        const std::int64_t position = read_index(*problem_.tensors[role::positions], offset);
        if (problem_.cos == nullptr)
            return kernels_.find_angles(static_cast<double>(position), frequencies, problem_.pairs, cos, sin);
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
        const tile_size turned{rows.size, 2 * problem_.pairs};
        const tile staged = tile::of(buffer, turned.columns);
        const tile input = src.is_dense_f32() ? src : staged;
        const tile output = dst.is_dense_f32() ? dst : staged;
        if (!src.is_dense_f32())
            mover_.move(src, staged, turned);
        (problem_.is_interleaved ? kernels_.rotate_neighbours : kernels_.rotate_halves)(
            {reinterpret_cast<const float*>(input.data), input.row_stride, reinterpret_cast<float*>(output.data),
             output.row_stride, by.cos, by.sin, by.stride, rows.size, problem_.pairs});
        if (!dst.is_dense_f32())
            mover_.move(staged, dst, turned);
        if (turned.columns < problem_.along.size && (src.data != dst.data || src.type != dst.type))
            mover_.move(src.from(0, turned.columns), dst.from(0, turned.columns),
                        {rows.size, problem_.along.size - turned.columns});
    }

    const core::rope_problem& problem_;
    const rope_kernels& kernels_;
    tile_mover mover_;
    axes outer_;
    axes::axis steps_; ///< The positions vary along this one,
    axes::axis heads_; ///< and repeat along this.
    std::int64_t side_;
    std::int64_t pitch_;
    std::int64_t down_;
    std::int64_t across_;
};

class rope final : public core::primitive_for<core::rope> {
public:
    rope(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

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

std::unique_ptr<core::primitive> make_rope(operation_ptr op, const machine& host) {
    return std::make_unique<rope>(std::move(op), host);
}

} // namespace primlet::cpu
