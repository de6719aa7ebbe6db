// ThreadSanitizer cannot see how oneTBB synchronises, so in its build every oneTBB stream gets plain threads instead.
#include <primlet/primlet.h>

#include <thread>
#include <vector>

// The linker's --wrap gives these names.
extern "C" decltype(primlet_stream_create) __real_primlet_stream_create;

extern "C" primlet_status __wrap_primlet_stream_create(const primlet_engine* engine, const primlet_stream_desc* desc,
                                                       primlet_stream** stream) {
    if (desc == nullptr || desc->size != sizeof *desc || desc->executor != PRIMLET_EXECUTOR_TBB ||
        desc->parallel_for != nullptr)
        return __real_primlet_stream_create(engine, desc, stream);
    primlet_stream_desc plain = *desc;
    plain.executor = PRIMLET_EXECUTOR_CALLBACK;
    plain.parallel_for = [](void* /*context*/, std::int32_t count, primlet_task task, void* task_context) {
        std::vector<std::jthread> helpers;
        for (std::int32_t index = 1; index < count; ++index)
            helpers.emplace_back(task, task_context, index);
        task(task_context, 0);
    };
    return __real_primlet_stream_create(engine, &plain, stream);
}
