#include "core/operation.hpp"

#include "core/broadcast.hpp"

namespace primlet::core {

const tensor_desc* find(const signature& parameters, primlet_slot id) {
    const auto found = std::ranges::find(parameters, id, &parameter::id);
    return found != parameters.end() ? &found->desc : nullptr;
}

signature operation::substituted(std::span<const primlet_operand> inputs) const {
    signature result = parameters_;
    for (const primlet_operand& input : inputs) {
        const auto found = std::ranges::find(result, input.slot, &parameter::id);
        if (found == result.end() || found->mode != access::read)
            invalid(slot{input.slot}, " is not an input of this primitive");
        const tensor_desc given = checked_desc({input.slot}, input.desc);
        if (!found->desc.admits(given))
            invalid(slot{input.slot}, " is ", given, ", expected ", found->desc);
        found->desc = given;
    }
    return result;
}

signature operation::narrowed(std::span<const primlet_operand> inputs) const {
    signature result = substituted(inputs);
    for (parameter& output : result) {
        if (output.mode != access::write)
            continue;
        const dims inferred = infer(result, output.id);
        if (!may_equal(output.desc.shape, inferred))
            invalid("these inputs give ", slot{output.id}, " the shape ", inferred, ", expected ", output.desc.shape);
        for (int axis = 0; axis < inferred.size(); ++axis)
            if (inferred[axis] != dynamic)
                output.desc.shape[axis] = inferred[axis];
        check_size({output.id}, output.desc);
    }
    return result;
}

signature operation::bounded(std::span<const primlet_operand> largest) const {
    signature result = substituted(largest);
    for (const parameter& input : result)
        if (input.mode == access::read && !input.follows_dst && !input.desc.is_static())
            invalid(slot{input.id}, " is ", input.desc, ", expected its largest shape with no dynamic dimension");
    return result;
}

void operation::add_output(primlet_slot id, const requested_output& requested, bool optional) {
    tensor_desc desc{requested.type, infer(parameters_, id)};
    if (requested.shape) {
        if (!may_equal(*requested.shape, desc.shape))
            invalid(slot{id}, " has shape ", *requested.shape, ", expected ", desc.shape);
        for (int axis = 0; axis < desc.rank(); ++axis)
            if (desc.shape[axis] == dynamic)
                desc.shape[axis] = (*requested.shape)[axis];
    }
    check_size({id}, desc);
    add_parameter({.id = id, .desc = desc, .mode = access::write, .optional = optional});
}

void operation::check_types(std::initializer_list<primlet_slot> indices,
                            std::initializer_list<primlet_slot> exempt) const {
    for (const parameter& each : parameters_) {
        const bool is_index = std::ranges::count(indices, each.id) != 0;
        const data_type type = each.desc.type;
        if (!(is_index ? type.is_index() : type.computes_in_f32()) && std::ranges::count(exempt, each.id) == 0)
            unsupported(slot{each.id}, " is ", type, ", expected ", is_index ? "s32 or s64" : "f32, bf16 or f16");
    }
}

void operation::check_output(const arguments& args, primlet_slot id) const {
    const dims expected = infer(args, id);
    if (const tensor* output = args.find(id); output != nullptr && output->shape != expected)
        invalid(slot{id}, " has shape ", output->shape, ", expected ", expected);
}

} // namespace primlet::core
