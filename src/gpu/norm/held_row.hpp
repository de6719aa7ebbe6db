// A thread's part of a row in registers, and the norms' arithmetic on it.
#pragma once

#include "gpu/device/pack_run.hpp"
#include "gpu/norm/f64_fallback.hpp"

namespace primlet::gpu {

/// A normalised element is (x - pivot) * factor + offset. The pivot is an estimate of the mean, which keeps the
/// variance from cancelling.
struct row_coefficients {
    float pivot;
    float factor;
    float offset;
};

/// Of the elements' distances from a pivot, and of their squares.
struct moments {
    float first;
    float second;

    PRIMLET_DEVICE moments operator+(moments other) const { return {first + other.first, second + other.second}; }
};

struct row_measure {
    float pivot;
    moments means;

    [[nodiscard]] PRIMLET_DEVICE float variance() const { return std::fma(-means.first, means.first, means.second); }

    /// It is not if the squares have overflowed, or lost bits to underflow or cancellation that epsilon does not cover.
    [[nodiscard]] PRIMLET_DEVICE bool is_trusted(float epsilon) const {
        const float total = means.second + epsilon;
        return total >= 0x1p-119F && total < infinity() && 2 * means.first * means.first <= total;
    }

    [[nodiscard]] PRIMLET_DEVICE row_coefficients coefficients(float epsilon) const {
        const float factor = 1 / std::sqrt(variance() + epsilon);
        return {pivot, factor, -means.first * factor};
    }
};

/// `Split` threads share the packs of a member. If that is several, or if the rows' `Format` is fixed, the problem is
/// aligned, and the code for all others is left out.
template <int Pack, class Format = any_format, int Split = 1>
class held_row {
    static constexpr bool is_fixed = !std::is_same_v<Format, any_format>;
    static constexpr int packs = norm_turns(Pack) / Split;

    /// A split member has the registers to fetch the scale and the shift with its row.
    static constexpr bool fetches_ahead = Split > 1;

    using input = pack_run<Pack, packs, Format, Pack == 8 ? 2 : 4>;
    using output = pack_run<Pack, packs, Format>;
    using weights = pack_run<Pack, packs>;

public:
    static constexpr bool is_aligned = is_fixed || Split > 1;
    static constexpr int most_threads = fetches_ahead ? norm_most_threads_for_few : norm_most_threads;

    /// The group has `count` elements from `begin` on, unless its row is beyond the last.
    PRIMLET_DEVICE held_row(const norm_args& args, std::int64_t row, std::int64_t begin, int count, int member)
        : args_(args), row_(row), is_first_of_member_(member % Split == 0) {
        const int first = (member / Split + member % Split * packs * args.members) * Pack;
        first_ = begin + first;
        left_ = row < args.row_count ? count - first : 0;
        if constexpr (is_fixed)
            for_each_of<4>([&](int role) { offsets_[role] = row * args.rows.strides[0][role]; });
        else
            offsets_ = offsets_of(args.rows, row);
    }

    /// Waits for earlier kernels first. A block that may have started before they end uses the time. Only the first row
    /// prefetches the weights, since L2 serves requests for one line one after another.
    PRIMLET_DEVICE void load(bool is_early) {
        if (is_early)
            for_each_of<2>([&](int which) { run<input>(norm_args::src + which).prefetch_all(); });
        if (row_ == 0)
            for_each_of<2>([&](int which) { run<weights>(norm_args::scale + which).prefetch_all(); });
        await_earlier_kernels();
        const auto src = run<input>(norm_args::src);
        const auto residual = run<input>(norm_args::residual);
        const auto src_bits = src.fetch();
        if constexpr (fetches_ahead)
            for_each_of<2>([&](int which) { weights_[which] = run<weights>(norm_args::scale + which).fetch(); });
        if (has(norm_args::residual)) {
            const auto residual_bits = residual.fetch();
            x_ = src.decode(src_bits);
            residual.decode_each(residual_bits, [&](int index, float added) { x_[index] += added; });
        } else {
            x_ = src.decode(src_bits);
        }
    }

