#include "api/loader.hpp"

#include "core/error.hpp"

#include <climits>
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

namespace primlet::api {
namespace {

/// An absolute path, so that neither the working directory nor a search path can supply a module.
std::string own_folder() {
    std::array<char, PATH_MAX + 1> path{};
    Dl_info symbol{};
    link_map* library = nullptr;
    if (dladdr1(reinterpret_cast<void*>(&own_folder), &symbol, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) !=
        0) {
        if (library->l_name[0] != '\0' && dlinfo(library, RTLD_DI_ORIGIN, path.data()) == 0 && path[0] == '/')
            return path.data();
        // Linked statically, into the program itself.
        if (library->l_name[0] == '\0' && readlink("/proc/self/exe", path.data(), PATH_MAX) > 0)
            return {path.data(), std::string_view(path.data()).rfind('/')};
    }
    core::fail(PRIMLET_BACKEND_UNAVAILABLE, "could not find the folder that holds primlet's GPU modules");
}

} // namespace

const core::backend_module& load_backend(std::string_view backend) {
    const std::string path = core::text(own_folder(), "/libprimlet-", backend, ".so");
    if (access(path.c_str(), F_OK) != 0)
        core::fail(PRIMLET_BACKEND_UNAVAILABLE, "the ", backend, " module is missing: there is no ", path,
                   ". It is built when CMake finds the toolkit");
    void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (handle == nullptr)
        core::fail(PRIMLET_BACKEND_UNAVAILABLE, "the ", backend, " module cannot be loaded: ", dlerror());
    const auto* const table = static_cast<const core::backend_module*>(dlsym(handle, core::backend_module_symbol));
    if (table == nullptr || std::string_view(table->build_id) != PRIMLET_BUILD_ID)
        core::fail(PRIMLET_BACKEND_UNAVAILABLE, path, " is from ", table != nullptr ? table->build_id : "no build",
                   " of primlet, expected ", PRIMLET_BUILD_ID);
    return *table;
}

} // namespace primlet::api
