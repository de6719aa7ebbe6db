#include "cpu/matmul/block.hpp"

#include "cpu/matmul/epilogue.hpp"
#include "cpu/matmul/weights_block.hpp"

#include <utility>

namespace primlet::cpu {
namespace {

/// Calls visit(tile, row, height) for tiles of nearly equal height, so that none is left with too few sums to keep the
/// multipliers busy.
template <class Visit>
void for_each_tile(std::int64_t rows, std::int64_t tiles, Visit visit) {
    const std::int64_t short_height = rows / tiles;
    const std::int64_t taller_tiles = rows % tiles;
    for (std::int64_t tile = 0, row = 0; tile < tiles; ++tile) {
        const std::int64_t height = short_height + (tile < taller_tiles ? 1 : 0);
        visit(tile, row, height);
        row += height;
    }
}

/// Loops, outermost first: Kc, strip of columns, tile of rows. The rows of src stay in L2 while the strips pass, and
/// the piece of the weights under a strip stays in L1 or L2 while the tiles pass. If K is short, the last two loops
/// change places.
class block_multiply {
public:
    block_multiply(const block_setup& setup, const gemm_operands& operands, const block_place& block)
        : setup_(setup), method_(setup.method), layout_(setup.layout), operands_(operands), block_(block),
          family_(setup.sizes.expand_weights ? *method_.kernels.expanded : *method_.kernels.direct),
          src_(setup, operands, block), weights_(setup, operands, block),
          epilogue_(setup, operands, block, src_.terms(), weights_.column_sums()),
          one_stretch_(layout_.k <= setup.sizes.stretch) {}

    void run_all() {
        std::int64_t k = 0;
        do
            run_stretch(k, nullptr);
        while ((k += setup_.sizes.stretch) < layout_.k);
    }

    /// Its sums go to `shared`, or else towards dst.
    void run_stretch(std::int64_t first_k, float* shared) {
        stretch_ = {first_k, std::min(layout_.k, first_k + setup_.sizes.stretch)};
        shared_sums_ = shared;
        std::int64_t k = first_k;
        do {
            const core::range depth{k, std::min(k + setup_.sizes.kc, stretch_.end)};
            starts_stretch_ = k == stretch_.begin;
            ends_stretch_ = depth.end == stretch_.end;
            k = depth.end;
            src_.prepare(depth);
            if (setup_.sizes.along_rows && setup_.sizes.on_matrix_unit)
                return multiply_strip({depth, block_.columns.begin, layout_.padded(block_.columns.size())});
            if (setup_.sizes.along_rows)
                return multiply_along_rows(depth);
            for (std::int64_t column = block_.columns.begin; column < block_.columns.end;) {
                const std::int64_t width = strip_width(column);
                multiply_strip({depth, column, width});
                column += width;
            }
        } while (k < stretch_.end);
    }

    /// Setting out on a strip takes far longer than a tiny tile, so it is done once for all the matrices.
    void run_series(const matrix_series& series) {
        stretch_ = {0, layout_.k};
        starts_stretch_ = ends_stretch_ = true;
        src_.prepare(stretch_);
        for (std::int64_t column = block_.columns.begin; column < block_.columns.end;) {
            weights_strip strip{stretch_, column, strip_width(column)};
            tile_args args{};
            bind_columns(strip, args);
            const strip_kernels kernels = choose_kernels(strip, args);
            const std::int64_t tiles = core::ceil_div(block_.rows.size(), kernels.tallest);
            for (std::int64_t matrix = 0; matrix < series.count; ++matrix) {
                strip.matrix_offset = matrix * series.weights_step;
                weights_.bind(strip, args);
                epilogue_.move_dst(matrix > 0 ? series.dst_step : 0);
                for_each_tile(block_.rows.size(), tiles, [&](std::int64_t, std::int64_t row, std::int64_t height) {
                    bind_tile(strip, row, args);
                    args.a += matrix * series.src_step;
                    run_tile(kernels, strip.width, height, args);
                });
            }
            epilogue_.move_dst((1 - series.count) * series.dst_step);
            column += strip.width;
        }
    }

