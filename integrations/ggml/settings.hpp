// What holds for the whole process, and the arithmetic that follows from it.
#pragma once

#include <primlet/engine.hpp>
#include <primlet/math_mode.hpp>

#include <ggml.h>

namespace primlet::ggml {

/// Whether PRIMLET_GGML is 0.
bool is_turned_off();

struct settings {
    engine cpu;
    bool has_matrix_unit;
    bool is_invariant; ///< No arithmetic may depend on the size of a batch.
};

/// Throws if the environment has a value that is not understood.
const settings& process_settings();

struct arithmetic {
    std::int64_t quantize_src = 0;
    math_mode math = math_mode::strict;

    auto operator<=>(const arithmetic&) const = default;
};

/// For a MUL_MAT or a MUL_MAT_ID in which each matrix of weights meets so many rows. It rounds activations no further
/// than ggml's own kernels do, nor below the node's least precision.
arithmetic arithmetic_of(const ggml_tensor& product, std::int64_t rows);

} // namespace primlet::ggml
