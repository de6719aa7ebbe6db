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
bool has_same_library(pid_t process) {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(pool.parallel_for), &library);
    const std::string start = text(std::hex, reinterpret_cast<std::uintptr_t>(library.dli_fbase), '-');
    std::ifstream mappings{text("/proc/", process, "/maps")};
    for (std::string line; std::getline(mappings, line);)
        if (line.starts_with(start))
            return true;
    return false;
}

/// It is 0 if the process has ended.
int status_of(pid_t process, std::string_view field) {
    std::ifstream status{text("/proc/", process, "/status")};
    for (std::string line; std::getline(status, line);)
        if (line.starts_with(field))
            return std::stoi(line.substr(field.size()));
    return 0;
}

/// A pool's threads last as long as their process, so one with a single thread had no pool when it forked. The workers
/// of a server are often forked so. With threads of their own they would fight the pool that PyTorch starts there.
bool forebears_may_have_pool() {
    for (pid_t process = getppid(); has_same_library(process); process = status_of(process, "PPid:"))
        if (status_of(process, "Threads:") != 1)
            return true;
    return false;
}

/// The parent may have ended already, and then nothing is known of its threads.
void after_fork() {
    const pid_t parent = getppid();
    is_inherited = find_pool() && (is_inherited || status_of(parent, "Threads:") != 1 || !has_same_library(parent));
}

} // namespace

void watch_for_forks() {
    is_inherited = find_pool() && forebears_may_have_pool(); // The fork may have come before this module.
    nb::module_::import_("os").attr("register_at_fork")("after_in_child"_a = nb::cpp_function(after_fork));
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
