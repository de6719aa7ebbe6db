#include "names.hpp"

#include <primlet/names.hpp>

namespace primlet::python {
namespace {

/// NumPy's and PyTorch's words for some functions and reductions.
std::string_view own_word(std::string_view name) {
    using pair = std::pair<std::string_view, std::string_view>;
    for (const auto& [theirs, ours] :
         {pair{"gelu", "gelu_erf"}, {"silu", "swish"}, {"sigmoid", "logistic"}, {"prod", "product"}})
        if (name == theirs)
            return ours;
    return name;
}

[[noreturn]] void refuse_name(const auto& list, std::string_view name, std::string_view what) {
    wrong_value(what, " is '", name, "', expected one of ", names::joined(list, ", "));
}

const auto& look_up(const auto& list, nb::handle given, std::string_view what) {
    const std::string_view name = string_from(given, what);
    const auto* const found = names::find(list, own_word(name));
    if (found == nullptr)
        refuse_name(list, name, what);
    return *found;
}

primlet_option real_option(primlet_option_key key, double value) { return {key, {.real = value}}; }

} // namespace

primlet_type type_named(std::string_view name) {
    for (primlet_type type = 1; type < std::ssize(dtype_names); ++type)
        if (name == primlet_type_name(type) || (dtype_names[type] != nullptr && name == dtype_names[type]))
            return type;
    wrong_type("the type is '", name, "', expected a name such as f32, bf16, f8_e4m3 or int8");
}

primlet_op op_named(nb::handle name) { return look_up(names::operations, name, "the operation").value; }

primlet_slot slot_named(std::string_view name) {
    const primlet_slot slot = names::slot_named(name);
    if (slot == 0)
        refuse_name(names::slots, name, "a tensor's name");
    return slot;
}

primlet_post_op function_from(nb::handle given) {
    const nb::tuple parts = is_sequence(given) ? nb::tuple{given} : nb::make_tuple(given);
    if (parts.empty() || parts.size() > 3)
        wrong_value("the function is ", shown(given), ", expected a name and at most two parameters");
    const names::function_entry& function = look_up(names::functions, parts[0], "the function");
    const auto parameter = [&](std::size_t place, const char* name, float fallback) {
        const bool is_given = place < parts.size() && !parts[place].is_none();
        return is_given ? narrowed(real_from(parts[place], name)) : fallback;
    };
    return {function.value, parameter(1, "alpha", function.alpha), parameter(2, "beta", function.beta)};
}

void append_option(primlet_op op, std::string_view name, nb::handle value, std::vector<primlet_option>& options) {
    if (name == "function" && op == PRIMLET_OP_BINARY) {
        options.push_back({PRIMLET_OPTION_ALGORITHM, {look_up(names::binary_functions, value, name).value}});
        return;
    }
    if (name == "function") {
        const primlet_post_op applied = function_from(value);
        options.push_back({PRIMLET_OPTION_ALGORITHM, {applied.function}});
        options.push_back(real_option(PRIMLET_OPTION_ALPHA, applied.alpha));
        options.push_back(real_option(PRIMLET_OPTION_BETA, applied.beta));
        return;
    }
    if (value.is_none() && name != "algorithm") // The library's default applies, but an algorithm must be named.
        return;
    const primlet_option_key key = names::option_named(name == "pairing" ? "algorithm" : name);
    if (key == 0)
        refuse_name(names::options, name, "an option");
    if (const std::span choices = names::choices_of(op, key); !choices.empty()) {
        options.push_back({key, {look_up(choices, value, name).value}});
    } else if (key == PRIMLET_OPTION_SCALE_FACTOR && is_sequence(value)) {
        for (const nb::handle each : value)
            options.push_back(real_option(key, real_from(each, name)));
    } else if (names::is_real(key)) {
        options.push_back(real_option(key, real_from(value, name)));
    } else if (is_sequence(value)) {
        for (const nb::handle each : value)
            options.push_back({key, {integer_from(each, name)}});
    } else {
        options.push_back({key, {integer_from(value, name)}});
    }
}

} // namespace primlet::python
