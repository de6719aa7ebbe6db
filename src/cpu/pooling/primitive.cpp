// The pooling driver. It describes the windows as a job, or as a reduction if one window is the whole image.
#include "cpu/primitive.hpp"

#include "core/ops/pooling.hpp"
#include "cpu/pooling/job.hpp"
#include "cpu/reduction/reduce.hpp"

namespace primlet::cpu::pooling {
namespace {

class window_taps final : public axis_taps {
public:
    window_taps(const core::pooling_problem& problem, int axis)
        : axis_(problem.axes[axis]), is_adaptive_(problem.is_adaptive),
          counts_padding_(problem.algorithm == PRIMLET_POOL_AVERAGE_WITH_PADDING) {
        if (is_adaptive_) {
            most_taps = std::min(core::ceil_div(axis_.input, axis_.output) + (axis_.input % axis_.output != 0 ? 1 : 0),
                                 axis_.input);
            stride = static_cast<double>(axis_.input) / static_cast<double>(axis_.output);
        } else {
            most_taps = std::min(axis_.taps, core::ceil_div(axis_.input, axis_.dilation));
            dilation = std::min(axis_.dilation, axis_.input); // No second tap is inside, and offsets must not overflow.
            stride = static_cast<double>(axis_.stride);
        }
    }

    [[nodiscard]] taps of(std::int64_t place) const override {
        if (is_adaptive_) {
            const core::range own = core::adaptive_window(axis_, place);
            return {own.begin, own.size(), static_cast<float>(own.size())};
        }
        const core::range inside = axis_.taps_inside(place);
        const std::int64_t to_padded_end = axis_.input + axis_.padding_end - axis_.input_of(place, 0);
        const std::int64_t counted = !counts_padding_                ? inside.size()
                                     : to_padded_end >= axis_.span() ? axis_.taps
                                                                     : core::ceil_div(to_padded_end, axis_.dilation);
        return {axis_.input_of(place, inside.begin), inside.size(),
                static_cast<float>(std::max<std::int64_t>(counted, 1))};
    }

    /// Whether there is one window, which has every input and counts nothing else.
    [[nodiscard]] bool is_global() const {
        return axis_.output == 1 && of(0).count == axis_.input && of(0).divisor == static_cast<float>(axis_.input);
    }

private:
    const core::window_axis& axis_;
    bool is_adaptive_;
    bool counts_padding_;
};

/// A reduction folds dense planes faster, and shares a large image between threads. It serves only where its plan for
/// an image does not depend on the batch.
std::optional<core::reduction_problem> as_reduction(const core::pooling_problem& problem) {
    const auto& [batch, channels, src, dst, inputs, outputs] = problem.images;
    core::reduction_problem reduced{problem.algorithm == PRIMLET_POOL_MAX ? PRIMLET_REDUCE_MAX : PRIMLET_REDUCE_MEAN,
                                    src.type,
                                    dst.type,
                                    src.data,
                                    dst.data,
                                    {},
                                    {}};
    for (int axis = 0; axis < core::spatial_axes; ++axis)
        reduced.reduced.push_back({inputs[axis], {src.strides[axis]}});
    reduced.reduced.merge();
    if (!src.type.is_float() || reduced.reduced.size() != 1)
        return std::nullopt;
    const std::int64_t pixels = reduced.reduced[0].size;
    const std::int64_t stride = reduced.reduced[0].strides[0];
    if (stride != 1 && (stride < 0 || src.channel_stride != 1 || (pixels <= 256 && channels <= 384)))
        return std::nullopt;
    reduced.kept.push_back({batch, {src.batch_stride, dst.batch_stride}});
    reduced.kept.push_back({channels, {src.channel_stride, dst.channel_stride}});
    reduced.kept.merge();
    return reduced;
}

class primitive final : public core::primitive_for<core::pooling> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("taps:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const core::tensor_desc& src = largest.front().desc;
        return std::max(pooling::scratch_bound(src, threads),
                        reduction::scratch_bound(src, src.type, PRIMLET_REDUCE_MEAN, threads));
    }

    void execute(const core::call& current) const override {
        const core::pooling_problem problem = op().problem(current.args);
        if (current.args[PRIMLET_ARG_DST].empty())
            return;
        const core::for_each_axis<window_taps> axes{{{problem, 0}, {problem, 1}, {problem, 2}}};
        if (std::ranges::all_of(axes, &window_taps::is_global))
            if (const std::optional<core::reduction_problem> reduced = as_reduction(problem))
                return reduction::reduce(*reduced, host_, current);
        pooling::execute({problem.images,
                          {&axes[0], &axes[1], &axes[2]},
                          problem.algorithm == PRIMLET_POOL_MAX ? combination::max : combination::sum},
                         host_, current);
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::pooling

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_pooling(operation_ptr op, const machine& host) {
    return std::make_unique<pooling::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
