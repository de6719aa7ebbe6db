#include "measure/generic_loops.hpp"

#include <cstring>

namespace primlet::perf {

void copy_past_cache(std::byte* aligned_to, const std::byte* aligned_from, std::size_t bytes) {
    std::memcpy(aligned_to, aligned_from, bytes);
}

limit_loops limit_loops_for(const std::string& /*isa*/, data_type /*multiplies*/) {
    return {2.0 * chains * 4, multiply_add<floats4>, read<floats4>};
}

} // namespace primlet::perf
