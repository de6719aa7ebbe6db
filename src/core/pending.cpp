// TEMPORARY: weak definitions, so that the build links until each operation exists.
#include "core/ops/registry.hpp"
#define PENDING(name) \
  namespace primlet::core { [[gnu::weak]] std::unique_ptr<operation> take_##name(request&) { unsupported("pending"); } }
PENDING(convolution) PENDING(transposed_convolution) PENDING(pooling) PENDING(resampling) PENDING(group_norm)
