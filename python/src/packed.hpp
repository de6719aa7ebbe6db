// Packed weights, and their way to and from the plain bytes that a pickle holds.
#pragma once

#include "values.hpp"

#include <primlet/primitive.hpp>

#include <vector>

namespace primlet::python {

struct packed_weights : primlet::packed_weights {
    engine where;
    primlet_op op;                       ///< Of the primitive that packed them.
    std::vector<primlet_option> options; ///< Likewise.
};

/// Row-major, on the host.
nb::bytes to_bytes(const packed_weights& packed);
packed_weights pack_bytes(const engine& where, nb::handle description, const nb::bytes& plain);

/// The operation's name, and those of its options that a convolution's layout depends on.
nb::tuple layer_of(const packed_weights& packed);

} // namespace primlet::python
