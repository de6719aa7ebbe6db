// Packed weights, and their way to and from the plain bytes that a pickle holds.
#pragma once

#include "values.hpp"

#include <primlet/primitive.hpp>

namespace primlet::python {

struct packed_weights : primlet::packed_weights {
    engine where;
};

/// Row-major, on the host.
nb::bytes to_bytes(const packed_weights& packed);
packed_weights pack_bytes(const engine& where, nb::handle description, const nb::bytes& plain);

} // namespace primlet::python
