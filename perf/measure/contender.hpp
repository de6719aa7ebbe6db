// Something that is timed: primlet, a peer, or a loop that shows a limit of the machine.
#pragma once

#include "oracle/tensor.hpp"

#include <functional>
#include <map>
#include <vector>

namespace primlet::perf {

using tensor_set = std::map<std::string, oracle::host_tensor>;

inline mutable_view view_or_absent(const tensor_set& tensors, const std::string& name) {
    return tensors.contains(name) ? tensors.at(name).view() : mutable_view{};
}

struct round_request {
    double warm_seconds;
    double timed_seconds; ///< At least one call is timed.
    bool fresh_input;
    int threads;
};

class contender {
public:
    virtual ~contender() = default;

    [[nodiscard]] virtual std::string implementation() const = 0;

    /// Calls take turns on these sets, which outlive the contender.
    virtual void bind(const std::vector<tensor_set>& sets) = 0;

    /// Leaves the outputs of one call in the first set.
    virtual void run_once() = 0;

    /// The median seconds a call.
    virtual double time_round(const round_request& request) = 0;

    /// Seconds to create the primitive for a new shape, or 0 if it has no such step.
    virtual double time_creation() { return 0; }
};

/// Makes the call for one set of tensors. Packing weights belongs here, outside the timing.
using call_binder = std::function<std::function<void()>(const tensor_set&)>;

/// A contender that runs in this process.
class local_contender : public contender {
public:
    void bind(const std::vector<tensor_set>& sets) override;
    void run_once() override { calls_.front()(); }
    double time_round(const round_request& request) override;

protected:
    virtual std::function<void()> call_for(const tensor_set& tensors) = 0;

    /// Runs body(0) to body(threads - 1) on the contender's own pool, which is oneTBB unless this is overridden.
    virtual void on_all_threads(int threads, const std::function<void(int)>& body);

private:
    double time_calls(std::int64_t count, const round_request& request);

    const std::vector<tensor_set>* sets_ = nullptr;
    std::vector<std::function<void()>> calls_;
    std::size_t next_ = 0;
};

std::unique_ptr<contender> make_contender(std::string implementation, call_binder binder);

/// Runs body(0) to body(threads - 1) on oneTBB.
void on_tbb_threads(int threads, const std::function<void(int)>& body);

double median(std::vector<double> values);

/// The median seconds of a few runs of `action`.
double median_seconds(const std::function<void()>& action);

} // namespace primlet::perf
