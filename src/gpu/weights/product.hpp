// The products of matmul that a dense GEMM cannot take as they are, or would take slowly.
#pragma once

#include "core/backend.hpp"
#include "core/ops/matmul.hpp"
#include "gpu/matmul/dense.hpp"

namespace primlet::gpu {

/// Refuses a tensor that the few-row kernel cannot take. The weights are floats or integers, with any scales, zero
/// points and offsets, and all else but indices is f32, f16 or bf16.
void check_few_rows_types(const core::signature& parameters);

/// Also refuses scales of src that vary along K.
void check_few_rows_types(const core::matmul& op);

/// Runs a bound problem with float weights in the few-row kernel if that is faster than a dense GEMM, and says whether.
bool enqueue_if_few_rows(const core::matmul_problem& problem, primlet_math math, const machine& device,
                         native_stream queue, std::string* plan);

/// Multiplies floats by integer weights. For many rows it widens a piece of them at a time for a dense GEMM.
class integer_product {
public:
    /// The device must be current.
    integer_product(const core::matmul& op, const machine& device);

    [[nodiscard]] std::size_t scratch_bound(std::int64_t k) const;

    /// The problem is bound, and its dst is not empty.
    void enqueue(const core::matmul_problem& problem, const core::call& current, native_stream queue) const;

private:
    /// The type to widen the weights to, or nothing if the few-row kernel is faster.
    [[nodiscard]] std::optional<core::data_type> widened_type(const core::matmul_problem& problem) const;

    void multiply_widened(const core::matmul_problem& problem, core::data_type type, std::byte* scratch,
                          native_stream queue, std::string* plan) const;

    machine device_;
    std::int64_t quantize_src_;
    primlet_math math_;
    dense_matmul dense_;
};

} // namespace primlet::gpu
