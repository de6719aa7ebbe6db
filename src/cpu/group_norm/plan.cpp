#include "cpu/group_norm/plan.hpp"

#include "cpu/group_norm/kernels.hpp"
#include "cpu/runtime/executor.hpp"

#include <numeric>

namespace primlet::cpu::group_norm {
namespace {

bool suits_interleaved(const core::tensor& src, const core::shared_axis<2>& run) {
    if (src.shape[1] == 1 || src.strides[1] == 1)
        return src.shape[1] > 1;
    return run.size < 12 || (run.strides[0] != 1 && std::abs(src.strides[1]) < std::abs(run.strides[0]));
}

} // namespace

plan::plan(const core::group_norm_problem& given, const machine& host, int threads)
    : problem(given), outer_pixels(given.pixels), run(outer_pixels.take_innermost()), pixels(given.pixels.elements()),
      group_channels(given.src.shape[1] / given.groups), is_interleaved(suits_interleaved(given.src, run)),
      work_ns(static_cast<double>(given.src.elements()) * (given.post_ops.empty() ? 0.15 : 0.35)),
      policy(host, threads,
             {.bytes = given.src.bytes() + given.dst.bytes(), .in_place = given.src.data == given.dst.data}) {
    cut_chunks();
    cut_slabs(host.layout, useful_threads(work_ns, threads));
}

void plan::cut_chunks() {
    const std::int64_t channels = problem.src.shape[1];
    const bool pixels_adjoin = problem.src.strides[1] == 1 && problem.dst.strides[1] == 1 &&
                               run.strides[0] == channels && run.strides[1] == channels;
    if (is_interleaved && pixels_adjoin) // It makes whole groups of vectors if it can.
        fold = std::max<std::int64_t>(
            std::min({64 / std::gcd(channels, std::int64_t{64}), widest_folded_row / channels, run.size / 128}), 1);
    const std::int64_t least = is_interleaved ? std::max(least_chunk * fold, 16384 / channels)
                                              : std::max(4 * least_chunk, 65536 / group_channels);
    const std::int64_t most_chunks = std::clamp<std::int64_t>(most_sums / problem.groups, 1, 128);
    chunks = std::min(core::ceil_div(pixels, least), most_chunks);
    chunk_pixels = core::round_up(core::ceil_div(pixels, chunks), is_interleaved ? block_rows * fold : 64);
    chunks = core::ceil_div(pixels, chunk_pixels);
}

void plan::cut_slabs(const topology& caches, int tasks) {
    const std::int64_t batch = problem.src.shape[0];
    const std::int64_t group_elements = group_channels * pixels;
    if (is_interleaved) { // Whole pixels stream best, so they are cut only if tasks would be idle.
        const std::int64_t most_parts = fold > 1 ? 1 : std::max<std::int64_t>(problem.src.shape[1] / 64, 1);
        slab_groups = core::ceil_div(problem.groups, std::min(core::ceil_div(tasks, batch * chunks), most_parts));
    } else {
        slab_groups = std::clamp<std::int64_t>(even_piece(problem.src.elements(), tasks, 1024, 4096) / group_elements,
                                               1, problem.groups);
    }
    slabs_in_image = core::ceil_div(problem.groups, slab_groups);

    const std::int64_t slab_bytes = slab_groups * group_elements * problem.src.type.bytes();
    const bool are_even = core::round_up(slabs(), tasks) - slabs() <= slabs() / 8;
    const bool stay_in_cache = slab_bytes <= std::max(caches.l2_bytes, caches.lasting_cache_bytes(tasks) / 2 / tasks);
    if (tasks == 1 || chunks == 1 || (are_even && stay_in_cache))
        return;
    const std::int64_t wanted = std::max(tasks * caches.l2_bytes / 2 / slab_bytes, core::ceil_div(tasks, chunks));
    round_slabs = std::max<std::int64_t>(std::min({wanted, slabs(), most_sums / (slab_groups * chunks)}), 1);
}

std::string plan::describe() const {
    return core::text("rows=", is_interleaved ? "pixels" : "channels", " fold=", fold, " chunks=", chunks,
                      " slabs=", slabs(), " round=", round_slabs, ' ', policy.describe());
}

} // namespace primlet::cpu::group_norm
