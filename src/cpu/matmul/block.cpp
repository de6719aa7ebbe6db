#include "cpu/matmul/block.hpp"

#include "cpu/matmul/matrix_pipeline.hpp"

#include <optional>

namespace primlet::cpu {
namespace {

/// Loops, outermost first: Kc, strip of columns, tile of rows. The rows of src stay in L2 while the strips pass, and
/// the piece of the weights under a strip stays in L1 or L2 while the tiles pass.
class block_multiply {
public:
    block_multiply(const block_setup& setup, const gemm_operands& operands, const block_place& block)
        : setup_(setup), method_(setup.method), layout_(setup.layout), operands_(operands), block_(block),
          family_(setup.sizes.expand_weights ? *method_.kernels.expanded : *method_.kernels.direct),
          src_(setup, operands, block), weights_(setup, operands, block),
          epilogue_(setup, operands, block, src_.terms(), weights_.column_sums()),
          one_stretch_(layout_.k <= summation_stretch || method_.is_exact()) {
        if (setup.sizes.on_matrix_unit)
            matrix_.emplace(setup, operands, block, epilogue_);
    }

    void run() {
        std::int64_t k = 0;
        do {
            const std::int64_t stretch_start = one_stretch_ ? 0 : k / summation_stretch * summation_stretch;
            const std::int64_t stretch_end =
                one_stretch_ ? layout_.k : std::min(layout_.k, stretch_start + summation_stretch);
            const core::range depth{k, std::min(k + setup_.sizes.kc, stretch_end)};
            starts_stretch_ = k == stretch_start;
            ends_stretch_ = depth.end == stretch_end;
            src_.prepare(depth);
            if (matrix_)
                matrix_->start_piece(depth);
            for (std::int64_t column = block_.columns.begin; column < block_.columns.end;) {
                const std::int64_t width = strip_width(column);
                multiply_strip({depth, column, width});
                column += width;
            }
            k = depth.end;
        } while (k < layout_.k);
    }

private:
    [[nodiscard]] std::int64_t vectors_in(std::int64_t width) const { return width >> __builtin_ctzll(layout_.lanes); }

    /// The widest tile that fits at `column`. It spans more panels if the block has very few rows.
    [[nodiscard]] std::int64_t strip_width(std::int64_t column) const {
        if (layout_.as_dots)
            return layout_.lanes;
        if (matrix_)
            return layout_.width_at(column);
        const std::int64_t rows = block_.rows.size();
        const bool in_place = !setup_.sizes.copy_weights && !setup_.sizes.expand_weights;
        const std::int64_t widest = in_place && rows <= max_tile_rows ? family_.widest[rows] * layout_.lanes : 0;
        const std::int64_t end =
            in_place && operands_.packed == nullptr ? block_.columns.end : layout_.padded(block_.columns.end);
        for (std::int64_t width = std::max(widest, method_.strip_width); width > layout_.panel_width; width /= 2)
            if (column + width <= end && family_.tallest[vectors_in(width)] != 0)
                return width;
        const std::int64_t width = layout_.width_at(column);
        return family_.tallest[vectors_in(width)] != 0 ? width : layout_.lanes;
    }

    void multiply_strip(const weights_strip& strip) {
        const std::int64_t rows = block_.rows.size();
        const std::int64_t width = strip.width;
        const std::int64_t kind = layout_.as_dots ? layout_.n : vectors_in(width);
        const tile_kernel* const by_rows = layout_.as_dots ? method_.dots->tiles[kind] : family_.tiles[kind];
        const std::int64_t tallest = matrix_           ? 2 * register_rows
                                     : layout_.as_dots ? method_.dots->tallest[kind]
                                                       : family_.tallest[kind];

        // Tiles of nearly equal height, so that none is left with too few sums to keep the multipliers busy.
        const std::int64_t tiles = core::ceil_div(rows, tallest);
        const std::int64_t short_height = rows / tiles;
        const std::int64_t taller_tiles = rows % tiles;

        const bool last = strip.depth.end == layout_.k;
        const bool kernel_finishes =
            last && one_stretch_ && !matrix_ && !layout_.as_dots && strip.column + width <= layout_.n;
        const bool kernel_stores = kernel_finishes && epilogue_.kernel_may_store();
        tile_args args{};
        weights_.bind(strip, args);
        args.bias = kernel_finishes ? epilogue_.bias_for_kernel(strip.column) : nullptr;
        args.c_stride = kernel_stores ? operands_.dst.row_stride : width;
        const prefetch_plan ahead = weights_.plan_prefetch(strip, tiles, matrix_ ? matrix_->k_step() : family_.k_step);
        if (matrix_)
            matrix_->start_strip(args);

        auto* const dst = reinterpret_cast<float*>(
            kernel_stores ? operands_.dst.from(block_.rows.begin, strip.column).data : nullptr);
        for (std::int64_t tile = 0, row = 0; tile < tiles; ++tile) {
            const std::int64_t height =
                matrix_ ? matrix_pipeline::height_of_next(rows - row) : short_height + (tile < taller_tiles ? 1 : 0);
            const std::int64_t place = ((strip.column - block_.columns.begin) * rows + row * width) * word_bytes;
            float* const hot = hot_tiles_[next_hot_].data();
            src_.bind(row, args);
            args.start = starts_stretch_ ? nullptr : block_.at<float>(setup_.places.sums + place);
            args.c = kernel_stores   ? dst + row * args.c_stride
                     : ends_stretch_ ? hot
                                     : block_.at<float>(setup_.places.sums + place);
            args.prefetch = ahead.for_tile(tile);
            if (layout_.k == 0) // There is no run to write it.
                std::fill_n(hot, height * width, 0.0F);
            matrix_ ? matrix_->multiply(args, height, width) : by_rows[height](args);

            if (ends_stretch_ && !one_stretch_)
                add_to_totals(hot, block_.at<float>(setup_.places.totals + place), height * width,
                              strip.depth.end > summation_stretch);
            if (last && !kernel_stores)
                finish({hot, width, row, height, strip.column, args.bias != nullptr, 0});
            row += height;
        }
    }

    void finish(finished_tile done) {
        if (!matrix_ || KNOB(1, 0))
            return epilogue_.finish(done);
        done.rows_to_next = done.row + done.rows < block_.rows.size() && KNOB(2, 1) ? done.rows : 0;
        matrix_->finish_later(done);
        next_hot_ ^= 1;
    }

    /// Leaves the new totals in both places.
    static void add_to_totals(float* tile, float* totals, std::int64_t count, bool has_totals) {
        for (std::int64_t index = 0; index < count; ++index)
            totals[index] = tile[index] += has_totals ? totals[index] : 0;
    }

    alignas(64) std::array<std::array<float, max_tile_floats>, 2> hot_tiles_;
    const block_setup& setup_;
    const gemm_method& method_;
    const weights_layout& layout_;
    const gemm_operands& operands_;
    const block_place& block_;
    const tile_family& family_;
    src_block src_;
    weights_block weights_;
    epilogue epilogue_;
    bool one_stretch_;
    bool starts_stretch_ = false;
    bool ends_stretch_ = false;
    std::size_t next_hot_ = 0;
    std::optional<matrix_pipeline> matrix_;
};

} // namespace

void multiply_block(const block_setup& setup, const gemm_operands& operands, const block_place& block) {
    block_multiply{setup, operands, block}.run();
}

} // namespace primlet::cpu
