// What the hosts' tests look at in a process.
#pragma once

#include "hosts/square.hpp"
#include "support/support.hpp"

#include <ranges>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

namespace primlet::test {

/// Whether the action returns true in a forked child. A child that hangs is ended.
inline bool holds_in_child(const std::function<bool()>& action) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(action() ? 0 : 1);
    }
    int result = -1;
    waitpid(child, &result, 0);
    return result == 0;
}

/// How many CPUs each thread of the process may use.
inline std::vector<int> cpus_of_each_thread() {
    std::vector<int> counts;
    for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"})
        if (cpu_set_t mask; sched_getaffinity(std::stoi(thread.path().filename()), sizeof mask, &mask) == 0)
            counts.push_back(CPU_COUNT(&mask));
    return counts;
}

/// Checks that calls from a bound main thread get a worker for each other thread of the stream, free to use any CPU.
inline void check_workers_are_free(stream& on, int cpus) {
    const auto free_workers = [&] { return std::ranges::count(cpus_of_each_thread() | std::views::drop(1), cpus); };
    const int bound_to = cpus_of_each_thread().front();
    for (int call = 0; call < 20'000 && free_workers() < on.threads() - 1; ++call)
        REQUIRE(squares_on(on));
    CHECK(free_workers() == on.threads() - 1);
    CHECK(cpus_of_each_thread().front() == bound_to);
}

} // namespace primlet::test
