#pragma once

#include "core/ops/matmul_problem.hpp"
#include "gpu/machine.hpp"

#include <string>

namespace primlet::gpu {

class gemm_library;

/// Multiplies floats, with the vendor's GEMM where it takes the problem and with our tiles otherwise.
class dense_matmul {
public:
    /// Enough for any problem, at any address.
    static constexpr std::size_t scratch_bytes = (std::size_t{32} << 20) + 512;

    /// The device must be current, since this loads the vendor's library for it.
    dense_matmul(const machine& device, primlet_math math);

    /// "cublaslt", or "tiles" if there is no library.
    [[nodiscard]] const char* name() const;

    /// src and the weights are f32, f16, bf16 or FP8, in any layout, and the weights are not packed. Their scales do
    /// not vary along K. The problem's other tensors are f32, f16 or bf16. It describes its choices in `plan`, if
    /// given.
    void enqueue(core::matmul_problem problem, native_stream queue, std::byte* scratch,
                 std::string* plan = nullptr) const;

private:
    machine device_;
    primlet_math math_;
    const gemm_library* library_;
};

} // namespace primlet::gpu
