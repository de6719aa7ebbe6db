// What both models are built from.
#pragma once

#include "checkpoint.hpp"

namespace example {

using namespace primlet;

/// Room for a tensor whose shape changes. It only grows, so a shape that has fitted once allocates nothing.
class buffer {
public:
    /// Earlier views are void if it has to grow.
    mutable_view shaped(const engine& where, const tensor_desc& desc);

private:
    std::optional<memory> room_;
    double bytes_ = 0;
};

inline mutable_view first_rows(const memory& room, std::int64_t count) { return slice(room.view(), 0, 0, count); }

/// No call of the primitive up to these shapes will then allocate.
template <class Primitive>
void reserve_scratch(stream& on, const Primitive& primitive, const typename Primitive::shapes& largest) {
    on.reserve_scratch(primitive.descriptor().scratch_size(on.threads(), largest));
}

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
    data_type input = f32;
    data_type output = f32;
};

/// How a primitive describes its weights.
struct weights_layout {
    tensor_desc weights;
    quantization in_groups{};
};

/// Turns a checkpoint's tensors into what the primitives take, and owns the small ones.
class weights_store {
public:
    /// The format is a float type, s8, u4, or undefined for the type that is stored.
    weights_store(stream& on, const checkpoint& model, data_type format, math_mode math);

    /// Of its layers, and of the model's attention.
    [[nodiscard]] math_mode math() const { return math_; }

    /// A copy in f32.
    mutable_view keep(const std::string& name, const dims& shape);

    /// One product for all parts, whose outputs follow each other.
    dense_layer dense(const std::vector<layer_part>& parts, std::int64_t inputs, bool has_bias,
                      const std::vector<post_op>& post_ops = {}, activation_types types = {});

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
    /// Views of the buffers below, or of the checkpoint.
    struct converted {
        const_view weights;
        quantization_args values{};
    };

    const_view join(const std::vector<layer_part>& parts, std::int64_t inputs);
    const_view join_biases(const std::vector<layer_part>& parts, std::int64_t outputs);
    converted convert(const const_view& stored, const weights_layout& layout);
    packed_weights adopt(packed_weights packed);
    dense_layer make_dense(const std::vector<layer_part>& parts, std::int64_t inputs, bool has_bias,
                           const std::vector<post_op>& post_ops, activation_types types, data_type format);
    mutable_view allocate(const tensor_desc& desc);
    void copy(const const_view& from, const mutable_view& to);

    stream& on_;
    const checkpoint& model_;
    data_type format_;
    math_mode math_;
    std::vector<memory> kept_;
    buffer joined_;
    buffer codes_;
    buffer scales_;
    buffer zero_points_;
    std::size_t bytes_ = 0;
};

} // namespace example
