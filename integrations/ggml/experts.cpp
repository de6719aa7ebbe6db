// MUL_MAT_ID, alone or as the whole block of a mixture of experts.
#include "buffer.hpp"
#include "step.hpp"
#include "tensors.hpp"

#include <cstring>
#include <numeric>

namespace primlet::ggml {
namespace {

using std::int32_t;
using std::int64_t;

/// The next node, if it multiplies f32 rows by a pack of experts.
ggml_tensor* take_product(cursor& at) {
    ggml_tensor* const product = at.take(GGML_OP_MUL_MAT_ID);
    const bool fits = product != nullptr && is_pack(*product->src[0], 3) && product->src[1]->type == GGML_TYPE_F32 &&
                      is_plain(*product->src[1]) && is_plain(*product->src[2]);
    return fits ? product : nullptr;
}

arithmetic arithmetic_for_experts(const ggml_tensor& product) {
    return arithmetic_of(product, ggml_nrows(&product) / product.src[0]->ne[2]);
}

/// The nodes of one block. `gate` is null if `up` has the gate's columns too.
struct mixture {
    const ggml_tensor* gate;
    const ggml_tensor* up;
    const ggml_tensor* glu;
    const ggml_tensor* down;
    const ggml_tensor* routing;
    const ggml_tensor* result;

    /// One arithmetic serves all products, and only those of blocks round to int8.
    [[nodiscard]] std::optional<arithmetic> common_arithmetic() const {
        const arithmetic first = arithmetic_for_experts(*up);
        const arithmetic last = arithmetic_for_experts(*down);
        if (first.math != last.math || (gate != nullptr && arithmetic_for_experts(*gate) != first))
            return {};
        return std::min(first, last);
    }

