// The scales, zero points and offsets that a pack keeps by panel.
//
// They follow a matrix's codes, and each panel's are one range of memory, so a strip's arrive as a second stream. In
// that range the arrays follow each other, each as [group][column of the panel] and in the type in which it came.
#pragma once

#include "cpu/blocks/formats.hpp"
#include "cpu/gemm/method.hpp"

namespace primlet::cpu::gemm {

/// The types of the scales, zero points and offsets that lie in the panels. They are undefined for any others.
using panel_types = std::array<core::data_type, 3>;

struct value_array {
    explicit operator bool() const { return group != 0; }

    /// This array, in the values of a panel of this width.
    [[nodiscard]] tile in(const std::byte* values, std::int64_t width) const {
        return {const_cast<std::byte*>(values) + start * width, type, width, 1};
    }

    core::data_type type{};
    std::int64_t group = 0; ///< So much of K shares a value.
    std::int64_t start = 0; ///< The bytes of each column in the arrays before it.
};

struct value_layout {
    /// A block type has its own arrays, and no others.
    value_layout(const operand_types& types, const panel_types& given, std::int64_t k) {
        const auto next = [&](core::data_type type, std::int64_t group) {
            if (!type.is_known())
                return value_array{};
            const value_array array{type, group, column_bytes};
            column_bytes += core::round_up(core::ceil_div(k, group) * type.bytes(), word_bytes);
            return array;
        };
        if (!types.blocks.has_blocks()) {
            scales = next(given[0], types.weights_group);
            zero_points = next(given[1], types.weights_group);
            offsets = next(given[2], types.weights_group);
            return;
        }
        const blocks::format& facts = blocks::format_of(types.blocks.id);
        scales = next({facts.scales}, facts.group);
        if (facts.has_factors)
            scale_factors = next({PRIMLET_F16}, blocks::longest_block);
        if (facts.has_mins) {
            offsets = next({facts.scales}, facts.group);
            offset_factors = next({PRIMLET_F16}, blocks::longest_block);
        }
    }

    std::int64_t column_bytes = 0;
    value_array scales;
    value_array zero_points;
    value_array offsets; ///< A block type has its mins here.
    value_array scale_factors;
    value_array offset_factors;
};

} // namespace primlet::cpu::gemm
