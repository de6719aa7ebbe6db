// Attention's two products on any GPU, for any types and sizes. Operands pass through shared memory as floats.
#pragma once

#include "gpu/attention/tile_keys.hpp"
#include "gpu/device/group.hpp"

namespace primlet::gpu::attention {

/// Puts 64 columns of up to 64 rows in shared memory. It takes a block of 128 threads.
PRIMLET_COLD void stage_floats(float* to, int pitch, const matrices& tensor, const std::byte* const* rows,
                               int row_count, int first_column, bool is_careful) {
    const int first_row = thread_index() / 8;
    const int column = first_column + thread_index() % 8 * 8;
    to += thread_index() % 8 * 8;
    if (!tensor.has_vectors || is_careful) {
        PRIMLET_NO_UNROLL
        for (int index = 0; index < row_count / 2; ++index) {
            const int row = first_row + index / 8 * 16;
            const float x = element_of(tensor, rows[row], column + index % 8);
            to[row * pitch + index % 8] = is_careful ? finite_or_zero(x) : x;
        }
        return;
    }
    with_format_of(tensor, [&](auto format) {
        using stored = stored_of<decltype(format)>;
        auto bits = pack<pack<stored, 8>, 4>::of({});
        for_each_of<4>([&](int turn) {
            const int row = first_row + 16 * turn;
            if (row < row_count && rows[row] != nullptr && column < tensor.size)
                bits[turn] = load_pack<8>(reinterpret_cast<const stored*>(rows[row]) + column);
        });
        for_each_of<4>([&](int turn) {
            pack<float, 8> values;
            for_each_of<8>([&](int index) { values[index] = format.decode(bits[turn][index]); });
            if (const int row = first_row + 16 * turn; row < row_count)
                store_pack(to + row * pitch, values);
        });
    });
}

template <int Sharers>
class fma_products : public fragment_layout<4, Sharers, 128> {
    using layout = fragment_layout<4, Sharers, 128>;

    /// Queries stay in shared memory if they are no longer than this.
    static constexpr int query_columns = 128;

    // One more vector in each row keeps the rows that a warp reads at once in different banks.
    static constexpr int query_pitch = query_columns + 4;
    static constexpr int pitch = 64 + 4;

public:
    static constexpr int least_blocks = Sharers == 1 ? 2 : 4;

    struct storage {
        alignas(vector_bytes) float queries[layout::rows * query_pitch];
        alignas(vector_bytes) float cached[tile_keys * pitch];
        alignas(vector_bytes) float scores[Sharers == 1 ? 4 : few_rows * tile_keys];

        PRIMLET_DEVICE float* exchanged() { return scores; }
    };

    PRIMLET_DEVICE fma_products(const attention_args& args, storage& shared, const std::byte* const* query_rows,
                                int slice, bool is_careful)
        : args_(args), shared_(shared), query_rows_(query_rows), slice_(slice), is_careful_(is_careful) {}

    PRIMLET_DEVICE void begin(int /*tile*/, const tile_notes& /*first*/, const tile_notes* /*second*/) {
        stage_queries(0);
    }

    [[nodiscard]] PRIMLET_DEVICE typename layout::own_scores scores(int /*tile*/, const tile_notes& notes,
                                                                    const tile_notes* /*next*/) {
        auto sums = layout::own_scores::of(0);
        barrier();
        for (int first = 0; first < args_.key.size; first += 64) {
            if (first > 0)
                barrier();
            if (args_.key.size > query_columns && first % query_columns == 0)
                stage_queries(first);
            stage_floats(shared_.cached, pitch, args_.key, notes.key_rows, tile_keys, first, is_careful_);
            barrier();
            add_scores(sums, shared_.queries + first % query_columns, smaller(args_.key.size - first, 64));
        }
        return sums;
    }

    PRIMLET_DEVICE void add_weighted(typename layout::weighted_sums& sums, const typename layout::all_scores& weights,
                                     int /*tile*/, const tile_notes& notes) {
        for_each_of<2>([&](int half) {
            const int first = slice_ * layout::slice_columns + 64 * half;
            if (first >= args_.value.size)
                return;
            barrier();
            stage_floats(shared_.cached, pitch, args_.value, notes.value_rows, tile_keys, first, is_careful_);
            barrier();
            add_columns(&sums[half * held], weights);
        });
    }

    PRIMLET_DEVICE static float settled_sum(float sum) { return sum; }

private:
    static constexpr int held = layout::own_columns / 2;

    PRIMLET_DEVICE void stage_queries(int first) {
        for (int column = 0; column < query_columns && first + column < args_.query.size; column += 64)
            stage_floats(shared_.queries + column, query_pitch, args_.query, query_rows_, layout::rows, first + column,
                         false);
    }

    PRIMLET_DEVICE void add_scores(typename layout::own_scores& sums, const float* queries, int count) const {
        for (int place = 0; place < count; place += 4) {
            const pack<float, 4> own[]{load_pack<4>(queries + layout::row(0) * query_pitch + place),
                                       load_pack<4>(queries + layout::row(1) * query_pitch + place)};
            for_each_of<held / 2>([&](int own_key) {
                const int index = own_key / 2 * 4 + own_key % 2;
                const pack<float, 4> key = load_pack<4>(shared_.cached + layout::column(index) * pitch + place);
                for_each_of<8>([&](int step) {
                    float& sum = sums[index + step % 2 * 2];
                    sum = std::fma(own[step % 2][step / 2], key[step / 2], sum);
                });
            });
        }
    }

    /// The four threads that have a row's weights take turns to lend theirs.
    PRIMLET_DEVICE void add_columns(float* sums, const typename layout::all_scores& weights) const {
        PRIMLET_NO_UNROLL
        for (int distance = 0; distance < 4; ++distance) {
            const float* const values = shared_.cached + 2 * ((layout::lane() ^ distance) & 3) * pitch;
            for_each_of<tile_keys / 4>([&](int lent) {
                const int index = lent / 2 * 4 + lent % 2;
                const float own[]{exchange(weights[index], distance), exchange(weights[index + 2], distance)};
                for_each_of<held / 4>([&](int fragment) {
                    const pack<float, 2> value =
                        load_pack<2>(values + (lent / 2 * 8 + lent % 2) * pitch + layout::column(4 * fragment));
                    for_each_of<4>([&](int place) {
                        sums[4 * fragment + place] =
                            std::fma(own[place / 2], value[place % 2], sums[4 * fragment + place]);
                    });
                });
            });
        }
    }

    const attention_args& args_;
    storage& shared_;
    const std::byte* const* query_rows_;
    int slice_;
    bool is_careful_;
};

} // namespace primlet::gpu::attention