    /// `share` is 1 over the group's count. Every thread of the block must take part.
    [[nodiscard]] PRIMLET_DEVICE row_measure measure(float share) const {
        if (!args_.centres) {
            const float squares = total<float>([](float sum, float x, int /*turn*/) { return std::fma(x, x, sum); });
            return {0, {0, squares * share}};
        }
        const float pivot = total<float>([](float sum, float x, int /*turn*/) { return sum + x; }) * share;
        const moments sums = total<moments>([&](moments sum, float x, int turn) {
            const float distance = x - (turn * spacing() < left_ ? pivot : 0);
            return moments{sum.first + distance, std::fma(distance, distance, sum.second)};
        });
        return {pivot, {sums.first * share, sums.second * share}};
    }

    PRIMLET_DEVICE void write(row_coefficients row) {
        if (has(norm_args::sum))
            run<output>(norm_args::sum).store(x_);
        if (args_.centres)
            for_each_of<packs * Pack>([&](int at) { x_[at] = std::fma(x_[at] - row.pivot, row.factor, row.offset); });
        else
            for_each_of<packs * Pack>([&](int at) { x_[at] *= row.factor; });
        apply(norm_args::scale, [](float y, float scale) { return y * scale; });
        apply(norm_args::shift, [](float y, float shift) { return y + shift; });
        run<output>(norm_args::dst).store(x_);
    }

    /// A split member's first thread takes all of its packs, so that the fallback's sums keep their order too.
    [[nodiscard]] PRIMLET_DEVICE member_place for_fallback(bool is_needed) const {
        return {row_, first_, is_needed && is_first_of_member_ ? left_ : 0};
    }

    [[nodiscard]] PRIMLET_DEVICE bool has_row() const { return row_ < args_.row_count; }

private:
    [[nodiscard]] PRIMLET_DEVICE bool has(int role) const { return args_.tensors[role].data != nullptr; }
    [[nodiscard]] PRIMLET_DEVICE int spacing() const { return args_.members * Pack; }

    /// The packs of one tensor. An absent one has none.
    template <class Run>
    [[nodiscard]] PRIMLET_DEVICE Run run(int role) const {
        const std::int64_t stride = is_aligned ? 1 : args_.strides[role];
        const std::int64_t offset = (role < norm_args::scale ? offsets_[role] : 0) + first_ * stride;
        const int left = role == norm_args::src || role == norm_args::dst || has(role) ? left_ : 0;
        return {args_.tensors[role], {offset, stride, spacing(), left, is_aligned || args_.aligned}};
    }

    /// Each pack is summed in order, by add(sum, x, turn), and is a leaf of the group's tree.
    template <class Sum, class Add>
    [[nodiscard]] PRIMLET_DEVICE Sum total(Add add) const {
        const auto pack_sum = [&](int turn) {
            Sum sum{};
            for_each_of<Pack>([&](int at) { sum = add(sum, x_[turn * Pack + at], turn); });
            return sum;
        };
        return tree_sum_in<!is_aligned>(args_.shape, tree_sum<packs>(pack_sum));
    }

    template <class Combine>
    PRIMLET_DEVICE void apply(int role, Combine combine) {
        if (!has(role))
            return;
        const auto visit = [&](int index, float weight) { x_[index] = combine(x_[index], weight); };
        if constexpr (fetches_ahead)
            run<weights>(role).decode_each(weights_[role - norm_args::scale], visit);
        else
            run<weights>(role).load_each(visit);
    }

    const norm_args& args_;
    std::int64_t row_;
    std::int64_t first_;
    int left_; ///< Elements from the first to the end of the group's.
    bool is_first_of_member_;
    pack<std::int64_t, 4> offsets_;
    typename output::values x_;
    pack<typename weights::fetched, 2> weights_;
};

} // namespace primlet::gpu
