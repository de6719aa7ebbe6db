// Attention's two products on tensor cores. The next tile of keys and values arrives while this one is multiplied.
#pragma once

#include "gpu/attention/swizzled_tile.hpp"
#include "gpu/attention/tuning.hpp"
#include "gpu/platform/warp_groups.hpp"

namespace primlet::gpu::attention {

template <int HeadSize, int Sharers>
using tensor_layout =
    fragment_layout<Sharers == 1 ? tuning::prompt_warps : 4, Sharers, slice_columns_of({PRIMLET_BF16, HeadSize})>;

template <primlet_type Type, int HeadSize, int Sharers>
class tensor_products : public tensor_layout<HeadSize, Sharers> {
    using layout = tensor_layout<HeadSize, Sharers>;
    using format = std::conditional_t<Type == PRIMLET_BF16, bf16_format, f16_format>;

    template <int Rows, int Columns>
    using tile_of = swizzled_tile<Type, layout::threads, Rows, Columns>;

    struct stage {
        tile_of<tile_keys, HeadSize> keys;
        tile_of<tile_keys, layout::slice_columns> values;
    };

    static constexpr bool is_prompt = Sharers == 1;

    /// Weights are multiplied by this, so that f16 holds the small ones.
    static constexpr float weight_unit = Type == PRIMLET_F16 ? 0x1p14F : 1;

public:
    static constexpr int least_blocks =
        is_prompt ? tuning::prompt_blocks_held(HeadSize) : tuning::decoding_blocks_held(HeadSize);

    /// The queries only pass through, so they lie over what is needed last.
    union storage {
        struct {
            stage stages[2];
            float exchanged[is_prompt ? 1 : few_rows * tile_keys];
        } later;
        struct {
            stage stages[is_prompt ? 1 : 2];
            tile_of<layout::rows, HeadSize> queries;
        } first;

        PRIMLET_DEVICE float* exchanged() { return later.exchanged; }
    };

    PRIMLET_DEVICE tensor_products(const attention_args& args, storage& shared, const std::byte* const* query_rows,
                                   int slice, bool is_careful)
        : args_(args), shared_(shared), query_rows_(query_rows), slice_(slice), is_careful_(is_careful),
          is_plain_(args.fills_tiles && !is_careful) {}

    PRIMLET_DEVICE void begin(int tile, const tile_notes& first, const tile_notes* second) {
        first_tile_ = tile;
        if (is_plain_)
            shared_.first.queries.start_plain_copy(query_rows_, 0);
        else
            shared_.first.queries.start_filling({args_.query, query_rows_, 0, false});
        start(tile, first);
        if (!is_prompt && second != nullptr)
            start(tile + 1, *second);
        else
            commit_copies();
        await_copies<1>();
        barrier();
        for_each_of<HeadSize / 16>([&](int step) {
            load_fragments<false>(
                &queries_[4 * step],
                shared_.first.queries.at(layout::warp_row() + (layout::lane() & 15), 2 * step + (layout::lane() >> 4)));
        });
    }

    [[nodiscard]] PRIMLET_DEVICE typename layout::own_scores scores(int tile, const tile_notes& notes,
                                                                    const tile_notes* next) {
        if (tile != first_tile_)
            await_copies<0>();
        stage& own = stage_of(tile);
        if (!is_plain_) {
            own.keys.finish_filling({args_.key, notes.key_rows, 0, is_careful_});
            own.values.finish_filling({args_.value, notes.value_rows, slice_ * layout::slice_columns, is_careful_});
        }
#ifdef PRIMLET_HAS_WARP_GROUPS
        if constexpr (is_prompt)
            publish_to_warp_groups();
#endif
        barrier();
        const bool starts = next != nullptr && (is_prompt || tile != first_tile_);
        if (starts && !is_plain_)
            start_filling(tile + 1, *next);
        typename layout::own_scores sums;
        pack<std::uint32_t, HeadSize / 4> queries = queries_;
#ifdef PRIMLET_HAS_WARP_GROUPS
        // ptxas 13.0 may overwrite the registers of a group's operand that outlives its product, so this one is a copy.
        if constexpr (is_prompt)
            for_each_of<HeadSize / 4>([&](int word) { queries[word] ^= tile & args_.zero; });
#endif
        multiply<false>(sums, queries, own.keys, [&] {
            if (starts && is_plain_)
                start_copies(tile + 1, *next);
        });
        return sums;
    }