    void operator()(session& own) const;
};

void mixture::operator()(session& own) const {
    const ggml_tensor& weights = *up->src[0];
    const ggml_tensor& down_weights = *down->src[0];
    const arithmetic how = common_arithmetic().value_or(arithmetic{});
    const session::key key = key_of(weights.type, weights.ne[0], weights.ne[1], weights.ne[2], down_weights.type,
                                    gate != nullptr, ggml_get_glu_op(glu), how.quantize_src, how.math);
    const auto& block = own.primitive<experts>(key, [&] {
        const tensor_desc of_up = matrices_of(weights, 3).desc();
        return experts::desc{.src = {f32, {dynamic, weights.ne[0]}},
                             .weights = of_up,
                             .down_weights = matrices_of(down_weights, 3).desc(),
                             .indices = any_shape(s32, 2),
                             .routing = any_shape(f32, 2),
                             .function = gate_function(*glu).value_or(post_op{}),
                             .quantize_src = how.quantize_src,
                             .math = how.math,
                             .gate = gate != nullptr ? of_up : tensor_desc{}};
    });
    const auto pack_of = [](const ggml_tensor* product) {
        return product != nullptr ? stored_weights_of(*product->src[0])->for_product() : stored_weights::reading{};
    };
    block.execute(own.on(), {.src = pick(view_of(*up->src[1], 3), 1, 0),
                             .weights = pack_of(up).weights,
                             .down_weights = pack_of(down).weights,
                             .indices = view_of(*up->src[2], 2),
                             .routing = pick(view_of(*routing, 3), 2, 0),
                             .dst = view_of(*result, 2),
                             .gate = pack_of(gate).weights});
}

/// Whether a private view has the rows of `whole` from this offset on, at the given strides.
bool is_part(const cursor& at, const ggml_tensor* part, const ggml_tensor& whole, std::size_t offset,
             const std::array<int64_t, 3>& shape, const std::array<std::size_t, 2>& strides) {
    return part != nullptr && part->op == GGML_OP_VIEW && part->src[0] == &whole && part->view_offs == offset &&
           std::ranges::equal(std::span{part->ne, 3}, shape) && part->ne[3] == 1 && part->nb[1] == strides[0] &&
           (shape[2] == 1 || part->nb[2] == strides[1]) && at.is_private(*part);
}

/// Takes the products up to their activation.
bool take_activation(cursor& at, mixture& block) {
    const ggml_tensor* const first = take_product(at);
    if (first == nullptr || first->src[1]->ne[1] != 1)
        return false;
    cursor ahead = at;
    const ggml_tensor* const second = take_product(ahead);
    at = second != nullptr ? ahead : at;
    const ggml_tensor* const glu = block.glu = at.take(GGML_OP_GLU);
    if (glu == nullptr || !gate_function(*glu) || !at.is_private(*glu))
        return false;
    if (second == nullptr) {
        block.up = first;
        const auto is_half = [&](int half) {
            return is_part(at, glu->src[half], *first, half * glu->ne[0] * sizeof(float),
                           {first->ne[0] / 2, first->ne[1], first->ne[2]}, {first->nb[1], first->nb[2]});
        };
        return first->ne[0] % 2 == 0 && at.is_private(*first, 2) && is_half(0) && is_half(1);
    }
    block.gate = glu->src[0];
    block.up = glu->src[1];
    return std::ranges::is_permutation(std::array{first, second}, std::span{glu->src, 2}) &&
           first->src[0]->type == second->src[0]->type && ggml_are_same_shape(first->src[0], second->src[0]) &&
           first->src[1] == second->src[1] && first->src[2] == second->src[2] && at.is_private(*first) &&
           at.is_private(*second);
}

/// Takes the chain of ADDs over each token's experts, and returns the last.
ggml_tensor* take_sum(cursor& at, const ggml_tensor& weighted) {
    const auto is_choice = [&](const ggml_tensor* part, int64_t choice) {
        return is_part(at, part, weighted, choice * weighted.nb[1], {weighted.ne[0], weighted.ne[2], 1},
                       {weighted.nb[2], 0});
    };
    ggml_tensor* sum = nullptr;
    for (int64_t choice = 1; choice < weighted.ne[1]; ++choice) {
        ggml_tensor* const next = at.take(GGML_OP_ADD);
        if (next == nullptr || !is_choice(next->src[1], choice) ||
            !(sum != nullptr ? next->src[0] == sum && at.is_private(*sum) : is_choice(next->src[0], 0)))
            return nullptr;
        sum = next;
    }
    return sum;
}

/// A product's rows in the order of their experts.
struct sorted_rows {
    explicit sorted_rows(const ggml_tensor& product);

