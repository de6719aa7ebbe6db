// What the GPU's primitives are made from.
#pragma once

#include "core/backend.hpp"
#include "gpu/arguments.hpp"
#include "gpu/stream.hpp"

namespace primlet::gpu {

using operation_ptr = std::unique_ptr<const core::operation>;

/// Makes its device current, and refuses memory that the device cannot reach.
template <class Op>
class device_primitive : public core::primitive_for<Op> {
public:
    device_primitive(operation_ptr described, const machine& device, const char* kernels)
        : core::primitive_for<Op>(std::move(described)), device_(device), kernels_(kernels) {}

    [[nodiscard]] std::string implementation() const final { return qualified_name(kernels_); }

    /// A primitive that takes scratch overrides this.
    [[nodiscard]] std::size_t scratch_bound(const core::signature& /*largest*/, int /*threads*/) const override {
        return 0;
    }

    void execute(const core::call& current) const final {
        auto& on = static_cast<stream&>(current.on); // The API layer has checked its engine.
        const runtime::device_scope scope{on.device()};
        on.check_reachable(current.args);
        on.raise_unheard_fault();
        enqueue(current, on.native());
    }

protected:
    virtual void enqueue(const core::call& current, native_stream queue) const = 0;

    [[nodiscard]] const machine& device() const { return device_; }

    /// What this call's kernels report if that argument holds a value out of range.
    [[nodiscard]] fault fault_in(const core::call& current, primlet_slot culprit) const {
        return static_cast<const stream&>(current.on).faults().of(this->op().id(), culprit);
    }

private:
    machine device_;
    const char* kernels_;
};

// One for each folder beside this file.
std::unique_ptr<core::primitive> make_matmul(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_grouped_matmul(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_experts(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_masked_select(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_eltwise(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_quantize(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_rope(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_reduction(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_attention(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_softmax(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_cast_transpose(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_reorder(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_norm(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_gather(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_scatter(operation_ptr op, const machine& device);
std::unique_ptr<core::primitive> make_top_k(operation_ptr op, const machine& device);

} // namespace primlet::gpu
