#include "cpu/convolution/output.hpp"

#include "cpu/gemm/post_op.hpp"

namespace primlet::cpu::convolution {
namespace {

bool is_bias(const core::convolution_step& step) {
    return step.op.function == PRIMLET_ADD && step.operand.batch_stride == 0 &&
           step.operand.strides == core::for_each_axis<std::int64_t>{};
}

} // namespace

output::output(const job& work) // NOLINT(*-member-init): take_channels fills the arrays
    : problem_(work.problem), how_(work.gemm.how()), steps_(problem_.steps.begin(), problem_.steps.end()) {
    if (!steps_.empty() && is_bias(steps_[0])) {
        given_bias_ = &steps_[0].operand;
        steps_ = steps_.subspan(1);
    }
    if (steps_.empty())
        return;
    const auto [function, alpha, beta] = steps_[0].op;
    if (function == PRIMLET_CLIP || (function == PRIMLET_RELU && alpha == 0)) {
        low_ = alpha;
        high_ = function == PRIMLET_CLIP ? beta : high_;
        steps_ = steps_.subspan(1);
    }
}

void output::take_channels(core::range channels) {
    channels_ = channels;
    const auto gather = [&](const core::image* values, float absent, float* to) {
        const bool is_given = values != nullptr && values->data != nullptr;
        std::fill(to + (is_given ? channels.size() : 0), to + how_.in_whole_vectors(channels.size()), absent);
        if (is_given)
            how_.mover.move(line_at(*values, {0, channels.begin, {}}), tile::of(to, 0), {1, channels.size()});
    };
    gather(given_bias_, 0, bias_.data());
    gather(&problem_.weights_values.scales, 1, scales_.data());
    if (const core::image& given = problem_.src_values.scales; given.data != nullptr) {
        float scale = 1;
        how_.mover.move(line_at(given, {}), tile::of(&scale, 0), {1, 1});
        how_.mover.combine(tile::of(scales_.data(), 0), arithmetic::multiply, tile::repeating(scale),
                           {1, channels.size()});
    }
}

void output::finish(dense_rows<float> results, position first, std::int64_t pixels) const {
    const std::int64_t most_pixels = gemm::max_tile_floats / results.stride;
    for (std::int64_t done = 0; done < pixels; done += most_pixels, first.pixel[2] += most_pixels) {
        const tile_size size{std::min(most_pixels, pixels - done), channels_.size()};
        float* const own = results.data + done * results.stride;
        const tile dst = line_at(problem_.dst, first);
        const bool ends_in_dst = has_dense_floats() && !steps_.empty();
        for (const core::convolution_step& step : steps_)
            gemm::apply_post_op(how_, step.op, {own, results.stride}, line_at(step.operand, first), size,
                                ends_in_dst && &step == &steps_.back() ? dst : tile::of(own, results.stride));
        if (!ends_in_dst)
            how_.mover.move(tile::of(own, results.stride), dst, size);
    }
}

} // namespace primlet::cpu::convolution
