// A primitive of any operation, from the names and values that Python gives.
#pragma once

#include "values.hpp"

#include <primlet/engine.hpp>

#include <span>
#include <vector>

namespace primlet::python {

/// Entries of None are left out, here and wherever a dict names tensors or options.
std::vector<primlet_operand> operands_from(const nb::dict& tensors);
std::vector<primlet_option> options_from(primlet_op op, const nb::dict& options);

class primitive {
public:
    primitive(const engine& where, primlet_op op, std::span<const primlet_operand> operands,
              std::span<const primlet_option> options, std::span<const primlet_post_op> post_ops = {});

    [[nodiscard]] const engine& where() const { return engine_; }
    [[nodiscard]] primlet_op op() const { return op_; }
    [[nodiscard]] const std::vector<primlet_option>& options() const { return options_; }
    [[nodiscard]] const primlet_primitive* raw() const { return handle_.get(); }
    [[nodiscard]] const char* implementation() const { return primlet_primitive_desc_implementation(desc_.get()); }
    [[nodiscard]] primlet_tensor_desc tensor(primlet_slot slot, std::span<const primlet_operand> inputs) const;
    [[nodiscard]] std::size_t scratch_size(int threads, std::span<const primlet_operand> largest) const;

    /// The bytes that hold a pack of these tensors, wherever they start.
    [[nodiscard]] std::size_t packed_size(std::span<const primlet_operand> sources) const;

private:
    engine engine_;
    primlet_op op_;
    std::vector<primlet_option> options_;
    std::unique_ptr<primlet_primitive_desc, void (*)(primlet_primitive_desc*)> desc_;
    std::unique_ptr<primlet_primitive, void (*)(primlet_primitive*)> handle_;
};

} // namespace primlet::python
