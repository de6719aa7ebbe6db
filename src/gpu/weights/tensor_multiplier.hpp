// Multiplies on the tensor cores. A tile of the weights is their 16 x 16 operand, and the other has 8 lines of src, so
// the three bf16 terms of an f32 row cost no more than one. Both are exact. The tensor cores add up one part at a time,
// which is then scaled and added in f32, since their own sums are truncated.
#pragma once

#include "gpu/weights/fragment_readers.hpp"
#include "gpu/weights/tuning.hpp"

namespace primlet::gpu {

/// For up to `Sets` times 8 lines.
template <class Reader, int Sets>
class tensor_multiplier {
    static constexpr int step_length = Reader::parts * part_length;

    /// Several keep the tensor cores busy between the branches of the sets, but take registers.
    static constexpr int parts_at_once = Sets == 1 ? 1 : Reader::parts;

public:
    static constexpr primlet_type staged_type = Reader::type;
    static constexpr int team_threads = 32;
    static constexpr int shared_bytes =
        Sets == 1 ? weights_tuning::narrow_shared_bytes : weights_tuning::wide_shared_bytes;
    static constexpr int least_blocks = Sets == 1 ? weights_tuning::narrow_blocks : 1;
    static constexpr int staged_at_once = Sets == 1 ? 2 : 4;

    /// It only prefetches, so earlier kernels may still be running.
    PRIMLET_DEVICE tensor_multiplier(const few_rows_args& args, const team_work& work)
        : args_(args), reader_(args, work), prefetches_(work.is_first_reader), lines_(work.lines), step_(work.slice),
          steps_(work.is_idle ? 0 : (static_cast<int>(args.weights.k) + step_length - 1) / step_length) {
        if (work.is_idle || !prefetches_)
            return;
        reader_.prefetch_values();
        PRIMLET_NO_UNROLL
        for (int turn = 0; turn < args.plan.prefetched_steps; ++turn)
            reader_.prefetch_step(step_ + turn * args.plan.slices);
    }

    PRIMLET_DEVICE void start() {
        if (step_ < steps_)
            reader_.load(step_);
    }

    PRIMLET_DEVICE void stage(std::byte* line, int octet, float_octet x) const {
        const auto store = [&](int term, auto pair_of) {
            octet_words words;
            for_each_of<4>([&](int word) { words[word] = pair_of(x[2 * word], x[2 * word + 1]); });
            store_pack(reinterpret_cast<std::uint32_t*>(line + term * args_.plan.line_bytes) + octet * 4, words);
        };
        if (Reader::type == PRIMLET_F16 || args_.plan.terms == 1)
            return store(0, [](float low, float high) { return rounded_pair<Reader::type>(low, high); });
        const auto high_halves = [](float low, float high) {
            return pick_bytes(bits_as<std::uint32_t>(low), bits_as<std::uint32_t>(high), 0x7632);
        };
        const auto keep_rest = [&](float scale) {
            for_each_of<octet_length>([&](int index) {
                x[index] = (x[index] - bits_as<float>(bits_as<std::uint32_t>(x[index]) & 0xFFFF0000)) * scale;
            });
        };
        for_each_of<octet_length>([&](int index) { x[index] += 0.0F; }); // A NaN then shows in its high half.
        store(0, high_halves);
        keep_rest(second_term_scale);
        store(1, high_halves);
        if (args_.plan.terms == 3) {
            keep_rest(third_term_scale);
            store(2, high_halves);
        }
    }

