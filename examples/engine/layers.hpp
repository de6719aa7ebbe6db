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
    dense_layer head(const layer_part& part, std::int64_t inputs) {
        return make_dense({part}, inputs, false, {}, {}, format_ == u4 ? s8 : format_);
    }

    /// Frees what only loading needs.
    void finish_loading();

    /// Of all that it has made.
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

private:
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