    PRIMLET_DEVICE void add_weighted(typename layout::weighted_sums& sums, typename layout::all_scores weights,
                                     int tile, const tile_notes& /*notes*/) {
        const auto rounded = [&] {
            pack<std::uint32_t, tile_keys / 4> term;
            for_each_of<tile_keys / 4>(
                [&](int word) { term[word] = rounded_pair<Type>(weights[2 * word], weights[2 * word + 1]); });
            return term;
        };
        if constexpr (weight_unit != 1)
            for_each_of<tile_keys / 2>([&](int index) { weights[index] *= weight_unit; });
        auto term = rounded();
        if (!is_prompt || args_.weight_terms == 2) {
            for_each_of<tile_keys / 2>([&](int index) {
                weights[index] -= format::decode(static_cast<std::uint16_t>(term[index / 2] >> index % 2 * 16));
            });
            auto remainder = rounded();
            multiply<true>(sums, remainder, stage_of(tile).values, [] {});
        }
        multiply<true>(sums, term, stage_of(tile).values, [] {});
    }

    PRIMLET_DEVICE static float settled_sum(float sum) { return weight_unit != 1 ? sum * (1 / weight_unit) : sum; }

private:
    [[nodiscard]] PRIMLET_DEVICE stage& stage_of(int tile) const {
        return shared_.later.stages[(tile - first_tile_) & 1];
    }

    PRIMLET_DEVICE void start(int tile, const tile_notes& notes) {
        is_plain_ ? start_copies(tile, notes) : start_filling(tile, notes);
    }

    PRIMLET_DEVICE void start_copies(int tile, const tile_notes& notes) {
        stage_of(tile).keys.start_plain_copy(notes.key_rows, 0);
        stage_of(tile).values.start_plain_copy(notes.value_rows, slice_ * layout::slice_columns);
        commit_copies();
    }

    PRIMLET_DEVICE void start_filling(int tile, const tile_notes& notes) {
        stage_of(tile).keys.start_filling({args_.key, notes.key_rows, 0, is_careful_});
        stage_of(tile).values.start_filling(
            {args_.value, notes.value_rows, slice_ * layout::slice_columns, is_careful_});
        commit_copies();
    }

    /// Adds a x values to the sums, or sets them to a x transposed keys. It also calls meanwhile(), which may call no
    /// PRIMLET_COLD function.
    template <bool IsValues, int Count, int Words, class Tile, class Meanwhile>
    PRIMLET_DEVICE static void multiply(pack<float, Count>& sums, pack<std::uint32_t, Words>& a, Tile& b,
                                        Meanwhile meanwhile) {
        constexpr int steps = Words / 4;
#ifdef PRIMLET_HAS_WARP_GROUPS
        if constexpr (is_prompt) {
            run_group_products(
                sums.item, a.item,
                [&] {
                    for_each_of<steps * Count / 32>([&](int turn) {
                        const int step = turn / (Count / 32);
                        const int panel = turn % (Count / 32);
                        start_group_product<Type, IsValues>(&sums[32 * panel], &a[4 * step],
                                                            IsValues ? b.at(16 * step, 8 * panel) : b.at(0, 2 * step),
                                                            IsValues || step > 0);
                    });
                },
                meanwhile);
        } else
#endif
        {
            meanwhile();
            if constexpr (!IsValues)
                sums = pack<float, Count>::of(0);
            const int lane = layout::lane();
            for_each_of<steps * Count / 8>([&](int turn) {
                const int step = turn / (Count / 8);
                const int first = turn % (Count / 8) * 8;
                const int column = layout::column(first) & ~15;
                std::uint32_t words[4];
                load_fragments<IsValues>(
                    words, IsValues ? b.at(16 * step + (lane & 15), column / 8 + (lane >> 4))
                                    : b.at(column + (lane & 7) + (lane >> 4) * 8, 2 * step + (lane >> 3 & 1)));
                multiply_fragments<Type>(&sums[first], &a[4 * step], words);
                multiply_fragments<Type>(&sums[first + 4], &a[4 * step], words + 2);
            });
        }
    }

    const attention_args& args_;
    storage& shared_;
    const std::byte* const* query_rows_;
    int slice_;
    bool is_careful_;
    bool is_plain_;
    int first_tile_ = 0;
    pack<std::uint32_t, HeadSize / 4> queries_;
};

} // namespace primlet::gpu::attention
