// For a platform without a GEMM library.
#include "core/error.hpp"
#include "gpu/platform/runtime.hpp"
#include "gpu/primitive.hpp"

namespace primlet::gpu {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is every platform's
std::unique_ptr<core::primitive> make_matmul(operation_ptr /*op*/, const machine& /*device*/) {
    core::unsupported("the ", runtime::backend_name(), " engine has no matmul; the cpu and cuda engines do");
}

} // namespace primlet::gpu
