// FLASH_ATTN_EXT.
#include "buffer.hpp"
#include "step.hpp"
#include "tensors.hpp"

namespace primlet::ggml {
namespace {

using std::int32_t;
using std::int64_t;

enum source { query, key, value, mask, sinks, cache_rows, known_sources };
enum parameter { scale, alibi_bias, soft_cap, precision, most_visible_keys, known_parameters };

int64_t keys_of(const ggml_tensor& node) {
    return node.src[cache_rows] != nullptr ? node.src[cache_rows]->ne[0] : node.src[key]->ne[1];
}

bool is_supported(const ggml_tensor& node) {
    const ggml_tensor& q = *node.src[query];
    const ggml_tensor& k = *node.src[key];
    const ggml_tensor& v = *node.src[value];
    const ggml_tensor* const hides = node.src[mask];
    const auto is_unset = [](auto entry) { return !entry; };
    const auto is_readable = [](const ggml_tensor* tensor) { return tensor == nullptr || is_plain(*tensor); };
    const auto broadcasts = [&](int axis) { return hides->ne[axis] == 1 || hides->ne[axis] == q.ne[axis]; };
    // ggml's ALiBi multiplies the mask by each head's slope, whatever distances the mask has.
    return is_float(q) && is_float(k) && is_float(v) && k.ne[1] == v.ne[1] && k.ne[2] == v.ne[2] &&
           !ggml_is_empty(&k) && (hides == nullptr || (broadcasts(2) && broadcasts(3) && hides->ne[1] >= q.ne[1])) &&
           ggml_get_op_params_f32(&node, alibi_bias) == 0 && std::ranges::all_of(node.src, is_readable) &&
           std::ranges::all_of(std::span{node.src}.subspan(known_sources), is_unset) &&
           std::ranges::all_of(std::span{node.op_params}.subspan(known_parameters), is_unset);
}

const attention& primitive_for(session& own, const ggml_tensor& node) {
    const auto has = [&](source which) { return node.src[which] != nullptr; };
    const auto desc_of = [&](source which) {
        return tensor_desc{data_type_of(node.src[which]->type), {dynamic, dynamic, dynamic, node.src[which]->ne[0]}};
    };
    const float factor = ggml_get_op_params_f32(&node, scale);
    const float cap = ggml_get_op_params_f32(&node, soft_cap);
    const session::key settings =
        key_of(node.src[query]->type, node.src[key]->type, node.src[value]->type, node.src[key]->ne[0], node.ne[0],
               has(mask), has(sinks), has(cache_rows), factor, cap);
    return own.primitive<attention>(settings, [&] {
        const auto optional = [&](source which, data_type type, int rank) {
            return has(which) ? any_shape(type, rank) : tensor_desc{};
        };
        // Without AMX, invariance costs nothing. With it, tf32 keeps more of a query than ggml's f16 does.
        return attention::desc{.query = desc_of(query),
                               .key = desc_of(key),
                               .value = desc_of(value),
                               .dst = f32,
                               .mask = optional(mask, f16, 4),
                               .key_lengths = optional(cache_rows, s32, 1),
                               .page_table = optional(cache_rows, s32, 2),
                               .sinks = optional(sinks, f32, 1),
                               .scale = factor,
                               .soft_cap = std::abs(cap),
                               .math = math_mode::tf32,
                               .invariant = process_settings().is_invariant || !process_settings().has_matrix_unit};
    });
}

/// The rows of a cache that sequences share, as pages of one key.
struct page_table {
    explicit page_table(const ggml_tensor& rows) : lengths(rows.ne[1]) {
        pages.reserve(ggml_nelements(&rows));
        for (int64_t sequence = 0; sequence < rows.ne[1]; ++sequence) {
            const auto* const own =
                reinterpret_cast<const int32_t*>(static_cast<const char*>(rows.data) + sequence * rows.nb[1]);
            for (int32_t place = 0; place < rows.ne[0]; ++place) {
                // A negative row is padding, which the mask hides.
                pages.push_back(std::max(own[place], 0));
                lengths[sequence] = own[place] >= 0 ? place + 1 : lengths[sequence];
            }
        }
    }

    std::vector<int32_t> pages;
    std::vector<int32_t> lengths;
};

void attend(session& own, const ggml_tensor& node) {
    attention::args args{.query = view_of(*node.src[query]),
                         .key = view_of(*node.src[key]),
                         .value = view_of(*node.src[value]),
                         .dst = swap_axes(view_of(node), 1, 2)};
    if (node.src[mask] != nullptr) // It may be padded along both axes.
        args.mask = slice(slice(view_of(*node.src[mask]), 2, 0, node.src[query]->ne[1]), 3, 0, keys_of(node));
    if (node.src[sinks] != nullptr)
        args.sinks = view_of(*node.src[sinks], 1);
    std::optional<page_table> table;
    if (const ggml_tensor* const rows = node.src[cache_rows]) {
        const page_table& made = table.emplace(*rows);
        args.key = swap_axes(args.key, 0, 2);
        args.value = swap_axes(args.value, 0, 2);
        args.page_table = view(made.pages, {rows->ne[1], rows->ne[0]});
        args.key_lengths = view(made.lengths, {rows->ne[1]});
    }
    primitive_for(own, node).execute(own.on(), args);
}

} // namespace

std::optional<step> match_attention(cursor& at) {
    ggml_tensor* const node = at.take(GGML_OP_FLASH_ATTN_EXT);
    if (node == nullptr || !is_supported(*node))
        return {};
    return step{node, [node](session& own) { attend(own, *node); }};
}

} // namespace primlet::ggml