    /// For the piece that starts at `first`.
    PRIMLET_DEVICE void multiply(std::int64_t first) {
        const few_rows_plan& plan = args_.plan;
        const int first_step = static_cast<int>(static_cast<unsigned>(first) / step_length);
        const int end = smaller(steps_, first_step + plan.piece / step_length);
        PRIMLET_NO_UNROLL
        for (; step_ < end; step_ += plan.slices) {
            const typename Reader::step taken = reader_.take();
            reader_.load(step_ + plan.slices);
            if (Reader::bits == 16 && prefetches_)
                reader_.prefetch_step(step_ + plan.prefetched_steps * plan.slices);

            const int first_part = (step_ - first_step) * Reader::parts;
            for_each_of<Reader::parts / parts_at_once>([&](int turn) {
                pack<widened_part, parts_at_once> parts;
                for_each_of<parts_at_once>(
                    [&](int part) { parts[part] = reader_.widen(taken, turn * parts_at_once + part); });
                for_each_set([&](int set) {
                    for_each_of<parts_at_once>(
                        [&](int part) { add_product(parts[part], set, first_part + turn * parts_at_once + part); });
                });
            });
            if constexpr (Reader::takes_offsets)
                if (plan.has_offsets)
                    add_offsets(reader_.offsets(taken, step_), first_part);
        }
    }

    /// As [line][column].
    PRIMLET_DEVICE void store_sums(float* to) const {
        for_each_set([&](int set) {
            for_each_of<2>([&](int side) {
                if (const int line = set * 8 + lane_of_team() % 4 * 2 + side; line < lines_)
                    store_pack(to + line * tile_columns + lane_of_team() / 4 * 2,
                               pack<float, 2>{{sums_[set][side], sums_[set][2 + side]}});
            });
        });
    }

private:
    template <class Visit>
    PRIMLET_DEVICE void for_each_set(Visit visit) const {
        for_each_of<Sets>([&](int set) {
            if (set == 0 || set * 8 < lines_)
                visit(set);
        });
    }

    /// Of a part of the tile by a set of lines. Lanes beyond the last line repeat it, and their sums are dropped.
    [[nodiscard]] PRIMLET_DEVICE pack<float, 4> product(const pack<octet_words, 2>& columns, int set, int part) const {
        const std::byte* const line =
            shared_memory() + smaller(set * 8 + lane_of_team() / 4, lines_ - 1) * args_.plan.line_bytes;
        const octet_words x =
            load_pack<4>(reinterpret_cast<const std::uint32_t*>(line) + (part * 4 + lane_of_team() % 4) * 4);
        pack<float, 4> sums{};
        for_each_of<2>([&](int half) {
            const std::uint32_t weights[]{columns[0][2 * half], columns[1][2 * half], columns[0][2 * half + 1],
                                          columns[1][2 * half + 1]};
            multiply_fragments<Reader::type>(sums.item, weights, &x[2 * half]);
        });
        return sums;
    }

    PRIMLET_DEVICE void add_product(const widened_part& weights, int set, int part) {
        const pack<float, 4> sums = product(weights.columns, set, part);
        for_each_of<4>([&](int index) {
            sums_[set][index] = std::fma(sums[index], weights.scales[index / 2], sums_[set][index]);
        });
    }

    /// An offset is multiplied by the sum of src over its part, which is a product by ones.
    PRIMLET_DEVICE void add_offsets(const pack<float, 2>& own, int first_part) {
        const auto ones = pack<octet_words, 2>::of(octet_words::of(0x3F803F80));
        PRIMLET_NO_UNROLL
        for (int part = 0; part < Reader::parts; ++part) {
            const pack<float, 2> offsets{{Reader::from_owner(own[0], part), Reader::from_owner(own[1], part)}};
            for_each_set([&](int set) {
                const pack<float, 4> sums = product(ones, set, first_part + part);
                for_each_of<4>([&](int index) {
                    if (offsets[index / 2] != 0) // Or an infinity in src would give NaN without any offsets.
                        sums_[set][index] = std::fma(sums[index], offsets[index / 2], sums_[set][index]);
                });
            });
        }
    }

    const few_rows_args& args_;
    Reader reader_;
    bool prefetches_;
    int lines_;
    int step_;
    int steps_;
    pack<pack<float, 4>, Sets> sums_{};
};

} // namespace primlet::gpu
