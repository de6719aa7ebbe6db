// How the products of many groups of rows are shared between threads.
//
// Each group is cut into blocks of rows, by its size alone. A wave is as many blocks as one fork takes. Where a wave
// has too few blocks to even out the tasks, as for one token, each is also cut into slices of columns.
#pragma once

#include "core/fixed_vector.hpp"
#include "core/types.hpp"
#include "cpu/runtime/executor.hpp"

namespace primlet::cpu::experts {

/// The weights are read again for so many rows.
constexpr std::int64_t most_block_rows = 256;

struct row_block {
    std::int64_t group;
    core::range rows; ///< Among the rows of all groups.
};

struct wave {
    static constexpr int most_blocks = 256;

    core::fixed_vector<row_block, most_blocks> blocks;
    core::range rows{};
    bool is_last = false;
};

/// Calls visit(wave) at least once. size_of(group) gives a group's rows, and `most_rows` is at least most_block_rows.
template <class SizeOf, class Visit>
void for_each_wave(std::int64_t groups, SizeOf size_of, std::int64_t most_rows, Visit visit) {
    wave current;
    for (std::int64_t group = 0; group < groups; ++group) {
        const std::int64_t size = size_of(group);
        const std::int64_t blocks = core::ceil_div(size, most_block_rows);
        for (std::int64_t index = 0; index < blocks; ++index) {
            const std::int64_t first = current.rows.end;
            const std::int64_t end = first + core::even_part(size, blocks, index).size();
            if (current.blocks.size() == wave::most_blocks || end - current.rows.begin > most_rows) {
                visit(current);
                current.blocks = {};
                current.rows.begin = first;
            }
            current.blocks.push_back({group, {first, end}});
            current.rows.end = end;
        }
    }
    current.is_last = true;
    visit(current);
}

/// What each block of a wave is multiplied by.
struct wave_weights {
    core::data_type type;
    std::int64_t depth;
    std::int64_t columns;
};

struct slice {
    int task;
    const row_block& block;
    core::range columns;
    bool continues; ///< The task's last slice was of the same block.
};

class wave_slices {
public:
    /// Slices start at multiples of this.
    static constexpr std::int64_t column_step = 64;

    wave_slices(const wave& blocks, const wave_weights& weights, int threads);

    /// Calls visit(slice) for each, in one fork.
    template <class Visit>
    void for_each(executor& workers, Visit visit) const {
        workers.for_each(tasks_, first_units_.back(), [&](const work_item& item) { visit(slice_of(item)); });
    }

    [[nodiscard]] int tasks() const { return tasks_; }
    [[nodiscard]] std::int64_t units() const { return first_units_.back(); }

private:
    [[nodiscard]] slice slice_of(const work_item& item) const;

    const wave& wave_;
    std::int64_t columns_;
    int tasks_;
    core::fixed_vector<std::int64_t, wave::most_blocks + 1> first_units_; ///< Of each block, and then the end.
};

} // namespace primlet::cpu::experts
