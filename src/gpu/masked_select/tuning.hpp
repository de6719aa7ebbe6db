// The values in masked_select's plan that were chosen by timing an H100. Those that kernels need are in launch.hpp.
#pragma once

#include <cstdint>

namespace primlet::gpu::masked_select_tuning {

/// Each block adds up the counts before its own, so a few waves of chunks are all that pays.
constexpr int most_waves = 2;

/// Each share lists all the flags of its chunk. So it copies at least so many elements of a tile, and all the shares
/// together fill only a part of a wave.
constexpr std::int64_t least_share = 4096;
constexpr std::int64_t most_shares_in(std::int64_t wave) { return wave / 2; }

} // namespace primlet::gpu::masked_select_tuning
