// A thread finds the cosines and sines of a few pairs, and rotates those pairs in rows that share their position.
#include "gpu/rope/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/device/functions.hpp"
#include "gpu/device/indices.hpp"
#include "gpu/device/stored_packs.hpp"
#include "gpu/rope/tuning.hpp"

namespace primlet::gpu {
namespace {

struct rotation {
    float cos;
    float sin;

    /// Whole turns are dropped in f64, so that a late position is as exact as an early one.
    PRIMLET_DEVICE static rotation by(double turns) {
        const auto turn = static_cast<float>(turns - std::rint(turns));
        // The angle is mirrored into the first quadrant, which keeps the sine and may negate the cosine.
        const float size = std::fabs(turn);
        const float mirrored = std::fmin(size, 0.5F - size);
        const float square = mirrored * mirrored;
        const float cos = polynomial(square, -25.0067654F, 60.148201F, -85.4538269F, 64.9393539F, -19.7392082F, 1.0F);
        const float sin =
            mirrored * polynomial(square, 39.7108498F, -76.5749817F, 81.6022339F, -41.3416786F, 6.28318548F);
        return {size > 0.25F ? -cos : cos, turn < 0 ? -sin : sin};
    }

    PRIMLET_DEVICE void apply(float& a, float& b) const {
        const float first = std::fma(a, cos, -b * sin);
        b = std::fma(b, cos, a * sin);
        a = first;
    }
};

/// One thread's work. Its two packs lie half the rotated part apart with either pairing, so that neighbouring threads
/// read neighbouring packs. Only single elements of interleaved pairs lie side by side.
template <int Pack, int Turns>
class rotator {
    using packs = stored_packs<Pack, 2>;

public:
    PRIMLET_DEVICE rotator(const rope_args& args, std::int64_t thread)
        : args_(args), place_(offsets_of(args.places, thread)), first_(place_[rope_args::item] * Pack),
          heads_(static_cast<int>(smaller<std::int64_t>(args.heads - place_[rope_args::head], Turns))),
          rotates_(first_ < args.pairs) {
        const bool adjoin = Pack == 1 && args.is_interleaved;
        columns_[0] = !rotates_ ? first_ + args.pairs : adjoin ? 2 * first_ : first_;
        columns_[1] = columns_[0] + (!rotates_ ? 0 : adjoin ? 1 : args.pairs);
    }

    PRIMLET_DEVICE void run(bool prefetches) const {
        const typed_pointer positions = args_.tensors[rope_args::positions];
        const bool moves = rotates_ || !args_.is_in_place;
        const pack<double, Pack> speeds = frequencies();
        if (Pack > 1 && prefetches && moves)
            for_each_of<2 * Turns>([&](int at) {
                prefetch_element(args_.tensors[rope_args::src], offsets_in(rope_args::src, at / 2)[at % 2]);
            });
        if (prefetches && first_ == 0 && place_[rope_args::head] == 0)
            prefetch_index(positions, place_[rope_args::positions]);
        await_earlier_kernels();

        const std::int64_t position = load_index(positions, place_[rope_args::positions]);
        packs rows[Turns];
        if (moves)
            for_each_of<Turns>(
                [&](int turn) { rows[turn].load(args_.tensors[rope_args::src], offsets_in(rope_args::src, turn)); });
        if (args_.has_tables && (position < 0 || position >= args_.table_rows))
            return refuse();
        if (!moves)
            return;

        pack<rotation, Pack> angles{};
        if (!args_.has_tables)
            for_each_of<Pack>([&](int at) { angles[at] = rotation::by(speeds[at] * static_cast<double>(position)); });
        else if (rotates_)
            angles = look_up(position);
        for_each_of<Turns>([&](int turn) {
            typename packs::values x = rows[turn].decode(args_.tensors[rope_args::src].type);
            if (rotates_ && args_.is_interleaved)
                for_each_of<Pack>([&](int at) { angles[at].apply(x[2 * at], x[2 * at + 1]); });
            else if (rotates_)
                for_each_of<Pack>([&](int at) { angles[at].apply(x[at], x[Pack + at]); });
            store(turn, x);
        });
    }

private:
    /// The number of one of the thread's pairs.
    [[nodiscard]] PRIMLET_DEVICE std::int64_t pair(int at) const {
        return args_.is_interleaved ? (columns_[2 * at / Pack] + 2 * at % Pack) >> 1 : first_ + at;
    }

