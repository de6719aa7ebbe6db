#include "core/trace.hpp"

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace primlet::core {
namespace {

dims padded(const dims& values, int rank, std::int64_t filler) {
    dims result(rank - values.size(), filler);
    for (const std::int64_t value : values)
        result.push_back(value);
    return result;
}

} // namespace

bool tracing() {
    // An initialised static would take a lock, which a forked child might inherit.
    static constinit std::atomic<int> enabled{-1};
    if (enabled < 0) {
        const char* value = std::getenv("PRIMLET_VERBOSE");
        enabled = value != nullptr && *value != '\0' && std::string_view(value) != "0" ? 1 : 0;
    }
    return enabled != 0;
}

void execute_traced(const primitive& what, stream& on, const arguments& args) {
    std::string plan;
    const bool runs_now = !on.is_capturing();
    if (runs_now)
        on.wait();
    const auto start = std::chrono::steady_clock::now();
    what.execute({on, args, &plan});
    if (runs_now)
        on.wait();
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;

    const std::string line = text(
        what.op().perf_options(args), runs_now ? what.op().perf_results(args, on) : "", " --engine=", on.owner().name(),
        " --threads=", on.threads(), ' ', what.op().perf_problem(args), " # primlet: impl=", what.implementation(),
        plan.empty() ? "" : " ", plan, " time_us=", std::round(elapsed.count() * 10) / 10, '\n');
    std::fputs(line.c_str(), stderr); // One call, so that the lines of several threads do not mix.
}

std::string perf_dims(const dims& values) {
    std::string joined;
    for (const std::int64_t value : values)
        joined += text(joined.empty() ? "" : "x", value);
    return joined.empty() ? "1" : joined;
}

std::string perf_shape(const tensor& view, int rank) { return perf_dims(padded(view.shape, rank, 1)); }
std::string perf_strides(const tensor& view, int rank) { return perf_dims(padded(view.strides, rank, 0)); }

int perf_mask(const tensor& view, int rank) {
    int mask = 0;
    for (int axis = 0; axis < view.rank(); ++axis)
        if (view.shape[axis] != 1)
            mask |= 1 << (axis + rank - view.rank());
    return mask;
}

} // namespace primlet::core
