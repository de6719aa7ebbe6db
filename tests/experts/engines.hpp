#pragma once

#include "oracle/blocks.hpp"
#include "support/support.hpp"

namespace primlet::test {

/// Only the CPU has experts of FP8 or of blocks.
inline bool takes_weights(data_type type) {
    return tested_engine_name == "cpu" || (type != f8_e4m3 && !oracle::has_blocks(type));
}

} // namespace primlet::test
