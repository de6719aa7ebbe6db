// Calls from every place that runs while a thread or the process ends. It exits with 0 only if all are right.
#include "hosts/square.hpp"

#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <thread>

namespace {

using namespace primlet;

void multiply() noexcept try {
    stream on{engine{}};
    if (!test::squares_by(primlet_sgemm) || !test::squares_on(on))
        std::_Exit(1);
} catch (const std::exception& failure) {
    std::fputs(failure.what(), stderr);
    std::_Exit(1);
}

struct multiplies_at_end {
    multiplies_at_end() = default;
    multiplies_at_end(const multiplies_at_end&) = delete;
    multiplies_at_end& operator=(const multiplies_at_end&) = delete;
    ~multiplies_at_end() { multiply(); }
};

const multiplies_at_end global;

[[gnu::destructor]] void at_unloading() { multiply(); }

void multiply_now_and_at_thread_end() {
    thread_local const multiplies_at_end own;
    multiply();
    pthread_key_t key{};
    pthread_key_create(&key, [](void* /*value*/) { multiply(); });
    pthread_setspecific(key, &own);
}

} // namespace

int main() {
    if (std::atexit(multiply) != 0)
        return 1;
    std::thread{multiply_now_and_at_thread_end}.join();
    multiply_now_and_at_thread_end();
    return std::atexit(multiply);
}
