// Answers requests: a line of JSON each, on standard input and output. docs/engine.md lists them.
#pragma once

#include "decoding.hpp"
#include "embedding.hpp"

namespace example {

/// Each says that the model has loaded, and returns when the input has ended and all is answered. A request that is
/// refused gets an error, and disturbs no other.
void serve(embedder& model, std::size_t weights_bytes);
void serve(decoder& model, std::size_t weights_bytes);

} // namespace example
