// Prints outcomes as they come: a table for people, or JSON lines for programs.
#pragma once

#include "measure/shares.hpp"

namespace primlet::perf {

void print_machine(const engine& where, bool json);

class report {
public:
    explicit report(const command& wanted);

    /// Shows what is running, if stderr is a terminal.
    void progress(const job& current, const std::string& step) const;

    void add(const job& done, const outcome& result);

    /// Prints the totals and the shares of traced calls, and returns whether no problem failed.
    [[nodiscard]] bool finish() const;

private:
    void print_row(const job& done, const outcome& result);
    void print_totals() const;
    void print_shares() const;
    void print_held_lines() const;
    void print_cells(const std::vector<std::string>& cells) const;

    bool json_;
    bool shows_progress_;
    std::size_t total_;
    std::int64_t foreign_lines_ = 0;
    std::size_t finished_ = 0;
    std::size_t problem_width_;
    std::string heading_;
    std::map<std::string, int> counts_;
    std::vector<double> speedups_;
    time_shares shares_;
    std::vector<std::pair<job, outcome>> held_; ///< From the first traced call on, since a share needs the total.
};

} // namespace primlet::perf
