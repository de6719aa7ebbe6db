#include "cpu/matmul/block.hpp"

namespace primlet::cpu {
namespace {

constexpr std::int64_t line_floats = 16;

/// A piece of the weights as the micro-kernels read it.
struct weights_piece {
    const float* data;
    std::int64_t stride;
    std::int64_t panel_stride;
};

/// Loops, outermost first: Kc, strip of columns, tile of rows. The rows of src stay in L2 while the strips pass, and
/// the piece of the weights under a strip stays in L1 or L2 while the tiles pass.
class block_multiply {
public:
    block_multiply(const gemm_kernels& kernels, const weights_layout& layout, const blocking& sizes,
                   const gemm_operands& operands, core::range rows, core::range columns, float* workspace)
        : kernels_(kernels), layout_(layout), sizes_(sizes), operands_(operands), rows_(rows), columns_(columns),
          places_(layout, sizes, operands.packed == nullptr), workspace_(workspace) {}

    void run() {
        std::int64_t k = 0;
        do {
            const std::int64_t run_end = std::min(layout_.k, (k / summation_run + 1) * summation_run);
            depth_ = {k, std::min(k + sizes_.kc, run_end)};
            ends_run_ = depth_.end == run_end;
            prepare_src();
            for (std::int64_t column = columns_.begin; column < columns_.end;)
                column += multiply_strip(column);
            k = depth_.end;
        } while (k < layout_.k);
    }

private:
    void prepare_src() {
        src_ = operands_.src.from(rows_.begin, depth_.begin);
        if (sizes_.copy_src) {
            if (!operands_.same_rows_as_before || layout_.k > sizes_.kc)
                kernels_.copy(src_, rows_.size(), depth_.size(), workspace_, places_.src_stride);
            src_ = {workspace_, places_.src_stride, 1};
        }
    }

    /// The padded width of the strip at `column`: one panel, or several if the block has very few rows.
    [[nodiscard]] std::int64_t strip_width(std::int64_t column) const {
        if (layout_.as_dots)
            return layout_.lanes;
        if (rows_.size() <= max_tile_rows && !sizes_.copy_weights)
            for (std::int64_t width = kernels_.widest_tile[rows_.size()] * layout_.lanes; width > layout_.panel_width;
                 width /= 2)
                if (column + width <= columns_.end)
                    return width;
        return layout_.width_at(column);
    }

    [[nodiscard]] weights_piece packed_piece(std::int64_t k, std::int64_t column) const {
        if (layout_.as_dots)
            return {operands_.packed + k, layout_.padded(layout_.k), 0};
        const std::int64_t width = layout_.width_at(column);
        return {operands_.packed + column * layout_.k + k * width, width, layout_.k * layout_.panel_width};
    }

    [[nodiscard]] weights_piece plain_piece(std::int64_t column, std::int64_t width) const {
        const strided_matrix<const float> from = operands_.weights.from(depth_.begin, column);
        float* const copy = workspace_ + places_.weights;
        if (layout_.as_dots) {
            if (!sizes_.copy_weights)
                return {from.data, from.column_stride, 0};
            kernels_.copy(transposed(from), layout_.n, depth_.size(), copy, layout_.padded(sizes_.kc));
            return {copy, layout_.padded(sizes_.kc), 0};
        }
        if (!sizes_.copy_weights && column + width <= layout_.n)
            return {from.data, from.row_stride, layout_.panel_width};
        kernels_.copy(from, depth_.size(), std::min(width, layout_.n - column), copy, width);
        return {copy, width, 0};
    }

    /// Returns the columns that it covered.
    std::int64_t multiply_strip(std::int64_t column) {
        const std::int64_t width = strip_width(column);
        const weights_piece piece =
            operands_.packed != nullptr ? packed_piece(depth_.begin, column) : plain_piece(column, width);
        const std::int64_t kind = layout_.as_dots ? layout_.n : width >> __builtin_ctzll(layout_.lanes);
        const tile_kernel* by_rows = layout_.as_dots ? kernels_.dot_tiles[kind] : kernels_.tiles[kind];
        const int tallest = layout_.as_dots ? kernels_.tallest_dot_tile[kind] : kernels_.tallest_tile[kind];

        // Tiles of nearly equal height, so that none is left with too few sums to keep the multipliers busy.
        const std::int64_t tiles = core::ceil_div(rows_.size(), tallest);
        const std::int64_t short_height = rows_.size() / tiles;
        const std::int64_t taller_tiles = rows_.size() % tiles;

        const bool last = depth_.end == layout_.k;
        const bool one_run = layout_.k <= summation_run;
        const bool whole_vectors = !layout_.as_dots && column + width <= layout_.n;
        std::span<const epilogue_step> steps = operands_.steps;
        const float* bias = nullptr;
        if (last && one_run && whole_vectors && !steps.empty() && is_row_bias(steps.front())) {
            bias = steps.front().operand.data + column;
            steps = steps.subspan(1);
        }
        const bool store_direct = last && one_run && whole_vectors && steps.empty() && operands_.dst.column_stride == 1;

        tile_args args{.a = src_.data,
                       .a_stride = src_.row_stride,
                       .b = piece.data,
                       .b_stride = piece.stride,
                       .panel_stride = piece.panel_stride,
                       .depth = depth_.size(),
                       .start = nullptr,
                       .bias = bias,
                       .c = nullptr,
                       .c_stride = store_direct ? operands_.dst.row_stride : width,
                       .prefetch = {}};
        const prefetch_plan ahead = plan_prefetch(column, width, tiles);

        alignas(64) float hot_tile[max_tile_floats];
        for (std::int64_t tile = 0, row = 0; tile < tiles; ++tile) {
            const std::int64_t height = short_height + (tile < taller_tiles ? 1 : 0);
            const std::int64_t place = (column - columns_.begin) * rows_.size() + row * width;
            args.a = src_.data + row * src_.row_stride;
            args.start = depth_.begin % summation_run == 0 ? nullptr : workspace_ + places_.sums + place;
            args.c = store_direct ? operands_.dst.from(rows_.begin + row, column).data
                     : ends_run_  ? hot_tile
                                  : workspace_ + places_.sums + place;
            args.prefetch = tile < ahead.tiles ? ahead.walk : prefetch_walk{};
            args.prefetch.first += tile * ahead.tile_step;
            by_rows[height](args);

            if (ends_run_ && !one_run)
                add_to_totals(hot_tile, workspace_ + places_.totals + place, height * width);
            if (last && !store_direct)
                kernels_.finish({hot_tile, width, height, std::min(width, layout_.n - column), steps.data(),
                                 static_cast<int>(steps.size()), operands_.dst, rows_.begin + row, column});
            row += height;
        }
        return width;
    }

