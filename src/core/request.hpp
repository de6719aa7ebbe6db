#pragma once

#include "core/error.hpp"
#include "core/tensor.hpp"

#include <optional>
#include <span>
#include <vector>

namespace primlet::core {

/// An output as the caller described it: not at all, by its type, or with its shape too.
struct requested_output {
    data_type type;
    std::optional<dims> shape;
};

/// The options that an operation took, with its defaults filled in, and its post-ops.
struct taken_settings {
    std::vector<primlet_option> options;
    std::vector<primlet_post_op> post_ops;
};

/// A caller's primlet_op_desc, from which an operation takes what it understands. Whatever is left is an error.
class request {
public:
    explicit request(const primlet_op_desc& raw);

    /// Whether this tensor is described, and not yet taken.
    [[nodiscard]] bool has(primlet_slot id) const;

    tensor_desc take_input(primlet_slot id);

    /// Only this takes a block type.
    tensor_desc take_input_or_blocks(primlet_slot id);
    std::optional<tensor_desc> take_optional_input(primlet_slot id);
    requested_output take_output(primlet_slot id, data_type default_type);
    std::int64_t take_integer(primlet_option_key key, std::int64_t fallback, std::int64_t lowest, std::int64_t highest);
    double take_real(primlet_option_key key, double fallback, double lowest, double highest);
    std::optional<double> take_optional_real(primlet_option_key key, double lowest, double highest);
    dims take_list(primlet_option_key key);
    fixed_vector<double, PRIMLET_MAX_RANK> take_real_list(primlet_option_key key);
    std::span<const primlet_post_op> take_post_ops();

    /// Refuses whatever is left.
    taken_settings finish();

private:
    const primlet_tensor_desc* take_operand(primlet_slot id);
    const primlet_option* take_option(primlet_option_key key);
    fixed_vector<primlet_option, PRIMLET_MAX_RANK> take_entries(primlet_option_key key);

    std::vector<const primlet_operand*> operands_;
    std::vector<const primlet_option*> options_;
    std::span<const primlet_post_op> post_ops_;
    taken_settings taken_;
};

/// Such as "option 'stride'", for a message.
std::string option_name(primlet_option_key key);

/// A C array argument as a span.
template <class T>
std::span<const T> checked_span(const char* name, const T* items, std::size_t count) {
    constexpr std::size_t longest = 256; // Far above any real list, and it catches a negative count.
    if (count > longest)
        invalid(name, " has ", count, " entries, expected at most ", longest);
    if (items == nullptr && count != 0)
        invalid(name, " is null, expected ", count, " entries");
    return {items, count};
}

} // namespace primlet::core
