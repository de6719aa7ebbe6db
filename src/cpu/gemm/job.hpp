// One call, with its kernel chosen: all that a strategy plans from.
#pragma once

#include "core/ops/matmul_problem.hpp"
#include "cpu/gemm/packed_format.hpp"
#include "cpu/gemm/row_source.hpp"
#include "cpu/runtime/machine.hpp"

namespace primlet::cpu::gemm {

/// No size but K is 0. The rows of src come from `source`, and not from problem.src.
struct job {
    job(const method& chosen, const machine& processor, const core::matmul_problem& given, const row_source& rows,
        const core::matmul_schedule& wanted, int available)
        : how(chosen), host(processor), problem(given), source(rows), schedule(wanted), threads(available), m(given.m),
          n(given.n), k(given.k), micro(how.kernel_for(m, k, n)), layout(how, micro, k, n, given.packed.in_panels),
          l2_words(threads > host.layout.cores
                       ? host.layout.l2_bytes / word_bytes / host.layout.threads_per_core(threads)
                       : host.layout.l2_bytes / word_bytes) {}

    [[nodiscard]] bool is_packed() const { return problem.packed.is_packed; }
    [[nodiscard]] bool reads_panels_in_place() const { return is_packed() && micro.widen == nullptr; }
    [[nodiscard]] bool is_one_tile() const { return m <= micro.mr; }
    [[nodiscard]] std::int64_t strips() const { return core::ceil_div(n, micro.nr); }

    /// The zero point of the codes as the kernel reads them, before any of the caller's.
    [[nodiscard]] int code_zero_point() const { return micro.weights_offset - how.types.weights_shift(); }

    [[nodiscard]] bool has_zero_points() const { return how.types.weights_zero_points || code_zero_point() != 0; }

    /// How many elements of src a word holds, as the kernel reads it.
    [[nodiscard]] std::int64_t per_word() const { return word_bytes >> (std::min(how.src_bytes(), word_bytes) >> 1); }

    // Sizes in bytes, as doubles since they only feed estimates.
    [[nodiscard]] double l2_bytes() const { return static_cast<double>(l2_words * word_bytes); }
    [[nodiscard]] double src_bytes(std::int64_t rows) const {
        return static_cast<double>(rows) * static_cast<double>(k) * how.types.src.bytes();
    }
    [[nodiscard]] double weights_bytes(std::int64_t columns) const {
        return static_cast<double>(columns) * static_cast<double>(layout.column_bytes + layout.value_bytes);
    }
    [[nodiscard]] double working_set(std::int64_t rows, std::int64_t columns) const {
        return src_bytes(rows) + weights_bytes(columns) +
               static_cast<double>(rows) * static_cast<double>(columns) * word_bytes;
    }

    const method& how;
    const machine& host;
    const core::matmul_problem& problem;
    const row_source& source;
    core::matmul_schedule schedule;
    int threads; ///< Those available.
    std::int64_t m;
    std::int64_t n;
    std::int64_t k;
    const kernel& micro;
    packed_layout layout;
    std::int64_t l2_words; ///< A thread's share.
};

} // namespace primlet::cpu::gemm
