// The tuning values of elementwise maps, as measured on an H100.
#pragma once

#include "gpu/map/arguments.hpp"

namespace primlet::gpu::map_tuning {

constexpr int threads = 256;

/// A call that cannot fill the device ends soonest if each thread has little to do.
constexpr map_shape small{4, 1, 8};

/// The others keep enough bytes in flight to cover memory's latency while some of the threads compute.
constexpr map_shape only_16_bit{8, 2, 5};
constexpr map_shape any_types{4, 2, 8};
constexpr map_shape any_strides{1, 8, 5};

/// From this many elements on, it pays to leave the ragged ends of rows to a launch of their own.
constexpr std::int64_t least_peeled_elements = 1 << 19;

/// Where an input is transposed, neighbouring threads take this many elements of a row of dst, and then the next row.
constexpr std::int64_t strip_elements = 16;

} // namespace primlet::gpu::map_tuning
