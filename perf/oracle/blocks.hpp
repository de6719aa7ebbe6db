// GGUF's block types, read an element at a time.
#pragma once

#include "oracle/tensor.hpp"

#include <span>

namespace primlet::oracle {

inline bool has_blocks(data_type type) { return block_elements(type) != 0; }

/// On average, for any type.
double bytes_per_element(data_type type);

/// The exact value of the element that lies `offset` elements from the start of a block.
double decode_in_blocks(data_type type, const std::byte* block, std::int64_t offset);

/// Blocks with any codes and sub-scales, whose factors keep the values near -1 to 1 and their mean near 0.
void fill_blocks(data_type type, std::span<std::byte> blocks, std::uint64_t seed);

/// Dense [..., K, N] weights as a file has them, in which K is innermost.
layout blocks_along_k(data_type type, const dims& shape);

} // namespace primlet::oracle
