// The steps between the two products, for a strip of queries with a lane each.
#include "cpu/attention/tier/few_queries.hpp"
#include "cpu/attention/tier/weigh.hpp"

namespace primlet::cpu::PRIMLET_TIER {
namespace {

[[gnu::flatten]] void weigh(const weigh_args& args) {
    weigh_strip(args, [](vfloat weight) { return weight; });
}

[[gnu::flatten]] void add_part(float* total, const float* part, std::int64_t rows, std::int64_t width,
                               const float* factors) {
    for (std::int64_t column = 0; column < width; column += lanes) {
        const vfloat factor = load(factors + column);
        for (std::int64_t at = column; at < rows * width; at += width)
            store(total + at, mul_add(load(total + at), factor, load(part + at)));
    }
}

[[gnu::flatten]] void divide(float* total, std::int64_t rows, std::int64_t width, const float* sums) {
    for (std::int64_t column = 0; column < width; column += lanes) {
        const vfloat sum = load(sums + column);
        for (std::int64_t at = column; at < rows * width; at += width)
            store(total + at, divided(load(total + at), sum));
    }
}

} // namespace

constinit const attention_kernels attentions{weigh, add_part, divide, attend, merge};

} // namespace primlet::cpu::PRIMLET_TIER
