// The reorder driver. It cuts the tensor into tiles for tile_mover or the dequantizer, or leaves it to a permutation.
#include "cpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/reorder.hpp"
#include "cpu/blocks/dequantizer.hpp"
#include "cpu/reorder/permutation.hpp"
#include "cpu/runtime/memory_policy.hpp"

namespace primlet::cpu::reorder {
namespace {

using problem_type = core::reorder_problem;
using axes_type = core::shared_axes<problem_type::roles>;
constexpr int src = problem_type::src;
constexpr int dst = problem_type::dst;

constexpr std::int64_t chunk_elements = 1024;
constexpr std::int64_t straight_tile_elements = 16384;

/// How a tile reaches dst.
enum class write_mode : std::uint8_t {
    direct,
    prefetched, ///< The lines of dst are prefetched before a transpose writes them.
    buffered,   ///< The tile is made in a buffer, which is then written a whole line at a time.
    streamed    ///< src already is what the buffer would hold, and is copied with non-temporal stores.
};

class tiled_reorder {
public:
    tiled_reorder(const problem_type& problem, const machine& host, int threads)
        : problem_(problem), mover_(host.instructions, problem.saturate), dequantizer_(host.instructions),
          stack_(problem, chunk_elements), policy_(host, threads, {.bytes = bytes()}),
          mode_(stack_.transposes ? mode_for_transpose(host) : mode_for_copy(host)) {
        policy_.non_temporal &= mode_ == write_mode::buffered || mode_ == write_mode::streamed;
        const int tasks = useful_threads(work_ns(), threads);
        if (stack_.transposes) {
            choose_transposing_tiles(tasks / stack_.outer.elements());
        } else {
            const std::int64_t area = even_piece(problem.axes.elements(), tasks, 4096, straight_tile_elements) & -64;
            piece_.columns = buffer_stride_ = std::min(stack_.columns.size, area);
            piece_.rows = std::min(stack_.rows.size, area / piece_.columns);
        }
        if (const std::int64_t block = problem.tensors[src]->type.block_elements(); block != 0)
            piece_.columns = std::max(piece_.columns / block, std::int64_t{1}) * block;
        across_ = core::ceil_div(stack_.columns.size, piece_.columns);
        down_ = core::ceil_div(stack_.rows.size, piece_.rows);
    }

    [[nodiscard]] std::int64_t bytes() const {
        return problem_.tensors[src]->type.bytes_of(problem_.axes.elements()) +
               problem_.axes.elements() * element_bytes(dst);
    }
    [[nodiscard]] double work_ns() const {
        const bool is_slow = stack_.transposes && bytes() > 192 << 10; // A transpose in L2 is as fast as a copy.
        return static_cast<double>(bytes()) * (is_slow ? 0.06 : 0.03);
    }
    [[nodiscard]] std::int64_t pieces() const { return stack_.outer.elements() * down_ * across_; }
    [[nodiscard]] std::int64_t workspace_bytes() const {
        return mode_ == write_mode::buffered ? transposing_tiles::most_bytes : 0;
    }

    /// Whether a permutation is faster, because the matrices are tiny or interleave every few cache lines.
    [[nodiscard]] bool loses_to_boxes() const {
        // A transpose of tiles takes three passes if it converts, and has kernels of its own for a few channels.
        const bool has_channels = std::min(stack_.rows.size, stack_.columns.size) <= (changes_values() ? 3 : 4);
        const std::int64_t tiny = !stack_.transposes ? 1024 : has_channels ? 256 : changes_values() ? 4096 : 1024;
        bool is_short = stack_.outer.size() > 0 && stack_.rows.size * stack_.columns.size < tiny;
        for (int axis = 0; axis < stack_.outer.size(); ++axis)
            for (const int role : {src, dst}) {
                const std::int64_t gap = std::abs(stack_.outer[axis].strides[role]);
                is_short |= gap != 0 && gap * element_bytes(role) < 256;
            }
        return is_short && !needs_scales();
    }

    [[nodiscard]] std::string describe() const {
        static constexpr std::array modes{"direct", "prefetched", "buffered", "streamed"};
        return core::text("tile=", piece_.rows, 'x', piece_.columns,
                          " transposes=", stack_.transposes ? "true" : "false",
                          " write=", modes[static_cast<int>(mode_)], ' ', policy_.describe());
    }

