#include "cpu/runtime/fork_lock.hpp"

#include <pthread.h>

namespace primlet::cpu {
namespace {

constinit std::mutex the_lock;

[[gnu::constructor]] void hold_across_forks() {
    const auto release = [] { the_lock.unlock(); };
    pthread_atfork([] { the_lock.lock(); }, release, release);
}

} // namespace

std::mutex& fork_lock() { return the_lock; }

} // namespace primlet::cpu
