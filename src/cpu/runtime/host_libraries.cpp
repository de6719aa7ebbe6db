#include "cpu/runtime/host_libraries.hpp"

#include <array>
#include <climits>
#include <cstdio>
#include <dlfcn.h>
#include <link.h>
#include <memory>
#include <span>
#include <string_view>

namespace primlet::cpu {
namespace {

/// Whether test(object) holds for the program or any loaded library. It stops at the first, and must not throw.
template <class Test>
bool any_loaded_object(Test test) {
    const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* erased) {
        return (*static_cast<Test*>(erased))(*object) ? 1 : 0;
    };
    return dl_iterate_phdr(visit, &test) != 0;
}

bool is_named(std::string_view path, std::string_view prefix) {
    return path.substr(path.rfind('/') + 1).starts_with(prefix);
}

bool links_tbb(const dl_phdr_info& object) {
    for (const ElfW(Phdr) & segment : std::span{object.dlpi_phdr, object.dlpi_phnum}) {
        if (segment.p_type != PT_DYNAMIC)
            continue;
        const auto* const entries = reinterpret_cast<const ElfW(Dyn)*>(object.dlpi_addr + segment.p_vaddr);
        ElfW(Addr) names = 0;
        for (const ElfW(Dyn)* entry = entries; entry->d_tag != DT_NULL; ++entry)
            names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
        names += names < object.dlpi_addr ? object.dlpi_addr : 0; // The loader relocates only writable segments.
        for (const ElfW(Dyn)* entry = entries; entry->d_tag != DT_NULL; ++entry)
            if (entry->d_tag == DT_NEEDED &&
                is_named(reinterpret_cast<const char*>(names + entry->d_un.d_val), "libtbb"))
                return true;
    }
    return false;
}

} // namespace

std::vector<int> openmp_places() {
    // A runtime may be private to a plugin, so it is found by its file. The first to be loaded saw the widest mask.
    std::array<char, PATH_MAX> path{};
    const auto is_openmp = [&](const dl_phdr_info& object) {
        const std::string_view name = object.dlpi_name;
        std::snprintf(path.data(), path.size(), "%s", object.dlpi_name);
        return is_named(name, "libgomp") || is_named(name, "libomp") || is_named(name, "libiomp");
    };
    const std::unique_ptr<void, void (*)(void*)> runtime{
        any_loaded_object(is_openmp) ? dlopen(path.data(), RTLD_LAZY | RTLD_NOLOAD) : nullptr,
        [](void* handle) { dlclose(handle); }};
    if (!runtime)
        return {};

    const auto binds = reinterpret_cast<int (*)()>(dlsym(runtime.get(), "omp_get_proc_bind"));
    const auto places = reinterpret_cast<int (*)()>(dlsym(runtime.get(), "omp_get_num_places"));
    const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(runtime.get(), "omp_get_place_num_procs"));
    const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(runtime.get(), "omp_get_place_proc_ids"));
    if (binds == nullptr || places == nullptr || size_of == nullptr || list == nullptr || binds() == 0)
        return {};
    std::vector<int> cpus;
    for (int place = 0; place < places(); ++place) {
        const std::size_t first = cpus.size();
        cpus.resize(first + size_of(place));
        list(place, cpus.data() + first);
    }
    return cpus;
}

bool host_links_tbb() {
    return any_loaded_object([](const dl_phdr_info& object) {
        return !is_named(object.dlpi_name, "libprimlet.") && !is_named(object.dlpi_name, "libtbb") && links_tbb(object);
    });
}

} // namespace primlet::cpu
