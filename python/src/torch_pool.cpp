#include "torch_pool.hpp"

#include "values.hpp"

#include <dlfcn.h>
#include <fstream>
#include <unistd.h>

namespace primlet::python::torch {
namespace {

using namespace nb::literals;

using range_function = void (*)(std::int64_t begin, std::int64_t end, void* context);

/// Each returns 0 if it succeeds.
struct pool_interface {
    std::int32_t (*parallel_for)(std::int64_t begin, std::int64_t end, std::int64_t grain, range_function,
                                 void* context);
    std::int32_t (*get_num_threads)(std::uint32_t* threads);
};

pool_interface pool{};
bool is_inherited = false;

bool find_pool() {
    if (pool.parallel_for != nullptr)
        return true;
    void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr)
        return false;
    pool = {reinterpret_cast<decltype(pool.parallel_for)>(dlsym(library, "torch_parallel_for")),
            reinterpret_cast<decltype(pool.get_num_threads)>(dlsym(library, "torch_get_num_threads"))};
    return pool.parallel_for != nullptr;
}

/// Addresses are drawn at random for each program, so only a fork leaves the library at the same one.
bool parent_has_same_library() {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(pool.parallel_for), &library);
    const std::string start = text(std::hex, reinterpret_cast<std::uintptr_t>(library.dli_fbase), '-');
    std::ifstream mappings{"/proc/" + std::to_string(getppid()) + "/maps"};
    for (std::string line; std::getline(mappings, line);)
        if (line.starts_with(start))
            return true;
    return false;
}

} // namespace

void watch_for_forks() {
    is_inherited = find_pool() && parent_has_same_library(); // The fork may have come before this module.
    nb::module_::import_("os").attr("register_at_fork")("after_in_child"_a =
                                                            nb::cpp_function([] { is_inherited = find_pool(); }));
}

int pool_threads() {
    std::uint32_t threads = 0;
    return find_pool() && pool.get_num_threads(&threads) == 0 ? static_cast<int>(threads) : 0;
}

bool pool_is_alive() { return !is_inherited; }

void parallel_for(int count, task run) {
    const range_function run_range = [](std::int64_t begin, std::int64_t end, void* context) {
        for (std::int64_t index = begin; index < end; ++index)
            (*static_cast<task*>(context))(static_cast<int>(index));
    };
    if (pool.parallel_for(0, count, 1, run_range, &run) != 0)
        throw std::runtime_error("PyTorch's thread pool failed");
}

} // namespace primlet::python::torch
