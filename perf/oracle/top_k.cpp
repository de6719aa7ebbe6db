#include "oracle/top_k.hpp"

#include "oracle/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace primlet::oracle {

mismatch check_top_k(const top_k::desc& desc, const top_k::args& done, double budget) {
    const dims shape = done.src.shape();
    const std::size_t axis = desc.axis < 0 ? desc.axis + shape.size() : desc.axis;
    const auto is_less = [](double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
    const double kept = static_cast<double>(desc.k + 10) / static_cast<double>(shape[axis] + 10);
    return check_rows(done.indices, axis, budget * kept, [&](const dims& first) {
        const std::vector<double> row = strided_values{done.src, shape}.row(first, axis);
        std::vector<std::size_t> order(row.size());
        std::iota(order.begin(), order.end(), 0);
        std::partial_sort(order.begin(), order.begin() + desc.k, order.end(), [&](std::size_t a, std::size_t b) {
            const bool is_tie = !is_less(row[a], row[b]) && !is_less(row[b], row[a]);
            return is_tie ? a < b : is_less(row[a], row[b]) != desc.largest;
        });
        const std::vector<double> indices = strided_values{done.indices, done.indices.shape()}.row(first, axis);
        const std::vector<double> values = strided_values{done.dst, done.dst.shape()}.row(first, axis);
        mismatch found;
        for (dims index = first; index[axis] < desc.k && !found; ++index[axis]) {
            const std::int64_t rank = index[axis];
            found = estimate{static_cast<double>(order[rank])}.compare("indices", index, indices[rank]);
            if (!found)
                found = estimate{row[order[rank]]}.compare("dst", index, values[rank]);
        }
        return found;
    });
}

} // namespace primlet::oracle