    std::vector<int32_t> group_sizes;
    std::vector<int32_t> src_rows; ///< For each sorted row, the one of src that it reads.
    std::vector<int32_t> places;   ///< For each row of the result, its sorted row. Those of no expert come last.
};

sorted_rows::sorted_rows(const ggml_tensor& product)
    : group_sizes(product.src[0]->ne[2]), places(ggml_nrows(&product)) {
    const ggml_tensor& ids = *product.src[2];
    const int64_t chosen = ids.ne[0];
    const int64_t rows_of_token = product.src[1]->ne[1];
    for (int64_t row = 0; row < std::ssize(places); ++row) {
        int32_t& expert = places[row];
        std::memcpy(&expert, static_cast<const char*>(ids.data) + row / chosen * ids.nb[1] + row % chosen * ids.nb[0],
                    sizeof expert);
        if (expert < -1 || expert >= std::ssize(group_sizes))
            throw error(status::invalid_argument, "MUL_MAT_ID: an id is " + std::to_string(expert) +
                                                      ", expected -1 to " + std::to_string(group_sizes.size() - 1));
        if (expert >= 0)
            ++group_sizes[expert];
    }
    std::vector<int32_t> next(group_sizes.size());
    std::exclusive_scan(group_sizes.begin(), group_sizes.end(), next.begin(), 0);
    src_rows.resize(next.back() + group_sizes.back());
    for (int64_t row = 0; row < std::ssize(places); ++row) {
        const int32_t expert = places[row];
        places[row] = expert >= 0 ? next[expert]++ : static_cast<int32_t>(src_rows.size());
        if (expert >= 0)
            src_rows[places[row]] = static_cast<int32_t>(row / chosen * rows_of_token + row % chosen % rows_of_token);
    }
}

void multiply_by_chosen(session& own, const ggml_tensor& product) {
    const ggml_tensor& weights = *product.src[0];
    const ggml_tensor& src = *product.src[1];
    const int64_t k = weights.ne[0];
    const int64_t n = weights.ne[1];
    const arithmetic how = arithmetic_for_experts(product);
    const auto& layer =
        own.primitive<grouped_matmul>(key_of(weights.type, k, n, weights.ne[2], how.quantize_src, how.math), [&] {
            return grouped_matmul::desc{.src = {f32, {dynamic, k}},
                                        .weights = matrices_of(weights, 3).desc(),
                                        .group_sizes = {s32, {weights.ne[2]}},
                                        .quantize_src = how.quantize_src,
                                        .math = how.math};
        });
    const auto& copy_rows = own.primitive<gather>(
        {}, [] { return gather::desc{.table = any_shape(f32, 2), .indices = any_shape(s32, 1)}; });

    const sorted_rows order{product};
    const int64_t rows = std::ssize(order.src_rows);
    float* const inputs = own.temporary(rows * k + (rows + 1) * n);
    float* const outputs = inputs + rows * k;
    std::fill_n(outputs + rows * n, n, 0.0F);
    copy_rows.execute(own.on(), {.table = view(src.data, f32, {ggml_nrows(&src), k}),
                                 .indices = view(order.src_rows, {rows}),
                                 .dst = view(inputs, {rows, k})});
    layer.execute(own.on(), {.src = view(inputs, {rows, k}),
                             .weights = stored_weights_of(weights)->for_product().weights,
                             .group_sizes = view(order.group_sizes, {weights.ne[2]}),
                             .dst = view(outputs, {rows, n})});
    copy_rows.execute(own.on(), {.table = view(outputs, {rows + 1, n}),
                                 .indices = view(order.places, {order.places.size()}),
                                 .dst = view(product.data, f32, {order.places.size(), n})});
}

} // namespace

std::optional<step> match_mixture(cursor& at) {
    mixture block{};
    if (!take_activation(at, block))
        return {};
    const ggml_tensor* const down = block.down = take_product(at);
    const ggml_tensor* const weighted = down != nullptr ? at.take(GGML_OP_MUL) : nullptr;
    if (weighted == nullptr || down->src[1] != block.glu || down->src[2] != block.up->src[2] ||
        down->src[0]->ne[2] != block.up->src[0]->ne[2] || down->ne[0] != block.up->src[0]->ne[0] ||
        weighted->src[0] != down || !at.is_private(*down) || !at.is_private(*weighted, static_cast<int>(down->ne[1])))
        return {};
    ggml_tensor* const routing = weighted->src[1];
    if (routing->type != GGML_TYPE_F32 || !is_plain(*routing) || routing->ne[0] != 1 || routing->ne[1] != down->ne[1] ||
        routing->ne[2] != down->ne[2] || !block.common_arithmetic())
        return {};
    ggml_tensor* const sum = take_sum(at, *weighted);
    if (sum == nullptr)
        return {};
    block.routing = routing;
    block.result = sum;
    return step{sum, block, {block.up->src[1], block.up->src[2], routing}};
}

std::optional<step> match_chosen_products(cursor& at) {
    ggml_tensor* const product = take_product(at);
    if (product == nullptr || !ggml_is_contiguous(product->src[1]))
        return {};
    return step{product, [product](session& own) { multiply_by_chosen(own, *product); }};
}

} // namespace primlet::ggml
