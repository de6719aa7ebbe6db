// The packs of every product on a GPU.
//
// Weights are dense along K, as the dense GEMMs and the few-row kernel like them, and their scales, zero points and
// offsets are dense too. But if the tensor cores can take integer weights with their values, the codes lie in
// fragments and the values in tiles.
#pragma once

#include "core/ops/weights.hpp"
#include "gpu/primitive.hpp"
#include "gpu/weights/layout.hpp"

namespace primlet::gpu {

class weights_packer {
public:
    weights_packer(const core::weights_operand& weights, const machine& device) : weights_(weights), device_(device) {}

    [[nodiscard]] std::size_t packed_size(const core::packed_weights& packed) const;

    /// Both wait, so that any stream may use the copy next, and the source may go.
    void pack(core::stream& on, const core::arguments& args, core::packed_weights& packed) const;
    void unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const;

    /// If the weights are packed, says where they and their values lie, in a problem that describes them under a result
    /// of this shape.
    void bind(const core::call& current, const core::dims& result, core::matmul_problem& problem) const;

    /// For weights of three axes, packed or not.
    [[nodiscard]] weights_view view_of_stack(const core::call& current) const;

private:
    const core::weights_operand& weights_;
    machine device_;
};

/// The weights of a bound problem, from this matrix on along the innermost batch axis.
weights_view view_of(const core::matmul_problem& problem, std::int64_t matrix = 0);

/// Calls visit(first matrix, count) for each run along the innermost of these batch axes, none of which is empty.
template <class Visit>
void for_each_inner_batch(const core::dims& batch, Visit visit) {
    const std::int64_t inner = batch.empty() ? 1 : batch.back();
    const std::int64_t all = core::tensor_desc{{}, batch}.elements();
    for (std::int64_t first = 0; first < all; first += inner)
        visit(first, inner);
}

/// A primitive with weights to pack. It says which packer serves each of its tensors.
template <class Op>
class packing_primitive : public device_primitive<Op> {
public:
    using device_primitive<Op>::device_primitive;

    [[nodiscard]] std::size_t packed_size(const core::packed_weights& packed) const final {
        return packer_of(packed.source).packed_size(packed);
    }

    void pack(core::stream& on, const core::arguments& args, core::packed_weights& packed) const final {
        packer_of(packed.source).pack(on, args, packed);
    }

    void unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const final {
        packer_of(packed.source).unpack(on, packed, args);
    }

protected:
    [[nodiscard]] virtual const core::weights_operand& weights_in(primlet_slot slot) const = 0;
    [[nodiscard]] weights_packer packer_of(primlet_slot slot) const { return {weights_in(slot), this->device()}; }
};

} // namespace primlet::gpu
