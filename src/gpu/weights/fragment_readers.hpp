// Brings a tile of weights into the fragments of the tensor cores, exactly, a step of K at a time.
//
// Lane 4g + t holds octet t of each part, for columns 2g and 2g + 1. Those are rows g and g + 8 of the fragment, and
// the order of K within a part does not matter as long as src is staged alike.
#pragma once

#include "gpu/platform/bf16_pairs.hpp"
#include "gpu/weights/team.hpp"

namespace primlet::gpu {

/// Eight 16-bit floats.
using octet_words = pack<std::uint32_t, 4>;

/// A lane's share of one part, for its two columns.
struct widened_part {
    pack<octet_words, 2> columns;
    pack<float, 2> scales;
};

PRIMLET_DEVICE int lane_of_team() { return thread_index() & 31; }

/// Where a team's tile starts, in a pack's tiles or fragments.
PRIMLET_DEVICE const std::byte* tile_in(const stored_matrices& stored, const team_work& work) {
    const std::int64_t offset = stored.first + work.matrix * stored.batch_stride + work.tile * stored.column_stride;
    return stored.elements.data + (offset >> 3) * stored.bits;
}

/// bf16 or f16 weights that are dense along K, in whole and aligned octets.
template <primlet_type Type>
class float_reader {
public:
    static constexpr primlet_type type = Type;
    static constexpr int bits = 16;
    static constexpr int parts = parts_in_step<bits>;
    static constexpr bool takes_offsets = false;
    using step = pack<widened_part, parts>;

    PRIMLET_DEVICE float_reader(const few_rows_args& args, const team_work& work)
        : length_(static_cast<int>(args.weights.k) - lane_of_team() % 4 * octet_length) {
        const stored_matrices& stored = args.weights.codes;
        for_each_of<2>([&](int side) {
            const std::int64_t column =
                smaller(work.tile * tile_columns + lane_of_team() / 4 * 2 + side, args.weights.n - 1);
            columns_[side] = settled(reinterpret_cast<const std::uint16_t*>(stored.elements.data) + stored.first +
                                     work.matrix * stored.batch_stride + column * stored.column_stride +
                                     lane_of_team() % 4 * octet_length);
        });
    }

    PRIMLET_DEVICE void prefetch_values() const {}

    /// The four lanes of a column take a sector each.
    PRIMLET_DEVICE void prefetch_step(int index) const {
        if (const int k = index * parts * part_length + lane_of_team() % 4 * octet_length; k < length_)
            for_each_of<2>([&](int side) { prefetch(columns_[side] + k); });
    }

    PRIMLET_DEVICE void load(int index) {
        for_each_of<parts>([&](int part) {
            const int k = (index * parts + part) * part_length;
            for_each_of<2>([&](int side) {
                loaded_[part].columns[side] =
                    k < length_ ? load_pack<4>(reinterpret_cast<const std::uint32_t*>(columns_[side] + k))
                                : octet_words{};
                loaded_[part].scales[side] = 1;
            });
        });
    }

    /// What was last loaded.
    [[nodiscard]] PRIMLET_DEVICE step take() const { return loaded_; }
    [[nodiscard]] PRIMLET_DEVICE widened_part widen(const step& taken, int part) const { return taken[part]; }

private:
    int length_; ///< From this lane's first octet on.
    pack<const std::uint16_t*, 2> columns_;
    step loaded_;
};

/// The scales, zero points or offsets of a lane's two columns, from a tile in a pack.
class value_pairs {
public:
    /// Narrow values share the first word.
    using words = pack<std::uint32_t, 2>;

    PRIMLET_DEVICE value_pairs(const stored_matrices& stored, const team_work& work)
        : stored_(stored), own_(settled(tile_in(stored, work) + first_bit() / 32 * 4)) {}

    PRIMLET_DEVICE void prefetch_all(int slice, int slices) const {
        const std::byte* const tile = own_ - first_bit() / 32 * 4;
        const int bytes = static_cast<int>(stored_.column_stride) / 8 * stored_.bits;
        PRIMLET_NO_UNROLL
        for (int at = (slice * 32 + lane_of_team()) * sector_bytes; at < bytes; at += slices * 32 * sector_bytes)
            prefetch(tile + at);
    }

    /// If there are no such values, it leaves `to` as it is.
    template <bool MayBeWide = true>
    PRIMLET_DEVICE void load(std::uint32_t group, words& to) const {
        const std::uint32_t group_bytes = static_cast<std::uint32_t>(stored_.row_stride) / 8 * stored_.bits;
        const auto* const from = reinterpret_cast<const std::uint32_t*>(own_ + std::uint64_t{group} * group_bytes);
        if (stored_.bits != 0)
            to[0] = from[0];
        if (MayBeWide && stored_.bits == 32)
            to[1] = from[1];
    }

