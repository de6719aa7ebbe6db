// Runs primitives on the host's OpenMP threads, which would otherwise spin beside oneTBB's. primlet.hpp leaves this
// header out, since it needs OpenMP to be enabled.
#pragma once

#ifndef _OPENMP
#error "<primlet/openmp.hpp> needs OpenMP: compile with -fopenmp, or link OpenMP::OpenMP_CXX in CMake."
#endif

#include <primlet/engine.hpp>

#include <algorithm>
#include <atomic>
#include <omp.h>
#include <pthread.h>

namespace primlet {

namespace detail {

/// In a forked child, GNU's OpenMP would wait for the parent's threads.
inline std::atomic<bool> openmp_is_lost{false};
inline const int openmp_fork_handler = pthread_atfork(nullptr, nullptr, [] { openmp_is_lost = true; });

} // namespace detail

/// By default it has as many threads as a parallel region would have here, but no more than the engine's default. In a
/// forked child its calls run serially.
inline stream openmp_stream(const engine& cpu, int threads = 0) {
    if (threads == 0) {
        const bool may_fork = !detail::openmp_is_lost && omp_get_active_level() < omp_get_max_active_levels();
        const auto usable = static_cast<int>(cpu.query(property::threads));
        threads = may_fork ? std::min({omp_get_max_threads(), omp_get_thread_limit(), usable}) : 1;
    }
    const auto parallel_for = [threads](int count, task run) {
        if (detail::openmp_is_lost) {
            for (int index = 0; index < count; ++index)
                run(index);
            return;
        }
        // The team keeps the host's size, since GNU's OpenMP ends the threads that a smaller team leaves out.
#pragma omp parallel for schedule(static, 1) num_threads(std::max(threads, omp_get_max_threads()))
        for (int index = 0; index < count; ++index)
            run(index);
    };
    return stream{cpu, {.threads = threads, .parallel_for = parallel_for}};
}

} // namespace primlet
