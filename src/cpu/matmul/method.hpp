// Which kernels multiply which types. It is settled when a primitive is created.
#pragma once

#include "core/types.hpp"
#include "cpu/matmul/helpers.hpp"
#include "cpu/matmul/matrix_unit.hpp"

namespace primlet::cpu {

struct gemm_types {
    core::data_type src{PRIMLET_F32};
    core::data_type weights{PRIMLET_F32};
    std::int64_t src_group = 0; ///< How many of K share scales and zero points, or 0 if all do.
    std::int64_t weights_group = 0;
    std::int64_t quantize_src = 0;
    bool src_zero_points = false;
    bool weights_zero_points = false;
    bool is_plain_f32 = true; ///< So is every other tensor, and none is quantised.

    /// No kernel's run fits such a group, so the weights are dequantised before they are multiplied.
    [[nodiscard]] bool has_odd_weights_groups() const { return weights_group % 16 != 0; }
};

struct gemm_method {
    gemm_method(const gemm_types& given, const isa& set);

    [[nodiscard]] bool is_integer() const { return kernels.src >= src_form::s16; }

    /// The sums are s32 over all of K.
    [[nodiscard]] bool is_exact() const { return is_integer() && run == 0; }

    /// Of an element, as the kernels read it.
    [[nodiscard]] std::int64_t src_bytes() const {
        return kernels.src == src_form::f32 ? 4 : kernels.src <= src_form::s16 ? 2 : 1;
    }

    /// Whether the kernels could read src's own elements.
    [[nodiscard]] bool takes_src() const;

    /// Whether the vector kernels read rows of src that are this long without padding.
    [[nodiscard]] bool takes_unpadded(std::int64_t depth) const;

    /// Unsigned weights are stored less this, as signed ones.
    [[nodiscard]] int weights_shift() const {
        return types.weights.is_unsigned_code() ? 1 << (types.weights.bits() - 1) : 0;
    }

    /// What the kernels' copy of src has added to each element.
    [[nodiscard]] int src_offset() const { return kernels.src == src_form::u8 && types.src != PRIMLET_U8 ? 128 : 0; }

    /// Zero points, stated or made by us, leave a multiple of the other side's sum in the product.
    [[nodiscard]] bool shifts_weights() const { return types.weights_zero_points || weights_shift() != 0; }
    [[nodiscard]] bool needs_row_sums() const { return is_integer() && (run != 0 || shifts_weights()); }
    [[nodiscard]] bool needs_column_sums() const { return is_exact() && (types.src_zero_points || src_offset() != 0); }

    /// How much of a row of src one AMX instruction takes.
    [[nodiscard]] std::int64_t matrix_step_bytes() const { return run == 32 ? 32 : register_row_bytes; }

    gemm_types types;
    const char* name;
    const char* instructions;
    product_kernels kernels;
    const dot_family* dots = nullptr; ///< Only for f32 weights.
    const gemm_helpers* helpers;
    rescale_kernel rescale;
    bool rounds_to_bf16 = false; ///< Its vector kernels can.
    matrix_kernel matrix = nullptr;

    std::int64_t lanes;
    std::int64_t strip_width; ///< Of the best vector tile.
    std::int64_t run = 0;     ///< See run_terms. It is a power of two, or 0 if there are no runs.

private:
    void choose_floats(const isa& set);
    void choose_integers(const isa& set);
};

} // namespace primlet::cpu
