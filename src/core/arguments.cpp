#include "core/backend.hpp"
#include "core/operation.hpp"
#include "core/overlap.hpp"

namespace primlet::core {

arguments::arguments(const signature& parameters, std::span<const primlet_arg> args) {
    for (const primlet_arg& arg : args) {
        const auto known = std::ranges::find(parameters, arg.slot, &parameter::id);
        if (known == parameters.end() && arg.slot != PRIMLET_ARG_SCRATCH)
            invalid(slot{arg.slot}, " is passed, but the primitive was created without it");
        if (find(arg.slot) != nullptr)
            invalid(slot{arg.slot}, " is passed twice, expected once");
        if (known != parameters.end())
            add(*known, arg);
        else
            add({.id = PRIMLET_ARG_SCRATCH, .desc = {{PRIMLET_U8}, {dynamic}}, .mode = access::write}, arg);
    }
    for (const primlet_arg& arg : args)
        if (arg.packed != nullptr) {
            add_held_values(parameters, arg.slot, *arg.packed);
            refuse_overlap_with(*arg.packed);
        }
    for (const parameter& expected : parameters)
        if (!expected.optional && find(expected.id) == nullptr)
            invalid(slot{expected.id}, " is missing, expected ", expected.desc);
    refuse_overlap();
}

void arguments::add(const parameter& expected, const primlet_arg& arg) {
    const slot name{arg.slot};
    if ((arg.view == nullptr) == (arg.packed == nullptr))
        invalid(name, arg.view == nullptr ? " has neither" : " has both",
                " a view and packed weights, expected exactly one");

    if (arg.packed != nullptr) {
        if (!expected.packable || expected.id >= PRIMLET_ARG_SCALES)
            invalid(name, " is passed as packed weights, expected a view");
        return add_packed(expected, *arg.packed, arg.packed->desc);
    }
    tensor& given = tensors_[ids_.size()];
    check_view(name, *arg.view, given);
    if (!expected.desc.admits(given))
        invalid(name, " is ", given, ", expected ", expected.desc);
    roles_[ids_.size()] = {expected.mode == access::write, expected.in_place, nullptr};
    ids_.push_back(arg.slot);
}

void arguments::add_packed(const parameter& expected, const packed_weights& pack, const tensor_desc& held) {
    if (!expected.desc.admits(held))
        invalid(slot{expected.id}, " were packed for ", held, ", expected ", expected.desc);
    tensors_[ids_.size()] = {held, nullptr, dims(held.rank(), 0), 0, 0};
    roles_[ids_.size()] = {false, false, &pack};
    ids_.push_back(expected.id);
}

void arguments::add_held_values(const signature& parameters, primlet_slot owner, const packed_weights& pack) {
    for (const held_values& held : pack.values) {
        const slot name{held.kind + owner};
        const auto known = std::ranges::find(parameters, name.id, &parameter::id);
        if (known == parameters.end())
            invalid(name, " are in the pack, but the primitive was created without them");
        if (find(name.id) != nullptr)
            invalid(name, " are passed, expected none since the pack holds them");
        add_packed(*known, pack, held.desc);
    }
}

void arguments::refuse_overlap_with(const packed_weights& pack) const {
    if (pack.owned != nullptr)
        return;
    const auto bytes = static_cast<std::int64_t>(pack.bytes);
    const tensor memory{{{PRIMLET_U8}, {bytes}}, pack.data, {1}, 0, bytes};
    for (int out = 0; out < ids_.size(); ++out)
        if (const overlap found = roles_[out].is_output ? overlap_between(tensors_[out], memory) : overlap::none;
            found != overlap::none)
            invalid(slot{ids_[out]}, found, "the packed weights, expected separate memory");
}

void arguments::refuse_overlap() const {
    for (int out = 0; out < ids_.size(); ++out) {
        if (!roles_[out].is_output)
            continue;
        const tensor& output = tensors_[out];
        if (const overlap found = overlap_within(output); found != overlap::none)
            invalid(slot{ids_[out]}, found, "itself with shape ", output.shape, " and strides ", output.strides,
                    ", expected a separate place for each element");
        for (int other = 0; other < ids_.size(); ++other) {
            const bool in_place_allowed = ids_[out] != PRIMLET_ARG_SCRATCH && roles_[other].in_place;
            if (other == out || (in_place_allowed && same_elements(output, tensors_[other])))
                continue;
            if (const overlap found = overlap_between(output, tensors_[other]); found != overlap::none)
                invalid(slot{ids_[out]}, found, slot{ids_[other]}, ", expected separate memory",
                        in_place_allowed ? " or exactly the same view" : "");
        }
    }
}

} // namespace primlet::core
