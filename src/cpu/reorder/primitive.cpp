// The reorder driver: cuts the tensor into tiles for tile_mover, or leaves it to a permutation.
#include "cpu/primitive.hpp"

#include "core/arithmetic.hpp"
#include "core/ops/reorder.hpp"
#include "cpu/reorder/permutation.hpp"

namespace primlet::cpu {
namespace {

using problem_type = core::reorder_problem;
using axes_type = core::shared_axes<problem_type::roles>;
constexpr int src = problem_type::src;
constexpr int dst = problem_type::dst;

constexpr std::int64_t band_elements = 1024;
constexpr std::int64_t straight_tile_elements = 16384;

class tiled_reorder {
public:
    tiled_reorder(const problem_type& problem, const machine& host, int threads)
        : problem_(problem), mover_(host.instructions, problem.saturate), stack_(problem, band_elements) {
        streaming_ = bytes() > host.layout.lasting_cache_bytes(threads);
        // Streaming a narrower output saves little traffic, and AMD's prefetcher idles while a buffer is written out.
        const bool narrows = problem.tensors[dst]->type.bytes() < problem.tensors[src]->type.bytes();
        prefetches_ = stack_.transposes && transpose_needs_prefetch(host, threads);
        buffered_ = stack_.transposes ? !prefetches_ && transpose_needs_buffer(host, threads)
                                      : streaming_ && !(narrows && host.layout.prefetcher_crosses_pages);
        streaming_ = streaming_ && buffered_;
        if (stack_.columns.strides[src] == 1 && !stack_.transposes && !changes_values())
            buffered_ = false; // src itself is what the buffer would hold.

        const std::int64_t area =
            even_piece(problem.axes.elements(), useful_threads(work_ns(), threads), 4096, straight_tile_elements) & -64;
        piece_.columns = buffer_stride_ = std::min(stack_.columns.size, area);
        piece_.rows = std::min(stack_.rows.size, area / piece_.columns);
        if (stack_.transposes) {
            transposing_tiles tiles{
                whole(), buffered_ ? problem.tensors[dst]->type.bytes()
                                   : std::min(problem.tensors[src]->type.bytes(), problem.tensors[dst]->type.bytes())};
            const std::int64_t tasks = useful_threads(work_ns(), threads) / stack_.outer.elements();
            // Tasks that share the short lines of dst take them from each other, so they share out whole lines.
            goes_down_ = tasks > 1 && !streaming_ &&
                         stack_.rows.size * problem.tensors[dst]->type.bytes() < 4096 * tasks &&
                         stack_.columns.size >= (tasks > 2 ? 8 : 32) * tasks;
            if (goes_down_) {
                const std::int64_t bands =
                    core::round_up(core::ceil_div(stack_.columns.size, tiles.size.columns), tasks);
                tiles.size.columns = core::round_up(core::ceil_div(stack_.columns.size, bands), 16);
                if (!buffered_) // Few of its stores are then to parts of lines.
                    tiles.size.rows =
                        core::round_up(core::ceil_div(stack_.rows.size, core::ceil_div(stack_.rows.size, 512)), 64);
            } else {
                tiles.shrink_for(whole(), tasks);
            }
            piece_ = tiles.size;
            buffer_stride_ = tiles.buffer_stride;
        }
        across_ = core::ceil_div(stack_.columns.size, piece_.columns);
        down_ = core::ceil_div(stack_.rows.size, piece_.rows);
    }

    [[nodiscard]] std::int64_t bytes() const {
        return problem_.axes.elements() * (problem_.tensors[src]->type.bytes() + problem_.tensors[dst]->type.bytes());
    }
    [[nodiscard]] double work_ns() const {
        const bool is_slow = stack_.transposes && bytes() > 192 << 10; // One in L2 is about as fast as a copy.
        return static_cast<double>(bytes()) * (is_slow ? 0.06 : 0.03);
    }
    [[nodiscard]] std::int64_t pieces() const { return stack_.outer.elements() * down_ * across_; }
    [[nodiscard]] std::int64_t workspace_bytes() const { return buffered_ ? transposing_tiles::most_bytes : 0; }

