#include "measure/shares.hpp"

#include <algorithm>
#include <tuple>

namespace primlet::perf {

std::optional<double> total_seconds(const job& done, const outcome& result) {
    if (!done.traced || (done.how.times && !result.measured))
        return std::nullopt;
    const call_tally& tally = done.traced->tally;
    return result.measured ? result.measured->seconds * static_cast<double>(tally.calls) : tally.seconds;
}

std::vector<call_total> trace_total::longest_first() const {
    std::vector<call_total> sorted = rows;
    std::ranges::sort(sorted, std::greater{}, [](const call_total& row) { return std::tie(row.seconds, row.problem); });
    return sorted;
}

void time_shares::add(const job& done, const outcome& result) {
    if (!done.traced)
        return;
    const auto [place, is_new] = places_.try_emplace(done.traced->trace, traces_.size());
    if (is_new)
        traces_.push_back({done.traced->trace, done.how.times});
    trace_total& trace = traces_[place->second];
    const call_total row{text(done.flags, ' ', done.shapes), done.traced->tally.calls, total_seconds(done, result)};
    trace.calls += row.calls;
    trace.seconds += row.seconds.value_or(0);
    trace.rows.push_back(row);
}

} // namespace primlet::perf
