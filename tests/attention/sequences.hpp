// Random layers, and sequences that exist apart from any call.
#pragma once

#include "cases.hpp"

namespace primlet::test {

inline constexpr std::array byte_types{f8_e4m3, f8_e5m2, f8_e4m3_fnuz, f8_e5m2_fnuz, s8};
inline constexpr std::array all_math_modes{math_mode::strict, math_mode::relaxed, math_mode::tf32, math_mode::bf16};

enum class scaling { none, whole, per_head, per_token };

/// What the sequences of a call share. An undefined type means that there is no such tensor.
struct attention_layer {
    int key_heads = 2;
    int group = 2;
    int size = 16;
    int value_size = size;
    std::array<data_type, 4> types{f32, f32, f32, f32}; ///< Of the query, the key, the value and dst.
    std::array<scaling, 2> scales{};                    ///< Of the key and the value.
    data_type scales_type = f32;
    data_type mask = data_type::undefined;
    bool masks_each_head = false;
    data_type slopes = data_type::undefined;
    data_type sinks = data_type::undefined;
    bool has_log_sum_exp = true;
    attention::desc how{}; ///< Only its options count.

    [[nodiscard]] int heads() const { return key_heads * group; }
};

/// Any sizes, types, scales and options, which often suit AMX.
attention_layer random_layer();

/// Its tensors are [heads, tokens, size], on random data. Copies share them.
struct sequence {
    /// A mask has tiles that it hides wholly, tiles that it leaves alone, and tiles with holes.
    sequence(const attention_layer& layer, int query_count, int key_count);

    [[nodiscard]] std::int64_t queries() const { return query.shape()[1]; }
    [[nodiscard]] std::int64_t keys() const { return cache[0].shape()[1]; }

    /// `count` queries from `first` on, over the first `key_count` keys.
    [[nodiscard]] sequence chunk(std::int64_t first, std::int64_t count, std::int64_t key_count) const;

    mutable_view query;
    std::array<mutable_view, 2> cache;  ///< The keys and the values.
    std::array<mutable_view, 2> scales; ///< Theirs, if each token has its own.
    mutable_view mask;                  ///< [heads or 1, Q, K].
    std::vector<host_tensor> owned;
};

/// Prompts, chunks, single tokens and empty sequences, with up to about 400 keys.
std::vector<sequence> random_sequences(const attention_layer& layer, int count);

void set_at(const mutable_view& tensor, const dims& index, double value);

} // namespace primlet::test