    /// Whether its matrices are tiny, or have only a few cache lines of a tensor before another's begin.
    [[nodiscard]] bool loses_to_boxes() const {
        // A transpose takes three passes here if it converts, and has kernels of its own for a few channels.
        const bool has_channels = std::min(stack_.rows.size, stack_.columns.size) <= (changes_values() ? 3 : 4);
        const std::int64_t tiny = !stack_.transposes ? 1024 : has_channels ? 256 : changes_values() ? 4096 : 1024;
        bool is_short = stack_.outer.size() > 0 && stack_.rows.size * stack_.columns.size < tiny;
        // A box is converted in a second pass, which costs more than rows of this length lose to their gaps. Beyond the
        // caches, rows of about a line lose more.
        const bool converts_long_rows =
            changes_values() && !stack_.transposes && stack_.columns.size >= 48 &&
            (stack_.columns.size * problem_.tensors[dst]->type.bytes() >= 96 || bytes() < 4 << 20);
        for (int axis = 0; axis < stack_.outer.size() && !converts_long_rows; ++axis)
            for (const int role : {src, dst}) {
                const std::int64_t gap = std::abs(stack_.outer[axis].strides[role]);
                is_short |= gap != 0 && gap * problem_.tensors[role]->type.bytes() < 256;
            }
        return is_short && !problem_.quantizes;
    }

    [[nodiscard]] std::string describe() const {
        return core::text("tile=", piece_.rows, 'x', piece_.columns,
                          " transposes=", stack_.transposes ? "true" : "false",
                          " streaming=", streaming_ ? "true" : "false", prefetches_ ? " prefetch=true" : "");
    }

    void run(core::range own_tiles, std::byte* buffer) const {
        for (std::int64_t index = own_tiles.begin; index < own_tiles.end; ++index) {
            const place corner{stack_.outer.offsets(index / across_ / down_),
                               (goes_down_ ? index % down_ : index / across_ % down_) * piece_.rows,
                               (goes_down_ ? index / down_ % across_ : index % across_) * piece_.columns};
            const tile_size size = piece_.within(whole(), corner.row, corner.column);
            const tile target =
                buffered_ ? tile{buffer, problem_.tensors[dst]->type, buffer_stride_, 1} : tile_at(dst, corner);
            if (problem_.quantizes)
                quantize(corner, target, size);
            else if (streaming_ && !buffered_)
                mover_.write_out(tile_at(src, corner), target, size, true);
            else if (prefetches_)
                mover_.transpose_with_prefetch(tile_at(src, corner), target, size);
            else
                mover_.move(tile_at(src, corner), target, size);
            if (buffered_)
                mover_.write_out(target, tile_at(dst, corner), size, streaming_);
        }
        if (streaming_)
            mover_.finish_streaming();
    }

private:
    struct place {
        axes_type::per_tensor matrix;
        std::int64_t row;
        std::int64_t column;

        [[nodiscard]] place moved(std::int64_t rows, std::int64_t columns) const {
            return {matrix, row + rows, column + columns};
        }
    };

    [[nodiscard]] tile_size whole() const { return {stack_.rows.size, stack_.columns.size}; }

    [[nodiscard]] bool changes_values() const {
        return problem_.quantizes || problem_.tensors[dst]->type != problem_.tensors[src]->type;
    }

    /// On a Xeon, that beats a buffer where stores straddle lines. It beats streaming too if one side is short, unless
    /// there are enough threads to use up the memory's bandwidth.
    [[nodiscard]] bool transpose_needs_prefetch(const machine& host, int threads) const {
        const std::int64_t size = problem_.tensors[dst]->type.bytes();
        const std::int64_t dst_stride = stack_.columns.strides[dst] * size;
        const std::int64_t shorter = std::min(stack_.rows.size, stack_.columns.size);
        if (!host.instructions.has(feature::avx512) || host.layout.prefetcher_crosses_pages || changes_values() ||
            problem_.tensors[dst]->type.bits() < 8 || shorter <= 8 || stack_.rows.strides[dst] != 1 ||
            dst_stride % 2048 == 0 || (size < 4 && stack_.rows.strides[src] * size % 2048 == 0))
            return false;
        return streaming_ ? shorter <= 512 && threads <= 4
                          : !stores_whole_lines() && bytes() > host.layout.l2_bytes / 2;
    }

