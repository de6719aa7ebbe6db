// The names of the constants in <primlet/primlet.h>. The library's messages and traces, the Python package and
// primlet-perf all take them from here, and so may any other binding or tool.
#pragma once

#include <primlet/primlet.h>

#include <limits>
#include <span>
#include <string>
#include <string_view>

/// Expands X(constant, name, family) for each operation. A family shares a header, a page and a folder in each backend.
#define PRIMLET_FOR_EACH_OP(X)                                                                                         \
    X(PRIMLET_OP_MATMUL, matmul, matmul)                                                                               \
    X(PRIMLET_OP_MASKED_SELECT, masked_select, masked_select)                                                          \
    X(PRIMLET_OP_REDUCTION, reduction, reduction)                                                                      \
    X(PRIMLET_OP_SOFTMAX, softmax, softmax)                                                                            \
    X(PRIMLET_OP_SOFTMAX_BACKWARD, softmax_backward, softmax)                                                          \
    X(PRIMLET_OP_CAST_TRANSPOSE, cast_transpose, cast_transpose)                                                       \
    X(PRIMLET_OP_REORDER, reorder, reorder)                                                                            \
    X(PRIMLET_OP_QUANTIZE, quantize, quantize)                                                                         \
    X(PRIMLET_OP_ELTWISE, eltwise, eltwise)                                                                            \
    X(PRIMLET_OP_BINARY, binary, eltwise)                                                                              \
    X(PRIMLET_OP_GATED_ACTIVATION, gated_activation, eltwise)                                                          \
    X(PRIMLET_OP_LAYER_NORM, layer_norm, norm)                                                                         \
    X(PRIMLET_OP_RMS_NORM, rms_norm, norm)                                                                             \
    X(PRIMLET_OP_GATHER, gather, gather)                                                                               \
    X(PRIMLET_OP_ROPE, rope, rope)                                                                                     \
    X(PRIMLET_OP_ATTENTION, attention, attention)                                                                      \
    X(PRIMLET_OP_CONVOLUTION, convolution, convolution)                                                                \
    X(PRIMLET_OP_TRANSPOSED_CONVOLUTION, transposed_convolution, convolution)                                          \
    X(PRIMLET_OP_POOLING, pooling, pooling)                                                                            \
    X(PRIMLET_OP_RESAMPLING, resampling, resampling)                                                                   \
    X(PRIMLET_OP_GROUP_NORM, group_norm, group_norm)                                                                   \
    X(PRIMLET_OP_TOP_K, top_k, top_k)                                                                                  \
    X(PRIMLET_OP_GROUPED_MATMUL, grouped_matmul, experts)                                                              \
    X(PRIMLET_OP_EXPERTS, experts, experts)                                                                            \
    X(PRIMLET_OP_SCATTER, scatter, scatter)