    void run(core::range own_tiles, std::byte* buffer) const {
        for (std::int64_t index = own_tiles.begin; index < own_tiles.end; ++index) {
            const position corner{stack_.outer.offsets(index / across_ / down_),
                                  (goes_down_ ? index % down_ : index / across_ % down_) * piece_.rows,
                                  (goes_down_ ? index / down_ % across_ : index % across_) * piece_.columns};
            const tile_size size = piece_.within(whole(), corner.row, corner.column);
            const tile target = mode_ == write_mode::buffered
                                    ? tile{buffer, problem_.tensors[dst]->type, buffer_stride_, 1}
                                    : tile_at(dst, corner);
            if (problem_.quantizes)
                quantize(corner, target, size);
            else if (problem_.tensors[src]->type.has_blocks())
                dequantizer_.move(tile_at(src, corner), target, size);
            else if (mode_ == write_mode::streamed)
                mover_.write_out(tile_at(src, corner), target, size, true);
            else if (mode_ == write_mode::prefetched)
                mover_.transpose_with_prefetch(tile_at(src, corner), target, size);
            else
                mover_.move(tile_at(src, corner), target, size);
            if (mode_ == write_mode::buffered)
                mover_.write_out(target, tile_at(dst, corner), size, policy_.non_temporal);
        }
        if (policy_.non_temporal)
            mover_.finish_streaming();
    }

private:
    struct position {
        axes_type::per_tensor matrix;
        std::int64_t row;
        std::int64_t column;

        [[nodiscard]] position moved(std::int64_t rows, std::int64_t columns) const {
            return {matrix, row + rows, column + columns};
        }
    };

    [[nodiscard]] tile_size whole() const { return {stack_.rows.size, stack_.columns.size}; }

    [[nodiscard]] bool needs_scales() const { return problem_.quantizes || problem_.tensors[src]->type.has_blocks(); }

    [[nodiscard]] bool changes_values() const {
        return problem_.quantizes || problem_.tensors[dst]->type != problem_.tensors[src]->type;
    }

    [[nodiscard]] std::int64_t element_bytes(int role) const { return problem_.tensors[role]->type.bytes(); }

    /// Whether one side is so short, as with the channels of an image, that a transpose has only a few streams.
    [[nodiscard]] bool is_thin() const { return std::min(stack_.rows.size, stack_.columns.size) <= 8; }

    [[nodiscard]] write_mode mode_for_copy(const machine& host) const {
        if (!policy_.non_temporal || (element_bytes(dst) < element_bytes(src) && !host.tuned.streams_narrowed_output))
            return write_mode::direct;
        return stack_.columns.strides[src] == 1 && !changes_values() ? write_mode::streamed : write_mode::buffered;
    }

    /// A transpose has many lines of dst open at once. That is slow if they alias, or if they miss L2 and each store
    /// straddles two of them.
    [[nodiscard]] write_mode mode_for_transpose(const machine& host) const {
        if (needs_scales() || (policy_.non_temporal && (changes_values() || !is_thin())))
            return write_mode::buffered;
        if (is_thin() || element_bytes(src) < element_bytes(dst)) // The mover widens from a buffer of its own.
            return write_mode::direct;

        const std::int64_t src_stride = stack_.rows.strides[src] * element_bytes(src);
        const std::int64_t dst_stride = stack_.columns.strides[dst] * element_bytes(dst);
        if (mover_.vector_bytes() < 64 || changes_values() || problem_.tensors[dst]->type.bits() < 8 ||
            stack_.rows.strides[dst] != 1) {
            // The kernel visits each line of dst several times, and each line of src too if the elements are narrow.
            const bool aliases = rows_alias(32, dst_stride) || (element_bytes(src) < 4 && rows_alias(32, src_stride));
            return aliases ? write_mode::buffered : write_mode::direct;
        }

        // Each store is as wide as a line, so no line is visited twice. Where a store that misses waits alone,
        // prefetching dst is up to three times as fast, and beats a buffer.
        const bool splits_stores =
            (reinterpret_cast<std::uintptr_t>(problem_.tensors[dst]->data) | dst_stride) % 64 != 0;
        if (policy_.prefetch == prefetching::four_streams ||
            (splits_stores && !host.tuned.overlaps_split_stores && bytes() > host.layout.l2_bytes / 2))
            return write_mode::prefetched;
        return splits_stores && rows_alias(32, dst_stride) ? write_mode::buffered : write_mode::direct;
    }

    /// So many tasks share each matrix.
    void choose_transposing_tiles(std::int64_t tasks) {
        const bool is_buffered = mode_ == write_mode::buffered;
        transposing_tiles tiles{
            whole(),
            static_cast<int>(is_buffered ? element_bytes(dst) : std::min(element_bytes(src), element_bytes(dst)))};
        // Two cores that write to one cache line take it from each other. So if the columns are short in dst, each task
        // gets whole columns, which is up to four times as fast.
        goes_down_ = tasks > 1 && !policy_.non_temporal && stack_.rows.size * element_bytes(dst) < 4096 * tasks &&
                     stack_.columns.size >= (tasks > 2 ? 8 : 32) * tasks;
        if (goes_down_) {
            const std::int64_t across = core::round_up(core::ceil_div(stack_.columns.size, tiles.size.columns), tasks);
            tiles.size.columns = core::round_up(core::ceil_div(stack_.columns.size, across), 16);
            if (!is_buffered) // A tall tile has few stores to partial lines.
                tiles.size.rows =
                    core::round_up(core::ceil_div(stack_.rows.size, core::ceil_div(stack_.rows.size, 512)), 64);
        } else {
            tiles.shrink_for(whole(), tasks);
        }
        piece_ = tiles.size;
        buffer_stride_ = tiles.buffer_stride;
    }

