#include "oracle/reduction.hpp"

#include "oracle/formats.hpp"

#include <cmath>

namespace primlet::oracle {
namespace {

/// The inputs of one output.
struct inputs {
    const const_view& src;
    const dims& shape;
    std::int64_t origin;

    template <class Visit>
    void for_each(Visit visit) const {
        const element_reader elements{src};
        walker place{src, shape};
        for (std::int64_t left = element_count(shape); left > 0; --left, place.advance())
            visit(elements[origin + place.offset()]);
    }
};

estimate extreme(reduce algorithm, const inputs& all) {
    const double sign = algorithm == reduce::max || algorithm == reduce::argmax ? 1 : -1;
    double best = -sign * INFINITY;
    std::int64_t best_place = 0;
    std::int64_t place = 0;
    all.for_each([&](double x) {
        if (!std::isnan(best) && (std::isnan(x) || sign * x > sign * best)) {
            best = x;
            best_place = place;
        }
        ++place;
    });
    return {algorithm == reduce::max || algorithm == reduce::min ? best : static_cast<double>(best_place), 0};
}

estimate expected(reduce algorithm, const inputs& all, double unit) {
    const auto count = static_cast<double>(element_count(all.shape));
    if (algorithm == reduce::product) {
        long double product = 1;
        long exponent = 0;
        all.for_each([&](double x) {
            int own = 0;
            product = std::frexp(product * x, &own);
            exponent += own;
        });
        product = std::scalbln(product, exponent);
        return {static_cast<double>(product), count * unit * static_cast<double>(std::abs(product))};
    }
    if (algorithm == reduce::max || algorithm == reduce::min || algorithm >= reduce::argmax)
        return extreme(algorithm, all);

    const bool squares = algorithm == reduce::l2 || algorithm == reduce::sum_of_squares;
    long double sum = 0;
    long double lost = 0; // Even 64 bits drift over a long enough sum.
    long double magnitude = 0;
    all.for_each([&](double x) {
        const long double term = squares ? static_cast<long double>(x) * x : algorithm == reduce::l1 ? std::abs(x) : x;
        const long double next = sum + term;
        lost += term - (next - sum);
        sum = next;
        magnitude += std::abs(term);
    });
    const long double total = std::isfinite(magnitude) ? sum + lost : sum;
    if (const auto root = static_cast<double>(std::sqrt(total)); algorithm == reduce::l2)
        return {root, 33 * unit * root};
    const double divisor = algorithm == reduce::mean ? count : 1;
    return {static_cast<double>(total / divisor), static_cast<double>(64 * unit * magnitude / divisor)};
}

} // namespace

mismatch check_reduction(reduce algorithm, const const_view& src, const const_view& dst, double budget) {
    dims reduced = src.shape();
    for (std::size_t axis = 0; axis < reduced.size(); ++axis)
        if (dst.shape()[axis] != 1)
            reduced[axis] = 1;
    const double unit = dst.type() == f64 ? 0x1p-53 : epsilon;
    const element_reader results{dst};
    return check_elements(dst, budget / static_cast<double>(element_count(reduced) + 50), [&](const dims& index) {
        estimate wanted = expected(algorithm, {src, reduced, offset_of(index, src.strides())}, unit);
        if (algorithm == reduce::max || algorithm == reduce::min)
            wanted.value = rounded(dst.type(), wanted.value);
        else if (dst.type() != s64)
            wanted = wanted.stored_as(dst.type());
        return wanted.compare("dst", index, results[offset_of(index, dst.strides())]);
    });
}

} // namespace primlet::oracle
