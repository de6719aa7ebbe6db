#pragma once

#include "core/fp8.hpp"
#include "gpu/epilogue.hpp"
#include "gpu/matmul/tuning.hpp"

namespace primlet::gpu {

/// A thread finishes this many neighbouring columns at once.
constexpr int finished_columns = 4;

/// Adds up the slices of f32 sums, in order, and runs the epilogue on them.
struct finish_args {
    const float* sums; ///< [slices, matrices, rows, pitch], dense and aligned to a vector.
    std::int64_t slices;
    std::int64_t matrices;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t pitch; ///< A multiple of finished_columns.
    epilogue ending;
};

/// src or the weights. A line is a row of src, or a column of the weights. A tile is read in runs, which go along K or
/// across the lines, whichever is denser.
struct tile_input {
    typed_pointer elements;
    core::fp8_format fp8; ///< Set if that is the type.
    int element_bytes;
    bool runs_along_k;
    bool is_aligned; ///< Whether runs are dense, and each starts at a multiple of the elements that a thread loads.
    std::int64_t lines;

    // These are in bytes.
    std::int64_t batch_stride;
    std::int64_t run_stride;     ///< From a run to the next.
    std::int64_t element_stride; ///< Within a run.
    std::int64_t turn_stride;    ///< From a thread's pack to its next one.
    std::int64_t step_stride;    ///< From a step of K to the next.
};

/// Slice s of matrix i goes to matrix s * matrices + i of the epilogue.
struct tile_args {
    tile_input src;
    tile_input weights;
    primlet_type fragment_type; ///< f16 or bf16 for tensor cores, and f32 for FMA.
    std::int64_t matrices;
    std::int64_t k;
    std::int64_t slices;
    std::int64_t slice_depth; ///< A multiple of the tile's depth.
    epilogue ending;
};

void launch_finish(native_stream queue, const finish_args& args);
void launch_tiles(native_stream queue, const tile_args& args, bool are_large);

} // namespace primlet::gpu
