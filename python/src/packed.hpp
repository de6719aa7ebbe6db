// Packed weights, and their way to and from plain ones.
#pragma once

#include "values.hpp"

#include <primlet/primitive.hpp>

#include <vector>

namespace primlet::python {

struct packed_weights : primlet::packed_weights {
    engine where;
    primlet_op op;                           ///< Of the primitive that packed them.
    std::vector<primlet_option> options;     ///< Likewise.
    primlet_slot slot = PRIMLET_ARG_WEIGHTS; ///< Which of its tensors they were.
    nb::object memory{};                     ///< Keeps the caller's memory alive, if they lie there.
    nb::object recipe{}; ///< What a pickle needs to pack them again, if that is more than the weights.

    /// Describes the weights and all that is packed with them, as the tensors of `owner`.
    void describe_as(primlet_slot owner, std::vector<primlet_operand>& operands,
                     std::vector<primlet_option>& groups) const;
};

/// The weights and their Quantization, in new arrays on the host.
nb::tuple unpack(const packed_weights& packed);

/// From row-major bytes.
packed_weights pack_bytes(const engine& where, nb::handle description, const nb::bytes& plain);

/// The operation's name, and those of its options that a convolution's layout depends on.
nb::tuple layer_of(const packed_weights& packed);

} // namespace primlet::python
