// Where the time of a traced program goes.
#pragma once

#include "measure/run.hpp"

namespace primlet::perf {

/// The time of all the traced calls that a job stands for: as replayed if the job is to be timed, and else as traced.
/// There is none if it was to be timed and could not be.
std::optional<double> total_seconds(const job& done, const outcome& result);

struct call_total {
    std::string problem;
    std::int64_t calls;
    std::optional<double> seconds;
};

struct trace_total {
    std::string name;
    bool is_replayed;
    std::int64_t calls = 0;
    double seconds = 0;
    std::vector<call_total> rows{};

    [[nodiscard]] double share_of(double part) const { return seconds > 0 ? part / seconds : 0; }
    [[nodiscard]] std::vector<call_total> longest_first() const;
};

class time_shares {
public:
    /// Takes note of a job if it is a traced call.
    void add(const job& done, const outcome& result);

    [[nodiscard]] const std::vector<trace_total>& traces() const { return traces_; }
    [[nodiscard]] const trace_total& of(const std::string& name) const { return traces_[places_.at(name)]; }

private:
    std::vector<trace_total> traces_;
    std::map<std::string, std::size_t> places_;
};

} // namespace primlet::perf
