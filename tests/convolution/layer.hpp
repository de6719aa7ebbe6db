// One convolution with its tensors, which can run itself and compare the result with the oracle's.
#pragma once

#include "matmul/product.hpp"
#include "oracle/convolution.hpp"

namespace primlet::test {

inline constexpr std::array math_modes{math_mode::strict, math_mode::relaxed, math_mode::tf32, math_mode::bf16};

struct layer_shape {
    [[nodiscard]] oracle::convolution_geometry geometry() const;
    [[nodiscard]] dims src() const;
    [[nodiscard]] dims weights() const;
    [[nodiscard]] dims dst() const;

    /// Whether the sizes leave an output.
    [[nodiscard]] bool fits() const;

    std::int64_t batch = 1;
    std::int64_t inputs = 1; ///< Channels, of all groups together.
    std::int64_t outputs = 1;
    dims image{};
    dims taps{}; ///< For each spatial axis, or one for all.
    dims stride{};
    dims dilation{};
    dims padding{};
    dims padding_end{};
    dims output_padding{};
    std::int64_t groups = 1;
    bool is_transposed = false;
};

/// A small layer of each kind that may have kernels or a plan of its own.
const std::vector<layer_shape>& kinds_of_layer();

struct layer_types {
    data_type src = f32;
    data_type weights = src;
    data_type dst = src;
};

/// One for each kind of arithmetic.
inline constexpr std::array usual_types{layer_types{f32}, layer_types{bf16}, layer_types{f16},
                                        layer_types{u8, s8, s32}};

layout channels_last(data_type type, const dims& shape);

/// Made with random inputs, and with src and dst channels-last. It has the tensors of a matmul's problem.
struct layer : product {
    explicit layer(const layer_shape& sizes, const layer_types& types = {});

    /// Replaces a tensor by one with other strides.
    void rearrange(host_tensor product::* tensor, const layout& arrangement);

    /// `Primitive` is convolution or transposed_convolution.
    template <class Primitive = convolution>
    [[nodiscard]] typename Primitive::desc describe() const {
        const matmul::desc common = product::describe();
        return {.src = common.src,
                .weights = common.weights,
                .bias = common.bias,
                .dst = common.dst,
                .stride = shape.stride,
                .dilation = shape.dilation,
                .padding = shape.padding,
                .padding_end = shape.padding_end,
                .output_padding = shape.output_padding,
                .groups = shape.groups,
                .post_ops = post_ops,
                .src_quantization = common.src_quantization,
                .weights_quantization = common.weights_quantization,
                .dst_quantization = common.dst_quantization,
                .math = math};
    }

    /// Calls use(primitive), with the given shapes in place of the layer's own.
    template <class Use>
    decltype(auto) with_primitive(const Use& use, const convolution::shapes& declared = {}) const {
        const auto create = [&]<class Primitive>(std::type_identity<Primitive>) {
            typename Primitive::desc desc = describe<Primitive>();
            desc.src = declared.src ? declared.src : desc.src;
            desc.weights = declared.weights ? declared.weights : desc.weights;
            return use(Primitive{tested_engine(), desc});
        };
        return shape.is_transposed ? create(std::type_identity<transposed_convolution>{})
                                   : create(std::type_identity<convolution>{});
    }

    [[nodiscard]] packed_weights pack(stream& on = default_stream()) const;
    [[nodiscard]] std::size_t scratch_size(int threads) const;

    /// With these arguments, which may hold other tensors of the same shapes.
    void execute(const convolution::args& args, stream& on = default_stream()) const;

    /// Resets dst and runs. Half of the time it gets scratch of exactly its bound, poisoned.
    void run(weights_form form, stream& on = default_stream()) const;

    /// Compares what dst holds with the oracle's result, at a cost of about `budget` multiply-adds.
    void check_result(double budget = 1e6) const;

    void check(weights_form form = in_turn(both_forms), stream& on = in_turn(varied_streams())) const;

    [[nodiscard]] std::string summary() const;

    layer_shape shape;
};

} // namespace primlet::test
