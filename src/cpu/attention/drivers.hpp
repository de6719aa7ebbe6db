// The two ways to attend. A sequence's own number of queries picks one, so no other sequence can change its bits.
#pragma once

#include "core/backend.hpp"
#include "cpu/attention/heads.hpp"
#include "cpu/runtime/executor.hpp"

namespace primlet::cpu::attention {

/// The sizes that bound a workspace.
struct head_sizes {
    std::int64_t group;
    std::int64_t keys;
    std::int64_t size;
    std::int64_t value_size;
};

/// For the sequences with more than a few queries. It also clears the rows of dst after each sequence's last query.
class many_queries {
public:
    many_queries(const core::attention_problem& problem, const toolkit& tools, std::int64_t l2_bytes, int threads);

    static std::int64_t most_floats(const toolkit& tools, const head_sizes& largest, int threads);
    [[nodiscard]] std::int64_t scratch_floats() const;
    [[nodiscard]] std::string describe() const;
    void run(executor& workers, float* scratch) const;

private:
    template <class Products>
    void run_with(executor& workers, float* scratch) const;

    const core::attention_problem& problem_;
    const toolkit& tools_;
    bool on_matrix_unit_;
    std::int64_t strip_rows_;
    int tasks_;
    std::int64_t block_rows_;
    std::int64_t blocks_; ///< In each group of heads.
    std::int64_t units_;
};

/// For the sequences with one query or a few. If dst holds no more, it also clears the rows after the last.
class few_queries {
public:
    few_queries(const core::attention_problem& problem, const toolkit& tools, int threads);

    static std::int64_t most_floats(const head_sizes& largest, int threads);
    [[nodiscard]] bool has_work() const { return work_ns_ > 0; }
    [[nodiscard]] std::int64_t scratch_floats() const;
    [[nodiscard]] std::string describe() const;
    void run(executor& workers, float* scratch) const;

private:
    [[nodiscard]] bool serves(const head_group& heads) const {
        return (heads.queries > 0 && heads.queries <= queries_) || problem_.queries == queries_;
    }
    [[nodiscard]] head_sizes sizes() const {
        return {queries_ * problem_.group, longest_, problem_.size, problem_.value_size};
    }

    const core::attention_problem& problem_;
    const toolkit& tools_;
    std::int64_t groups_;
    std::int64_t queries_; ///< The most that it takes of a sequence.
    std::int64_t longest_ = 0;
    double work_ns_ = 0;
    int tasks_;
    bool shares_keys_; ///< There are so few groups that the tasks share the blocks of each.
};

} // namespace primlet::cpu::attention
