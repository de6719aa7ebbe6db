// The cast_transpose driver. Each tile of src is encoded once, into a buffer from which both copies are written.
#include "cpu/primitive.hpp"

#include "core/ops/cast_transpose.hpp"
#include "cpu/cast_transpose/kernels.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/runtime/float_mode.hpp"
#include "cpu/runtime/memory_policy.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace primlet::cpu::cast_transpose {
namespace {

constexpr std::int64_t chunk_elements = 4096;

/// Each task's largest magnitude has a cache line before its buffer.
constexpr std::int64_t task_bytes = 64 + transposing_tiles::most_bytes;

std::optional<tile> tile_of(const core::tensor* matrix) {
    return matrix != nullptr ? std::optional{tile{matrix->data, matrix->type, matrix->strides[0], matrix->strides[1]}}
                             : std::nullopt;
}

class tiled_cast {
public:
    tiled_cast(const core::cast_transpose_problem& problem, const machine& host, int threads)
        : problem_(problem), mover_(host.instructions),
          kernel_(kernels_for(host.instructions).scale_and_encode[problem.src->type.id]),
          src_{problem.src->data, problem.src->type, problem.src->strides[0], problem.src->strides[1]},
          plain_(tile_of(problem.dst)), transposed_(tile_of(problem.dst_transposed)),
          whole_{problem.src->shape[0], problem.src->shape[1]},
          non_temporal_(memory_policy{host, threads, {.bytes = bytes(), .scatters_writes = true}}.non_temporal) {
        // Tiles read src in memory order.
        if (whole_.columns == 1 || (src_.row_stride == 1 && src_.column_stride != 1)) {
            src_ = src_.transposed();
            whole_ = whole_.transposed();
            std::swap(plain_, transposed_);
        }
        transposing_tiles tiles{whole_, 1};
        if (problem.adapts_tiles)
            tiles.shrink_for(whole_, useful_threads(work_ns(), threads));
        piece_ = tiles.size;
        buffer_stride_ = tiles.buffer_stride;
    }

    [[nodiscard]] double work_ns() const { return static_cast<double>(problem_.src->elements()) * 0.2; }
    [[nodiscard]] std::int64_t tiles_count() const { return core::ceil_div(whole_.rows, piece_.rows) * across(); }
    [[nodiscard]] std::string describe() const {
        return core::text("tile=", piece_.rows, 'x', piece_.columns,
                          " non_temporal=", non_temporal_ ? "true" : "false");
    }

    /// Casts these tiles, and returns the bits of their largest magnitude.
    std::int32_t run(core::range own_tiles, std::byte* buffer) const {
        const tile codes{buffer, problem_.fp8, buffer_stride_, 1};
        std::int32_t largest = 0;
        for (std::int64_t index = own_tiles.begin; index < own_tiles.end; ++index) {
            const std::int64_t top = index / across() * piece_.rows;
            const std::int64_t left = index % across() * piece_.columns;
            const tile_size size = piece_.within(whole_, top, left);
            const std::int64_t chunk_columns = std::min(size.columns, chunk_elements);
            for_each_piece(size, {chunk_elements / chunk_columns, chunk_columns},
                           [&](std::int64_t row, std::int64_t column, tile_size chunk) {
                               largest = std::max(largest, encode(src_.from(top + row, left + column),
                                                                  codes.from(row, column), chunk));
                               if (plain_)
                                   mover_.write_out(codes.from(row, column), plain_->from(top + row, left + column),
                                                    chunk, non_temporal_);
                           });
            if (transposed_)
                mover_.write_out(codes, transposed_->transposed().from(top, left), size, non_temporal_);
        }
        if (non_temporal_)
            mover_.finish_streaming();
        return largest;
    }

private:
    [[nodiscard]] std::int64_t bytes() const { return problem_.src->elements() * (src_.type.bytes() + 2); }
    [[nodiscard]] std::int64_t across() const { return core::ceil_div(whole_.columns, piece_.columns); }

    [[nodiscard]] std::int32_t encode(tile from, const tile& to, tile_size size) const {
        const std::int64_t next_chunk = size.rows * from.row_stride * from.type.bytes();
        alignas(64) std::array<std::byte, chunk_elements * sizeof(float)> gathered;
        if (from.column_stride != 1) {
            const tile dense{gathered.data(), from.type, size.columns, 1};
            mover_.move(std::exchange(from, dense), dense, size);
        }
        if (from.row_stride == size.columns && to.row_stride == size.columns)
            size = {1, size.rows * size.columns};
        cast_args args{{from.data, from.row_stride, 1, to.data, to.row_stride, 1, size.rows, size.columns},
                       problem_.scale != nullptr ? *problem_.scale : 1,
                       problem_.fp8.id,
                       problem_.saturate,
                       next_chunk,
                       false};
        // Finite factors give no NaN, so the faster kernel goes first. The rare chunk with another factor is encoded
        // again.
        const std::int32_t largest = kernel_(args);
        args.may_hold_nan = !std::isfinite(std::bit_cast<float>(largest)) || !std::isfinite(args.scale);
        return args.may_hold_nan ? kernel_(args) : largest;
    }

    const core::cast_transpose_problem& problem_;
    tile_mover mover_;
    std::int32_t (*kernel_)(const cast_args&);
    tile src_;
    std::optional<tile> plain_; ///< The copy that has the shape of src_.
    std::optional<tile> transposed_;
    tile_size whole_;
    bool non_temporal_;
    tile_size piece_{};
    std::int64_t buffer_stride_;
};

class primitive final : public core::primitive_for<core::cast_transpose> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("tiled:", host_.instructions.tier_name());
    }
    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int threads) const override {
        return task_bytes * threads;
    }

    void execute(const core::call& current) const override {
        const core::cast_transpose_problem problem = op().problem(current.args);
        const float largest = problem.src->empty() ? 0 : std::bit_cast<float>(cast(problem, current));

        const default_float_mode mode;
        if (problem.amax != nullptr)
            *problem.amax = std::isunordered(largest, *problem.amax) ? std::numeric_limits<float>::quiet_NaN()
                                                                     : std::max(largest, *problem.amax);
        if (problem.scale_inverse != nullptr)
            *problem.scale_inverse = problem.scale != nullptr ? 1 / *problem.scale : 1;
    }

private:
    [[nodiscard]] std::int32_t cast(const core::cast_transpose_problem& problem, const core::call& current) const {
        executor& workers = stream::workers_of(current.on);
        const tiled_cast work{problem, host_, workers.threads()};
        const work_split split{work.work_ns(), work.tiles_count(), workers.threads()};
        std::byte* const scratch = current.scratch(task_bytes * split.tasks);
        if (current.plan != nullptr)
            *current.plan = core::text("tasks=", split.tasks, ' ', work.describe());

        const auto largest_of = [&](int task) -> std::int32_t& {
            return *reinterpret_cast<std::int32_t*>(scratch + task * task_bytes);
        };
        for (int task = 0; task < split.tasks; ++task)
            largest_of(task) = 0;
        workers.for_each(split.tasks, split.units, [&](const work_item& item) {
            largest_of(item.task) =
                std::max(largest_of(item.task), work.run(split.part(item), scratch + item.task * task_bytes + 64));
        });
        std::int32_t largest = 0;
        for (int task = 0; task < split.tasks; ++task)
            largest = std::max(largest, largest_of(task));
        return largest;
    }

    machine host_;
};

} // namespace
} // namespace primlet::cpu::cast_transpose

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_cast_transpose(operation_ptr op, const machine& host) {
    return std::make_unique<cast_transpose::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
