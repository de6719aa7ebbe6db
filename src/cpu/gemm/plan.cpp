#include "cpu/gemm/plan.hpp"

#include "core/text.hpp"
#include "cpu/gemm/split_k.hpp"
#include "cpu/gemm/strategy/block_sizes.hpp"

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

/// The first strategy that fits wins, and the last one fits every job.
const strategy& choose_strategy(const job& work) {
    using namespace strategies;
    static constexpr std::array in_order{&matrix_few_rows, &matrix_terms, &matrix_small_k, &matrix_unit, &dots,
                                         &tiny_batch,      &few_rows,     &streamed,       &small_k,     &blocked};
    return **std::ranges::find_if(in_order, [&](const strategy* each) { return each->fits(work); });
}

workspace_needs needs_of(const job& work, const blocking& sizes) {
    const int64_t nc = sizes.parts.columns.nc;
    const int64_t staged = sizes.stages_whole_block ? nc : std::min<int64_t>(nc, work.micro.nr);
    // Even where plain weights are read in place, a last strip that ends within a vector may have to be packed.
    const bool is_ragged = !work.is_packed() && work.layout.padded(work.n) != work.n;
    const int64_t packed = sizes.packs_weights ? staged : is_ragged ? std::min<int64_t>(nc, work.micro.nr) : 0;
    return {.mc = sizes.parts.rows.mc,
            .nc = nc,
            .kc = sizes.kc,
            .copies_src = sizes.copies_src,
            .packed_columns = packed,
            .widened_columns = work.micro.widen != nullptr ? staged : 0,
            .has_partial_sums = std::min(work.k, sizes.chunk_length) > sizes.kc,
            .has_totals = work.k > sizes.chunk_length && sizes.parts.grid.chunks == 1,
            .strategy_bytes = sizes.strategy_bytes};
}

} // namespace

plan::plan(const method& how, const machine& host, const core::matmul_problem& problem, const row_source& source,
           const core::matmul_schedule& schedule, int threads)
    : work(how, host, problem, source, schedule, threads), chosen(choose_strategy(work)), sizes(chosen.plan(work)),
      places(how, needs_of(work, sizes)) {}

plan::plan(const job& given, const strategy& loops, const blocking& given_sizes)
    : work(given), chosen(loops), sizes(given_sizes), places(work.how, needs_of(work, sizes)) {}

std::size_t plan::scratch_bytes() const {
    const int64_t chunks = sizes.parts.grid.chunks;
    return shared_offset() + (chunks > 1 ? chunks * chunk_floats(work) * word_bytes : 0);
}

std::string plan::describe() const {
    const thread_grid& grid = sizes.parts.grid;
    const char* const copies =
        sizes.copies_src ? (sizes.packs_weights ? "both" : "src") : (sizes.packs_weights ? "weights" : "none");
    return core::text("strategy=", chosen.name, " tasks=", grid.tasks, " grid=", grid.rows, 'x', grid.columns,
                      grid.chunks > 1 ? core::text(" split_k=", grid.chunks) : "",
                      " rotate=", work.schedule.rotate ? "true" : "false", " mc=", sizes.parts.rows.mc,
                      " nc=", sizes.parts.columns.nc, " kc=", sizes.kc, " tile=", work.micro.mr, 'x', work.micro.nr,
                      " copy=", copies, work.micro.widen != nullptr ? " widen=true" : "", " scratch=", scratch_bytes());
}

std::size_t scratch_bound(const method& how, const largest_product& largest) {
    // The limits in block_sizes.hpp keep every plan within this. The line is for aligning a caller's scratch.
    const int64_t most = (how.types.all_f32 ? 2 << 20 : 4 << 20) - 64;
    const int64_t rows = std::min(largest.rows, most);
    const int64_t columns = std::min(largest.columns, most);
    const int64_t depth = std::clamp<int64_t>(largest.depth, 1, most);

    // A smaller product needs no more than one block that holds everything at once.
    const int64_t staged_elements =
        max_staged_words * 32 / std::min<int64_t>(how.types.weights.bits(), 8 * how.src_bytes());
    const int64_t staged = std::min(columns, std::max(widest_strip, staged_elements / depth + 1));
    const bool widens = std::ranges::any_of(how.candidates(), [](const kernel* row) { return row->widen != nullptr; });
    const int64_t mc = std::min(rows, max_mc);
    const bool splits_on_matrix_unit = how.splits() && how.prefers_matrix_unit();
    const int64_t strategy_bytes = splits_on_matrix_unit ? split_workspace_bytes(how.products.weights_terms, mc)
                                   : how.prefers_matrix_unit()
                                       ? 2 * (mc + how.in_whole_vectors(columns)) * register_row_bytes
                                       : 0;
    const workspace_layout whole{how,
                                 {.mc = mc,
                                  .nc = columns,
                                  .kc = depth,
                                  .copies_src = !largest.is_one_dense_strip,
                                  .packed_columns = largest.is_one_dense_strip ? 0 : staged,
                                  .widened_columns = widens ? staged : 0,
                                  .has_partial_sums = !largest.is_one_dense_strip || depth > least_kc,
                                  .has_totals = false,
                                  .strategy_bytes = strategy_bytes}};

    // A task has either the totals of its own chunks, or its part of the shared sums. No chunk is under 128 long.
    const int64_t chunks = depth >= least_split_depth ? depth / 128 : 0;
    const int64_t split_floats = std::min(rows * how.in_whole_vectors(columns) * chunks,
                                          splits_on_matrix_unit ? max_split_shared_floats : max_shared_floats);
    return std::min(whole.task_bytes + split_floats * word_bytes, most);
}

} // namespace primlet::cpu::gemm
