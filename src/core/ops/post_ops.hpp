#pragma once

#include "core/operation.hpp"

namespace primlet::core {

using post_op_chain = fixed_vector<primlet_post_op, PRIMLET_MAX_POST_OPS>;

constexpr bool takes_operand(primlet_function function) {
    return (function >= PRIMLET_ADD && function <= PRIMLET_MAX) || function == PRIMLET_PRELU;
}

/// For a known function.
std::string_view function_name(primlet_function function);

/// Refuses an unknown function and meaningless parameters. `place` is the post-op's, or -1 if it stands alone.
void check_function(const primlet_post_op& step, int place);

/// Refuses unknown functions, meaningless parameters and too long a chain.
post_op_chain checked_post_ops(std::span<const primlet_post_op> raw);

} // namespace primlet::core
