#include "cpu/gemm/gemm.hpp"

#include "core/text.hpp"
#include "cpu/gemm/block.hpp"
#include "cpu/gemm/split_k.hpp"

#include <utility>

namespace primlet::cpu::gemm {
namespace {

/// Whether a task's workspace still has what it made of these rows of src.
bool repeats_rows(const plan& planned, const block_range& range, const work_item& item) {
    const job& work = planned.work;
    const blocking& sizes = planned.sizes;
    const bool splits_k = sizes.parts.grid.chunks > 1;
    if (item.previous_unit < 0 || (splits_k ? sizes.chunk_length : work.k) > sizes.kc ||
        (!sizes.copies_src && work.how.types.all_f32))
        return false;
    const std::int64_t first = splits_k ? item.unit - item.unit % sizes.parts.blocks() : 0; // Of this chunk.
    if (item.previous_unit < first || item.previous_unit >= first + sizes.parts.blocks())
        return false;
    const block_range before = sizes.parts.block(work, item.previous_unit - first);
    return !before.empty() && before.matrices.begin == range.matrices.begin && before.rows.begin == range.rows.begin;
}

/// A unit of work is a block, or under split-K one chunk of a block.
void run_unit(const plan& planned, const work_item& item, std::byte* scratch) {
    const partition& parts = planned.sizes.parts;
    const bool splits_k = parts.grid.chunks > 1;
    const block_range range = parts.block(planned.work, splits_k ? item.unit % parts.blocks() : item.unit);
    if (range.empty())
        return;
    block own{{planned, range, scratch + item.task * planned.places.task_bytes, repeats_rows(planned, range, item)}};
    if (splits_k)
        multiply_chunk(own, item.unit / parts.blocks(), reinterpret_cast<float*>(scratch + planned.shared_offset()));
    else
        multiply_all_chunks(own);
}

} // namespace

std::string multiplier::name(std::int64_t k, std::int64_t n) const {
    const method& own = how(k, n);
    const char* const type = own.is_integer() ? "int8" : own.src == src_form::f32 ? "f32" : "bf16";
    return core::text("gemm_", type, own.products.count > 1 ? core::text('x', own.products.count) : "", ':',
                      own.instructions);
}

void multiplier::pack(const packed_layout& layout, const tile& from, std::int64_t panel, std::byte* packed) const {
    const std::int64_t column = panel * layout.panel_width;
    std::int32_t* sums = nullptr;
    if (layout.format->has_column_sums) {
        sums = reinterpret_cast<std::int32_t*>(packed + layout.sums_offset());
        std::fill_n(sums + column, layout.width_at(column), 0);
    }
    if (layout.k > 0)
        layout.format->pack(
            {how_, layout, from, {column, std::min(column + layout.panel_width, layout.n)}, packed, sums});
}

void run(const plan& planned, executor& workers, std::byte* scratch) {
    const partition& parts = planned.sizes.parts;
    workers.for_each(parts.grid.tasks, parts.grid.chunks * parts.blocks(),
                     [&](const work_item& item) { run_unit(planned, item, scratch); });
    if (parts.grid.chunks > 1)
        reduce_chunks(planned, workers, scratch, reinterpret_cast<const float*>(scratch + planned.shared_offset()));
}

void run(const plan& planned, std::byte* scratch) { run(planned, {0, planned.work.n}, false, scratch); }

void run(const plan& planned, core::range columns, bool continues, std::byte* scratch) {
    const partition& parts = planned.sizes.parts;
    for (std::int64_t unit = 0, previous = continues ? parts.blocks() - 1 : -1; unit < parts.blocks(); ++unit) {
        block_range range = parts.block(planned.work, unit);
        range.columns = {std::max(range.columns.begin, columns.begin), std::min(range.columns.end, columns.end)};
        if (range.columns.size() < 0 || range.empty())
            continue;
        block own{{planned, range, scratch, repeats_rows(planned, range, {0, unit, std::exchange(previous, unit)})}};
        multiply_all_chunks(own);
    }
}

} // namespace primlet::cpu::gemm
