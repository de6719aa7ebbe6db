#include "gpu/top_k/plan.hpp"

#include "core/arithmetic.hpp"
#include "gpu/addressing.hpp"
#include "gpu/top_k/tuning.hpp"

namespace primlet::gpu {
namespace {

/// A key or a value, with its index.
constexpr std::int64_t entry_bytes = sizeof(std::uint32_t) + sizeof(std::int64_t);

constexpr std::int64_t part_bytes = sizeof(top_k_search) + sizeof(std::uint32_t) * top_k_digits * 2;

/// Longer rows are narrowed, since their tiles would be sorted whole, or their lists would outgrow a batch.
std::int64_t longest_unnarrowed(std::int64_t k) {
    return k > top_k_tuning::largest_bounded_k ? std::max(top_k_tuning::longest_sorted_row, 2 * k)
                                               : top_k_tuning::batch_bytes / (2 * entry_bytes * k) * top_k_largest_tile;
}

} // namespace

top_k_list_plan::top_k_list_plan(std::int64_t length, std::int64_t k)
    : length_(length), k_(k), tile_(bounds() ? top_k_largest_tile : top_k_tuning::sorted_tile),
      row_entries_(length <= tile_ ? 0 : std::min(core::ceil_div(length, tile_) * std::min(k, tile_), length)) {}

bool top_k_list_plan::bounds() const { return k_ <= top_k_tuning::largest_bounded_k; }

std::int64_t top_k_list_plan::row_bytes() const { return 2 * row_entries_ * entry_bytes; }

top_k_lists top_k_list_plan::lists_of(std::int64_t span, std::byte* scratch, std::int64_t rows, int set) const {
    const std::int64_t entries = rows * row_entries_;
    auto* const indices = reinterpret_cast<std::int64_t*>(scratch);
    return {.keys = reinterpret_cast<std::uint32_t*>(indices + 2 * entries) + set * entries,
            .indices = indices + set * entries,
            .row_entries = row_entries_,
            .span = span,
            .room = std::min(k_, span),
            .count = core::ceil_div(length_, span)};
}

int top_k_list_plan::merged_at_once(const top_k_lists& lists, std::int64_t rows, const machine& device) {
    const std::int64_t entries = rows * lists.count * core::round_up(lists.room, top_k_merge_width);
    const std::int64_t affordable =
        std::clamp<std::int64_t>(device.units * top_k_tuning::merge_threads_per_unit / entries,
                                 top_k_tuning::least_merged_lists, top_k_merge_width);
    return power_of_two_for(lists.count, static_cast<int>(std::bit_floor(static_cast<unsigned>(affordable))));
}

top_k_plan::top_k_plan(std::int64_t length, std::int64_t k)
    : length_(length), k_(k), narrows_(length > longest_unnarrowed(k)), lists_(narrows_ ? k : length, k) {}

std::int64_t top_k_plan::scratch_bound(std::int64_t rows, std::int64_t length, std::int64_t k) {
    const top_k_plan unnarrowed{std::min(length, longest_unnarrowed(k)), k};
    return std::max(unnarrowed.scratch_bytes(rows), top_k_plan{length, k}.scratch_bytes(rows));
}

std::int64_t top_k_plan::scratch_bytes(std::int64_t rows) const {
    return std::min(rows * row_bytes(), std::max(top_k_tuning::batch_bytes, row_bytes()));
}

std::int64_t top_k_plan::batch_rows(std::int64_t rows) const {
    return row_bytes() == 0 ? rows : scratch_bytes(rows) / row_bytes();
}

top_k_plan::narrowing top_k_plan::narrowing_in(std::byte* scratch, std::int64_t rows, const machine& device) const {
    const std::int64_t wanted =
        std::min(core::ceil_div(device.units * top_k_tuning::parts_per_unit, rows), most_parts());
    const std::int64_t part_length = core::round_up(core::ceil_div(length_, wanted), top_k_largest_tile);
    const auto parts = static_cast<int>(core::ceil_div(length_, part_length));
    auto* const origins = reinterpret_cast<std::int64_t*>(scratch + rows * lists_.row_bytes());
    auto* const searches = reinterpret_cast<top_k_search*>(origins + rows * k_);
    auto* const counts = reinterpret_cast<std::uint32_t*>(searches + rows * parts);
    return {origins,
            reinterpret_cast<std::byte*>(counts + 2 * rows * parts * top_k_digits),
            {searches, counts, parts, part_length}};
}

std::int64_t top_k_plan::most_parts() const {
    return std::min(core::ceil_div(length_, top_k_largest_tile), top_k_tuning::most_parts);
}

std::int64_t top_k_plan::row_bytes() const {
    return lists_.row_bytes() + (narrows_ ? k_ * entry_bytes + most_parts() * part_bytes : 0);
}

} // namespace primlet::gpu
