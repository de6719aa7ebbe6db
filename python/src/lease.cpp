#include "lease.hpp"

#include "streams.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>

namespace primlet::python {
namespace {

constexpr std::size_t most_idle_bytes = std::size_t{512} << 20U;

/// The block that was used last comes first.
std::list<memory>& idle_blocks() {
    static auto& blocks = *new std::list<memory>; // A daemon thread may outlive static destructors.
    return blocks;
}

/// The array may live long, so it does not hold a block that is much larger.
nb::ndarray<nb::numpy, std::uint8_t> leased_array(std::size_t bytes) {
    auto block = std::make_unique<lease>(bytes, bytes + bytes / 2);
    std::byte* const data = block->data();
    return {data, {bytes}, nb::capsule{block.release(), [](void* held) noexcept { delete static_cast<lease*>(held); }}};
}

} // namespace

lease::lease(std::size_t bytes, std::size_t most_bytes) {
    std::list<memory>& idle = idle_blocks();
    const auto spare = [&](const memory& block) {
        return block.size_bytes() >= bytes && block.size_bytes() <= most_bytes ? block.size_bytes() - bytes : SIZE_MAX;
    };
    if (const auto best = std::ranges::min_element(idle, {}, spare); best != idle.end() && spare(*best) != SIZE_MAX) {
        own_.splice(own_.begin(), idle, best);
        return;
    }
    // The smaller blocks have been outgrown. With some to spare, a growing sequence need not allocate at each step.
    idle.remove_if([&](const memory& block) { return block.size_bytes() < bytes; });
    own_.emplace_front(shared_engine("cpu"), tensor_desc{u8, {static_cast<std::int64_t>(bytes + bytes / 8)}});
}

lease::~lease() {
    std::list<memory>& idle = idle_blocks();
    idle.splice(idle.begin(), own_);
    std::size_t kept = 0;
    idle.remove_if([&](const memory& block) {
        const bool fits = kept + block.size_bytes() <= most_idle_bytes;
        kept += fits ? block.size_bytes() : 0;
        return !fits;
    });
}

void bind_leases(nb::module_& module) {
    module.def("lease", leased_array);
    module.def("release_idle_blocks", [] { idle_blocks().clear(); });
}

} // namespace primlet::python
