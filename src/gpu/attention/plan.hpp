#pragma once

#include "core/ops/attention.hpp"
#include "gpu/attention/launch.hpp"

namespace primlet::gpu::attention {

/// Whatever decides a row's bits follows from the types, the heads and the device, and not from the batch or the room.
struct plan {
    plan(const core::attention_problem& problem, const machine& device);

    /// Of the partial results of one turn.
    [[nodiscard]] std::int64_t scratch_bytes() const;

    /// The most of that, if at most so many rows decode.
    [[nodiscard]] static std::int64_t most_scratch_bytes(std::int64_t rows, std::int64_t value_size, bool invariant);

    /// Which sequences decode in each turn. Its records are left null.
    [[nodiscard]] std::int64_t turns() const;
    [[nodiscard]] partial_results turn(std::int64_t index) const;

    /// How many blocks divide each cache, when so many sequences decode at once.
    [[nodiscard]] int shares(std::int64_t sequences) const;

    product_kind kind;
    int slices;
    piece_rule decoding_pieces;
    piece_rule prompt_pieces;
    int few_queries;
    bool has_decoding;
    bool has_prompts;

private:
    std::int64_t batch_;
    std::int64_t least_shares_;
    std::int64_t blocks_per_key_head_;
    int most_pieces_;
    std::int64_t place_bytes_;
    bool by_token_;
    std::int64_t places_;
    std::int64_t places_per_turn_;
};

} // namespace primlet::gpu::attention
