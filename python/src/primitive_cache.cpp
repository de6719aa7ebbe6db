#include "primitive_cache.hpp"

#include <algorithm>
#include <unordered_map>

namespace primlet::python {
namespace {

constexpr std::size_t most_primitives = 256;

template <class Field>
void append(std::string& key, const Field& field) {
    key.append(reinterpret_cast<const char*>(&field), sizeof field);
}

} // namespace

std::shared_ptr<const primitive> cached_primitive(const engine& where, primlet_op op,
                                                  std::span<const primlet_operand> operands,
                                                  std::span<const primlet_option> options) {
    // A daemon thread may outlive static destructors.
    static auto& known = *new std::unordered_map<std::string, std::shared_ptr<const primitive>>;
    static auto& key = *new std::string;

    // Field by field, since padding and unused dimensions may hold anything.
    key.clear();
    append(key, reinterpret_cast<std::uintptr_t>(where.raw()));
    append(key, std::array{op, static_cast<std::int32_t>(operands.size())});
    for (const auto& [slot, desc] : operands) {
        append(key, std::array{slot, desc.type, desc.rank});
        key.append(reinterpret_cast<const char*>(desc.dims), std::max(desc.rank, 0) * sizeof desc.dims[0]);
    }
    for (const primlet_option& option : options) {
        append(key, option.key);
        append(key, option.value);
    }

    if (const auto found = known.find(key); found != known.end())
        return found->second;
    auto created = std::make_shared<const primitive>(where, op, operands, options);
    if (known.size() == most_primitives)
        known.clear();
    return known[key] = std::move(created);
}

} // namespace primlet::python