    [[nodiscard]] tile tile_at(int role, const position& corner) const {
        axes_type::per_tensor offsets = corner.matrix;
        stack_.rows.add_offsets(corner.row, offsets);
        stack_.columns.add_offsets(corner.column, offsets);
        return tile::of(*problem_.tensors[role], offsets[role], stack_.rows.strides[role],
                        stack_.columns.strides[role]);
    }

    /// How many of the next `most` elements come before any group ends.
    static std::int64_t rest_of_groups(const axes_type::axis& axis, std::int64_t index, std::int64_t most) {
        for (const std::int64_t group : axis.groups)
            if (group > 1)
                most = std::min(most, group - index % group);
        return most;
    }

    /// Quantises a tile in chunks that fit L1, and that lie within one group of each scale.
    void quantize(const position& corner, const tile& target, tile_size size) const {
        const std::int64_t widest =
            core::round_up(rest_of_groups(stack_.columns, 0, std::min(size.columns, chunk_elements)), 16);
        tile_size chunk{};
        for (std::int64_t row = 0; row < size.rows; row += chunk.rows) {
            chunk.rows =
                rest_of_groups(stack_.rows, corner.row + row, std::min(size.rows - row, chunk_elements / widest));
            for (std::int64_t column = 0; column < size.columns; column += chunk.columns) {
                chunk.columns =
                    rest_of_groups(stack_.columns, corner.column + column, std::min(size.columns - column, widest));
                quantize_chunk(corner.moved(row, column), target.from(row, column), chunk, widest);
            }
        }
    }

    void quantize_chunk(const position& corner, const tile& target, tile_size size, std::int64_t stride) const {
        const auto is_wide = [&](int role) {
            return problem_.tensors[role]->type == PRIMLET_F64 || problem_.tensors[role]->type == PRIMLET_S32;
        };
        const core::data_type real{is_wide(src) || is_wide(dst) ? PRIMLET_F64 : PRIMLET_F32};
        alignas(64) std::array<std::array<std::byte, chunk_elements * sizeof(double)>, 2> buffers;

        const tile values{buffers[0].data(), real, stride, 1};
        mover_.move(tile_at(src, corner), values, size);
        for (int role = problem_type::src_zero_points; role < problem_type::roles; ++role) {
            if (problem_.tensors[role] == nullptr)
                continue;
            const bool by_row = stack_.rows.strides[role] != 0 && stack_.rows.groups[role] <= 1;
            const bool by_column = stack_.columns.strides[role] != 0 && stack_.columns.groups[role] <= 1;
            const tile operand{buffers[1].data(), real, !by_row ? 0 : by_column ? stride : 1, by_column ? 1 : 0};
            mover_.move(tile_at(role, corner), operand, {by_row ? size.rows : 1, by_column ? size.columns : 1});
            mover_.combine(values, static_cast<arithmetic>(role - problem_type::src_zero_points), operand, size);
        }
        mover_.move(values, target, size);
    }

    const problem_type& problem_;
    tile_mover mover_;
    blocks::dequantizer dequantizer_;
    core::reorder_matrices stack_;
    memory_policy policy_;
    write_mode mode_;
    bool goes_down_ = false; ///< Consecutive tiles lie below each other.
    tile_size piece_{};
    std::int64_t buffer_stride_ = 0;
    std::int64_t across_;
    std::int64_t down_;
};

class primitive final : public core::primitive_for<core::reorder> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("tiled:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int threads) const override {
        return transposing_tiles::most_bytes * threads;
    }

    void execute(const core::call& current) const override {
        const problem_type problem = op().problem(current.args);
        if (problem.tensors[src]->empty())
            return;
        executor& workers = stream::workers_of(current.on);
        const tiled_reorder work{problem, host_, workers.threads()};
        if (work.loses_to_boxes())
            share_pieces(permutation{problem, host_.instructions, useful_threads(work.work_ns(), workers.threads())},
                         work.work_ns(), current);
        else
            share_pieces(work, work.work_ns(), current);
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::reorder

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_reorder(operation_ptr op, const machine& host) {
    return std::make_unique<reorder::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
