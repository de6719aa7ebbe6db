// primlet's calls run on ggml's OpenMP threads.
#pragma once

#include <primlet/engine.hpp>

namespace primlet::ggml {

/// Every team has this size, as ggml's have, since GNU's OpenMP ends and starts threads between teams of different
/// sizes. Unlike an openmp_stream it stays parallel in a forked child, where ggml's own kernels need OpenMP anyway.
stream team_stream(const engine& cpu, int threads);

/// Packing starts OpenMP's threads while a model loads, which ggml does not. A child that is forked after that would
/// wait for them for ever, so this has each fork end them first.
void end_threads_before_forks();

} // namespace primlet::ggml
