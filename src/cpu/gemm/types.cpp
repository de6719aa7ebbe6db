#include "cpu/gemm/types.hpp"

#include <bit>

namespace primlet::cpu::gemm {
namespace {

bool is_all_integers(const core::signature& tensors) {
    const auto type_of = [&](primlet_slot id) { return core::find(tensors, id)->type; };
    const auto is_real = [](const core::parameter& each) {
        const core::dims& shape = each.desc.shape;
        const bool is_integer_row = each.desc.type == PRIMLET_S32 && (shape.size() < 2 || shape[shape.size() - 2] == 1);
        return (each.id == PRIMLET_ARG_BIAS && !is_integer_row) ||
               (each.id >= PRIMLET_ARG_SCALES && each.id < PRIMLET_ARG_ZERO_POINTS) || each.id >= PRIMLET_ARG_OFFSETS;
    };
    return type_of(PRIMLET_ARG_DST) == PRIMLET_S32 && type_of(PRIMLET_ARG_SRC).is_code() &&
           type_of(PRIMLET_ARG_WEIGHTS).is_code() && std::ranges::none_of(tensors, is_real);
}

bool zero_points_fit_weights(const core::signature& tensors) {
    const core::tensor_desc* points = core::find(tensors, PRIMLET_ARG_ZERO_POINTS + primlet_slot{PRIMLET_ARG_WEIGHTS});
    return points == nullptr || points->type == core::find(tensors, PRIMLET_ARG_WEIGHTS)->type;
}

void check_has_codes(core::slot name, core::data_type type) {
    if (!type.is_code())
        core::unsupported(name, " is ", type, ", expected an integer type with zero points");
}

bool is_plain_f32(const core::parameter& each) { return each.id < PRIMLET_ARG_SCALES && each.desc.type == PRIMLET_F32; }

} // namespace

operand_types types_of(const core::signature& tensors, const core::post_op_chain& post_ops, primlet_math math) {
    const auto has_zero_points = [&](primlet_slot owner) {
        const bool has = core::find(tensors, PRIMLET_ARG_ZERO_POINTS + owner) != nullptr;
        if (has)
            check_has_codes({owner}, core::find(tensors, owner)->type);
        return has;
    };
    return {.src = core::find(tensors, PRIMLET_ARG_SRC)->type,
            .weights = core::find(tensors, PRIMLET_ARG_WEIGHTS)->type,
            .src_zero_points = has_zero_points(PRIMLET_ARG_SRC),
            .weights_zero_points = has_zero_points(PRIMLET_ARG_WEIGHTS),
            .zero_points_fit_weights = zero_points_fit_weights(tensors),
            .math = math,
            .all_f32 = std::ranges::all_of(tensors, is_plain_f32),
            .all_integers = post_ops.empty() && is_all_integers(tensors)};
}

void describe_weights(const core::weights_operand& weights, std::int64_t quantize_src, operand_types& types) {
    types.weights = weights.tensor().desc.type;
    types.weights_group = weights.group();
    types.quantize_src = quantize_src;
    types.weights_zero_points = types.weights_offsets = false;
    for (const core::parameter& each : weights.values().parameters()) {
        const primlet_slot kind = each.id - weights.tensor().id;
        if (kind == PRIMLET_ARG_ZERO_POINTS) {
            check_has_codes({weights.tensor().id}, types.weights);
            types.weights_zero_points = true;
            types.zero_points_fit_weights = each.desc.type == types.weights;
        }
        types.weights_offsets |= kind == PRIMLET_ARG_OFFSETS;
    }
    types.blocks = types.weights.has_blocks() ? types.weights : core::data_type{};
    if (types.blocks.has_blocks()) {
        const blocks::format& facts = blocks::format_of(types.blocks.id);
        types.weights = {types.blocks == PRIMLET_Q4_0   ? PRIMLET_S4
                         : types.blocks == PRIMLET_Q4_K ? PRIMLET_U4
                                                        : PRIMLET_S8};
        types.weights_group = facts.group;
        types.weights_offsets = facts.has_mins;
    }

    if (const std::int64_t group = types.quantize_src;
        group > 0 && (group < 16 || group > 1024 || !std::has_single_bit(static_cast<std::uint64_t>(group))))
        core::unsupported("quantize_src is ", group, ", expected per_row or a power of two from 16 to 1024");
    if (types.quantize_src != 0 && types.has_odd_weights_groups())
        core::unsupported("the weights' scales or zero points change every ", types.weights_group,
                          " along K, expected groups of a multiple of 16 with quantize_src");
    if (types.weights_group != 0 && types.weights == PRIMLET_F32)
        core::unsupported("the weights are f32, expected a narrower type with groups along K");
}

void check_depth(const method& how, std::int64_t k) {
    if (!how.is_exact())
        return;
    const operand_types& types = how.types;
    const std::int64_t largest_src = types.src == PRIMLET_U8 || types.src_zero_points ? 255 : 128;
    const std::int64_t longest = INT32_MAX / (largest_src * (types.has_asymmetric_weights() ? 255 : 128));
    if (k > longest)
        core::unsupported("K is ", k, ", expected at most ", longest, " so that a sum of ", types.src, " times ",
                          types.weights, " cannot overflow s32");
}

} // namespace primlet::cpu::gemm
