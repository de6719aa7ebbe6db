// Feeds tiles to AMX. Each tile's epilogue, and the prefetch of the next piece of src, run inside the next tiles'
// loops.
#pragma once

#include "cpu/matmul/epilogue.hpp"
#include "cpu/matmul/weights_block.hpp"

#include <cstring>

namespace primlet::cpu {

class matrix_pipeline {
public:
    matrix_pipeline(const block_setup& setup, const gemm_operands& operands, const block_place& block,
                    const epilogue& last_steps)
        : setup_(setup), operands_(operands), block_(block), epilogue_(last_steps),
          step_bytes_(setup.method.matrix_step_bytes()) {
        setup.method.unit->claim(block.rows.size(), step_bytes_);
    }

    matrix_pipeline(const matrix_pipeline&) = delete;
    matrix_pipeline& operator=(const matrix_pipeline&) = delete;

    ~matrix_pipeline() {
        setup_.method.unit->release();
        if (waiting_.rows > 0)
            epilogue_.finish(waiting_);
    }

    /// How much of K one instruction covers.
    [[nodiscard]] std::int64_t k_step() const { return step_bytes_ / setup_.method.src_bytes(); }

    /// No tile has under 16 rows unless the block does, so the registers keep one shape.
    static std::int64_t height_of_next(std::int64_t rows_left) {
        const bool leaves_few = rows_left > 2 * register_rows && rows_left < 3 * register_rows;
        return leaves_few ? rows_left - register_rows : std::min(rows_left, 2 * register_rows);
    }

    /// Deals the rows of the piece of src after this one to the tiles of this one.
    void start_piece(core::range depth) {
        const bool is_last = depth.end == setup_.layout.k;
        src_rows_left_ = setup_.sizes.prefetches_src && (!is_last || operands_.next_row >= 0) ? block_.rows.size() : 0;
        if (src_rows_left_ == 0)
            return;
        const tile next =
            is_last ? operands_.src.from(operands_.next_row, 0) : operands_.src.from(block_.rows.begin, depth.end);
        const std::int64_t tiles = core::ceil_div(block_.rows.size(), 2 * register_rows) *
                                   core::ceil_div(block_.columns.size(), setup_.layout.panel_width);
        src_walk_ = {reinterpret_cast<std::uintptr_t>(next.data), next.row_stride * next.type.bytes(),
                     core::ceil_div(src_rows_left_, tiles)};
    }

    void start_strip(const tile_args& args) {
        const std::int64_t rows = args.depth * setup_.method.src_bytes() / word_bytes;
        const std::int64_t rest = rows % register_rows;
        has_tail_ = rest != 0 && setup_.method.run == 0;
        if (has_tail_) {
            std::memcpy(tail_.data(), args.b.data + (rows - rest) * args.b.stride, rest * args.b.stride);
            std::memset(tail_.data() + rest * args.b.stride, 0, (register_rows - rest) * args.b.stride);
        }
        chunks_ = std::clamp<std::int64_t>(rows / register_rows, 1, KNOB(0, 8));
    }

    void multiply(const tile_args& args, std::int64_t rows, std::int64_t width) {
        const std::int64_t src_rows = std::min(src_walk_.count, src_rows_left_);
        chunk_rows_ = (waiting_.rows + chunks_ - 1) / chunks_;
        setup_.method.matrix({args,
                              rows,
                              width,
                              step_bytes_,
                              has_tail_ ? tail_.data() : nullptr,
                              setup_.sizes.weights_stay,
                              setup_.sizes.streams_weights,
                              {src_walk_.first, src_walk_.step, src_rows},
                              {finish_chunk, this, waiting_.rows > 0 ? chunks_ : 0}});
        src_walk_.first += src_rows * src_walk_.step;
        src_rows_left_ -= src_rows;
    }

    /// Its sums must stay until the next multiply has returned.
    void finish_later(const finished_tile& done) { waiting_ = done; }

private:
    static void finish_chunk(void* context) {
        auto& self = *static_cast<matrix_pipeline*>(context);
        finished_tile chunk = self.waiting_;
        chunk.rows = std::min(chunk.rows, self.chunk_rows_);
        if (chunk.rows == 0)
            return;
        self.waiting_.sums += chunk.rows * chunk.width;
        self.waiting_.row += chunk.rows;
        self.waiting_.rows -= chunk.rows;
        self.epilogue_.finish(chunk);
    }

    const block_setup& setup_;
    const gemm_operands& operands_;
    const block_place& block_;
    const epilogue& epilogue_;
    std::int64_t step_bytes_;
    finished_tile waiting_{};
    std::int64_t chunks_ = 1;
    std::int64_t chunk_rows_ = 0;
    prefetch_walk src_walk_;
    std::int64_t src_rows_left_ = 0;
    bool has_tail_ = false;
    alignas(64) std::array<std::byte, 2 * register_rows * register_row_bytes> tail_;
};

} // namespace primlet::cpu
