#include "cpu/runtime/topology.hpp"

#include "core/error.hpp"
#include "cpu/runtime/host_libraries.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>
#include <thread>

namespace primlet::cpu {
namespace {

using topology_handle = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using cpu_set = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

/// Null if hwloc cannot describe the machine.
topology_handle load(const char* synthetic) {
    hwloc_topology_t raw = nullptr;
    if (hwloc_topology_init(&raw) != 0)
        return {nullptr, hwloc_topology_destroy};
    topology_handle machine{raw, hwloc_topology_destroy};
    // Without this flag, discovery pins the calling thread to each CPU in turn.
    hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if ((synthetic != nullptr && hwloc_topology_set_synthetic(raw, synthetic) != 0) || hwloc_topology_load(raw) != 0)
        machine.reset();
    return machine;
}

cpu_set all_cpus(hwloc_topology_t machine) {
    cpu_set cpus{hwloc_bitmap_dup(hwloc_topology_get_topology_cpuset(machine)), hwloc_bitmap_free};
    if (!cpus)
        throw std::bad_alloc();
    return cpus;
}

struct object_summary {
    int count = 0;
    std::int64_t smallest_cache = 0;    ///< 0 if no size is known.
    std::int64_t smallest_per_core = 0; ///< Each cache divided between the cores under it.
};

/// Sums up the objects of one type that serve any allowed CPU. Where cores differ, blocks must fit the smallest.
object_summary summarise(hwloc_topology_t machine, hwloc_const_cpuset_t allowed, hwloc_obj_type_t type) {
    object_summary summary;
    for (hwloc_obj_t object = nullptr; (object = hwloc_get_next_obj_by_type(machine, type, object)) != nullptr;) {
        if (hwloc_bitmap_intersects(object->cpuset, allowed) == 0)
            continue;
        ++summary.count;
        if (hwloc_obj_type_is_cache(type) == 0 || object->attr->cache.size == 0)
            continue;
        const auto bytes = static_cast<std::int64_t>(object->attr->cache.size);
        const int cores = std::max(hwloc_get_nbobjs_inside_cpuset_by_type(machine, object->cpuset, HWLOC_OBJ_CORE), 1);
        const bool first = summary.smallest_cache == 0;
        summary.smallest_cache = first ? bytes : std::min(summary.smallest_cache, bytes);
        summary.smallest_per_core = first ? bytes / cores : std::min(summary.smallest_per_core, bytes / cores);
    }
    return summary;
}

topology describe(hwloc_topology_t machine, hwloc_const_cpuset_t allowed) {
    const auto objects = [&](hwloc_obj_type_t type) { return summarise(machine, allowed, type); };
    const auto known_or = [](auto value, auto fallback) { return value > 0 ? value : fallback; };
    const object_summary l3 = objects(HWLOC_OBJ_L3CACHE);

    topology result;
    result.hardware_threads = known_or(objects(HWLOC_OBJ_PU).count, 1);
    result.cores = known_or(objects(HWLOC_OBJ_CORE).count, result.hardware_threads);
    result.l1_bytes = known_or(objects(HWLOC_OBJ_L1CACHE).smallest_per_core, result.l1_bytes);
    result.l2_bytes = known_or(objects(HWLOC_OBJ_L2CACHE).smallest_per_core, result.l2_bytes);
    result.l3_bytes = known_or(l3.smallest_cache, result.l3_bytes);
    result.l3_groups = known_or(l3.count, known_or(objects(HWLOC_OBJ_PACKAGE).count, 1));
    result.numa_nodes = known_or(objects(HWLOC_OBJ_NUMANODE).count, 1);
    return result;
}

/// Discovery takes milliseconds, so it is done once.
hwloc_topology_t this_machine() {
    static hwloc_topology_t machine = nullptr;
    if (machine == nullptr)
        machine = load(nullptr).release();
    return machine;
}

} // namespace

cpu_mask usable_cpus() {
    cpu_mask usable;
    usable.fill(~0UL);
    hwloc_topology* const machine = this_machine();
    if (machine == nullptr)
        return usable;
    cpu_set allowed = all_cpus(machine);
    if (hwloc_get_cpubind(machine, allowed.get(), HWLOC_CPUBIND_PROCESS) != 0)
        allowed = all_cpus(machine);
    if (hwloc_bitmap_isincluded(hwloc_topology_get_topology_cpuset(machine), allowed.get()) == 0) {
        // OpenMP binds the main thread to its first place. A mask without that place is the host's own choice.
        const std::vector<int> places = openmp_places();
        if (!places.empty() && hwloc_bitmap_isset(allowed.get(), places.front()) != 0)
            for (const int cpu : places)
                hwloc_bitmap_set(allowed.get(), cpu);
    }
    hwloc_bitmap_to_ulongs(allowed.get(), usable.size(), usable.data());
    return usable;
}

topology detect_topology(const cpu_mask& usable) {
    hwloc_topology* const machine = this_machine();
    if (machine == nullptr) {
        const int threads = static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
        return {.cores = threads, .hardware_threads = threads};
    }
    const cpu_set allowed = all_cpus(machine);
    if (hwloc_bitmap_from_ulongs(allowed.get(), usable.size(), usable.data()) != 0)
        throw std::bad_alloc();
    return describe(machine, allowed.get());
}

topology synthetic_topology(const char* description, const char* allowed_cpus) {
    const topology_handle machine = load(description);
    if (!machine)
        core::invalid("the machine is '", description, "', expected hwloc's synthetic syntax");
    const cpu_set allowed = all_cpus(machine.get());
    if (allowed_cpus != nullptr && hwloc_bitmap_list_sscanf(allowed.get(), allowed_cpus) != 0)
        core::invalid("the CPU list is '", allowed_cpus, "', expected ranges such as 0-15");
    return describe(machine.get(), allowed.get());
}

} // namespace primlet::cpu
