// Cuts each group of heads into blocks of rows, and deals those to the tasks.
#include "cpu/attention/row_block.hpp"

namespace primlet::cpu::attention {

using core::ceil_div;
using core::round_up;
using std::int64_t;

double many_queries::row_ns(const sequence& own) const {
    const int64_t keys =
        std::max(own.keys_seen_by(own.queries() / 2).size(), own.keys_seen_by(own.queries() - 1).size());
    return static_cast<double>(keys + 16) * static_cast<double>(own.problem.key.size + own.problem.value.size + 16) *
           (on_matrix_unit_ ? 0.007 + 0.001 * work_.tools.terms.products() : 0.03);
}

many_queries::many_queries(const job& work, int64_t l2_bytes, int threads)
    : work_(work), on_matrix_unit_(matrix_products::serve(work.problem, work.tools)),
      strip_rows_(on_matrix_unit_ ? matrix_products::widest : work.tools.panels.widest()) {
    const core::attention_problem& problem = work.problem;
    int64_t all_rows = 0;
    double work_ns = 0;
    for (int64_t index = 0; index < problem.batch; ++index)
        if (const sequence own{problem, index}; own.has_many_queries()) {
            most_rows_ = std::max(most_rows_, own.rows());
            all_rows += problem.key_heads * own.rows();
            work_ns += static_cast<double>(problem.key_heads * own.rows()) * row_ns(own);
        }
    if (!has_work())
        return;
    tasks_ = static_cast<int>(std::min<int64_t>(useful_threads(work_ns, threads), ceil_div(all_rows, strip_rows_ / 2)));

    // A block's queries and totals stay in L2. Each block copies the keys anew, so it is smaller only to fill the
    // tasks.
    const int64_t fitting = l2_bytes / 12 / (problem.key.size + problem.value.size + 16) / strip_rows_ * strip_rows_;
    const int64_t filling = round_up(ceil_div(all_rows, tasks_ > 1 ? 3 * tasks_ : 1), strip_rows_);
    most_block_rows_ = std::clamp(std::min(fitting, filling), strip_rows_, most_block_rows / strip_rows_ * strip_rows_);
}

/// A group's blocks are as even as whole strips allow.
int64_t many_queries::block_rows(int64_t rows) const {
    return round_up(ceil_div(rows, ceil_div(rows, most_block_rows_)), strip_rows_);
}

head_sizes many_queries::sizes() const {
    return {std::min(most_block_rows_, round_up(most_rows_, strip_rows_)), work_.problem.key.size,
            work_.problem.value.size};
}

int64_t many_queries::most_floats(const toolkit& tools, const head_sizes& largest, int threads) {
    return threads * row_block_layout{tools, {most_block_rows, largest.size, largest.value_size}}.task_floats();
}

int64_t many_queries::scratch_floats() const { return tasks_ * row_block_layout{work_.tools, sizes()}.task_floats(); }

std::string many_queries::describe() const {
    const term_plan& terms = work_.tools.terms;
    return core::text("tasks=", tasks_, " block_rows=", block_rows(most_rows_),
                      on_matrix_unit_ ? core::text(" unit=amx products=", terms.scores.count, '+', terms.values.count)
                                      : "");
}

template <class Products>
void many_queries::run_with(executor& workers, float* scratch) const {
    const core::attention_problem& problem = work_.problem;
    const row_block_layout places{work_.tools, sizes()};
    // Under a causal mask the last blocks are the longest, so they go first. Where they differ much, the tasks take
    // those of all groups first, which evens them out best.
    const auto is_uneven = [&](int64_t blocks) {
        return (problem.keys_after < core::max_size || problem.mask.row_stride != 0) && blocks > 2 && tasks_ > 2;
    };
    const auto measure = [&](int64_t index) {
        const sequence own{problem, index};
        if (!own.has_many_queries())
            return sequence_work{};
        const int64_t rows = block_rows(own.rows());
        const int64_t blocks = ceil_div(own.rows(), rows);
        return sequence_work{problem.key_heads * blocks, static_cast<double>(std::min(rows, own.rows())) * row_ns(own),
                             is_uneven(blocks)};
    };
    const auto run_turn = [&](int task, auto for_each_unit) {
        float* const workspace = scratch + task * places.task_floats();
        Products products{problem, work_.tools, workspace + places.keys, workspace + places.values};
        for_each_unit([&](int64_t index, int64_t unit) {
            const sequence own{problem, index};
            const int64_t rows = block_rows(own.rows());
            const int64_t blocks = ceil_div(own.rows(), rows);
            const head_group heads{own, is_uneven(blocks) ? unit % problem.key_heads : unit / blocks};
            const int64_t first = (blocks - 1 - (is_uneven(blocks) ? unit / problem.key_heads : unit % blocks)) * rows;
            const core::range own_rows{first, std::min(first + rows, own.rows())};
            row_block<Products>{work_, heads, own_rows, strip_rows_, places, workspace, products}.run();
        });
    };
    schedule::for_each_part(problem.batch, tasks_, measure,
                            [&](schedule& part, bool /*is_last*/) { part.run_on(workers, run_turn); });
}

void many_queries::run(executor& workers, float* scratch) const {
    on_matrix_unit_ ? run_with<matrix_products>(workers, scratch) : run_with<float_products>(workers, scratch);
}

} // namespace primlet::cpu::attention
