// The driver of layer_norm and rms_norm: shares tiles of whole rows between threads.
#include "cpu/primitive.hpp"

#include "core/ops/norm.hpp"
#include "cpu/eltwise/mapper.hpp"
#include "cpu/norm/kernels.hpp"

namespace primlet::cpu {
namespace {

using role = core::norm_problem::role;

/// What is read twice, or goes through a buffer, stays in L1 unless one row is longer.
constexpr std::int64_t l1_tile_floats = 4096;
constexpr std::int64_t direct_tile_floats = 16384;

/// Strided rows come in larger tiles, so that each line of memory serves all the rows that share it. They stay in L2 if
/// that leaves a line's worth of rows. It never falls as the rows grow.
std::int64_t strided_tile_floats(std::int64_t pitch) {
    return std::max(std::min<std::int64_t>(32 * pitch, 129 << 10), std::min<std::int64_t>(16 * pitch, 1 << 20));
}

/// The scale, the shift and a tile, with room for a transposed one if the rows are narrow. The page keeps one task's
/// prefetches away from the next one's lines. It never falls as the rows grow.
std::int64_t task_floats(std::int64_t columns, bool is_strided) {
    const std::int64_t pitch = odd_line_pitch(columns);
    const std::int64_t tile = is_strided ? strided_tile_floats(pitch) : 0;
    return 2 * pitch + std::max({3 * l1_tile_floats, pitch, tile}) + 1024;
}

class tiled_norm {
public:
    tiled_norm(const core::norm_problem& problem, const machine& host, int threads)
        : problem_(problem), set_(host.instructions), kernels_(norms_for(set_)), mover_(set_),
          columns_(problem.along.size), outer_(problem.rows), rows_(outer_.take_long_enough(256 / columns_)) {
        const core::tensor& src = *problem.tensors[role::src];
        const core::tensor& dst = *problem.tensors[role::dst];
        const bool adds = problem.tensors[role::residual] != nullptr;
        const bool has_dense_rows = is_dense(role::src) && is_dense(role::dst);
        is_narrow_ = columns_ < (has_dense_rows ? kernels_.least_columns : kernels_.lanes * 3 / 2);
        is_strided_ = !is_narrow_ && !has_dense_rows;
        const std::int64_t bytes = src.bytes() + dst.bytes();
        if (is_narrow_)
            tile_rows_ = std::min<std::int64_t>(l1_tile_floats / columns_ / 2 & -16, 256);
        else if (is_strided_)
            tile_rows_ = strided_tile_rows(useful_threads(work_ns(), threads));
        else
            tile_rows_ = even_piece(src.elements(), useful_threads(work_ns(), threads), l1_tile_floats,
                                    adds ? l1_tile_floats : direct_tile_floats) /
                         columns_;
        tile_rows_ = std::clamp<std::int64_t>(tile_rows_, 1, rows_.size);
        down_ = core::ceil_div(rows_.size, tile_rows_);
        // A line that two rows share cannot go past the cache, so short rows must be whole lines. Kernels stream
        // four vectors at a time.
        const bool in_whole_lines =
            (reinterpret_cast<std::uintptr_t>(dst.data) | (columns_ | rows_.strides[role::dst]) * dst.type.bytes()) %
                64 ==
            0;
        streams_ = bytes > host.layout.lasting_cache_bytes(threads) && dst.data != src.data && is_dense(role::dst) &&
                   columns_ >= 4 * kernels_.lanes && (in_whole_lines || columns_ >= 512);
        // Measuring only reads and applying only writes, so each fetches for the other, in short turns. A prefetcher
        // that crosses pages does better alone.
        prefetches_ = !host.layout.prefetcher_crosses_pages && !streams_ && !is_strided_ && !adds &&
                      bytes > threads * host.layout.l2_bytes && columns_ <= l1_tile_floats / 2;
        src_is_one_stream_ =
            !host.layout.prefetcher_crosses_pages && !is_strided_ && !adds && rows_.strides[role::src] == columns_;
        const std::int64_t batch_floats = l1_tile_floats / (columns_ <= longest_overlapped_row ? 2
                                                            : prefetches_                      ? 4
                                                                                               : 1);
        batch_rows_ = std::clamp<std::int64_t>(batch_floats / columns_, 1, kernels_.lanes);
    }

    [[nodiscard]] double work_ns() const {
        const double element_ns = is_narrow_ || is_strided_                     ? 0.6
                                  : problem_.tensors[role::residual] != nullptr ? 0.3
                                                                                : 0.2;
        return static_cast<double>(problem_.tensors[role::src]->elements()) * element_ns;
    }
    [[nodiscard]] std::int64_t workspace_bytes() const {
        return task_floats(columns_, is_strided_) * real_type<float>.bytes();
    }
    [[nodiscard]] std::int64_t pieces() const { return outer_.elements() * down_; }

    [[nodiscard]] std::string describe() const {
        return core::text("tile_rows=", tile_rows_, " streaming=", streams_ ? "true" : "false");
    }

