// The rules by which the strategies size their blocks.
#pragma once

#include "cpu/gemm/partition.hpp"

namespace primlet::cpu::gemm {

// Whatever the caches, these limits keep a task's scratch under 4 MiB, and under 2 MiB in f32.
constexpr std::int64_t max_kc_words = 1024;
constexpr std::int64_t max_mc = 768;
constexpr std::int64_t max_src_block_words = 160 << 10; ///< Twice this on a matrix unit.
constexpr std::int64_t max_partial_sums = 128 << 10;
constexpr std::int64_t max_nc_with_terms = 4096;
constexpr std::int64_t max_groups_in_kc = 256;      ///< A stationary kernel may have four times as many.
constexpr std::int64_t max_staged_words = 32 << 10; ///< Of the weights of a whole block.
constexpr std::int64_t widest_strip = 64;

// These are for split operands on a matrix unit, where a task has either partial sums or more shared ones.
constexpr std::int64_t max_src_terms_words = 256 << 10;
constexpr std::int64_t max_split_partial_sums = 256 << 10;
constexpr std::int64_t max_split_shared_floats = 512 << 10;

/// Whether the kernel could read src in place, but for the end of each row.
inline bool can_read_src(const job& work) { return work.source.rows.is_dense && work.how.takes_src(); }

bool must_copy_src(const job& work);

/// Whether one tile of rows reads packed weights as they are. No weight is then read twice.
inline bool streams_panels(const job& work) { return work.is_one_tile() && work.reads_panels_in_place(); }

/// Whether plain weights can be packed along their rows, a band at a time.
inline bool can_pack_bands(const job& work) {
    return !work.is_packed() && work.problem.weights.column_stride == 1 && work.layout.format->kr > 1 &&
           work.how.group == 0 && work.micro.widen == nullptr;
}

/// Shorter rows gain nothing by that.
constexpr std::int64_t least_band_columns = 256;

/// Whether plain weights are f32 in dense rows, which a micro-kernel can read as it reads a panel.
inline bool can_read_plain_weights(const job& work) {
    return !work.is_packed() && work.layout.format == &formats::f32 && work.problem.weights.column_stride == 1 &&
           work.micro.widen == nullptr;
}

/// Rows that lie far apart alias in L1, so plain weights that many tiles read are packed unless their rows are close.
inline bool should_pack_weights(const job& work) {
    return !work.is_packed() &&
           !(can_read_plain_weights(work) && std::abs(work.problem.weights.row_stride) <= 2 * work.micro.nr);
}

/// However small L2 is, no strategy cuts a K of up to this length under one dense strip of f32.
constexpr std::int64_t least_kc = 128;

/// The kc at which a piece of the weights stays in L2 while the tiles of a block pass over it.
std::int64_t kc_for_l2(const job& work, std::int64_t chunk_length, bool packs_weights);

/// The kc at which a panel streams from end to end, as far as the workspace allows.
std::int64_t kc_for_one_tile(const job& work, std::int64_t chunk_length);

/// Even pieces of whole words and groups, of about `wanted`.
std::int64_t even_kc(const job& work, std::int64_t chunk_length, std::int64_t wanted);

/// The mc at which a block of src stays in L2 while the strips pass.
std::int64_t mc_for_l2(const job& work, std::int64_t kc);

/// Blocks that must stay wide even out the tasks by their rows instead. This is such an mc, of at least so many tiles.
std::int64_t mc_for_balance(const job& work, const thread_grid& grid, std::int64_t least_tiles);

/// The most strips whose terms fit the workspace, and whose partial sums stay in L2 if K has several pieces.
std::int64_t strips_for_l2(const job& work, std::int64_t mc, std::int64_t kc);

/// The same for a block whose weights are staged all at once, and must stay in L2 too.
std::int64_t strips_for_staging(const job& work, std::int64_t mc, std::int64_t kc);

struct balance {
    std::int64_t blocks_per_task = 32;
    std::int64_t least_columns = 0;
    std::int64_t strips_multiple = 1;
};

/// Narrow blocks let a task that finishes early take over more exactly, but each reads its rows of src anew.
std::int64_t strips_for_balance(const job& work, const thread_grid& grid, const row_cut& rows, const balance& wanted);

} // namespace primlet::cpu::gemm
