// The one entry to GEMM. A client describes its types once, and then plans and runs each product.
#pragma once

#include "cpu/gemm/plan.hpp"
#include "cpu/runtime/executor.hpp"

namespace primlet::cpu::gemm {

class multiplier {
public:
    multiplier(const operand_types& types, const machine& host)
        : host_(host), how_(types, host.instructions), split_(method::splitting(types, host.instructions)) {}

    /// The method that leaves the operands whole. Packs are made for it, and every other reads them too.
    [[nodiscard]] const method& how() const { return how_; }

    /// The method for weights of this size.
    [[nodiscard]] const method& how(std::int64_t k, std::int64_t n) const {
        return split_ && std::min(k, n) >= least_split_side ? *split_ : how_;
    }

    /// Its kernels, such as "gemm_bf16x3:amx".
    [[nodiscard]] std::string name(std::int64_t k, std::int64_t n) const;

    /// Whether the problem is faster as dst^T = weights^T x src^T. Transposed f32 weights under very few rows are then
    /// read in place, as the long side of dot products.
    [[nodiscard]] bool prefers_transposed(const core::matmul_problem& problem) const {
        const auto takes_dots = [&](std::int64_t n) { return layout_of(problem.k, n).format == &formats::f32_columns; };
        return how_.types.all_f32 && !problem.packed.is_packed && problem.weights.row_stride == 1 &&
               takes_dots(problem.m) && !takes_dots(problem.n) && !how(problem.k, problem.n).splits();
    }

    /// The problem has at least one row, column and matrix. The plan refers to it and to the source, and may be run
    /// again after only their data has changed.
    [[nodiscard]] plan make_plan(const core::matmul_problem& problem, const row_source& source,
                                 const core::matmul_schedule& schedule, int threads) const {
        return {how(problem.k, problem.n), host_, problem, source, schedule, threads};
    }

    /// No plan for such a product needs more scratch for each thread.
    [[nodiscard]] std::size_t scratch_bound(const largest_product& largest) const {
        return std::max(gemm::scratch_bound(how_, largest),
                        gemm::scratch_bound(how(largest.depth, largest.columns), largest));
    }

    /// How a matrix of weights is packed for any product with it.
    [[nodiscard]] packed_layout layout_of(std::int64_t k, std::int64_t n, const panel_types& values = {}) const {
        return {how_, how_.kernel_for(1, k, n), k, n, values};
    }

    /// Packs one panel of a matrix, with its columns' sums if the format has them.
    void pack(const packed_layout& layout, const tile& from, std::int64_t panel, std::byte* packed) const;
    void unpack(const packed_layout& layout, const std::byte* packed, std::int64_t panel, const tile& to) const {
        layout.format->unpack(how_, layout, packed, panel * layout.panel_width, to);
    }

private:
    machine host_;
    method how_;
    std::optional<method> split_;
};

/// `scratch` has the plan's scratch_bytes(), and starts a cache line.
void run(const plan& planned, executor& workers, std::byte* scratch);

/// The same on this thread, for a client that shares out its own work and has planned for one thread.
void run(const plan& planned, std::byte* scratch);

/// The same for these columns alone, which start and end at multiples of `widest_strip` or at N. It `continues` if the
/// scratch last served other columns of this product, and so may still hold a copy of src.
void run(const plan& planned, core::range columns, bool continues, std::byte* scratch);

} // namespace primlet::cpu::gemm
