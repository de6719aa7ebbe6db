// The four factors by which Granite differs from Llama.
#pragma once

#include "fields.hpp"

#include <primlet/post_ops.hpp>

namespace example {

struct multipliers {
    explicit multipliers(const fields& config) {
        if (config["model_type"] == "llama")
            return;
        embedding = static_cast<float>(config.number("embedding_multiplier", 1));
        attention = config.number("attention_multiplier", 1);
        residual = static_cast<float>(config.number("residual_multiplier", 1));
        logits = static_cast<float>(1 / config.positive("logits_scaling", 1));
    }

    /// The post-ops of a block's last product, whose dst holds the states.
    [[nodiscard]] std::vector<primlet::post_op> add_to_states() const {
        return residual == 1 ? std::vector{primlet::sum()} : std::vector{primlet::linear(residual), primlet::sum()};
    }

    [[nodiscard]] std::vector<primlet::post_op> scale_logits() const {
        return logits == 1 ? std::vector<primlet::post_op>{} : std::vector{primlet::linear(logits)};
    }

    float embedding = 1;
    std::optional<double> attention; ///< It takes the place of 1 / sqrt(size).
    float residual = 1;
    float logits = 1;
};

} // namespace example
