#include "cpu/runtime/tbb_liveness.hpp"

#include "cpu/runtime/host_libraries.hpp"

#include <atomic>
#include <pthread.h>
#include <sys/stat.h>

namespace primlet::cpu {
namespace {

std::atomic<bool> has_run{false};
std::atomic<bool> host_may_be_running{false};
std::atomic<bool> workers_lost{false};
std::atomic<bool> is_exiting{false};

bool is_only_thread() {
    struct stat threads{};
    return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3; // Two links, and one for each thread.
}

/// At exit, this object is destroyed before oneTBB's own statics.
const struct process_watch {
    process_watch() noexcept {
        pthread_atfork([] { host_may_be_running = !has_run && !is_only_thread() && host_links_tbb(); }, nullptr,
                       [] { workers_lost = workers_lost || has_run || host_may_be_running; });
    }
    process_watch(const process_watch&) = delete;
    process_watch& operator=(const process_watch&) = delete;
    ~process_watch() { is_exiting = true; }
} watch;

} // namespace

bool may_call_tbb() { return !workers_lost && !is_exiting; }

bool tbb_workers_are_lost() { return workers_lost.load(std::memory_order_relaxed); }

void note_tbb_use() {
    if (!has_run) // Looking first keeps the line shared between calling threads.
        has_run = true;
}

} // namespace primlet::cpu
