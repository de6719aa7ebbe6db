// The addresses of one block's keys or values, for the kernels that read them where they lie.
#pragma once

#include "cpu/attention/heads.hpp"

namespace primlet::cpu::attention {

class row_addresses {
public:
    /// Whether the kernels can read this cache without a copy.
    static bool can_list(const core::attention_cache& cache) {
        return cache.rows.column_stride == 1 && cache.size >= least_row_size &&
               cache.rows.type != PRIMLET_F8_E4M3_FNUZ && cache.rows.type != PRIMLET_F8_E5M2_FNUZ;
    }

    /// Lists these keys of the first of some key heads.
    void list(const head_group& first, const core::attention_cache& cache, core::range keys) {
        if (keys.size() > 0)
            first.for_each_page(cache.rows, keys, [&](const tile& rows, std::int64_t done, std::int64_t count) {
                add(rows, done, count);
            });
        close(keys.size(), cache.size, cache.rows.type);
        head_bytes_ = cache.rows.head_stride * cache.rows.type.bytes();
    }

    void list(const tile& copy, tile_size size) {
        add(copy, 0, size.rows);
        close(size.rows, size.columns, copy.type);
    }

    /// The heads are counted from the first.
    [[nodiscard]] row_list of_head(std::int64_t head) const {
        row_list own = first_;
        own.offset = head * head_bytes_;
        return own;
    }

    /// What one of so many heads prefetches. If their rows adjoin, it takes some keys of all heads, and not all keys of
    /// its own, so that memory is read in long runs.
    [[nodiscard]] prefetch_list share_of(std::int64_t head, std::int64_t heads) const {
        const std::int64_t spacing = core::ceil_div(first_.count, prefetch_streams);
        if (head_bytes_ != first_.bytes)
            return {first_.rows, spacing, spacing, head * head_bytes_, head * head_bytes_ + first_.bytes};
        const core::range keys = core::even_part(spacing, heads, head);
        return {first_.rows + keys.begin, spacing, keys.size(), 0, heads * first_.bytes};
    }

private:
    void add(const tile& rows, std::int64_t done, std::int64_t count) {
        // As integers, the compiler makes several addresses at once.
        const std::int64_t stride = rows.row_stride * rows.type.bytes();
        auto address = reinterpret_cast<std::uintptr_t>(rows.data);
        for (std::int64_t row = 0; row < count; ++row, address += stride)
            rows_[done + row] = reinterpret_cast<const std::byte*>(address);
    }

    void close(std::int64_t count, std::int64_t size, core::data_type type) {
        if (count > 0)
            std::fill_n(rows_.data() + count, spare_rows, rows_[count - 1]);
        first_ = {rows_.data(), 0, count, size, size * type.bytes(), type.id};
    }

    std::array<const std::byte*, key_block + spare_rows> rows_;
    row_list first_{};
    std::int64_t head_bytes_ = 0;
};

} // namespace primlet::cpu::attention
