#pragma once

#include "cpu/convolution/kernels.hpp"
#include "cpu/simd/partial.hpp"

namespace primlet::cpu::convolution::PRIMLET_TIER {

/// The terms for one vector of channels.
class vector_terms {
public:
    PRIMLET_INLINE vector_terms(const channel_terms& terms, std::int64_t channel)
        : scales_(load(terms.scales + channel)), bias_(load(terms.bias + channel)), low_(terms.low), high_(terms.high) {
    }

    PRIMLET_INLINE vfloat operator()(vfloat sum) const {
        return at_most(at_least(mul_add(sum, scales_, bias_), low_), high_);
    }

private:
    vfloat scales_;
    vfloat bias_;
    vfloat low_;
    vfloat high_;
};

} // namespace primlet::cpu::convolution::PRIMLET_TIER
