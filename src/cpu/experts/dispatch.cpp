#include "cpu/experts/dispatch.hpp"

#include "cpu/indices.hpp"

#include <numeric>

namespace primlet::cpu::experts {
namespace {

using std::int64_t;

/// Calls take(token, choice, expert) for each index of these tokens that is not -1.
template <class Take>
void for_each_choice(const core::tensor& indices, core::range tokens, Take take) {
    for (int64_t token = tokens.begin; token < tokens.end && indices.shape[1] > 0; ++token)
        for (int64_t choice = 0; choice < indices.shape[1]; ++choice)
            if (const int64_t expert = read_index(indices, token * indices.strides[0] + choice * indices.strides[1]);
                expert != -1)
                take(token, choice, expert);
}

} // namespace

void check_experts(const core::tensor& indices, int64_t experts) {
    for_each_choice(indices, {0, indices.shape[0]}, [=](int64_t token, int64_t choice, int64_t expert) {
        if (expert < 0 || expert >= experts)
            core::invalid("indices", core::dims{token, choice}, " is ", expert, ", expected 0 to ", experts - 1,
                          " for an expert, or -1 for none");
    });
}

void sort_by_expert(const core::tensor& indices, core::range tokens, const float* routing, std::span<int64_t> ends,
                    visit* visits) {
    std::ranges::fill(ends, 0);
    for_each_choice(indices, tokens, [&](int64_t /*token*/, int64_t /*choice*/, int64_t expert) { ++ends[expert]; });
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), int64_t{0});
    for_each_choice(indices, tokens, [&](int64_t token, int64_t choice, int64_t expert) {
        const int64_t own = token - tokens.begin;
        visits[ends[expert]++] = {static_cast<std::int32_t>(own), routing[own * indices.shape[1] + choice]};
    });
}

void visiting_rows::copy(const gemm::method& how, int64_t /*matrix*/, core::range own_rows, core::range depth,
                         const tile& to) const {
    for (int64_t row = 0; row < own_rows.size(); ++row)
        how.mover.move(tokens_.from(visits_[own_rows.begin + row].token, depth.begin), to.from(row, 0),
                       {1, depth.size()});
}

} // namespace primlet::cpu::experts
