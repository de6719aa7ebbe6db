// benchdnn's --grouped, which cuts the rows of a matmul into groups.
#pragma once

#include "command/traced_call.hpp"

#include <primlet/experts.hpp>

namespace primlet::perf {

/// AXIS:COUNT:SIZE+SIZE...[:LARGEST], or "balanced" in place of the sizes.
void check_grouped(const std::string& word);

class row_groups {
public:
    /// It refuses shapes other than MxK:GxKxN, and sizes that do not add up to M.
    row_groups(const std::string& word, const std::vector<dims>& shapes);

    [[nodiscard]] std::span<const std::int64_t> sizes() const { return sizes_; }
    [[nodiscard]] const dims& dst_shape() const { return dst_shape_; }

    /// The share of the groups that have no rows, and whose weights are not read.
    [[nodiscard]] double empty_share() const;

    /// The same product or call, in these groups.
    [[nodiscard]] grouped_matmul::desc added_to(const matmul::desc& desc) const;
    [[nodiscard]] grouped_matmul::args added_to(const matmul::args& args) const;

private:
    std::vector<std::int64_t> sizes_;
    dims dst_shape_;
};

/// --grouped for a traced call, after a space.
std::string replay_groups(const traced_call& call);

} // namespace primlet::perf
