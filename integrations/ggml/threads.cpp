#include "threads.hpp"

#include <omp.h>
#include <pthread.h>

namespace primlet::ggml {

stream team_stream(const engine& cpu, int threads) {
    const auto parallel_for = [threads](int count, task run) {
#pragma omp parallel for schedule(static, 1) num_threads(threads)
        for (int index = 0; index < count; ++index)
            run(index);
    };
    return stream{cpu, {.threads = threads, .parallel_for = parallel_for}};
}

void end_threads_before_forks() {
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

} // namespace primlet::ggml
