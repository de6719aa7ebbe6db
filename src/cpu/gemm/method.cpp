#include "cpu/gemm/method.hpp"

#include "cpu/gemm/packed_format.hpp"
#include "cpu/gemm/tables.hpp"

#include <span>

namespace primlet::cpu::gemm {
namespace {

/// Nibbles are summed in groups even without scales along K, since a pack has no room for their columns' sums.
/// So are codes with offsets, which only those kernels add.
bool has_groups(const operand_types& types) {
    return types.src_group != 0 || types.weights_group != 0 || types.weights.bits() == 4 || types.weights_offsets;
}

/// Within groups the weights' sums are not at hand, so there src can have no zero point.
bool multiplies_integers(const operand_types& types) {
    if (!types.weights.is_code() || types.has_odd_weights_groups() || types.src_group % 16 != 0)
        return false;
    return types.quantize_src != 0 ||
           (has_groups(types) ? types.src == PRIMLET_S8 && !types.src_zero_points : types.src.is_code());
}

/// The longest group of a kernel that lies within one group of each operand.
std::int64_t group_length(const kernel& row, const operand_types& types) {
    const std::int64_t src_group = row.src == src_form::f32 ? 0 : types.src_group; // In f32, src is dequantised.
    const std::int64_t bits = src_group | (types.has_odd_weights_groups() ? 0 : types.weights_group) | row.groups.most;
    return bits & -bits;
}

bool fits(const kernel& row, const operand_types& types, const term_products& products) {
    if ((row.src >= src_form::s16) != multiplies_integers(types) || !row.format->holds(types.stored_weights()) ||
        (row.only_type != PRIMLET_UNDEFINED && types.stored_weights() != row.only_type) ||
        row.split.terms != products.weights_terms || row.split.most_products < products.count)
        return false;
    // Rounding a weight to one term takes the bf16 mode, and no other row that splits can add an offset.
    // Those rows round a zero point times its scale, which is exact only for the formats' own.
    const bool may_dequantize = types.math == PRIMLET_MATH_BF16 && !types.weights_zero_points &&
                                (types.blocks.has_blocks() || types.weights_offsets);
    if (row.split.dequantizes ? !may_dequantize : row.src == src_form::terms && types.weights_offsets)
        return false;
    if (row.src == src_form::bf16)
        return types.src == PRIMLET_BF16 && !has_groups(types);
    const bool needs_groups =
        row.src < src_form::s16 ? types.weights.is_code() || types.weights_group != 0 : has_groups(types);
    const std::int64_t group = group_length(row, types);
    return needs_groups == (row.groups.most != 0) &&
           (row.is_stationary ? group == row.groups.least : group >= row.groups.least) &&
           !(row.symmetric_only && types.has_asymmetric_weights()) &&
           (row.widen != nullptr || !types.has_odd_weights_groups());
}

bool takes_every_shape(const shape_limits& limits) {
    return limits.least_rows == 0 && limits.least_depth == 0 && limits.most_rows == INT64_MAX &&
           limits.most_columns == INT64_MAX && limits.depth_multiple == 1;
}

} // namespace

std::optional<method> method::splitting(const operand_types& given, const isa& set) {
    // Terms hold the stored values, so nothing may have to be dequantised first.
    if (given.src.is_code() || given.src_group != 0 || given.quantize_src != 0 || given.has_odd_weights_groups())
        return {};
    // A bf16 times a code is exact in one product, so that needs no mode. Two bf16 have kernels that copy neither.
    const bool is_bf16 = given.src == PRIMLET_BF16;
    if (given.math == PRIMLET_MATH_STRICT ? !(is_bf16 && given.weights.is_code())
                                          : is_bf16 && given.weights == PRIMLET_BF16 && given.weights_group == 0)
        return {};
    const int most = terms_in_mode(given.math);
    operand_types types = given;
    types.all_f32 = false;
    method how{types,
               set,
               {std::min(most, terms_in_type(given.src.id)), std::min(most, terms_in_type(given.weights.id)), most}};
    const bool pays = !how.candidates_.empty() && (how.prefers_matrix_unit() || set.has(feature::avx512_fast_bf16));
    return pays ? std::optional{how} : std::nullopt;
}

method::method(const operand_types& given, const isa& set, const term_products& of_terms)
    : types(given), products(of_terms), helpers(helpers_for(set)), block_kernels(blocks::kernels_for(set)),
      rescale(helpers.rescale), mover(set) {
    find_candidates(set);
    for (const kernel_table* table : tables_for(set)) // Products that keep subnormals must not lose them here.
        if (table != nullptr && table->flushing_rescale != nullptr && src != src_form::f32 && !splits())
            rescale = table->flushing_rescale;
}

void method::find_candidates(const isa& set) {
    for (const kernel_table* table : tables_for(set))
        for (const kernel& row : table != nullptr ? std::span{table->rows, table->count} : std::span<const kernel>{}) {
            if (!fits(row, types, products))
                continue;
            if (candidates_.empty()) {
                instructions = table->instructions;
                src = row.src;
                lanes = table->lanes;
                group = group_length(row, types);
            }
            candidates_.push_back(&row);
            if (takes_every_shape(row.limits))
                return;
        }
}

const kernel& method::kernel_for(std::int64_t m, std::int64_t k, std::int64_t n) const {
    return **std::find_if(candidates_.begin(), candidates_.end() - 1, [=](const kernel* row) {
        const shape_limits& limits = row->limits;
        return m >= limits.least_rows && m <= limits.most_rows && k >= limits.least_depth && n <= limits.most_columns &&
               (k & (limits.depth_multiple - 1)) == 0;
    });
}

bool method::takes_src() const {
    switch (src) {
    case src_form::f32: return types.src == PRIMLET_F32 && types.src_group == 0;
    case src_form::bf16: return true;
    case src_form::u8: return types.src == PRIMLET_U8;
    case src_form::s8: return types.src == PRIMLET_S8;
    default: return false;
    }
}

} // namespace primlet::cpu::gemm
