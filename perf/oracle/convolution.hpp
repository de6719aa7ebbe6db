#pragma once

#include "oracle/product.hpp"

namespace primlet::oracle {

/// The fields mean what those of a convolution's desc do.
struct convolution_geometry {
    bool is_transposed = false;
    dims stride{};
    dims dilation{};
    dims padding{};
    dims padding_end{};
    dims output_padding{};
    std::int64_t groups = 1;
};

/// The shape of dst. A spatial size of 0 or less means that the sizes do not fit together.
dims convolved_shape(const convolution_geometry& geometry, const dims& src, const dims& weights);

/// It spends about `budget` multiply-adds. Where the math mode permits Winograd's method, it allows for that error too.
mismatch check_convolution(const convolution_geometry& geometry, const product_inputs& inputs,
                           const quantized_view& dst, double budget = 2e7);

} // namespace primlet::oracle