    void join(const float* sums, std::int64_t step) {
        src_.prepare({0, 0});
        const std::int64_t width = layout_.padded(block_.columns.size());
        for (std::int64_t k = 0; k < layout_.k; k += setup_.sizes.stretch, sums += step)
            for (std::int64_t row = 0; row < block_.rows.size(); ++row) {
                const float* const own = sums + shared_offset(row, 0);
                float* const totals = hot_tile_.data() + row * width;
                k == 0 ? std::copy_n(own, width, totals)
                       : std::transform(own, own + width, totals, totals, std::plus{});
            }
        epilogue_.finish({hot_tile_.data(), width, 0, block_.rows.size(), 0, false});
    }

private:
    struct strip_kernels {
        const tile_kernel* by_rows;
        std::int64_t tallest;
        bool store; ///< They write dst themselves.
    };

    struct equal_strips {
        tile_args first;
        strip_kernels kernels;
        weights_strip strip;
        std::int64_t count;
        std::int64_t weights_step;
    };

    [[nodiscard]] std::int64_t vectors_in(std::int64_t width) const { return width >> __builtin_ctzll(layout_.lanes); }

    /// The widest tile that fits at `column`. It spans more panels if the block has very few rows. AMX takes all
    /// the panels that are at hand.
    [[nodiscard]] std::int64_t strip_width(std::int64_t column) const {
        if (layout_.as_dots)
            return layout_.lanes;
        const bool in_place = setup_.sizes.reads_weights_in_place();
        const bool has_all_panels = in_place || setup_.sizes.packs_whole_rows;
        if (setup_.sizes.on_matrix_unit) {
            const std::int64_t whole_panels = (layout_.padded(block_.columns.end) - column) & -layout_.panel_width;
            return has_all_panels && whole_panels > 0 ? whole_panels : layout_.width_at(column);
        }
        const std::int64_t rows = block_.rows.size();
        const std::int64_t widest = has_all_panels && rows <= max_tile_rows ? family_.widest[rows] * layout_.lanes : 0;
        const std::int64_t end =
            in_place && operands_.packed == nullptr ? block_.columns.end : layout_.padded(block_.columns.end);
        for (std::int64_t width = std::max(widest, method_.strip_width); width > layout_.panel_width; width /= 2)
            if (column + width <= end && family_.tallest[vectors_in(width)] != 0)
                return width;
        const std::int64_t width = layout_.width_at(column);
        // A few rows do not repay a padded copy of plain weights, which single vectors can do without.
        const bool spares_copy = column + width > end && family_.masks_one_vector && rows <= max_tile_rows &&
                                 in_place && operands_.packed == nullptr;
        return family_.tallest[vectors_in(width)] != 0 && !spares_copy ? width : layout_.lanes;
    }

    void multiply_strip(const weights_strip& strip) {
        tile_args args; // NOLINT(*-member-init): clearing it takes as long as a small tile
        weights_.bind(strip, args);
        bind_columns(strip, args);
        setup_.sizes.on_matrix_unit ? multiply_on_matrix_unit(strip, args) : multiply_in_vectors(strip, args);
    }

    void bind_columns(const weights_strip& strip, tile_args& args) const {
        args.c_stride = strip.width;
        args.columns = static_cast<int>(std::min(strip.width, layout_.n - strip.column));
        args.ending = {nullptr, 0, strip.column - block_.columns.begin, false};
    }

    /// It also tells them how to finish a tile.
    strip_kernels choose_kernels(const weights_strip& strip, tile_args& args) const {
        const std::int64_t idle_lanes = strip.width - args.columns;
        const bool may_store = epilogue_.kernel_may_store();
        if (strip.depth.end == layout_.k && one_stretch_ && !layout_.as_dots && (may_store || idle_lanes == 0))
            args.ending.terms = epilogue_.terms_for_kernel();
        const bool store = args.ending.terms != nullptr && may_store;
        if (store) {
            args.c_stride = operands_.dst.row_stride;
            args.ending.rounds_to_bf16 = operands_.dst.type == PRIMLET_BF16;
            args.ending.idle_lanes = static_cast<int>(idle_lanes);
        }
        args.fetch = setup_.sizes.fetch;
        if (layout_.as_dots)
            return {method_.dots->tiles[layout_.n], method_.dots->tallest[layout_.n], store};
        const std::int64_t vectors = vectors_in(strip.width);
        return {family_.tiles[vectors], std::min<int>(family_.tallest[vectors], src_.most_tile_rows()), store};
    }

