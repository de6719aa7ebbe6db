#include "measure/contender.hpp"

#include <oneapi/tbb/parallel_for.h>

#include <chrono>

namespace primlet::perf {
namespace {

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

/// Stores to each cache line of one thread's share, which leaves it modified in that thread's cache.
void rewrite(const oracle::host_tensor& tensor, int thread, int threads) {
    const std::size_t lines = (tensor.size_bytes() + 63) / 64;
    volatile std::byte* const bytes = tensor.begin();
    for (std::size_t line = lines * thread / threads; line < lines * (thread + 1) / threads; ++line)
        bytes[line * 64] = bytes[line * 64];
}

class function_contender final : public local_contender {
public:
    function_contender(std::string implementation, call_binder binder)
        : implementation_(std::move(implementation)), binder_(std::move(binder)) {}

    [[nodiscard]] std::string implementation() const override { return implementation_; }

private:
    std::function<void()> call_for(const tensor_set& tensors) override { return binder_(tensors); }

    std::string implementation_;
    call_binder binder_;
};

} // namespace

void local_contender::bind(const std::vector<tensor_set>& sets) {
    sets_ = &sets;
    for (const tensor_set& tensors : sets)
        calls_.push_back(call_for(tensors));
}

void local_contender::on_all_threads(int threads, const std::function<void(int)>& body) {
    on_tbb_threads(threads, body);
}

double local_contender::time_calls(std::int64_t count, const round_request& request) {
    if (request.fresh_input)
        on_all_threads(request.threads,
                       [&](int thread) { rewrite((*sets_)[next_].at("src"), thread, request.threads); });
    const double start = now();
    for (std::int64_t call = 0; call < count; ++call) {
        calls_[next_]();
        next_ = next_ + 1 < calls_.size() ? next_ + 1 : 0;
    }
    return (now() - start) / static_cast<double>(count);
}

double local_contender::time_round(const round_request& request) {
    double estimate = 1;
    for (const double end = now() + request.warm_seconds; now() < end;)
        estimate = time_calls(1, request);

    // Short calls are timed in batches, so that reading the clock does not count.
    const auto batch = request.fresh_input ? 1 : static_cast<std::int64_t>(1 + 50e-6 / std::max(estimate, 20e-9));
    std::vector<double> seconds;
    for (const double end = now() + request.timed_seconds; seconds.empty() || now() < end;)
        seconds.push_back(time_calls(batch, request));
    return median(seconds);
}

std::unique_ptr<contender> make_contender(std::string implementation, call_binder binder) {
    return std::make_unique<function_contender>(std::move(implementation), std::move(binder));
}

void on_tbb_threads(int threads, const std::function<void(int)>& body) {
    if (threads == 1)
        body(0);
    else
        tbb::parallel_for(0, threads, body, tbb::static_partitioner{});
}

double median(std::vector<double> values) {
    std::ranges::sort(values);
    return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

double median_seconds(const std::function<void()>& action) {
    std::vector<double> seconds;
    for (int run = 0; run < 15; ++run) {
        const double start = now();
        action();
        seconds.push_back(now() - start);
    }
    return median(seconds);
}

} // namespace primlet::perf