    [[nodiscard]] bool stores_whole_lines() const {
        const core::tensor& output = *problem_.tensors[dst];
        const std::int64_t stride = stack_.columns.strides[dst] * output.type.bytes();
        return (reinterpret_cast<std::uintptr_t>(output.data) | stride) % 64 == 0;
    }

    /// A transpose has many lines open at once. That is slow if they crowd a few cache sets, or if they come from
    /// beyond L2 and every store straddles two. A Xeon does not mind the crowd if each store is a whole line.
    [[nodiscard]] bool transpose_needs_buffer(const machine& host, int threads) const {
        if (problem_.quantizes || (changes_values() && streaming_))
            return true;
        if (std::min(stack_.rows.size, stack_.columns.size) <= 8)
            return false;
        const std::int64_t src_bytes = problem_.tensors[src]->type.bytes();
        const std::int64_t dst_bytes = problem_.tensors[dst]->type.bytes();
        const bool src_crowds = stack_.rows.strides[src] * src_bytes % 2048 == 0;
        if (src_bytes < dst_bytes) // The mover transposes into a buffer of its own.
            return src_crowds;
        const std::int64_t dst_stride = stack_.columns.strides[dst] * dst_bytes;
        const bool stores_lines = host.instructions.has(feature::avx512);
        if (stores_lines && stores_whole_lines() && !host.layout.prefetcher_crosses_pages)
            return streaming_;
        if (!stores_lines && !changes_values() && dst_bytes >= 4 &&
            std::abs(stack_.rows.strides[src]) * src_bytes <= longest_revisited_row)
            return streaming_;
        const auto nearly_crowds = [](std::int64_t stride, std::int64_t period = 2048) {
            return (std::abs(stride) + crowding_margin) % period <= 2 * crowding_margin;
        };
        if (stores_lines && host.layout.overlaps_straddling_stores && !changes_values() &&
            !nearly_crowds(dst_stride, 1024))
            return streaming_; // The kernel reads each line of a crowded src once.
        const bool minds_straddling = !host.layout.overlaps_straddling_stores || nearly_crowds(dst_stride) ||
                                      nearly_crowds(stack_.rows.strides[src] * src_bytes);
        return streaming_ || (src_crowds && !changes_values()) || dst_stride % 2048 == 0 ||
               (stores_lines && minds_straddling && dst_stride % 64 != 0 && bytes() > threads * host.layout.l2_bytes);
    }

    [[nodiscard]] tile tile_at(int role, const place& corner) const {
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

    /// Works in bands that fit L1, and that lie within one group of each scale.
    void quantize(const place& corner, const tile& target, tile_size size) const {
        const std::int64_t widest =
            core::round_up(rest_of_groups(stack_.columns, 0, std::min(size.columns, band_elements)), 16);
        tile_size band{};
        for (std::int64_t row = 0; row < size.rows; row += band.rows) {
            band.rows =
                rest_of_groups(stack_.rows, corner.row + row, std::min(size.rows - row, band_elements / widest));
            for (std::int64_t column = 0; column < size.columns; column += band.columns) {
                band.columns =
                    rest_of_groups(stack_.columns, corner.column + column, std::min(size.columns - column, widest));
                quantize_band(corner.moved(row, column), target.from(row, column), band, widest);
            }
        }
    }

    void quantize_band(const place& corner, const tile& target, tile_size size, std::int64_t stride) const {
        const auto is_wide = [&](int role) {
            return problem_.tensors[role]->type == PRIMLET_F64 || problem_.tensors[role]->type == PRIMLET_S32;
        };
        const core::data_type real{is_wide(src) || is_wide(dst) ? PRIMLET_F64 : PRIMLET_F32};
        alignas(64) std::array<std::array<std::byte, band_elements * sizeof(double)>, 2> buffers;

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
    core::reorder_matrices stack_;
    bool streaming_;
    bool buffered_;
    bool prefetches_;
    bool goes_down_ = false;
    tile_size piece_{};
    std::int64_t buffer_stride_;
    std::int64_t across_;
    std::int64_t down_;
};

class reorder final : public core::primitive_for<core::reorder> {
public:
    reorder(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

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

std::unique_ptr<core::primitive> make_reorder(operation_ptr op, const machine& host) {
    return std::make_unique<reorder>(std::move(op), host);
}

} // namespace primlet::cpu
