#include "core/request.hpp"

#include <primlet/names.hpp>

#include <utility>

namespace primlet::core {
namespace {

template <class T>
std::vector<const T*> pointers_to(std::span<const T> items) {
    std::vector<const T*> pointers;
    pointers.reserve(items.size());
    for (const T& item : items)
        pointers.push_back(&item);
    return pointers;
}

/// Removes and returns the first item with the given key, or null.
template <class T>
const T* take_first(std::vector<const T*>& items, std::int32_t T::* member, std::int32_t key) {
    const auto found = std::ranges::find_if(items, [&](const T* item) { return item->*member == key; });
    if (found == items.end())
        return nullptr;
    const T* item = *found;
    items.erase(found);
    return item;
}

tensor_desc without_blocks(slot name, const tensor_desc& desc) {
    if (desc.type.has_blocks())
        unsupported(name, " is ", desc.type, ", expected a type without blocks");
    return desc;
}

} // namespace

std::string option_name(primlet_option_key key) {
    if ((key & ~0xFF) == PRIMLET_OPTION_GROUPS)
        return text("option 'groups' of ", slot{key & 0xFF});
    const names::option_entry* const known = names::find(names::options, key);
    return known != nullptr ? text("option '", known->name, "'") : text("option ", key);
}

request::request(const primlet_op_desc& raw)
    : operands_(pointers_to(checked_span("operands", raw.operands, raw.operand_count))),
      options_(pointers_to(checked_span("options", raw.options, raw.option_count))),
      post_ops_(checked_span("post_ops", raw.post_ops, raw.post_op_count)) {
    taken_.options.reserve(8);
}

bool request::has(primlet_slot id) const {
    return std::ranges::any_of(operands_, [id](const primlet_operand* each) { return each->slot == id; });
}

const primlet_tensor_desc* request::take_operand(primlet_slot id) {
    const primlet_operand* operand = take_first(operands_, &primlet_operand::slot, id);
    if (take_first(operands_, &primlet_operand::slot, id) != nullptr)
        invalid(slot{id}, " is described twice, expected once");
    return operand != nullptr ? &operand->desc : nullptr;
}

std::optional<tensor_desc> request::take_optional_input(primlet_slot id) {
    const primlet_tensor_desc* raw = take_operand(id);
    return raw != nullptr ? std::optional{without_blocks({id}, checked_desc({id}, *raw))} : std::nullopt;
}

tensor_desc request::take_input(primlet_slot id) { return without_blocks({id}, take_input_or_blocks(id)); }

tensor_desc request::take_input_or_blocks(primlet_slot id) {
    const primlet_tensor_desc* raw = take_operand(id);
    if (raw == nullptr)
        invalid(slot{id}, " is missing, expected its type and shape");
    return checked_desc({id}, *raw);
}

requested_output request::take_output(primlet_slot id, data_type default_type) {
    const primlet_tensor_desc* raw = take_operand(id);
    if (raw == nullptr)
        return {default_type, std::nullopt};
    if (raw->rank == PRIMLET_INFERRED_RANK)
        return {without_blocks({id}, checked_desc({id}, {raw->type, 0, {}})).type, std::nullopt};
    const tensor_desc desc = without_blocks({id}, checked_desc({id}, *raw));
    return {desc.type, desc.shape};
}

const primlet_option* request::take_option(primlet_option_key key) {
    const primlet_option* option = take_first(options_, &primlet_option::key, key);
    if (take_first(options_, &primlet_option::key, key) != nullptr)
        invalid(option_name(key), " is given twice, expected once");
    return option;
}

double request::take_real(primlet_option_key key, double fallback, double lowest, double highest) {
    if (const std::optional<double> given = take_optional_real(key, lowest, highest))
        return *given;
    taken_.options.push_back({key, {.real = fallback}});
    return fallback;
}

std::optional<double> request::take_optional_real(primlet_option_key key, double lowest, double highest) {
    const primlet_option* option = take_option(key);
    if (option == nullptr)
        return std::nullopt;
    const double value = option->value.real;
    if (!(value >= lowest && value <= highest))
        invalid(option_name(key), " is ", value, ", expected ", lowest, " to ", highest);
    taken_.options.push_back(*option);
    return value;
}

std::int64_t request::take_integer(primlet_option_key key, std::int64_t fallback, std::int64_t lowest,
                                   std::int64_t highest) {
    const primlet_option* option = take_option(key);
    const std::int64_t value = option != nullptr ? option->value.integer : fallback;
    if (value < lowest || value > highest)
        invalid(option_name(key), " is ", value, ", expected ", lowest, " to ", highest);
    taken_.options.push_back({key, {value}});
    return value;
}

fixed_vector<primlet_option, PRIMLET_MAX_RANK> request::take_entries(primlet_option_key key) {
    fixed_vector<primlet_option, PRIMLET_MAX_RANK> entries;
    while (const primlet_option* option = take_first(options_, &primlet_option::key, key)) {
        if (entries.size() == PRIMLET_MAX_RANK)
            invalid(option_name(key), " has too many entries, expected at most ", PRIMLET_MAX_RANK);
        taken_.options.push_back(entries.push_back(*option));
    }
    return entries;
}

dims request::take_list(primlet_option_key key) {
    dims list;
    for (const primlet_option& entry : take_entries(key))
        list.push_back(entry.value.integer);
    return list;
}

fixed_vector<double, PRIMLET_MAX_RANK> request::take_real_list(primlet_option_key key) {
    fixed_vector<double, PRIMLET_MAX_RANK> list;
    for (const primlet_option& entry : take_entries(key))
        list.push_back(entry.value.real);
    return list;
}

std::span<const primlet_post_op> request::take_post_ops() {
    taken_.post_ops.assign(post_ops_.begin(), post_ops_.end());
    return std::exchange(post_ops_, {});
}

taken_settings request::finish() {
    if (!operands_.empty())
        invalid(slot{operands_.front()->slot}, " is described, but this operation has no such tensor");
    if (!options_.empty())
        invalid(option_name(options_.front()->key), " is given, but this operation has no such option");
    if (!post_ops_.empty())
        invalid("post_ops are given, but this operation takes none");
    return std::move(taken_);
}

} // namespace primlet::core
