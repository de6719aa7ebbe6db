// Runs a graph: primlet's steps, and between them ggml's own kernels.
#pragma once

#include "session.hpp"

#include <ggml-backend-impl.h>

namespace primlet::ggml {

/// Tells ggml's allocator which tensors the steps need for longer than their nodes would.
void extend_lifetimes(const ggml_cgraph& graph, const ggml_backend_graph_optimize_params& allocator);

/// `fallback` is one of ggml's CPU backends. This returns its status, and throws for a failure of primlet's.
ggml_status compute(const ggml_cgraph& graph, session& own, ggml_backend_t fallback);

} // namespace primlet::ggml