namespace primlet::names {

struct entry {
    int32_t value;
    std::string_view name; ///< It ends with a NUL.
};

#define PRIMLET_ENTRY(constant, name, family) {constant, #name},
inline constexpr entry operations[]{PRIMLET_FOR_EACH_OP(PRIMLET_ENTRY)};
#undef PRIMLET_ENTRY

struct slot_entry {
    primlet_slot value;
    std::string_view name;
    bool holds_counts = false; ///< Its few integers say how much work a call did, so a trace prints them.
};

inline constexpr slot_entry slots[]{
    {PRIMLET_ARG_SRC, "src"},
    {PRIMLET_ARG_DST, "dst"},
    {PRIMLET_ARG_WEIGHTS, "weights"},
    {PRIMLET_ARG_BIAS, "bias"},
    {PRIMLET_ARG_MASK, "mask"},
    {.value = PRIMLET_ARG_COUNT, .name = "count", .holds_counts = true},
    {PRIMLET_ARG_SCRATCH, "scratch"},
    {PRIMLET_ARG_DIFF_SRC, "diff_src"},
    {PRIMLET_ARG_DIFF_DST, "diff_dst"},
    {PRIMLET_ARG_DST_TRANSPOSED, "dst_transposed"},
    {PRIMLET_ARG_SCALE, "scale"},
    {PRIMLET_ARG_SCALE_INVERSE, "scale_inverse"},
    {PRIMLET_ARG_AMAX, "amax"},
    {PRIMLET_ARG_OPERAND, "operand"},
    {PRIMLET_ARG_GATE, "gate"},
    {PRIMLET_ARG_SHIFT, "shift"},
    {PRIMLET_ARG_RESIDUAL, "residual"},
    {PRIMLET_ARG_SUM, "sum"},
    {PRIMLET_ARG_TABLE, "table"},
    {PRIMLET_ARG_INDICES, "indices"},
    {PRIMLET_ARG_POSITIONS, "positions"},
    {PRIMLET_ARG_COS, "cos"},
    {PRIMLET_ARG_SIN, "sin"},
    {PRIMLET_ARG_QUERY, "query"},
    {PRIMLET_ARG_KEY, "key"},
    {PRIMLET_ARG_VALUE, "value"},
    {.value = PRIMLET_ARG_QUERY_LENGTHS, .name = "query_lengths", .holds_counts = true},
    {.value = PRIMLET_ARG_KEY_LENGTHS, .name = "key_lengths", .holds_counts = true},
    {PRIMLET_ARG_PACKED, "packed"},
    {.value = PRIMLET_ARG_GROUP_SIZES, .name = "group_sizes", .holds_counts = true},
    {PRIMLET_ARG_DOWN_WEIGHTS, "down_weights"},
    {PRIMLET_ARG_ROUTING, "routing"},
    {.value = PRIMLET_ARG_QUERY_OFFSETS, .name = "query_offsets", .holds_counts = true},
    {.value = PRIMLET_ARG_KEY_OFFSETS, .name = "key_offsets", .holds_counts = true},
    {PRIMLET_ARG_PAGE_TABLE, "page_table"},
    {PRIMLET_ARG_ALIBI_SLOPES, "alibi_slopes"},
    {PRIMLET_ARG_SINKS, "sinks"},
    {PRIMLET_ARG_LOG_SUM_EXP, "log_sum_exp"},
};

/// These constants are added to a slot, and their names follow the slot's, as in "weights_scales" and "src_groups".
inline constexpr entry slot_suffixes[]{
    {PRIMLET_ARG_SCALES, "_scales"}, {PRIMLET_ARG_ZERO_POINTS, "_zero_points"}, {PRIMLET_ARG_OFFSETS, "_offsets"}};
inline constexpr entry option_suffixes[]{{PRIMLET_OPTION_GROUPS, "_groups"}};

struct option_entry {
    primlet_option_key value;
    std::string_view name;
    bool is_real = false;
};

inline constexpr option_entry options[]{
    {PRIMLET_OPTION_ROTATE, "rotate"},
    {PRIMLET_OPTION_GRID_ROWS, "grid_rows"},
    {PRIMLET_OPTION_GRID_COLUMNS, "grid_columns"},
    {PRIMLET_OPTION_ALGORITHM, "algorithm"},
    {PRIMLET_OPTION_AXIS, "axis"},
    {PRIMLET_OPTION_KEEP_DIMS, "keep_dims"},
    {PRIMLET_OPTION_SATURATE, "saturate"},
    {PRIMLET_OPTION_MATH, "math"},
    {PRIMLET_OPTION_ADAPT_TILES, "adapt_tiles"},
    {PRIMLET_OPTION_QUANTIZE_SRC, "quantize_src"},
    {.value = PRIMLET_OPTION_ALPHA, .name = "alpha", .is_real = true},
    {.value = PRIMLET_OPTION_BETA, .name = "beta", .is_real = true},
    {.value = PRIMLET_OPTION_EPSILON, .name = "epsilon", .is_real = true},
    {.value = PRIMLET_OPTION_BASE, .name = "base", .is_real = true},
    {PRIMLET_OPTION_ROTATED, "rotated"},
    {PRIMLET_OPTION_CAUSAL, "causal"},
    {.value = PRIMLET_OPTION_SCALE, .name = "scale", .is_real = true},
    {PRIMLET_OPTION_STRIDE, "stride"},
    {PRIMLET_OPTION_DILATION, "dilation"},
    {PRIMLET_OPTION_PADDING, "padding"},
    {PRIMLET_OPTION_PADDING_END, "padding_end"},
    {PRIMLET_OPTION_OUTPUT_PADDING, "output_padding"},
    {PRIMLET_OPTION_WINDOW, "window"},
    {PRIMLET_OPTION_OUTPUT_SIZE, "output_size"},
    {.value = PRIMLET_OPTION_SCALE_FACTOR, .name = "scale_factor", .is_real = true},
    {PRIMLET_OPTION_CHANNEL_GROUPS, "groups"},
    {PRIMLET_OPTION_CEIL_MODE, "ceil_mode"},
    {PRIMLET_OPTION_COORDINATES, "coordinates"},
    {PRIMLET_OPTION_K, "k"},
    {PRIMLET_OPTION_LARGEST, "largest"},
    {PRIMLET_OPTION_LOOKAHEAD, "lookahead"},
    {.value = PRIMLET_OPTION_SOFT_CAP, .name = "soft_cap", .is_real = true},
    {PRIMLET_OPTION_INVARIANT, "invariant"},
};

struct function_entry {
    primlet_function value;
    std::string_view name;
    int parameters = 0; ///< How many of alpha and beta it reads. The next two are their defaults.
    float alpha = 0;
    float beta = 0;
};

inline constexpr function_entry functions[]{
    {PRIMLET_ADD, "add"},
    {PRIMLET_SUB, "sub"},
    {PRIMLET_MUL, "mul"},
    {PRIMLET_DIV, "div"},
    {PRIMLET_MIN, "min"},
    {PRIMLET_MAX, "max"},
    {PRIMLET_PRELU, "prelu"},
    {PRIMLET_RELU, "relu", 1},
    {PRIMLET_GELU_ERF, "gelu_erf"},
    {PRIMLET_GELU_TANH, "gelu_tanh"},
    {PRIMLET_SWISH, "swish", 1, 1},
    {PRIMLET_TANH, "tanh"},
    {PRIMLET_LOGISTIC, "logistic"},
    {PRIMLET_CLIP, "clip", 2, -std::numeric_limits<float>::infinity(), std::numeric_limits<float>::infinity()},
    {PRIMLET_LINEAR, "linear", 2, 1},
    {PRIMLET_SUM, "sum", 1, 1},
    {PRIMLET_EXP, "exp"},
    {PRIMLET_LOG, "log"},
    {PRIMLET_SQRT, "sqrt"},
    {PRIMLET_ABS, "abs"},
    {PRIMLET_SQUARE, "square"},
    {PRIMLET_HARDSIGMOID, "hardsigmoid", 2, 1.0F / 6, 0.5F},
    {PRIMLET_HARDSWISH, "hardswish", 2, 1.0F / 6, 0.5F},
    {PRIMLET_MISH, "mish"},
    {PRIMLET_ELU, "elu", 1, 1},
    {PRIMLET_SOFTPLUS, "softplus", 1, 1},
};

/// The functions that take an operand, which lead the list.
inline constexpr std::span<const function_entry> binary_functions{functions, 7};

inline constexpr entry reductions[]{
    {PRIMLET_REDUCE_SUM, "sum"},         {PRIMLET_REDUCE_MEAN, "mean"},
    {PRIMLET_REDUCE_MAX, "max"},         {PRIMLET_REDUCE_MIN, "min"},
    {PRIMLET_REDUCE_PRODUCT, "product"}, {PRIMLET_REDUCE_L1, "l1"},
    {PRIMLET_REDUCE_L2, "l2"},           {PRIMLET_REDUCE_SUM_OF_SQUARES, "sum_of_squares"},
    {PRIMLET_REDUCE_ARGMAX, "argmax"},   {PRIMLET_REDUCE_ARGMIN, "argmin"},
};
inline constexpr entry softmaxes[]{
    {PRIMLET_SOFTMAX_PLAIN, "plain"}, {PRIMLET_SOFTMAX_LOG, "log"}, {PRIMLET_SOFTMAX_INF_AS_ZERO, "inf_as_zero"}};
inline constexpr entry recipes[]{{PRIMLET_RECIPE_RANGE, "range"}, {PRIMLET_RECIPE_LEAST_ERROR, "least_error"}};
inline constexpr entry pairings[]{{PRIMLET_ROPE_HALF_SPLIT, "half_split"}, {PRIMLET_ROPE_INTERLEAVED, "interleaved"}};
inline constexpr entry poolings[]{{PRIMLET_POOL_MAX, "max"},
                                  {PRIMLET_POOL_AVERAGE, "average"},
                                  {PRIMLET_POOL_AVERAGE_WITH_PADDING, "average_with_padding"}};
inline constexpr entry interpolations[]{{PRIMLET_RESAMPLE_NEAREST, "nearest"}, {PRIMLET_RESAMPLE_LINEAR, "linear"}};
inline constexpr entry coordinate_maps[]{{PRIMLET_COORDINATES_HALF_PIXEL, "half_pixel"},
                                         {PRIMLET_COORDINATES_ALIGN_CORNERS, "align_corners"},
                                         {PRIMLET_COORDINATES_ASYMMETRIC, "asymmetric"}};
inline constexpr entry causal_masks[]{{PRIMLET_CAUSAL_NONE, "none"},
                                      {PRIMLET_CAUSAL_TOP_LEFT, "top_left"},
                                      {PRIMLET_CAUSAL_BOTTOM_RIGHT, "bottom_right"}};
inline constexpr entry math_modes[]{{PRIMLET_MATH_STRICT, "strict"},
                                    {PRIMLET_MATH_RELAXED, "relaxed"},
                                    {PRIMLET_MATH_TF32, "tf32"},
                                    {PRIMLET_MATH_BF16, "bf16"}};

/// The values of an option, if they have names. An algorithm that has none here is one of `functions`.
constexpr std::span<const entry> choices_of(primlet_op op, primlet_option_key key) {
    if (key == PRIMLET_OPTION_MATH)
        return math_modes;
    if (key == PRIMLET_OPTION_CAUSAL)
        return causal_masks;
    if (key == PRIMLET_OPTION_COORDINATES)
        return coordinate_maps;
    if (key != PRIMLET_OPTION_ALGORITHM)
        return {};
    switch (op) {
    case PRIMLET_OP_REDUCTION: return reductions;
    case PRIMLET_OP_SOFTMAX:
    case PRIMLET_OP_SOFTMAX_BACKWARD: return softmaxes;
    case PRIMLET_OP_QUANTIZE: return recipes;
    case PRIMLET_OP_ROPE: return pairings;
    case PRIMLET_OP_POOLING: return poolings;
    case PRIMLET_OP_RESAMPLING: return interpolations;
    default: return {};
    }
}

/// The entry of any list above that has this value, or null.
constexpr auto find(const auto& list, int32_t value) -> decltype(&list[0]) {
    for (const auto& each : list)
        if (each.value == value)
            return &each;
    return nullptr;
}

/// The entry that has this name, or null.
constexpr auto find(const auto& list, std::string_view name) -> decltype(&list[0]) {
    for (const auto& each : list)
        if (each.name == name)
            return &each;
    return nullptr;
}

/// Every name in a list, for a message.
std::string joined(const auto& list, std::string_view separator) {
    std::string all;
    for (const auto& each : list)
        all.append(all.empty() ? "" : separator).append(each.name);
    return all;
}

namespace detail {

inline constexpr std::string_view post_op_prefix = "post_op";

std::string name_in(const auto& plain, std::span<const entry> suffixes, int32_t value) {
    if (const auto* found = find(plain, value))
        return std::string{found->name};
    const slot_entry* const owner = find(slots, value & 0xFF);
    const entry* const suffix = find(suffixes, value & ~0xFF);
    return owner != nullptr && suffix != nullptr ? std::string{owner->name}.append(suffix->name) : std::string{};
}

constexpr int32_t value_in(const auto& plain, std::span<const entry> suffixes, std::string_view name) {
    if (const auto* found = find(plain, name))
        return found->value;
    for (const entry& suffix : suffixes)
        if (name.ends_with(suffix.name))
            if (const slot_entry* owner = find(slots, name.substr(0, name.size() - suffix.name.size())))
                return suffix.value + owner->value;
    return 0;
}

} // namespace detail

/// Such as "src", "weights_scales" or "post_op0". It is empty if there is no such slot.
inline std::string slot_name(primlet_slot slot) {
    if (slot >= PRIMLET_ARG_POST_OP && slot < PRIMLET_ARG_POST_OP + PRIMLET_MAX_POST_OPS)
        return std::string{detail::post_op_prefix} + std::to_string(slot - PRIMLET_ARG_POST_OP);
    return detail::name_in(slots, slot_suffixes, slot);
}

/// The reverse, which is 0 for an unknown name.
constexpr primlet_slot slot_named(std::string_view name) {
    if (name.starts_with(detail::post_op_prefix) && name.size() == detail::post_op_prefix.size() + 1 &&
        name.back() >= '0' && name.back() < '0' + PRIMLET_MAX_POST_OPS)
        return PRIMLET_ARG_POST_OP + (name.back() - '0');
    return detail::value_in(slots, slot_suffixes, name);
}

/// Such as "axis" or "weights_groups". It is empty if there is no such option.
inline std::string option_name(primlet_option_key key) { return detail::name_in(options, option_suffixes, key); }

/// The reverse, which is 0 for an unknown name.
constexpr primlet_option_key option_named(std::string_view name) {
    return detail::value_in(options, option_suffixes, name);
}

constexpr bool is_real(primlet_option_key key) {
    const option_entry* const found = find(options, key);
    return found != nullptr && found->is_real;
}

} // namespace primlet::names