    void run(core::range own_tiles, std::byte* memory) const {
        auto* const workspace = reinterpret_cast<float*>(memory);
        const std::int64_t pitch = odd_line_pitch(columns_);
        const float* const scale = as_floats(problem_.scale, workspace);
        const float* const shift = problem_.shift != nullptr ? as_floats(problem_.shift, workspace + pitch) : nullptr;
        const tile buffer = tile::of(workspace + 2 * pitch, is_strided_ ? pitch : columns_);
        tile_mapper adder{set_, {PRIMLET_ADD, 0, 0}, true};
        for (std::int64_t index = own_tiles.begin; index < own_tiles.end; ++index) {
            const auto offsets = outer_.offsets(index / down_);
            const std::int64_t row = index % down_ * tile_rows_;
            const tile_size size{std::min(tile_rows_, rows_.size - row), columns_};
            const auto at = [&](role which) {
                return tile::of(*problem_.tensors[which], offsets[which], rows_.strides[which],
                                is_dense(which) ? 1 : problem_.along.strides[which])
                    .from(row, 0);
            };

            tile input = at(role::src);
            if (problem_.tensors[role::residual] != nullptr) {
                const core::tensor* const sum = problem_.tensors[role::sum];
                const bool keeps_all_bits = sum != nullptr && sum->type == PRIMLET_F32 && is_dense(role::sum);
                input = keeps_all_bits ? at(role::sum) : buffer;
                adder.map({at(role::src), at(role::residual), input}, size);
                if (sum != nullptr && !keeps_all_bits)
                    mover_.move(buffer, at(role::sum), size);
            }
            const norm_args args{{},
                                 {},
                                 size.rows,
                                 columns_,
                                 batch_rows_,
                                 scale,
                                 shift,
                                 problem_.centres,
                                 static_cast<float>(problem_.epsilon),
                                 streams_,
                                 prefetches_,
                                 src_is_one_stream_};
            if (is_narrow_)
                normalise_narrow(args, input, at(role::dst), workspace + 2 * pitch + l1_tile_floats);
            else
                normalise(args, input, at(role::dst), buffer);
        }
        if (streams_)
            mover_.finish_streaming();
    }

private:
    [[nodiscard]] std::int64_t strided_tile_rows(int tasks) const {
        const std::int64_t pitch = odd_line_pitch(columns_);
        // Tasks that write to the same lines take them from each other. Two can afford that in very long rows.
        const std::int64_t gap = std::abs(rows_.strides[role::dst]) * problem_.tensors[role::dst]->type.bytes();
        const std::int64_t in_line = std::min(core::ceil_div(64, std::max<std::int64_t>(gap, 1)), rows_.size);
        const std::int64_t share = core::round_up(core::ceil_div(rows_.size * outer_.elements(), tasks),
                                                  core::ceil_div(in_line, columns_ > 16384 ? 2 : 1));
        return std::max(l1_tile_floats / columns_, std::min(strided_tile_floats(pitch) / pitch, share));
    }

    void normalise(norm_args args, const tile& input, const tile& output, const tile& buffer) const {
        if (input.column_stride != 1)
            mover_.move(input, buffer, {args.rows, columns_});
        args.src = (input.column_stride == 1 ? input : buffer).as_float_rows();
        args.dst = (output.column_stride == 1 ? output : buffer).as_float_rows();
        kernels_.normalise(args);
        if (output.column_stride != 1)
            mover_.move(buffer, output, {args.rows, columns_});
    }

    void normalise_narrow(norm_args args, const tile& input, const tile& output, float* buffer) const {
        const tile staged = tile::of(buffer, odd_line_pitch(args.rows));
        for (std::int64_t column = 0; column < columns_ && args.rows % 16 != 0; ++column) // Subnormals would be slow.
            std::fill_n(buffer + column * staged.row_stride + (args.rows & -16), 16, 0.0F);
        mover_.move(input, staged.transposed(), {args.rows, columns_});
        args.src = args.dst = staged.as_float_rows();
        kernels_.normalise_narrow(args);
        mover_.move(staged.transposed(), output, {args.rows, columns_});
    }

    [[nodiscard]] bool is_dense(role which) const { return problem_.along.strides[which] == 1 || columns_ == 1; }

    /// An absent row is ones.
    const float* as_floats(const core::tensor* row, float* copy) const {
        const float one = 1;
        if (row != nullptr && row->type == PRIMLET_F32 && row->strides[0] == 1)
            return reinterpret_cast<const float*>(row->data);
        mover_.move(row != nullptr ? tile::of(*row, 0, 0, row->strides[0]) : tile::repeating(one), tile::of(copy, 0),
                    {1, columns_});
        return copy;
    }

    const core::norm_problem& problem_;
    const isa& set_;
    const norm_kernels& kernels_;
    tile_mover mover_;
    std::int64_t columns_;
    core::shared_axes<role::roles> outer_;
    core::shared_axis<role::roles> rows_;
    std::int64_t batch_rows_;
    std::int64_t tile_rows_;
    std::int64_t down_;
    bool is_narrow_;
    bool is_strided_;
    bool streams_;
    bool prefetches_;
    bool src_is_one_stream_;
};

class norm final : public core::primitive_for<core::norm> {
public:
    norm(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("rows:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        return threads * task_floats(largest.front().desc.shape.back(), true) * sizeof(float);
    }

    void execute(const core::call& current) const override {
        const core::norm_problem problem = op().problem(current.args);
        const core::tensor& src = *problem.tensors[role::src];
        if (src.empty())
            return;
        const tiled_norm work{problem, host_, current.on.threads()};
        share_pieces(work, work.work_ns(), current);
    }

private:
    machine host_;
};

} // namespace

std::unique_ptr<core::primitive> make_norm(operation_ptr op, const machine& host) {
    return std::make_unique<norm>(std::move(op), host);
}

} // namespace primlet::cpu