    /// Each of the first `tiles` tiles walks like this, `tile_step` bytes after the one before.
    struct prefetch_plan {
        prefetch_walk walk{};
        std::int64_t tile_step = 0;
        std::int64_t tiles = 0;
    };

    /// Shares the fetch of the next strip's weights between the tiles of this one.
    [[nodiscard]] prefetch_plan plan_prefetch(std::int64_t column, std::int64_t width, std::int64_t tiles) const {
        constexpr std::int64_t bytes = sizeof(float);
        const bool last_strip = column + width >= columns_.end;
        const bool wraps = last_strip && depth_.end < layout_.k;
        const std::int64_t next_column = wraps ? columns_.begin : column + width;
        if (operands_.packed == nullptr) {
            if (operands_.weights.column_stride != 1 || next_column >= layout_.n)
                return {};
            const float* const next = operands_.weights.from(wraps ? depth_.end : depth_.begin, next_column).data;
            return {{reinterpret_cast<std::uintptr_t>(next), operands_.weights.row_stride * bytes, k_group},
                    line_floats * bytes,
                    core::ceil_div(layout_.panel_width, line_floats)};
        }
        const std::int64_t group_lines = k_group * layout_.panel_width / line_floats;
        if (tiles == 1 || next_column >= layout_.n) // A single tile streams, which the hardware follows.
            return {};
        const float* const next = packed_piece(wraps ? depth_.end : last_strip ? 0 : depth_.begin, next_column).data;
        const std::int64_t count = core::ceil_div(group_lines, tiles);
        return {{reinterpret_cast<std::uintptr_t>(next), line_floats * bytes, count},
                depth_.size() / k_group * count * line_floats * bytes,
                core::ceil_div(group_lines, count)};
    }

    static bool is_row_bias(const epilogue_step& step) {
        return step.op.function == PRIMLET_ADD && step.operand.row_stride == 0 && step.operand.column_stride == 1;
    }

    /// Leaves the new totals in both places.
    void add_to_totals(float* tile, float* totals, std::int64_t count) const {
        for (std::int64_t index = 0; index < count; ++index)
            totals[index] = tile[index] += depth_.end > summation_run ? totals[index] : 0;
    }

    const gemm_kernels& kernels_;
    const weights_layout& layout_;
    const blocking& sizes_;
    const gemm_operands& operands_;
    core::range rows_;
    core::range columns_;
    block_workspace places_;
    float* workspace_;

    core::range depth_{};
    bool ends_run_ = false;
    strided_matrix<const float> src_{};
};

} // namespace

block_workspace::block_workspace(const weights_layout& layout, const blocking& sizes, bool plain_weights)
    // An odd number of lines, so that the rows of a tile fall in different cache sets.
    : src_stride(core::round_up(sizes.kc, line_floats) | line_floats) {
    const std::int64_t block_floats = core::round_up(sizes.mc * layout.padded(sizes.nc), line_floats);
    weights = sizes.copy_src ? sizes.mc * src_stride : 0;
    sums = weights + (plain_weights ? src_stride * (layout.as_dots ? layout.n : layout.width_at(0)) : 0);
    totals = sums + (layout.k > sizes.kc ? block_floats : 0);
    end = totals + (layout.k > summation_run ? block_floats : 0);
}

void multiply_block(const gemm_kernels& kernels, const weights_layout& layout, const blocking& sizes,
                    const gemm_operands& operands, core::range rows, core::range columns, float* workspace) {
    block_multiply{kernels, layout, sizes, operands, rows, columns, workspace}.run();
}

} // namespace primlet::cpu
