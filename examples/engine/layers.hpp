// What both models are built from.
#pragma once

#include "checkpoint.hpp"
#include "device.hpp"

namespace example {

/// [batch * length, heads * size] as [batch, heads, length, size].
inline mutable_view by_heads(const mutable_view& rows, std::int64_t batch, std::int64_t heads) {
    return swap_axes(split_axis(split_axis(rows, 1, heads), 0, batch), 1, 2);
}

/// y = post_ops(x * weights + bias), for any number of rows.
struct dense_layer {
    void operator()(stream& on, const const_view& x, const mutable_view& y) const {
        product.execute(on, {.src = x, .weights = weights, .bias = bias, .dst = y});
    }

    matmul product;
    packed_weights weights; ///< With their scales and zero points, if they are integers.
    const_view bias;
};

/// y = the sum over the experts that each row of x chose, for any number of rows.
struct expert_layer {
    void operator()(stream& on, const const_view& x, const const_view& indices, const const_view& routing,
                    const mutable_view& y) const {
        block.execute(
            on,
            {.src = x, .weights = gate_and_up, .down_weights = down, .indices = indices, .routing = routing, .dst = y});
    }

    experts block;
    packed_weights gate_and_up;
    packed_weights down;
};

/// A checkpoint's layer, as [outputs, inputs] under `name`.weight.
struct layer_part {
    std::string name;
    std::int64_t outputs;
};

/// The types of a layer's x and y.
struct activation_types {
    data_type input;
    data_type output;
};

/// What the command line asks of a model's numbers.
struct precision {
    data_type weights = data_type::undefined;     ///< A float type, s8, u4, or undefined for the type that is stored.
    data_type activations = data_type::undefined; ///< A float type, or undefined for what suits the engine.
    math_mode math = math_mode::relaxed;
};

/// How a primitive describes its weights.
struct weights_layout {
    tensor_desc weights;
    quantization in_groups{};
};

/// Turns a checkpoint's tensors into what the primitives take, and owns the small ones.
class weights_store {
public:
    weights_store(stream& on, const checkpoint& model, const precision& asked);

    /// The type of what products and attention read.
    [[nodiscard]] data_type activations() const { return activations_; }

    /// The type of a decoder's keys and values.
    [[nodiscard]] data_type cache_type() const;

    /// Of its layers, and of the model's attention.
    [[nodiscard]] math_mode math() const { return math_; }

    /// A copy in f32.
    mutable_view keep(const std::string& name, const dims& shape);

    /// A tensor as it is stored, for as long as the model lives. The CPU reads it in the checkpoint's mapping.
    const_view table(const std::string& name, const dims& shape);

    /// The same, until the next weights have been packed.
    const_view borrow(const std::string& name, const dims& shape);

    /// One product for all parts, whose outputs follow each other.
    dense_layer dense(const std::vector<layer_part>& parts, std::int64_t inputs, bool has_bias, activation_types types,
                      const std::vector<post_op>& post_ops = {});

    /// The layer that gives logits. Its weights keep at least 8 bits, since they decide each token directly.
    dense_layer head(const layer_part& part, std::int64_t inputs, const std::vector<post_op>& post_ops);

    /// The layer that scores experts. It stays in floats, since it is tiny and a small error would change the choice.
    dense_layer router(const layer_part& part, std::int64_t inputs);

    /// `down` is stored in this shape, [experts, hidden, inner], and the other as [experts, 2 * inner, hidden].
    expert_layer mixture(const std::string& gate_and_up, const std::string& down, const dims& shape);

    /// Frees what only loading needs.
    void finish_loading();

    /// Of all that it has made.
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

private:
    /// Views of the buffers below, or of what was borrowed.
    struct converted {
        const_view weights;
        quantization_args values{};
    };

    const_view join(const std::vector<layer_part>& parts, std::int64_t inputs);
    const_view join_biases(const std::vector<layer_part>& parts, std::int64_t outputs);
    converted convert(const const_view& stored, const weights_layout& layout);
    packed_weights adopt(packed_weights packed);
    dense_layer make_dense(const std::vector<layer_part>& parts, std::int64_t inputs, bool has_bias,
                           activation_types types, const std::vector<post_op>& post_ops, data_type format);
    mutable_view allocate(const tensor_desc& desc);
    [[nodiscard]] std::int64_t input_group(data_type format) const;

    stream& on_;
    const checkpoint& model_;
    data_type format_;
    data_type activations_;
    math_mode math_;
    std::vector<memory> kept_;
    std::vector<memory> borrowed_;
    buffer joined_;
    buffer codes_;
    buffer scales_;
    buffer zero_points_;
    std::size_t bytes_ = 0;
};

} // namespace example
