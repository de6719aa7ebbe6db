#include "cpu/attention/padding.hpp"

#include "cpu/attention/heads.hpp"

namespace primlet::cpu::attention {

using std::int64_t;

void clear_padding(const core::attention_problem& problem, const toolkit& tools, executor& workers) {
    // Padding follows each sequence, or it lies before and after all packed tokens.
    const core::tensor* const offsets = problem.query_offsets;
    const int64_t gaps = offsets != nullptr ? 2 : problem.query_lengths != nullptr ? problem.batch : 0;
    const auto rows_of = [&](int64_t gap) -> core::range {
        if (offsets == nullptr)
            return {sequence{problem, gap}.queries(), problem.queries};
        if (gap == 0)
            return {0, read_index(*offsets, 0)};
        return {read_index(*offsets, problem.batch * offsets->strides[0]), problem.queries};
    };
    int64_t rows = 0;
    for (int64_t gap = 0; gap < gaps; ++gap)
        rows += rows_of(gap).size();
    if (rows == 0)
        return;

    const int64_t heads = problem.key_heads * problem.group;
    const work_split split{static_cast<double>(rows * heads * problem.value.size) * 0.2, gaps * heads,
                           workers.threads()};
    workers.for_each(split.tasks, split.units, [&](const work_item& item) {
        for (auto [piece, end] = split.part(item); piece < end; ++piece) {
            const core::range own = rows_of(piece / heads);
            const auto fill = [&](const core::head_matrices& tensor, float value, int64_t columns) {
                if (tensor && own.size() > 0)
                    tools.move(tile::repeating(value), matrix_of(tensor, piece / heads, piece % heads, own.begin),
                               {own.size(), columns});
            };
            fill(problem.dst, 0, problem.value.size);
            fill(problem.log_sum_exp, -INFINITY, 1);
        }
    });
}

} // namespace primlet::cpu::attention