    [[nodiscard]] PRIMLET_DEVICE pack<float, 2> reals(const words& loaded) const {
        pack<float, 2> values;
        for_each_of<2>([&](int side) {
            const auto half = static_cast<std::uint16_t>(loaded[0] >> 16 * side);
            const float narrow =
                stored_.elements.type == PRIMLET_F16 ? f16_format::decode(half) : bf16_format::decode(half);
            values[side] = stored_.bits == 16 ? narrow : bits_as<float>(loaded[side]);
        });
        return values;
    }

    /// Narrow integers, from the lowest bit on.
    [[nodiscard]] PRIMLET_DEVICE std::uint32_t both(const words& loaded) const { return loaded[0] >> first_bit() % 32; }

    [[nodiscard]] PRIMLET_DEVICE int integer(const words& loaded, int side) const {
        if (stored_.bits == 32)
            return static_cast<int>(loaded[side]);
        return integer_from(both(loaded) >> side * stored_.bits & ((1U << stored_.bits) - 1), stored_.elements.type);
    }

private:
    [[nodiscard]] PRIMLET_DEVICE unsigned first_bit() const { return lane_of_team() / 4 * 2 * stored_.bits; }

    const stored_matrices& stored_;
    const std::byte* own_;
};

/// Integer codes in a pack's fragments, which become bf16 less their zero points. Lane 4g + t reads the values for
/// part t of a step, and passes them to the other three lanes of its columns.
///
/// A code in the last bits of a power of two adds itself to that, and so does the zero point, which leaves their
/// difference. Nibbles use 128 in bf16, and bytes 2^23 + 256 in f32. All of these count in a `unit` so small that the
/// sum over a part cannot overflow before it is scaled.
template <int Bits, bool TakesOffsets>
class code_reader {
    static constexpr int slab_parts = 8 / Bits;
    static constexpr int slabs = parts_in_step<Bits> / slab_parts;
    static constexpr float unit = Bits == 4 ? 0x1p-10F : 0x1p-14F;
    static constexpr auto base = __builtin_bit_cast(std::uint32_t, (Bits == 4 ? 128 : 0x1p23F + 256) * unit);
    static constexpr std::uint32_t base_pair = base | base >> 16;

public:
    static constexpr primlet_type type = PRIMLET_BF16;
    static constexpr int bits = Bits;
    static constexpr int parts = parts_in_step<Bits>;
    static constexpr bool takes_offsets = TakesOffsets;

    struct step {
        pack<pack<std::uint32_t, 4>, slabs> codes;
        pack<float, 2> scales;     ///< Of a code in units.
        std::uint32_t zero_points; ///< For each column, -128 less it in bf16, or the low half of 2^23 + 256 plus it.
        pack<int, 2> excess;       ///< Of each zero point, beyond what the codes can take.
    };

    PRIMLET_DEVICE code_reader(const few_rows_args& args, const team_work& work)
        : args_(args), work_(work), scales_(args.weights.scales, work), zero_points_(args.weights.zero_points, work),
          codes_(settled(tile_in(args.weights.codes, work) + lane_of_team() * vector_bytes)) {}

    PRIMLET_DEVICE void prefetch_values() const {
        scales_.prefetch_all(work_.slice, args_.plan.slices);
        zero_points_.prefetch_all(work_.slice, args_.plan.slices);
        if constexpr (TakesOffsets)
            value_pairs{args_.weights.offsets, work_}.prefetch_all(work_.slice, args_.plan.slices);
    }

    /// Each lane takes a sector, the odd ones in the second slab.
    PRIMLET_DEVICE void prefetch_step(int index) const {
        if (const unsigned slab = index * slabs + lane_of_team() % 2; slab <= last_slab())
            prefetch(codes_ + std::uint64_t{slab} * slab_bytes);
    }

    /// Beyond K it repeats the last slab and group, which meet zeros.
    PRIMLET_DEVICE void load(int index) {
        for_each_of<slabs>([&](int slab) {
            const std::uint64_t own = smaller<unsigned>(index * slabs + slab, last_slab());
            loaded_codes_[slab] = load_pack<4>(reinterpret_cast<const std::uint32_t*>(codes_ + own * slab_bytes));
        });
        scales_.load(group_of(index), loaded_scales_);
        zero_points_.load<TakesOffsets>(group_of(index), loaded_zero_points_);
    }

