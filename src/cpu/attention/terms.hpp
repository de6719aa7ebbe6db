// Which bf16 terms attention multiplies on a matrix unit, for its types and its math mode.
#pragma once

#include "core/ops/attention.hpp"
#include "cpu/attention/kernels.hpp"

#include <algorithm>

namespace primlet::cpu::attention {

/// With more products than this, over the scores and the values together, `relaxed` would not clearly beat FMA.
constexpr int most_products = 10;

/// It has no products if the mode is best served by FMA, or if many queries must have the bits of a few.
inline term_plan plan_terms(const core::attention& op) {
    const auto type_of = [&](primlet_slot arg) { return core::find(op.parameters(), arg)->type; };
    const auto are_both = [&](primlet_slot one, primlet_slot other, auto has) {
        return has(type_of(one)) && has(type_of(other));
    };
    const auto is_bf16 = [](core::data_type type) { return type == PRIMLET_BF16; };
    const bool is_narrow = are_both(PRIMLET_ARG_QUERY, PRIMLET_ARG_DST, is_bf16) &&
                           are_both(PRIMLET_ARG_KEY, PRIMLET_ARG_VALUE,
                                    [&](core::data_type type) { return is_bf16(type) || type.bytes() == 1; });
    const core::attention_options& options = op.options();
    if (options.invariant || (options.math == PRIMLET_MATH_STRICT && !is_narrow))
        return {};

    // Two terms have 16 bits, which is plenty for a result in bf16. An 8-bit cache is split once it is scaled.
    const int most = std::min(gemm::terms_in_mode(options.math), is_narrow ? 2 : gemm::max_terms);
    const auto terms_of = [&](primlet_slot arg) {
        return type_of(arg).bytes() == 1 ? most : std::min(most, gemm::terms_in_type(type_of(arg).id));
    };
    const term_plan plan{{terms_of(PRIMLET_ARG_KEY), terms_of(PRIMLET_ARG_QUERY), most},
                         {terms_of(PRIMLET_ARG_VALUE), most, most},
                         is_narrow && are_both(PRIMLET_ARG_KEY, PRIMLET_ARG_VALUE, is_bf16) ? 1 : gemm::term_gain};
    return plan.products() <= most_products ? plan : term_plan{};
}

} // namespace primlet::cpu::attention
