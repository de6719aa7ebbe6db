// One call of experts.
//
// The tokens of a round are sorted by expert. Each wave of their visits then takes four forks at most: gate and up,
// the activation, down, and the weighted sums. A token adds up its experts in the order of their ids, wherever
// waves end.
#pragma once

#include "cpu/experts/dispatch.hpp"
#include "cpu/experts/stacked_product.hpp"
#include "cpu/experts/workspace.hpp"

namespace primlet::cpu::experts {

/// All that is settled when the primitive is created.
struct layer {
    /// Refuses weights that no kernel takes.
    layer(const core::experts& op, const machine& host);

    /// The scratch of one task.
    [[nodiscard]] std::int64_t task_bytes(const core::experts_sizes& sizes) const;

    isa instructions;
    primlet_post_op function;
    core::data_type hidden_type;
    stacked_product gate_up;
    stacked_product down;
    std::optional<stacked_product> gate; ///< With this, gate_up has only up's columns.
};

class mixture {
public:
    /// It refuses a call with a wrong pack or index.
    mixture(const layer& own, const core::experts_sizes& sizes, const core::arguments& args, executor& workers);

    [[nodiscard]] std::size_t scratch_bytes() const { return places_.tasks + task_bytes_ * threads_; }
    [[nodiscard]] std::string describe() const;

    void run(std::byte* scratch);

private:
    void run_round();
    void project_up(const wave& blocks) const;
    void project_up_apart(const wave& blocks, const stacked_product& gate) const;
    void activate(const wave& blocks) const;
    void project_down(const wave& blocks) const;
    void add_up(const wave& blocks) const;

    template <class T>
    [[nodiscard]] T* at(std::int64_t offset) const {
        return reinterpret_cast<T*>(scratch_ + offset);
    }
    [[nodiscard]] std::byte* scratch_of(const slice& own) const {
        return scratch_ + places_.tasks + own.task * task_bytes_;
    }

    // These start at a row of the wave.
    [[nodiscard]] core::matrix_stack projections(std::int64_t row) const;
    [[nodiscard]] core::matrix_stack hidden(std::int64_t row) const;

    /// The rows of one of the call's tensors that belong to this round.
    [[nodiscard]] tile round_of(primlet_slot id) const;

    const layer& layer_;
    core::experts_sizes sizes_;
    const core::arguments& args_;
    executor& workers_;
    int threads_;
    workspace places_;
    std::int64_t task_bytes_;
    core::matmul_problem gate_up_{};
    core::matmul_problem down_{};
    core::matmul_problem gate_{};
    std::byte* scratch_ = nullptr;
    core::range round_{};
};

} // namespace primlet::cpu::experts
