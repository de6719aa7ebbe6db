// The resampling driver. It describes the one or two taps along each axis as a job for pooling's kernels.
#include "cpu/primitive.hpp"

#include "core/ops/resampling.hpp"
#include "cpu/pooling/job.hpp"

namespace primlet::cpu::resampling {
namespace {

class resampled_taps final : public pooling::axis_taps {
public:
    resampled_taps(const core::resampling_problem& problem, int axis)
        : axis_(problem.axes[axis]), is_linear_(problem.algorithm == PRIMLET_RESAMPLE_LINEAR) {
        stride = axis_.inputs / axis_.outputs;
        most_taps = is_linear_ && axis_.input > 1 && axis_.inputs != axis_.outputs ? 2 : 1;
    }

    /// A tap whose weight is 0 is left out, so that an infinity there makes no NaN.
    [[nodiscard]] pooling::taps of(std::int64_t place) const override {
        if (!is_linear_)
            return {axis_.nearest_to(place)};
        const double position = axis_.position_of(place);
        const std::int64_t first = std::min(static_cast<std::int64_t>(position), axis_.input - 1);
        const double fraction = position - static_cast<double>(first);
        if (fraction == 0 || most_taps == 1)
            return {first};
        return {
            .first = first, .count = 2, .weights = {static_cast<float>(1 - fraction), static_cast<float>(fraction)}};
    }

private:
    const core::resampling_axis& axis_;
    bool is_linear_;
};

class primitive final : public core::primitive_for<core::resampling> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("taps:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        return pooling::scratch_bound(largest.front().desc, threads);
    }

    void execute(const core::call& current) const override {
        const core::resampling_problem problem = op().problem(current.args);
        if (current.args[PRIMLET_ARG_DST].empty())
            return;
        const core::for_each_axis<resampled_taps> axes{{{problem, 0}, {problem, 1}, {problem, 2}}};
        const bool is_linear = problem.algorithm == PRIMLET_RESAMPLE_LINEAR;
        pooling::execute({problem.images,
                          {&axes[0], &axes[1], &axes[2]},
                          is_linear ? pooling::combination::weighted : pooling::combination::copy},
                         host_, current);
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::resampling

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_resampling(operation_ptr op, const machine& host) {
    return std::make_unique<resampling::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
