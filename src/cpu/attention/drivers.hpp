// The two ways to attend. A sequence's own number of queries picks one, so no other sequence can change its bits. With
// `invariant`, both give the same bits.
#pragma once

#include "cpu/attention/mask_map.hpp"
#include "cpu/attention/schedule.hpp"
#include "cpu/attention/toolkit.hpp"

namespace primlet::cpu::attention {

/// What all tasks of one call read.
struct job {
    const core::attention_problem& problem;
    const toolkit& tools;
    const mask_map& mask;
};

/// The sizes that bound a workspace.
struct head_sizes {
    std::int64_t rows; ///< How many a task holds at once for one key head.
    std::int64_t size;
    std::int64_t value_size;
};

/// For the sequences with more than a few queries.
class many_queries {
public:
    many_queries(const job& work, std::int64_t l2_bytes, int threads);

    static std::int64_t most_floats(const toolkit& tools, const head_sizes& largest, int threads);
    [[nodiscard]] bool has_work() const { return most_rows_ > 0; }
    [[nodiscard]] std::int64_t scratch_floats() const;
    [[nodiscard]] std::string describe() const;
    void run(executor& workers, float* scratch) const;

private:
    [[nodiscard]] double row_ns(const sequence& own) const;
    [[nodiscard]] std::int64_t block_rows(std::int64_t rows) const;
    [[nodiscard]] head_sizes sizes() const;

    template <class Products>
    void run_with(executor& workers, float* scratch) const;

    job work_;
    bool on_matrix_unit_;
    std::int64_t strip_rows_;
    std::int64_t most_rows_ = 0; ///< In any sequence's group of heads.
    int tasks_ = 0;
    std::int64_t most_block_rows_ = 0;
};

/// For the sequences with one query or a few.
class few_queries {
public:
    few_queries(const job& work, const machine& host, int threads);

    /// `largest` has the rows of one query.
    static std::int64_t most_floats(const head_sizes& largest, int threads);
    [[nodiscard]] bool has_work() const { return most_rows_ > 0; }
    [[nodiscard]] std::int64_t scratch_floats() const;
    [[nodiscard]] std::string describe() const;
    void run(executor& workers, float* scratch) const;

private:
    /// The time of one key head, or 0 if the sequence has no work here.
    [[nodiscard]] double head_ns(const sequence& own) const;

    /// Whether its bunches are so much of the work that tasks share the blocks of each.
    [[nodiscard]] bool is_shared(const sequence& own) const;
    [[nodiscard]] std::int64_t bunches() const { return work_.problem.key_heads / bunch_heads_; }
    [[nodiscard]] core::range heads_of(std::int64_t bunch) const {
        return {bunch * bunch_heads_, (bunch + 1) * bunch_heads_};
    }
    [[nodiscard]] head_sizes sizes() const { return {most_rows_, work_.problem.key.size, work_.problem.value.size}; }
    [[nodiscard]] std::int64_t round_blocks() const;

    /// Each task first calls prelude(its workspace).
    template <class Prelude>
    void run_shared(executor& workers, float* scratch, Prelude prelude) const;

    job work_;
    std::int64_t most_rows_ = 0;
    double work_ns_ = 0;
    int tasks_ = 0;
    bool prefetches_ = false;
    std::int64_t bunch_heads_ = 1; ///< So many neighbouring key heads go through the blocks together.
    std::int64_t shared_bunches_ = 0;
    std::int64_t shared_blocks_ = 0; ///< Over all of those.
    std::int64_t most_shared_blocks_ = 0;
};

} // namespace primlet::cpu::attention
