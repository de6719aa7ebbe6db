// TEMPORARY: weak definitions, so that the build links until each operation exists.
#include "core/ops/registry.hpp"
#include "cpu/primitive.hpp"
#define PENDING(name) \
  namespace primlet::cpu { [[gnu::weak]] std::unique_ptr<core::primitive> make_##name(operation_ptr, const machine&) { core::unsupported("pending"); } }
PENDING(convolution) PENDING(pooling) PENDING(resampling) PENDING(group_norm)
