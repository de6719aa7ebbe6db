// The way from the sums of the depthwise and Winograd kernels to dst.
#pragma once

#include "cpu/convolution/job.hpp"

#include <limits>
#include <span>

namespace primlet::cpu::convolution {

/// The kernels apply the scales, the bias and a first ReLU or clip. Any other step takes a line of their results.
class output {
public:
    static constexpr std::int64_t most_channels = 512;

    explicit output(const job& work);

    /// Whether the kernels can write dst themselves.
    [[nodiscard]] bool is_direct() const { return steps_.empty() && has_dense_floats(); }

    /// Sets the channels that terms() and finish() are for.
    void take_channels(core::range channels);
    [[nodiscard]] channel_terms terms(std::int64_t skipped = 0) const {
        return {scales_.data() + skipped, bias_.data() + skipped, low_, high_};
    }

    /// Takes so many pixels of a line to dst. Their rows are padded to whole vectors, and are overwritten.
    void finish(dense_rows<float> results, position first, std::int64_t pixels) const;

private:
    [[nodiscard]] bool has_dense_floats() const {
        return problem_.dst.type == PRIMLET_F32 && problem_.dst.channel_stride == 1;
    }

    alignas(64) std::array<float, most_channels> scales_;
    alignas(64) std::array<float, most_channels> bias_;
    const core::convolution_problem& problem_;
    const gemm::method& how_;
    const core::image* given_bias_ = nullptr;
    std::span<const core::convolution_step> steps_; ///< Those that the kernels leave.
    float low_ = -std::numeric_limits<float>::infinity();
    float high_ = std::numeric_limits<float>::infinity();
    core::range channels_{};
};

} // namespace primlet::cpu::convolution