    /// What was last loaded.
    [[nodiscard]] PRIMLET_DEVICE step take() const {
        step taken{loaded_codes_, scales_.reals(loaded_scales_), 0, {}};
        for_each_of<2>([&](int side) { taken.scales[side] *= 1 / unit; });
        const std::uint32_t both = zero_points_.both(loaded_zero_points_) ^ args_.plan.sign_bits;
        if (TakesOffsets && args_.plan.has_offsets)
            take_any_zero_points(taken);
        else if constexpr (Bits == 4)
            taken.zero_points = ((both & 0xFF) * 0x1001 & 0xF000F) | base_pair | 0x80008000;
        else
            taken.zero_points = pick_bytes(both, 1, 0x4140);
        return taken;
    }

    [[nodiscard]] PRIMLET_DEVICE widened_part widen(const step& taken, int part) const {
        const std::uint32_t zero_points = from_owner(taken.zero_points, part);
        widened_part result;
        for_each_of<2>([&](int side) {
            const int word = (part % slab_parts * 2 + side) * Bits / 4;
            result.columns[side] = widen_octet(&taken.codes[part / slab_parts][word], zero_points, side);
            result.scales[side] = from_owner(taken.scales[side], part);
        });
        return result;
    }

    /// For the part whose values this lane reads.
    [[nodiscard]] PRIMLET_DEVICE pack<float, 2> offsets(const step& taken, int index) const {
        const value_pairs stored{args_.weights.offsets, work_};
        value_pairs::words loaded{};
        stored.load(group_of(index), loaded);
        pack<float, 2> result = stored.reals(loaded);
        for_each_of<2>([&](int side) {
            result[side] = std::fma(-taken.scales[side], static_cast<float>(taken.excess[side]) * unit, result[side]);
        });
        return result;
    }

    /// From the lane that read the values of this part.
    template <class T>
    PRIMLET_DEVICE static T from_owner(T value, int part) {
        return bits_as<T>(exchange_word(bits_as<std::uint32_t>(value), lane_of_team() % parts ^ part));
    }

private:
    [[nodiscard]] PRIMLET_DEVICE unsigned last_slab() const { return args_.plan.last_part / slab_parts; }

    [[nodiscard]] PRIMLET_DEVICE std::uint32_t group_of(int index) const {
        const auto part = smaller<unsigned>(index * parts + lane_of_team() % parts, args_.plan.last_part);
        return static_cast<std::uint32_t>(std::uint64_t{part} * args_.plan.group_multiplier >> 31);
    }

    /// A code less its zero point must fit the 8 bits of bf16, so a zero point counts only up to just beyond the range
    /// of the codes. The rest has the same sign, and joins the offset.
    PRIMLET_DEVICE void take_any_zero_points(step& taken) const {
        const auto bias = static_cast<int>(args_.plan.sign_bits & ((1U << Bits) - 1));
        for_each_of<2>([&](int side) {
            const int given = zero_points_.integer(loaded_zero_points_, side);
            const int point = given < -1 - bias ? -1 - bias : smaller(given, (1 << Bits) - bias);
            const std::uint32_t half =
                Bits == 4 ? bits_as<std::uint32_t>(static_cast<float>(-128 - bias - point) * unit) >> 16
                          : 256 + bias + point;
            taken.zero_points |= half << 16 * side;
            taken.excess[side] = given - point;
        });
    }

    PRIMLET_DEVICE octet_words widen_octet(const std::uint32_t* codes, std::uint32_t zero_points, int side) const {
        octet_words result;
        if constexpr (Bits == 4) {
            const std::uint32_t flips = base_pair | (args_.plan.sign_bits & 0xF000F);
            const std::uint32_t negated = pick_bytes(zero_points, 0, side == 0 ? 0x1010 : 0x3232);
            for_each_of<4>(
                [&](int word) { result[word] = add_bf16_pairs((*codes >> 4 * word & 0xF000F) ^ flips, negated); });
        } else {
            const auto zero_point = bits_as<float>(pick_bytes(zero_points, base, side == 0 ? 0x7610 : 0x7632));
            const auto value = [&](int index) {
                const std::uint32_t four = codes[index / 4] ^ args_.plan.sign_bits;
                return bits_as<std::uint32_t>(bits_as<float>(pick_bytes(four, base, 0x7650 + index % 4)) - zero_point);
            };
            for_each_of<4>([&](int word) { result[word] = pick_bytes(value(2 * word), value(2 * word + 1), 0x7632); });
        }
        return result;
    }

    const few_rows_args& args_;
    team_work work_;
    value_pairs scales_;
    value_pairs zero_points_;
    const std::byte* codes_;
    pack<pack<std::uint32_t, 4>, slabs> loaded_codes_;
    value_pairs::words loaded_scales_ = value_pairs::words::of(bits_as<std::uint32_t>(1.0F));
    value_pairs::words loaded_zero_points_{};
};

} // namespace primlet::gpu
