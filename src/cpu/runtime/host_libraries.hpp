// What the other libraries in the process do with threads.
#pragma once

#include <vector>

namespace primlet::cpu {

/// The CPUs among which the host's OpenMP binds its threads, or none if it binds no thread. A runtime binds the main
/// thread first, long before it starts the others, so no thread's mask may show these CPUs any more.
std::vector<int> openmp_places();

/// Whether the program or a library, other than primlet's own, links oneTBB.
bool host_links_tbb();

} // namespace primlet::cpu
