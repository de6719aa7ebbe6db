// The second block of each layer of a decoder: a gated MLP, or a mixture of experts.
#pragma once

#include "layers.hpp"
#include "multipliers.hpp"

namespace example {

/// One object serves all layers, so that they share its activations.
class feed_forward {
public:
    virtual ~feed_forward() = default;

    /// Loads the next layer's weights, whose names start with `name`.
    virtual void load_layer(weights_store& store, const std::string& name) = 0;

    /// Adds that layer's result for x to the states. It allocates nothing.
    virtual void add(std::int64_t layer, const const_view& x, const mutable_view& states) = 0;
};

/// For an x of this type, and of up to this shape: [rows, hidden].
std::unique_ptr<feed_forward> make_feed_forward(stream& on, const fields& config, const tensor_desc& x,
                                                const multipliers& factors);

} // namespace example
