// The vendor's GEMM, which is cuBLASLt on CUDA and none elsewhere. It is loaded when the first matmul is created.
#pragma once

#include "core/types.hpp"
#include "gpu/machine.hpp"

#include <array>
#include <cstddef>
#include <optional>

namespace primlet::gpu {

/// Either its rows or its columns are dense, and the others lie `pitch` elements apart.
struct gemm_matrix {
    std::byte* data;
    core::data_type type;
    bool has_dense_rows;
    std::int64_t pitch;
    std::int64_t batch_stride;
    const float* scale = nullptr;
};

/// c = a x b + bias + beta c, where c has dense rows.
struct gemm_request {
    std::int64_t m;
    std::int64_t n;
    std::int64_t k;
    std::int64_t batch;
    gemm_matrix a;
    gemm_matrix b;
    gemm_matrix c;
    const std::byte* bias = nullptr; ///< n dense elements of c's type.
    float beta = 0;
    primlet_math math = PRIMLET_MATH_STRICT;
    std::size_t workspace_bytes = 0;

    /// Every address that the kernel will be given is a multiple of these, in bytes. For a, b and c.
    std::array<std::uint32_t, 3> alignments{};
};

class gemm_library {
public:
    using kernel = std::array<std::uint64_t, 8>;

    static constexpr std::size_t workspace_alignment = 256;

    /// For the current device. Null if the platform has no library, or this machine lacks it.
    static const gemm_library* find();

    virtual ~gemm_library() = default;

    /// Nothing if the library has no kernel for this request.
    [[nodiscard]] virtual std::optional<kernel> choose(const gemm_request& request) const = 0;
    virtual void run(native_stream queue, const gemm_request& request, const kernel& chosen,
                     std::byte* workspace) const = 0;
};

} // namespace primlet::gpu
