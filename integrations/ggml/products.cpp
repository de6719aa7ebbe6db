// MUL_MAT, alone or with the nodes that become its post-ops.
#include "buffer.hpp"
#include "step.hpp"
#include "tensors.hpp"

namespace primlet::ggml {
namespace {

/// Plain weights are packed anew in each call, which pays only under so many rows.
constexpr std::int64_t least_rows_for_plain_weights = 32;

/// The place among a MUL_MAT's parameters of its hint, which may promise that no product is needed.
constexpr int hint_parameter = 1;

bool has_readable_src(const ggml_tensor& product) { return is_float(*product.src[1]) && is_plain(*product.src[1]); }

/// The next node, if it is a product by a pack.
ggml_tensor* take_packed_product(cursor& at) {
    ggml_tensor* const product = at.take(GGML_OP_MUL_MAT);
    return product != nullptr && is_pack(*product->src[0], 2) && has_readable_src(*product) ? product : nullptr;
}

/// Repeats its axes of size 1 to the result's shape.
const_view broadcast(const ggml_tensor& operand, const ggml_tensor& result) {
    ggml_tensor repeated = operand;
    for (int axis = 0; axis < GGML_MAX_DIMS; ++axis) {
        repeated.nb[axis] = operand.ne[axis] == 1 ? 0 : operand.nb[axis];
        repeated.ne[axis] = result.ne[axis];
    }
    return view_of(repeated);
}

bool can_broadcast(const ggml_tensor& operand, const ggml_tensor& result) {
    return std::ranges::equal(operand.ne, result.ne,
                              [](std::int64_t size, std::int64_t wanted) { return size == 1 || size == wanted; });
}

/// Writes `result`, which is the product after any post-op.
void multiply_by_pack(session& own, const ggml_tensor& product, const ggml_tensor& result,
                      const std::optional<post_op>& then = {}, const const_view& operand = {}) {
    const ggml_tensor& weights = *product.src[0];
    const ggml_tensor& src = *product.src[1];
    const arithmetic how = arithmetic_of(product, ggml_nrows(&src));
    const session::key key = key_of(weights.type, weights.ne[0], weights.ne[1], src.type, how.quantize_src, how.math,
                                    then ? then->raw.function : -1);
    const auto& layer = own.primitive<matmul>(key, [&] {
        return matmul::desc{.src = {data_type_of(src.type), {dynamic, dynamic, dynamic, src.ne[0]}},
                            .weights = matrices_of(weights, 2).desc(),
                            .dst = f32,
                            .post_ops = then ? std::vector{*then} : std::vector<post_op>{},
                            .quantize_src = how.quantize_src,
                            .math = how.math};
    });
    const stored_weights::reading pack = stored_weights_of(weights)->for_product();
    layer.execute(own.on(), {.src = view_of(src),
                             .weights = pack.weights,
                             .dst = view_of(result),
                             .post_ops = operand ? post_op_operands{operand} : post_op_operands{}});
}

/// Neighbouring matrices of src may share one of the weights, as the heads of a query share a head of the keys.
std::int64_t rows_for_each_matrix(const ggml_tensor& product) {
    return product.ne[1] * (product.ne[2] / std::max<std::int64_t>(product.src[0]->ne[2], 1));
}

bool takes_plain_weights(const ggml_tensor& product) {
    const ggml_tensor& weights = *product.src[0];
    const bool pays = process_settings().is_invariant || rows_for_each_matrix(product) >= least_rows_for_plain_weights;
    return pays && can_be_weights(weights) && is_plain(weights) && !ggml_is_empty(&weights) &&
           (weights.ne[3] == 1 || weights.ne[3] == product.ne[3]) &&
           ggml_get_op_params_i32(&product, hint_parameter) == GGML_HINT_NONE;
}

void multiply_by_plain_weights(session& own, const ggml_tensor& product) {
    const ggml_tensor& weights = *product.src[0];
    const ggml_tensor& src = *product.src[1];
    const arithmetic how = arithmetic_of(product, rows_for_each_matrix(product));
    const auto& layer =
        own.primitive<matmul>(key_of(weights.type, dynamic, dynamic, src.type, how.quantize_src, how.math), [&] {
            return matmul::desc{.src = any_shape(data_type_of(src.type), 5),
                                .weights = any_shape(data_type_of(weights.type), 5),
                                .dst = f32,
                                .quantize_src = how.quantize_src,
                                .math = how.math};
        });
    const auto in_groups = [&](const mutable_view& tensor) { return split_axis(tensor, 1, weights.ne[2]); };
    layer.execute(own.on(), {.src = in_groups(view_of(src)),
                             .weights = const_view{in_groups(matrices_of(weights, 4))},
                             .dst = in_groups(view_of(product))});
}

} // namespace

std::optional<step> match_gated_products(cursor& at) {
    const ggml_tensor* const first = take_packed_product(at);
    const ggml_tensor* const second = first != nullptr ? take_packed_product(at) : nullptr;
    ggml_tensor* const glu = second != nullptr ? at.take(GGML_OP_GLU) : nullptr;
    if (glu == nullptr || !gate_function(*glu) || first->src[1] != second->src[1] ||
        !std::ranges::is_permutation(std::array{first, second}, std::span{glu->src, 2}) || !at.is_private(*first) ||
        !at.is_private(*second))
        return {};
    const auto run = [glu](session& own) {
        multiply_by_pack(own, *glu->src[0], *glu, gate_function(*glu));
        multiply_by_pack(own, *glu->src[1], *glu, mul(any_shape(f32, 4)), view_of(*glu));
    };
    return step{glu, run, {first->src[1]}};
}

std::optional<step> match_product_and_sum(cursor& at) {
    const ggml_tensor* const product = take_packed_product(at);
    ggml_tensor* const sum = product != nullptr ? at.take(GGML_OP_ADD) : nullptr;
    if (sum == nullptr || std::ranges::count(sum->src, product) != 1 || !at.is_private(*product))
        return {};
    const ggml_tensor* const addend = sum->src[sum->src[0] == product ? 1 : 0];
    if (addend->type != GGML_TYPE_F32 || !is_plain(*addend) || !ggml_are_same_shape(sum, product) ||
        !can_broadcast(*addend, *sum))
        return {};
    const auto run = [=](session& own) {
        multiply_by_pack(own, *product, *sum, add(any_shape(f32, 4)), broadcast(*addend, *sum));
    };
    return step{sum, run, {product->src[1]}};
}

std::optional<step> match_product(cursor& at) {
    ggml_tensor* const product = at.take(GGML_OP_MUL_MAT);
    if (product == nullptr || !has_readable_src(*product))
        return {};
    if (is_pack(*product->src[0], 2))
        return step{product, [product](session& own) { multiply_by_pack(own, *product, *product); }};
    if (takes_plain_weights(*product))
        return step{product, [product](session& own) { multiply_by_plain_weights(own, *product); }};
    return {};
}

} // namespace primlet::ggml
