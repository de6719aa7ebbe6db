#pragma once

#include "core/ops/matmul_problem.hpp"
#include "gpu/platform/gemm_library.hpp"

#include <string>

namespace primlet::gpu {

/// One call, as requests to the GEMM library. The library writes dst itself if it can take every step. Otherwise it
/// writes f32 blocks that stay in L2, and our kernel finishes them, so that a 16-bit result is rounded only once.
class vendor_product {
    static constexpr std::size_t workspace_and_block_bytes = std::size_t{32} << 20;

public:
    /// It holds the library's workspace, any block, and copies of the scales.
    static constexpr std::size_t scratch_bytes = workspace_and_block_bytes + 256;

    /// dst is not empty.
    vendor_product(const core::matmul_problem& problem, primlet_math math, const gemm_library& library);

    /// False if the library does not take these types, strides or sizes on this GPU.
    [[nodiscard]] bool has_kernels() const { return has_kernels_; }
    [[nodiscard]] std::string describe() const;

    /// The scratch is aligned as a workspace must be.
    void enqueue(native_stream queue, std::byte* scratch) const;

private:
    /// Matrices along the innermost batch axis, rows and columns.
    using extents = std::array<std::int64_t, 3>;

    void take_scales();
    [[nodiscard]] bool try_direct();
    [[nodiscard]] bool try_staged();
    void plan_blocks();

    [[nodiscard]] std::size_t workspace_bytes() const;
    [[nodiscard]] std::optional<gemm_request> request_for(const extents& size) const;

    core::matmul_problem problem_;
    const gemm_library& library_;
    primlet_math math_;
    extents whole_;
    extents block_;
    bool staged_ = false;
    std::array<const float*, 2> scales_{}; ///< Those of src and of the weights, if the library applies them.
    const std::byte* bias_ = nullptr;
    float beta_ = 0;

    /// Bit i of the index is set for a block that is cut short along extent i.
    std::array<gemm_library::kernel, 8> kernels_{};
    bool has_kernels_ = false;
};

} // namespace primlet::gpu
