// Which kernels multiply which types, and what their sums then lack. It is settled when a primitive is created.
#pragma once

#include "core/fixed_vector.hpp"
#include "core/types.hpp"
#include "cpu/blocks/kernels.hpp"
#include "cpu/convert/tile_mover.hpp"
#include "cpu/gemm/kernel.hpp"

#include <optional>

namespace primlet::cpu::gemm {

/// The types and the quantisation of a product. The defaults describe one in f32.
struct operand_types {
    core::data_type src{PRIMLET_F32};
    core::data_type weights{PRIMLET_F32}; ///< For a block type, this is the integer type that holds its codes.
    core::data_type blocks{};             ///< The weights' block type, if they have one.
    std::int64_t src_group = 0;           ///< So much of K shares scales and zero points, or 0 if all of it does.
    std::int64_t weights_group = 0;
    std::int64_t quantize_src = 0;
    bool src_zero_points = false;
    bool weights_zero_points = false;
    bool weights_offsets = false;
    bool zero_points_fit_weights = true; ///< Their type has no value that the weights' lacks.
    primlet_math math = PRIMLET_MATH_STRICT;
    bool all_f32 = true;       ///< Every other tensor is f32 too, and none is quantised.
    bool all_integers = false; ///< dst and any bias are s32, and there are no scales or post-ops.

    /// No kernel's group fits such a one, so the weights are dequantised before they are multiplied.
    [[nodiscard]] bool has_odd_weights_groups() const { return weights_group % 16 != 0; }

    /// The type in which the caller keeps the weights.
    [[nodiscard]] core::data_type stored_weights() const { return blocks.has_blocks() ? blocks : weights; }

    /// What a packed code lacks of its weight. Unsigned types are packed as signed ones, and codes of 5 and 6 bits keep
    /// their zero point.
    [[nodiscard]] int weights_shift() const {
        if (blocks.bits() == 5 || blocks.bits() == 6)
            return -cpu::blocks::format_of(blocks.id).zero_point;
        return weights.is_unsigned_code() ? 1 << (weights.bits() - 1) : 0;
    }

    /// Whether the packed weights have zero points, be they the caller's or that shift.
    [[nodiscard]] bool has_asymmetric_weights() const { return weights_zero_points || weights_shift() != 0; }
};

/// Splitting an element repays only if it then meets enough others, so a shorter K or N is left whole.
constexpr std::int64_t least_split_side = 32;

class method {
public:
    /// The method that leaves its operands whole, whatever the math mode.
    method(const operand_types& given, const isa& set) : method(given, set, {}) {}

    /// The method that splits them into terms, if the mode or the types allow that and it is faster on this processor.
    static std::optional<method> splitting(const operand_types& given, const isa& set);

    /// The first row that takes this shape. Its packed format does not depend on m.
    [[nodiscard]] const kernel& kernel_for(std::int64_t m, std::int64_t k, std::int64_t n) const;

    /// The rows that fit the types, in the table's order. The last one takes every shape.
    [[nodiscard]] const auto& candidates() const { return candidates_; }

    [[nodiscard]] bool prefers_matrix_unit() const { return candidates_[0]->matrix_unit != nullptr; }
    [[nodiscard]] bool splits() const { return src == src_form::terms; }
    [[nodiscard]] bool is_integer() const { return src >= src_form::s16; }

    /// Whether the sums are s32 over all of K.
    [[nodiscard]] bool is_exact() const { return is_integer() && group == 0; }

    /// Whether dst takes those sums as they are.
    [[nodiscard]] bool keeps_integers() const { return types.all_integers && is_exact(); }

    /// Of an element, or of all its terms, as the kernels read it.
    [[nodiscard]] std::int64_t src_bytes() const {
        return splits() ? 2 * products.src_terms : src == src_form::f32 ? 4 : src <= src_form::s16 ? 2 : 1;
    }

    /// Whether the kernels can read src's own elements.
    [[nodiscard]] bool takes_src() const;

    /// What the kernels' copy of src adds to each element, to give it the sign that they take.
    [[nodiscard]] int src_offset() const {
        return types.src == PRIMLET_U8 ? (src == src_form::s8 ? -128 : 0) : (src == src_form::u8 ? 128 : 0);
    }

    // A zero point on one side leaves a multiple of the other side's sum in an integer product.
    [[nodiscard]] bool needs_row_sums() const { return is_integer() && (group != 0 || types.has_asymmetric_weights()); }
    [[nodiscard]] bool needs_column_sums() const { return is_exact() && (types.src_zero_points || src_offset() != 0); }

    /// Whether the kernels add the weights' offsets: as they split the weights, or else times the sums of src.
    [[nodiscard]] bool adds_offsets() const { return types.weights_offsets && !types.has_odd_weights_groups(); }

    /// Whether the kernels have terms for each row and group.
    [[nodiscard]] bool has_row_groups() const { return group != 0 && (is_integer() || (adds_offsets() && !splits())); }

    [[nodiscard]] std::int64_t in_whole_vectors(std::int64_t columns) const { return (columns + lanes - 1) & -lanes; }
    [[nodiscard]] std::int64_t vectors_in(std::int64_t width) const { return width >> __builtin_ctzll(lanes); }

    operand_types types;
    term_products products;             ///< None unless it splits.
    const char* instructions = nullptr; ///< Those of the first candidate.
    src_form src = src_form::f32;
    std::int64_t lanes = 0;
    std::int64_t group = 0; ///< See group_terms. It is a power of two, or 0 if the kernels sum over all of K.
    const helper_kernels& helpers;
    const blocks::kernel_table& block_kernels;
    rescale_kernel rescale;
    tile_mover mover;

private:
    method(const operand_types& given, const isa& set, const term_products& of_terms);

    void find_candidates(const isa& set);

    core::fixed_vector<const kernel*, 8> candidates_;
};

} // namespace primlet::cpu::gemm
