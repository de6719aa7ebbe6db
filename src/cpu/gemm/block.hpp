// One block of dst on one thread: its operands, and the way from its sums to dst. A strategy supplies the loop nest.
#pragma once

#include "cpu/gemm/epilogue.hpp"

namespace primlet::cpu::gemm {

/// A part of K that is summed from zeros, and where its sums go. Their rows and columns are the block's.
struct chunk {
    core::range depth;
    dense_rows<float> earlier{}; ///< Unless they are null, these are added to the sums at the end.
    dense_rows<float> sums{};    ///< If this is null, the sums go on to the epilogue.
};

class block {
public:
    explicit block(const block_place& given)
        : place(given), src(place), weights(place), output(place, src.terms(), weights) {}
    block(const block&) = delete;
    block& operator=(const block&) = delete;
    ~block() = default;

    /// Calls the strategy for each piece of a chunk.
    void multiply(const chunk& own);

    /// The present piece of K.
    [[nodiscard]] core::range depth() const { return depth_; }
    [[nodiscard]] bool ends_chunk() const { return depth_.end == chunk_.depth.end; }

    /// Whether this task takes no further piece of the block.
    [[nodiscard]] bool ends_block() const { return shares_k() ? ends_chunk() : depth_.end == place.work.k; }

    /// Whether this piece leaves the sums over all of K, so that a kernel may write dst.
    [[nodiscard]] bool ends_only_chunk() const {
        return ends_chunk() && chunk_.depth.size() == place.work.k && chunk_.sums.data == nullptr;
    }

    /// Sets a tile's rows of src, and where its sums come from and go. Its column is already in `args`.
    void bind_tile(std::int64_t row, std::int64_t width, tile_args& args) {
        src.bind(row, args);
        args.fused.row = row;
        const bool starts_chunk = depth_.begin == chunk_.depth.begin;
        float* const partial = starts_chunk && ends_chunk() ? nullptr
                                                            : place.at<float>(place.planned.places.partial_sums) +
                                                                  args.fused.column * place.rows.size() + row * width;
        args.start = starts_chunk ? nullptr : partial;
        args.c = ends_chunk() ? tile_buffer() : partial;
    }

    /// Takes a tile's sums over the whole chunk.
    void finish(const finished_tile& done) const {
        if (chunk_.earlier.data == nullptr && chunk_.sums.data == nullptr)
            output.finish(done);
        else
            finish_one_of_several(done);
    }

    /// The weights that follow the strip before this column: in this block, or else probably in the task's next.
    struct position {
        std::int64_t k;
        std::int64_t column;
    };
    [[nodiscard]] position weights_after(std::int64_t column) const {
        if (column < place.columns.end)
            return {depth_.begin, column};
        return ends_block() ? position{shares_k() ? chunk_.depth.begin : 0, column}
                            : position{depth_.end, place.columns.begin};
    }

    /// The memory that `finish` writes for these columns of the block, unless its rows have gaps.
    [[nodiscard]] prefetch_region output_of(std::int64_t column, std::int64_t width) const;

    [[nodiscard]] float* tile_buffer() { return tile_.data(); }

    block_place place;
    src_block src;
    weights_block weights;
    epilogue output;

private:
    [[nodiscard]] bool shares_k() const { return place.planned.sizes.parts.grid.chunks > 1; }
    void finish_one_of_several(const finished_tile& done) const;

    chunk chunk_{};
    core::range depth_{};
    alignas(64) std::array<float, max_tile_floats> tile_;
};

} // namespace primlet::cpu::gemm