    /// For a tile whose other arguments are bound.
    void run_tile(const strip_kernels& kernels, std::int64_t width, std::int64_t height, tile_args& args) const {
        const tile_ending& ending = args.ending;
        if (kernels.store)
            args.c = reinterpret_cast<float*>(epilogue_.dst_at(ending.row, ending.column));
        kernels.by_rows[height](args);
        if (kernels.store)
            return;
        if (layout_.k == 0 && method_.run != 0) // There was no run to write the sums.
            std::fill_n(args.c, height * width, 0.0F);
        if (ends_stretch_)
            end_stretch({args.c, width, ending.row, height, ending.column, ending.terms != nullptr});
    }

    void multiply_in_vectors(const weights_strip& strip, tile_args& args) {
        const strip_kernels kernels = choose_kernels(strip, args);
        const std::int64_t tiles = core::ceil_div(block_.rows.size(), kernels.tallest);
        if (!kernels.store && ends_stretch_ && strip.width == layout_.lanes && layout_.k > 0)
            return multiply_narrow_tiles(strip, kernels, tiles, args);
        const prefetch_plan ahead = weights_.plan_prefetch(strip, tiles, family_.k_step);
        for_each_tile(block_.rows.size(), tiles, [&](std::int64_t tile, std::int64_t row, std::int64_t height) {
            bind_tile(strip, row, args);
            args.prefetch = ahead.for_tile(tile);
            run_tile(kernels, strip.width, height, args);
        });
    }

    /// These have so few sums that many are finished together.
    void multiply_narrow_tiles(const weights_strip& strip, const strip_kernels& kernels, std::int64_t tiles,
                               tile_args& args) {
        finished_tile done{hot_tile_.data(), strip.width, 0, 0, args.ending.column, args.ending.terms != nullptr};
        args.prefetch = {};
        for_each_tile(block_.rows.size(), tiles, [&](std::int64_t, std::int64_t row, std::int64_t height) {
            if ((done.rows + height) * strip.width > max_tile_floats) {
                end_stretch(done);
                done.row += std::exchange(done.rows, 0);
            }
            bind_tile(strip, row, args);
            args.c += done.rows * strip.width;
            kernels.by_rows[height](args);
            done.rows += height;
        });
        end_stretch(done);
    }

    void multiply_along_rows(core::range depth) {
        // Strips come in up to three widths, and then one is ragged, or what is left goes a vector at a time.
        core::fixed_vector<equal_strips, 8> groups;
        std::int64_t tallest = max_tile_rows;
        for (std::int64_t column = block_.columns.begin; column < block_.columns.end;) {
            equal_strips& group = groups.push_back({});
            const std::int64_t width = strip_width(column);
            group.strip = {depth, column, width};
            group.count =
                width < method_.strip_width ? 1 : std::max<std::int64_t>((block_.columns.end - column) / width, 1);
            group.weights_step = weights_.bind_several(group.strip, group.count, group.first);
            bind_columns(group.strip, group.first);
            group.kernels = choose_kernels(group.strip, group.first);
            tallest = std::min(tallest, group.kernels.tallest);
            column += group.count * width;
        }
        const std::int64_t rows = block_.rows.size();
        for_each_tile(rows, core::ceil_div(rows, tallest), [&](std::int64_t, std::int64_t row, std::int64_t height) {
            for (equal_strips& group : groups)
                multiply_across(group, row, height);
        });
    }

    void multiply_across(equal_strips& group, std::int64_t row, std::int64_t height) {
        tile_args& args = group.first;
        const std::byte* const weights = args.b.data;
        const std::int64_t column = args.ending.column;
        bind_tile(group.strip, row, args);
        if (const tile_row_kernel whole_row = family_.tile_rows[height];
            whole_row != nullptr && group.count > 1 && group.strip.width == method_.strip_width &&
            group.kernels.store && !args.ending.rounds_to_bf16) {
            args.c = reinterpret_cast<float*>(epilogue_.dst_at(row, column));
            return whole_row(args, group.count, group.weights_step);
        }
        for (std::int64_t index = group.count - 1;; --index) {
            run_tile(group.kernels, group.strip.width, height, args);
            if (index == 0)
                break;
            args.b.data += group.weights_step;
            args.ending.column += group.strip.width;
        }
        args.b.data = weights;
        args.ending.column = column;
    }