    /// A turn beyond the last head reads that head again, which is cheaper than a test around each load.
    [[nodiscard]] PRIMLET_DEVICE pack<std::int64_t, 2> offsets_in(int role, int turn) const {
        const std::int64_t row = place_[role] + smaller(turn, heads_ - 1) * args_.head_strides[role];
        const std::int64_t stride = Pack == 1 ? args_.strides[role] : 1;
        return {{row + columns_[0] * stride, row + columns_[1] * stride}};
    }

    /// In full turns for each position.
    [[nodiscard]] PRIMLET_DEVICE pack<double, Pack> frequencies() const {
        auto speeds = pack<double, Pack>::of(0.15915494309189535); // 1 / 2 pi
        PRIMLET_NO_UNROLL
        for (int bit = 0; bit < args_.ratio_count; ++bit)
            for_each_of<Pack>([&](int at) {
                if ((pair(at) & std::int64_t{1} << bit) != 0)
                    speeds[at] *= args_.ratios[bit];
            });
        return speeds;
    }

    [[nodiscard]] PRIMLET_DEVICE pack<rotation, Pack> look_up(std::int64_t position) const {
        const auto load = [&](const rope_args::table& from) {
            pack<std::int64_t, Pack> offsets;
            for_each_of<Pack>([&](int at) { offsets[at] = position * from.row_stride + pair(at) * from.pair_stride; });
            stored_packs<1, Pack> loaded;
            loaded.load(from.values, offsets);
            return loaded;
        };
        const stored_packs<1, Pack> loaded[]{load(args_.cos), load(args_.sin)};
        const pack<float, Pack> cos = loaded[0].decode(args_.cos.values.type);
        const pack<float, Pack> sin = loaded[1].decode(args_.sin.values.type);
        pack<rotation, Pack> angles;
        for_each_of<Pack>([&](int at) { angles[at] = {cos[at], sin[at]}; });
        return angles;
    }

    PRIMLET_DEVICE void store(int turn, const typename packs::values& x) const {
        packs::store(args_.tensors[rope_args::dst], offsets_in(rope_args::dst, turn), x,
                     [&](int index) { return turn < heads_ && (index == 0 || rotates_); });
    }

    PRIMLET_DEVICE void refuse() const {
        report(args_.bad_position);
        PRIMLET_NO_UNROLL
        for (int turn = 0; turn < heads_; ++turn)
            store(turn, packs::values::of(0));
    }

    const rope_args& args_;
    pack<std::int64_t, rope_args::roles> place_;
    std::int64_t first_; ///< The thread's first pair, if they are split in halves.
    int heads_;
    bool rotates_;
    std::int64_t columns_[2];
};

template <int Pack, int Turns>
struct rope_kernel {
    static constexpr int most_threads = rope_tuning::threads;
    static constexpr int least_blocks = rope_tuning::least_blocks;
    static constexpr bool waits_itself = true;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        if (const std::int64_t thread = block * most_threads + thread_index(); thread < args.threads)
            rotator<Pack, Turns>{args, thread}.run(block < args.early_blocks);
    }

    rope_args args;
};

template <int Pack>
void launch_in_packs(native_stream queue, const rope_args& args, int turns) {
    const std::int64_t blocks = core::ceil_div(args.threads, rope_tuning::threads);
    if (turns == 1)
        launch(queue, rope_kernel<Pack, 1>{args}, blocks);
    else if (turns == rope_tuning::turns_for_f32)
        launch(queue, rope_kernel<Pack, rope_tuning::turns_for_f32>{args}, blocks);
    else
        launch(queue, rope_kernel<Pack, rope_tuning::turns_for_16_bit>{args}, blocks);
}

} // namespace

void launch_rope(native_stream queue, const rope_args& args, int pack, int turns) {
    pack == 1 ? launch_in_packs<1>(queue, args, turns) : launch_in_packs<rope_tuning::pack>(queue, args, turns);
}

} // namespace primlet::gpu
