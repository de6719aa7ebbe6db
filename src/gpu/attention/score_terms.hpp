// Turns products of queries and keys into scores. A hidden key's is -infinity, and any other that is not finite is NaN.
#pragma once

#include "gpu/attention/tile_keys.hpp"

namespace primlet::gpu::attention {

/// Calls visit(bias_at), whose function gives what the mask adds, from the offset of an element.
template <class Visit>
PRIMLET_DEVICE void with_mask(const matrices& mask, Visit visit) {
    if (mask.elements.type == PRIMLET_U8)
        visit([&](std::int64_t offset) { return mask.elements.data[offset] != std::byte{} ? 0 : -infinity(); });
    else
        with_narrow_format(mask.elements.type, [&](auto format) {
            visit([&](std::int64_t offset) {
                return format.decode(reinterpret_cast<const stored_of<decltype(format)>*>(mask.elements.data)[offset]);
            });
        });
}

/// For the two rows of a thread.
template <class Layout>
class score_terms {
    using scores = typename Layout::own_scores;
    static constexpr int count = Layout::own_columns / 2;

public:
    PRIMLET_DEVICE score_terms(const attention_args& args, const row_tile& own) : args_(args), own_(own) {
        seen_by_all_ = own.heads.keys_seen_by(args, (own.rows.end - 1) / args.group, own.rows.begin / args.group);
        for_each_of<2>([&](int half) { queries_[half] = row(half) / args.group; });
    }

    [[nodiscard]] PRIMLET_DEVICE bool has_row(int half) const { return row(half) < own_.rows.end; }

    PRIMLET_DEVICE void apply(scores& x, int first_key, const tile_notes& notes, bool is_careful) const {
        if (args_.scales_first) {
            for_each_of<count>([&](int index) { x[index] *= notes.key_factors[Layout::column(index)]; });
            if (args_.soft_cap != 0)
                cap(x);
            if (is_given(args_.alibi_slopes))
                lower_by_distance(x, first_key);
        }
        if (is_given(args_.mask) || is_careful) {
            add_mask(x, first_key, notes, is_careful);
            return;
        }
        for_each_of<count>([&](int index) { x[index] = finite_or_nan(x[index]); });
        if (!seen_by_all_.has(first_key) || !seen_by_all_.has(first_key + tile_keys - 1))
            for_each_seen(first_key, [&](int index, bool is_seen) { x[index] = is_seen ? x[index] : -infinity(); });
    }

private:
    PRIMLET_DEVICE static float finite_or_nan(float x) { return std::fma(x, 0.0F, x); }

    [[nodiscard]] PRIMLET_DEVICE int row(int half) const { return own_.rows.begin + Layout::row(half); }

    /// Calls visit(index, whether its row sees its key before the mask).
    template <class Visit>
    PRIMLET_DEVICE void for_each_seen(int first_key, Visit visit) const {
        for_each_of<2>([&](int half) {
            const span keys = has_row(half) ? own_.heads.keys_seen_by(args_, queries_[half], queries_[half]) : span{};
            const int own_first = first_key + Layout::column(0);
            const span ahead{keys.begin - own_first, larger(keys.end, 0) - own_first};
            for_each_of<count / 2>(
                [&](int key) { visit(key / 2 * 4 + 2 * half + key % 2, ahead.has(key / 2 * 8 + key % 2)); });
        });
    }

    PRIMLET_DEVICE void cap(scores& x) const {
        const float inverse = 1 / args_.soft_cap;
        for_each_of<count>(
            [&](int index) { x[index] = args_.soft_cap * std::tanh(finite_or_nan(x[index]) * inverse); });
    }

    PRIMLET_DEVICE void lower_by_distance(scores& x, int first_key) const {
        float slopes[2];
        for_each_of<2>([&](int half) {
            slopes[half] = own_.heads.place_of_row(args_, row(half)).entry_of(args_.alibi_slopes, 0);
        });
        for_each_of<count>([&](int index) {
            const int ahead =
                first_key + Layout::column(index) - own_.heads.position_of(args_, queries_[index / 2 % 2]);
            x[index] = std::fma(-slopes[index / 2 % 2], std::fabs(static_cast<float>(ahead)), x[index]);
        });
    }

    PRIMLET_DEVICE void add_mask(scores& x, int first_key, const tile_notes& notes, bool is_careful) const {
        scores biases;
        for_each_seen(first_key, [&](int index, bool is_seen) { biases[index] = is_seen ? 0 : -infinity(); });
        if (is_given(args_.mask)) {
            const std::int64_t stride = args_.mask.column_stride;
            std::int64_t first[2];
            for_each_of<2>([&](int half) {
                first[half] = own_.heads.place_of_row(args_, row(half)).offset_in(args_.mask) +
                              (first_key + Layout::column(0)) * stride;
            });
            with_mask(args_.mask, [&](auto bias_at) {
                for_each_of<count>([&](int index) {
                    if (biases[index] == 0)
                        biases[index] = bias_at(first[index / 2 % 2] + (index / 4 * 8 + index % 2) * stride);
                });
            });
        }
        if (is_careful)
            for_each_of<count>([&](int index) {
                if (notes.is_spoiled[Layout::column(index)] && biases[index] > hiding_bias)
                    x[index] = infinity();
            });
        for_each_of<count>([&](int index) {
            x[index] = biases[index] == -infinity() ? -infinity() : finite_or_nan(x[index] + biases[index]);
        });
    }

    const attention_args& args_;
    const row_tile& own_;
    span seen_by_all_;
    int queries_[2];
};

} // namespace primlet::gpu::attention
