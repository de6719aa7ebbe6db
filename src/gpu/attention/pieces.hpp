// Tiles of keys form pieces. Each piece has an online softmax of its own, and their results are folded in order, so a
// row has the same bits however the pieces are dealt to blocks.
#pragma once

#include "gpu/attention/sequence.hpp"

namespace primlet::gpu::attention {

/// Up to 2^24, which a float holds exactly.
PRIMLET_DEVICE int bit_width(int value) { return larger((bits_as<int>(static_cast<float>(value)) >> 23) - 126, 0); }

/// Pieces are spaced like floating-point numbers: the first 2 << bits have 1 << shift tiles, and then their length
/// doubles after each 1 << bits. So even a huge cache has few.
class piece_grid {
public:
    /// Unless the rule is absolute, the pieces start with these keys, and are long enough to be all alike.
    PRIMLET_DEVICE piece_grid(piece_rule rule, span keys)
        : tiles_(tiles_of(keys)), origin_(rule.is_absolute ? 0 : tiles_.begin), bits_(rule.bits),
          shift_(rule.is_absolute ? rule.shift
                                  : larger(rule.shift, bit_width(larger(tiles_.size() - 1, 0)) - bits_ - 1)) {}

    PRIMLET_DEVICE static span tiles_of(span keys) {
        return keys.begin < keys.end ? span{keys.begin / tile_keys, (keys.end - 1) / tile_keys + 1} : span{0, 0};
    }

    [[nodiscard]] PRIMLET_DEVICE span pieces() const {
        return tiles_.size() > 0 ? span{piece_of(tiles_.begin), piece_of(tiles_.end - 1) + 1} : tiles_;
    }

    [[nodiscard]] PRIMLET_DEVICE span tiles_of_pieces(span pieces) const {
        return {larger(first_tile_of(pieces.begin), tiles_.begin), smaller(first_tile_of(pieces.end), tiles_.end)};
    }

    /// The pieces of one of `count` shares, which have about as many tiles each.
    [[nodiscard]] PRIMLET_DEVICE span share(int index, int count) const {
        const span all = pieces();
        if (all.size() <= count) // The longest come first.
            return {larger(all.end - index - 1, all.begin), all.end - index};
        const auto boundary = [&](int share) {
            const auto tiles = static_cast<int>(static_cast<unsigned>(tiles_.size()) * share / count);
            return tiles == 0 ? all.begin : piece_of(tiles_.begin + tiles - 1) + 1;
        };
        return {boundary(index), boundary(index + 1)};
    }

private:
    [[nodiscard]] PRIMLET_DEVICE int piece_of(int tile) const {
        const int steps = (tile - origin_) >> shift_;
        const int octave = larger(bit_width(steps) - bits_ - 1, 0);
        return (octave << bits_) + (steps >> octave);
    }

    [[nodiscard]] PRIMLET_DEVICE int first_tile_of(int piece) const {
        const int octave = larger((piece >> bits_) - 1, 0);
        return origin_ + ((piece - (octave << bits_)) << octave << shift_);
    }

    span tiles_;
    int origin_;
    int bits_;
    int shift_;
};

/// A row's largest score so far, and the sum of its weights, which are relative to that.
struct weight_sum {
    /// The max of no scores is finite, so that no difference of maxes is NaN.
    PRIMLET_DEVICE static weight_sum empty() { return {-0x1.FFFFFEp127F, 0}; }

    float max;
    float sum;
};

/// exp(score - max), for scores in the call's unit.
PRIMLET_DEVICE float weight_of(const attention_args& args, float score, float max) {
    return quick_exp2((score - max) * (args.score_unit * 1.44269504F));
}

/// Folds one more piece into a row's total, and returns the function that does the same for its weighted sums.
PRIMLET_DEVICE auto fold_piece(const attention_args& args, weight_sum& total, weight_sum piece) {
    const float max = std::fmax(total.max, piece.max);
    const auto fold = [kept = weight_of(args, total.max, max), added = weight_of(args, piece.max, max)](
                          float before, float own) { return std::fma(before, kept, own * added); };
    total = {max, fold(total.sum, piece.sum)};
    return fold;
}

} // namespace primlet::gpu::attention
