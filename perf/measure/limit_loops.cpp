#include "measure/generic_loops.hpp"

namespace primlet::perf {

void read_ahead(const std::byte* aligned, std::size_t bytes) {
    for_each_line(aligned, bytes, [=](std::size_t line) {
        [[maybe_unused]] const std::byte loaded = *static_cast<const volatile std::byte*>(aligned + line);
    });
}

} // namespace primlet::perf
