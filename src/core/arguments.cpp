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

    tensor& given = tensors_[ids_.size()];
    if (arg.view != nullptr) {
        check_view(name, *arg.view, given);
        if (!expected.desc.admits(given))
            invalid(name, " is ", given, ", expected ", expected.desc);
    } else {
        if (!expected.packable)
            invalid(name, " is passed as packed weights, expected a view");
        packed_ = arg.packed;
        if (!expected.desc.admits(packed_->desc))
            invalid(name, " were packed for ", packed_->desc, ", expected ", expected.desc);
        given = {packed_->desc, nullptr, dims(packed_->desc.rank(), 0), 0, 0};
    }
    roles_[ids_.size()] = {expected.mode == access::write, expected.in_place};
    ids_.push_back(arg.slot);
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
