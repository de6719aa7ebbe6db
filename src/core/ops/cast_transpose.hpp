#pragma once

#include "core/operation.hpp"

namespace primlet::core {

/// Whatever was left out of the call is null.
struct cast_transpose_problem {
    const tensor* src;
    const tensor* dst;
    const tensor* dst_transposed;
    const float* scale;
    float* amax;
    float* scale_inverse;
    data_type fp8;
    bool saturate;
    bool adapts_tiles;
};

class cast_transpose final : public operation {
public:
    explicit cast_transpose(request& wanted);

    /// Refuses outputs of the wrong shape.
    [[nodiscard]] cast_transpose_problem problem(const arguments& args) const;

    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const override;

private:
    data_type fp8_{};
    bool saturate_;
    bool adapts_tiles_;
};

} // namespace primlet::core
