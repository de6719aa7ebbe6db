#include "oracle/group_norm.hpp"

#include "oracle/quantization.hpp"

#include <primlet/views.hpp>

#include <cmath>
#include <map>

namespace primlet::oracle {
namespace {

struct moments {
    double mean = 0;
    double variance = 0;
};

moments moments_of(const const_view& group) {
    const element_reader elements{group};
    const std::int64_t count = element_count(group.shape());
    const auto mean_of = [&](auto term) {
        long double sum = 0;
        walker place{group, group.shape()};
        for (std::int64_t left = count; left > 0; --left, place.advance())
            sum += term(elements[place.offset()]);
        return static_cast<double>(sum / static_cast<long double>(count));
    };
    const double mean = mean_of([](double x) { return x; });
    return {mean, mean_of([=](double x) { return (x - mean) * (x - mean); })};
}

} // namespace

mismatch check_group_norm(const group_norm::desc& desc, const group_norm::args& done, double samples) {
    const dims shape = done.src.shape();
    const std::int64_t channels = shape[1] / desc.groups;
    const strided_values src{done.src, shape};
    const strided_values actual{done.dst, shape};
    std::map<std::pair<std::int64_t, std::int64_t>, moments> known;
    return check_elements(done.dst, samples, [&](const dims& index) {
        const std::int64_t first = index[1] / channels * channels;
        const auto [entry, is_new] = known.try_emplace({index[0], first});
        moments& own = entry->second;
        if (is_new)
            own = moments_of(slice(pick(done.src, 0, index[0]), 0, first, channels));
        const double y = (src.at(index) - own.mean) / std::sqrt(own.variance + desc.epsilon);
        estimate expected{y, 64 * epsilon * std::max(1.0, std::abs(y))};
        if (done.scale)
            expected = apply({PRIMLET_MUL, 0, 0}, expected, value_for(done.scale, {}, {index[1]}));
        if (done.shift)
            expected = apply({PRIMLET_ADD, 0, 0}, expected, value_for(done.shift, {}, {index[1]}));
        for (const post_op& step : desc.post_ops)
            expected = apply(step.raw, expected);
        return expected.stored_as(done.dst.type()).compare("dst", index, actual.at(index));
    });
}

} // namespace primlet::oracle
