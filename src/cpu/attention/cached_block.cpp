#include "cpu/attention/cached_block.hpp"

#include <cstring>
#include <span>

namespace primlet::cpu::attention {

using std::int64_t;

cached_block::cached_block(const toolkit& tools, const head_group& heads, core::range own_keys, float* workspace)
    : keys(own_keys), tools_(tools), heads_(heads), copies_(workspace + 2 * key_block) {
    key.scales = read_scales(heads.problem.key.scales, workspace);
    value.scales = read_scales(heads.problem.value.scales, workspace + key_block);
}

float* cached_block::read_scales(const core::head_matrices& scales, float* to) const {
    if (!scales)
        return nullptr;
    // A page has too few scales to repay a call of the mover, so they are collected in their own type first.
    std::array<std::uint32_t, key_block> collected;
    const auto collect = [&]<class Bits>(Bits* bits) {
        heads_.for_each_page(scales, keys, [&](const tile& rows, int64_t done, int64_t count) {
            for (int64_t row = 0; row < count; ++row)
                std::memcpy(bits + done + row, reinterpret_cast<const Bits*>(rows.data) + row * rows.row_stride,
                            sizeof(Bits));
        });
    };
    tile from = matrix_of(scales, 0, heads_.key_head, 0);
    if (scales.batch_stride != 0 || scales.row_stride != 0) {
        scales.type == PRIMLET_F32 ? collect(collected.data())
                                   : collect(reinterpret_cast<std::uint16_t*>(collected.data()));
        from = {reinterpret_cast<std::byte*>(collected.data()), scales.type, 1, 0};
    }
    tools_.move(from, tile::of(to, 1), {keys.size(), 1});
    std::fill(to + keys.size(), to + core::round_up(keys.size(), 16), 0.0F);
    return to;
}

template <class Visit>
void cached_block::for_both(Visit visit) {
    const core::attention_problem& problem = heads_.problem;
    visit(problem.key, key, tile::of(copies_, pitch_of(problem.key.size)));
    visit(problem.value, value,
          tile::of(copies_ + key_block * pitch_of(problem.key.size), pitch_of(problem.value.size)));
}

tile cached_block::copied(const core::attention_cache& cache, const tile& to) const {
    heads_.for_each_page(cache.rows, keys, [&](const tile& rows, int64_t done, int64_t count) {
        tools_.move(rows, to.from(done, 0), {count, cache.size});
    });
    return to;
}

void cached_block::read(bool needs_dense) {
    const core::attention_problem& problem = heads_.problem;
    const bool spans_pages =
        problem.page_table != nullptr && keys.begin / problem.page_size != (keys.end - 1) / problem.page_size;
    for_both([&](const core::attention_cache& cache, block_rows& own, const tile& room) {
        if (spans_pages || (needs_dense && cache.rows.column_stride != 1))
            own.rows = copied(cache, {room.data, cache.rows.type, cache.size, 1});
        else
            heads_.for_each_page(cache.rows, keys,
                                 [&](const tile& rows, int64_t /*done*/, int64_t /*count*/) { own.rows = rows; });
    });
}

void cached_block::read_as_stored() { read(false); }
void cached_block::read_dense() { read(true); }

void cached_block::read_as_f32(bool applies_scales) {
    // Scales that an earlier reading applied are gone, and its copy is still there.
    if (std::exchange(is_f32_, true))
        return;
    for_both([&](const core::attention_cache& cache, block_rows& own, const tile& room) {
        if (room.row_stride != cache.size)
            std::fill_n(reinterpret_cast<float*>(room.data), keys.size() * room.row_stride, 0.0F);
        own.rows = copied(cache, room);
        if (applies_scales && own.scales != nullptr)
            tools_.multiply(room, tile::of(std::exchange(own.scales, nullptr), 0).transposed(),
                            {keys.size(), cache.size});
    });
}

void cached_block::screen(float huge) {
    for_both([&](const core::attention_cache& cache, const block_rows& own, const tile& room) {
        for (int64_t row = 0; row < keys.size(); ++row) {
            const auto check = [&](float& each) {
                if (std::abs(each) < huge)
                    return;
                is_tainted_.set(row);
                if (std::isfinite(std::exchange(each, 0.0F)))
                    is_huge_.set(row);
            };
            std::ranges::for_each(std::span(reinterpret_cast<float*>(room.from(row, 0).data), cache.size), check);
            if (own.scales != nullptr)
                check(own.scales[row]);
        }
    });
}

bool cached_block::taints(const score_terms& terms, core::range some, int64_t row) const {
    const mask_block& mask = terms.mask;
    const auto is_hidden = [&](int64_t at, bool is_huge) {
        if (const auto number = static_cast<float>(at);
            terms.begins != nullptr && (number < terms.begins[row] || number >= terms.ends[row]))
            return true;
        if (mask.values == nullptr)
            return false;
        const float entry = mask.values[at * mask.key_stride + row * mask.row_stride];
        return mask.is_boolean ? entry == 0 : entry <= (is_huge ? -INFINITY : hiding_bias);
    };
    for (int64_t at = 0, own = some.begin - keys.begin; at < some.size(); ++at, ++own)
        if (is_tainted_[own] && !is_hidden(at, is_huge_[own]))
            return true;
    return false;
}

} // namespace primlet::cpu::attention
