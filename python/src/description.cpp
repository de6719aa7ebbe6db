#include "description.hpp"

#include "arrays.hpp"
#include "names.hpp"

namespace primlet::python {

std::vector<primlet_operand> operands_from(const nb::dict& tensors) {
    std::vector<primlet_operand> operands;
    for (const auto [key, given] : tensors)
        if (const std::string_view name = string_from(key, "a tensor's name"); !given.is_none())
            operands.push_back({slot_named(name), describe(given, name)});
    return operands;
}

std::vector<primlet_option> options_from(primlet_op op, const nb::dict& options) {
    std::vector<primlet_option> chosen;
    chosen.reserve(3 * options.size());
    for (const auto [name, value] : options)
        append_option(op, string_from(name, "an option"), value, chosen);
    return chosen;
}

primitive::primitive(const engine& where, primlet_op op, std::span<const primlet_operand> operands,
                     std::span<const primlet_option> options, std::span<const primlet_post_op> post_ops)
    : engine_(where), op_(op), options_(options.begin(), options.end()), desc_(nullptr, primlet_primitive_desc_destroy),
      handle_(nullptr, primlet_primitive_destroy) {
    const primlet_op_desc wanted{
        sizeof wanted,  op, operands.data(), operands.size(), options.data(), options.size(), post_ops.data(),
        post_ops.size()};
    primlet_primitive_desc* desc = nullptr;
    check(primlet_primitive_desc_create(where.raw(), &wanted, &desc));
    desc_.reset(desc);
    primlet_primitive* handle = nullptr;
    check(primlet_primitive_create(desc, &handle));
    handle_.reset(handle);
}

primlet_tensor_desc primitive::tensor(primlet_slot slot, std::span<const primlet_operand> inputs) const {
    primlet_tensor_desc result{};
    check(primlet_primitive_desc_tensor(desc_.get(), slot, inputs.data(), inputs.size(), &result));
    return result;
}

std::size_t primitive::scratch_size(int threads, std::span<const primlet_operand> largest) const {
    std::size_t bytes = 0;
    check(primlet_primitive_desc_scratch_size(desc_.get(), largest.data(), largest.size(), threads, &bytes));
    return bytes;
}

std::size_t primitive::packed_size(std::span<const primlet_operand> sources) const {
    std::size_t bytes = 0;
    check(primlet_pack_size(raw(), sources.data(), sources.size(), &bytes));
    return bytes + PRIMLET_PACKED_ALIGNMENT - 1;
}

} // namespace primlet::python
