// How a group's scale and zero point are chosen. The arithmetic is the CPU's, but for the order of long sums.
#pragma once

#include "gpu/device/functions.hpp"
#include "gpu/device/scales.hpp"
#include "gpu/quantize/team.hpp"

namespace primlet::gpu {

/// Adding this to a small number rounds it, and leaves the whole number in the lowest bits.
constexpr float rounding_shift = 0x1.8p23F;

PRIMLET_DEVICE float shifted_between(float x, float least, float most) {
    return std::fmin(std::fmax(x, least), most) + rounding_shift;
}

PRIMLET_DEVICE float nearest_between(float x, float least, float most) {
    return shifted_between(x, least, most) - rounding_shift;
}

/// Divides a group by its scale with one reciprocal. The first correction brings a quotient within a unit in the last
/// place, and the second then rounds it as a division does, unless it is far too small to matter to a code.
PRIMLET_DEVICE quantize_team::values divided(quantize_team::values x, float scale) {
    // A power of two keeps the reciprocal and the remainders within range.
    const float size = std::fabs(scale);
    const float power = size < 0x1p-40F ? 0x1p80F : size > 0x1p40F ? 0x1p-80F : 1;
    const float inverse = 1 / (scale * power);
    const float divisor = inverse == 0 ? 0 : scale * power; // An infinite one would turn quotients of 0 into NaN.
    for_each_of<quantize_team::held>([&](int index) {
        const float dividend = x[index] * power;
        x[index] = dividend * inverse;
        for_each_of<2>([&](int /*correction*/) {
            x[index] = std::fma(std::fma(-x[index], divisor, dividend), inverse, x[index]);
        });
    });
    return x;
}

/// It holds zero. A NaN goes to `most`.
struct value_range {
    float least;
    float most;

    PRIMLET_DEVICE void widen(const quantize_team::values& x) {
        bool has_nan = is_nan(most);
        for_each_of<quantize_team::held>([&](int index) {
            least = std::fmin(least, x[index]);
            most = std::fmax(most, x[index]);
            has_nan |= is_nan(x[index]);
        });
        most = has_nan ? bits_as<float>(nan_bits) : most;
    }

    PRIMLET_DEVICE static value_range joined(value_range a, value_range b) {
        return {std::fmin(a.least, b.least), max_or_nan(a.most, b.most)};
    }
};

struct code_grid {
    float scale;
    float zero_point;
};

PRIMLET_DEVICE code_grid covering_grid(const quantize_args& args, value_range range) {
    const core::search_space& space = args.space;
    const float half_range =
        space.has_zero_points ? range.most / 2 - range.least / 2 : max_or_nan(range.most, -range.least);
    const float scale = covering_scale(half_range, args.extent, args.tensors[quantize_args::scales].type);
    if (!space.has_zero_points)
        return {scale, 0};
    const float above_least = std::fmin(-range.least / scale, space.most_code - space.least_code);
    return {scale, nearest_between(space.least_code + above_least, space.least_code, space.most_code)};
}

/// The recipe of least error. It tries a row of scales on a group, and fits the best one anew to the codes that it
/// gave. The result is kept only if, as it is stored, it beats the grid that covers the group's range.
class scale_search {
public:
    /// `first` is what the team loaded in its first turn.
    PRIMLET_DEVICE scale_search(const quantize_args& args, const quantize_team& team, code_grid covering,
                                const quantize_team::values& first)
        : args_(args), team_(team), covering_(covering), steps_(divided(first, covering.scale)) {}

    [[nodiscard]] PRIMLET_DEVICE code_grid best_for(value_range range) {
        const code_grid found = best_trial({range.least / covering_.scale, range.most / covering_.scale});
        const float factor = covering_.scale / found.scale;
        const float covering_error = measure({1, covering_.zero_point}).errors;
        // A group of zeros, or one that is not finite, has NaN here and keeps its values.
        return measure({factor, found.zero_point}).errors < covering_error * factor * factor ? found : covering_;
    }

private:
    struct trial {
        float factor; ///< The covering scale, divided by this one.
        float zero_point;
    };

    /// With y = x / a trial's scale and q = its code - the zero point, these are of (y - q)², (y - q) q and q². In
    /// those terms they neither overflow nor cancel.
    struct sums {
        float errors;
        float products;
        float squares;
    };

    /// Without zero points, a group's extreme goes to the negative side, which has one code more. With them, the middle
    /// of its range goes to the middle of the codes.
    [[nodiscard]] PRIMLET_DEVICE trial propose(value_range range, float overshoot) const {
        const core::search_space& space = args_.space;
        if (!space.has_zero_points)
            return {(overshoot - space.least_code) / (range.most > -range.least ? -range.most : -range.least), 0};
        const float factor = ((space.most_code - space.least_code) / 2 + overshoot) / ((range.most - range.least) / 2);
        const float centred = (space.least_code + space.most_code - (range.least + range.most) * factor) / 2;
        return {factor, nearest_between(centred, space.least_code, space.most_code)};
    }

    /// A group that takes one turn stays in the team's registers, and a longer one is read again.
    [[nodiscard]] PRIMLET_DEVICE sums measure(trial tried) {
        const float least = args_.space.least_code - tried.zero_point;
        const float most = args_.space.most_code - tried.zero_point;
        const auto added = [](sums a, sums b) {
            return sums{a.errors + b.errors, a.products + b.products, a.squares + b.squares};
        };
        sums total{};
        PRIMLET_NO_UNROLL
        for (std::int64_t turn = 0; turn < args_.turns; ++turn) {
            if (args_.turns > 1)
                steps_ = divided(team_.load(turn), covering_.scale);
            sums own{};
            for_each_of<quantize_team::held>([&](int index) {
                const float y = steps_[index] * tried.factor;
                const float code = nearest_between(y, least, most);
                own = {std::fma(y - code, y - code, own.errors), std::fma(y - code, code, own.products),
                       std::fma(code, code, own.squares)};
            });
            total = added(total, own);
        }
        return team_.reduce(total, added);
    }

    /// The scale is Σ x² / Σ x q for the codes that allow the least error, as its type stores it. Unlike the scale of
    /// least squares, that does not shrink the weights.
    [[nodiscard]] PRIMLET_DEVICE code_grid best_trial(value_range range) {
        float least_error = infinity();
        code_grid best{bits_as<float>(nan_bits), 0};
        PRIMLET_NO_UNROLL
        for (const float overshoot : args_.space.overshoots) {
            const trial tried = propose(range, overshoot);
            const auto [errors, products, squares] = measure(tried);
            const float step = 1 / tried.factor;
            if (const float error = (errors - products * products / squares) * step * step; error < least_error) {
                least_error = error;
                best = {std::fma((products + errors) / (squares + products), step, step), tried.zero_point};
            }
        }
        with_narrow_format(args_.tensors[quantize_args::scales].type, [&](auto format) {
            best.scale = format.decode(format.encode(best.scale * covering_.scale));
        });
        return best;
    }

    const quantize_args& args_;
    const quantize_team& team_;
    code_grid covering_;
    quantize_team::values steps_; ///< The thread's elements, divided by the covering scale.
};

} // namespace primlet::gpu
