#include "sequences.hpp"

namespace primlet::test {
namespace {

constexpr std::size_t any_seed = 1 << 30;

bool one_in(std::size_t count) { return next_turn(count) == 0; }

data_type sometimes(const auto& types) { return one_in(3) ? in_turn(types) : data_type::undefined; }

void fill_mask_tiles(const mutable_view& mask) {
    const auto [height, width] =
        in_turn(std::array{std::pair{16, 32}, std::pair{64, 128}, std::pair{1000, 128}, std::pair{100, 200}});
    const dims shape = mask.shape();
    const int bytes = bits_of(mask.type()) / 8;
    std::array<std::array<std::byte, 4>, 4> elements{}; // Hidden, shown, and two that may add to a score.
    const std::array<double, 4> values =
        bytes == 1 ? std::array<double, 4>{0, 1, 1, 1} : std::array<double, 4>{-infinity, 0, 2.5, -1.25};
    for (std::size_t index = 0; index < values.size(); ++index)
        oracle::encode(mask.type(), values[index], elements[index].data());

    const std::uint64_t seed = next_turn(any_seed);
    oracle::random_bits random{seed};
    auto* next = static_cast<std::byte*>(mask.data());
    for (std::int64_t row = 0; row < shape[0] * shape[1]; ++row)
        for (std::int64_t key = 0; key < shape[2]; ++key) {
            const std::int64_t tile = (row / shape[1] * 64 + row % shape[1] / height) * 1024 + key / width;
            const std::int64_t kind = oracle::random_bits{seed + tile}.below(3);
            next = std::copy_n(elements[kind < 2 ? kind : random.below(4)].begin(), bytes, next);
        }
}

} // namespace

attention_layer random_layer() {
    attention_layer layer{.key_heads = in_turn(std::array{1, 2, 3}),
                          .group = in_turn(std::array{1, 1, 2, 3, 4, 8, 17}),
                          .size = in_turn(std::array{1, 2, 3, 7, 16, 17, 32, 40, 64})};
    layer.key_heads = layer.group > 4 ? 1 : layer.key_heads;
    layer.value_size = one_in(2) ? layer.size : in_turn(std::array{1, 5, 16, 33, 80});

    const data_type common = in_turn(std::array{bf16, bf16, f16, f32, f32, f32}); // Matrix units take one 16-bit type.
    for (data_type& type : layer.types)
        type = common != f32 ? common : in_turn(f32_types);
    const bool has_bytes = one_in(2);
    for (std::size_t side = 0; side < 2; ++side)
        if (has_bytes && !one_in(5)) {
            layer.types[1 + side] = in_turn(byte_types);
            layer.scales[side] = static_cast<scaling>(next_turn(4));
        }
    layer.scales_type = in_turn(f32_types);
    layer.mask = sometimes(std::array{boolean, u8, f32, f32, bf16, f16});
    layer.masks_each_head = one_in(3);
    layer.slopes = sometimes(f32_types);
    layer.sinks = sometimes(f32_types);
    layer.has_log_sum_exp = one_in(2);

    attention::desc& how = layer.how;
    how.causal = one_in(2) ? causal_mask::bottom_right : in_turn(causal_masks);
    how.window = one_in(2) ? 0 : in_turn(std::array<std::int64_t, 8>{1, 2, 7, 50, 128, 129, 200, INT64_MAX});
    if (how.causal != causal_mask::none && one_in(4))
        how.lookahead = in_turn(std::array<std::int64_t, 4>{1, 5, 130, INT64_MAX});
    how.scale = in_turn(std::array<std::optional<double>, 4>{std::nullopt, std::nullopt, 0.4, -0.1});
    how.soft_cap = one_in(3) ? in_turn(std::array{0.5, 3.0, 50.0}) : 0;
    how.math = in_turn(all_math_modes);
    how.invariant = one_in(4);
    return layer;
}

sequence::sequence(const attention_layer& layer, int query_count, int key_count) {
    const auto random = [&](data_type type, const dims& shape, double most) {
        owned.emplace_back(layout{type, shape}).fill_uniform(next_turn(any_seed), -most, most);
        return owned.back().view();
    };
    query = random(layer.types[0], {layer.heads(), query_count, layer.size}, 2);
    for (std::size_t side = 0; side < 2; ++side) {
        cache[side] =
            random(layer.types[1 + side], {layer.key_heads, key_count, side == 0 ? layer.size : layer.value_size},
                   layer.scales[side] == scaling::none ? 2 : 127);
        if (layer.scales[side] == scaling::per_token)
            scales[side] = random(layer.scales_type, {layer.key_heads, key_count, 1}, 0x1p-6);
    }
    if (layer.mask != data_type::undefined) {
        mask =
            owned.emplace_back(layout{layer.mask, {layer.masks_each_head ? layer.heads() : 1, query_count, key_count}})
                .view();
        fill_mask_tiles(mask);
    }
}

sequence sequence::chunk(std::int64_t first, std::int64_t count, std::int64_t key_count) const {
    sequence part = *this;
    part.query = slice(query, 1, first, count);
    for (mutable_view* each : {&part.cache[0], &part.cache[1], &part.scales[0], &part.scales[1]})
        if (*each)
            *each = slice(*each, 1, 0, key_count);
    if (mask)
        part.mask = slice(slice(mask, 1, first, count), 2, 0, key_count);
    return part;
}

std::vector<sequence> random_sequences(const attention_layer& layer, int count) {
    std::vector<sequence> sequences;
    while (std::ssize(sequences) < count) {
        const int queries = in_turn(std::array{0, 1, 1, 1, 2, 4, 5, 8, 16, 17, 33, 70, 140});
        const int earlier = in_turn(std::array{-queries, -queries / 2, 0, 0, 1, 15, 100, 127, 128, 256, 290});
        sequences.emplace_back(layer, queries, queries + earlier);
    }
    return sequences;
}

void set_at(const mutable_view& tensor, const dims& index, double value) {
    const std::int64_t offset = oracle::offset_of(index, tensor.strides()) * (bits_of(tensor.type()) / 8);
    oracle::encode(tensor.type(), value, static_cast<std::byte*>(tensor.data()) + offset);
}

} // namespace primlet::test
