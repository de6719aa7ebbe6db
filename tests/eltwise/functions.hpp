#pragma once

#include <primlet/post_ops.hpp>

#include <vector>

namespace primlet::test {

/// Those that layers usually end with.
inline std::vector<post_op> activations() {
    return {relu(),   relu(0.1F), gelu_erf(), gelu_tanh(), swish(),        swish(1.702F),
            swish(0), swish(-1),  tanh(),     logistic(),  clip(-0.5F, 2), linear(2, 1)};
}

inline std::vector<post_op> functions_of_one() {
    std::vector<post_op> all = activations();
    all.insert(all.end(),
               {exp(), log(), sqrt(), abs(), square(), mish(), elu(), elu(-20), softplus(), softplus(-2.5F)});
    all.insert(all.end(), {hardsigmoid(), hardsigmoid(-0.2F, 0.1F), hardswish(), hardswish(0, 0.5F)});
    return all;
}

} // namespace primlet::test