    void multiply_on_matrix_unit(const weights_strip& strip, tile_args& args) {
        bind_tile(strip, 0, args);
        args.c = ends_stretch_ ? nullptr : args.c;
        args.ending.terms = one_stretch_ ? epilogue_.terms_for_matrix_kernel() : nullptr;
        args.ending.rounds_to_bf16 = operands_.dst.type == PRIMLET_BF16;
        const bool writes_dst = args.ending.terms != nullptr;
        method_.matrix(
            {.corner = args,
             .rows = block_.rows.size(),
             .width = strip.width,
             .step_bytes = method_.matrix_step_bytes(),
             .steps = src_.whole_steps(),
             .src_tail = src_.tail(),
             .is_shallow = setup_.sizes.along_rows,
             .weights_tails = block_.at<std::byte>(setup_.places.weights_tails),
             .src_stays = setup_.sizes.src_stays,
             .steps_in_l1 = setup_.sizes.steps_in_l1,
             .panel_sums = block_.at<float>(setup_.places.panel_sums),
             .dst_columns = writes_dst ? std::min(strip.width, layout_.n - strip.column) : 0,
             .dst = {writes_dst ? epilogue_.dst_at(0, args.ending.column) : nullptr, operands_.dst.row_stride},
             .prefetches_dst = setup_.sizes.prefetches_dst,
             .finish = [](void* self,
                          const finished_tile& done) { static_cast<block_multiply*>(self)->end_stretch(done); },
             .context = this,
             .next = !setup_.sizes.prefetches_src           ? weights_.region_after(strip)
                     : strip.column == block_.columns.begin ? src_.region_below()
                                                            : prefetch_region{},
             .streams_weights = setup_.sizes.fetch == weights_fetch::four_streams});
    }

    /// The sums of a tile that wait in this part of the workspace.
    [[nodiscard]] float* waiting_in(std::int64_t part, std::int64_t row, std::int64_t column,
                                    std::int64_t width) const {
        return block_.at<float>(part) + column * block_.rows.size() + row * width;
    }

    void bind_tile(const weights_strip& strip, std::int64_t row, tile_args& args) {
        src_.bind(row, args);
        args.ending.row = row;
        float* const waiting = starts_stretch_ && ends_stretch_
                                   ? nullptr
                                   : waiting_in(setup_.places.sums, row, args.ending.column, strip.width);
        args.start = starts_stretch_ ? nullptr : waiting;
        args.c = ends_stretch_ ? hot_tile_.data() : waiting;
    }

    [[nodiscard]] std::int64_t shared_offset(std::int64_t row, std::int64_t column) const {
        return (block_.rows.begin + row) * layout_.padded(layout_.n) + block_.columns.begin + column;
    }

    void end_stretch(const finished_tile& done) const {
        if (shared_sums_ != nullptr) {
            for (std::int64_t row = 0; row < done.rows; ++row)
                std::copy_n(done.sums + row * done.width, done.width,
                            shared_sums_ + shared_offset(done.row + row, done.column));
            return;
        }
        if (!one_stretch_) {
            float* const totals = waiting_in(setup_.places.totals, done.row, done.column, done.width);
            for (std::int64_t index = 0; index < done.rows * done.width && stretch_.begin > 0; ++index)
                done.sums[index] += totals[index];
            std::copy_n(done.sums, done.rows * done.width, totals);
        }
        if (stretch_.end == layout_.k)
            epilogue_.finish(done);
    }

    alignas(64) std::array<float, max_tile_floats> hot_tile_;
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
    core::range stretch_{};
    float* shared_sums_ = nullptr;
};

} // namespace

void multiply_block(const block_setup& setup, const gemm_operands& operands, const block_place& block) {
    block_multiply{setup, operands, block}.run_all();
}

void multiply_series(const block_setup& setup, const gemm_operands& operands, const block_place& block,
                     const matrix_series& series) {
    block_multiply{setup, operands, block}.run_series(series);
}

void multiply_stretch(const block_setup& setup, const gemm_operands& operands, const block_place& block,
                      std::int64_t stretch, float* sums) {
    block_multiply{setup, operands, block}.run_stretch(stretch * setup.sizes.stretch, sums);
}

void join_stretches(const block_setup& setup, const gemm_operands& operands, const block_place& block,
                    const float* sums, std::int64_t step) {
    block_multiply{setup, operands, block}.join(sums, step);
}

} // namespace primlet::cpu
