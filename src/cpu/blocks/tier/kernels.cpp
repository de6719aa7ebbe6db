#include "cpu/blocks/tier/layouts.hpp"
#include "cpu/simd/formats.hpp"
#include "cpu/simd/lookup.hpp"

namespace primlet::cpu::blocks::PRIMLET_TIER {
namespace {

/// Calls visit(at, a word of the widest type that divides so many bytes).
template <int Count, class Visit>
PRIMLET_INLINE void for_each_word(Visit visit) {
    constexpr int step = Count < vector_bytes ? Count : vector_bytes;
    using word = std::conditional_t<step == 4, std::uint32_t, raw<std::uint32_t, (step < 16 ? 16 : step) / 4>>;
    for_each_of<Count / step>([&](int index) { visit(index * step, word{}); });
}

constexpr std::uint32_t in_each_byte(int width) { return ((1U << width) - 1) * 0x01010101; }

/// It takes a field's low bits before its high ones.
struct reader {
    template <int Count>
    PRIMLET_INLINE void bits(std::uint8_t* field, int shift, int byte, int first, int width) const {
        for_each_word<Count>([&]<class Word>(int at, Word none) {
            const Word own = (load_raw<Word>(block + byte + at) >> first & in_each_byte(width)) << shift;
            store_raw(field + at, own | (shift > 0 ? load_raw<Word>(field + at) : none));
        });
    }

    PRIMLET_INLINE void half(std::uint8_t* field, int byte) const { std::memcpy(field, block + byte, 2); }

    PRIMLET_INLINE void flags(std::uint8_t* codes, int byte) const {
        using sixteen = raw<std::uint8_t, 16>;
        for_each_of<2>([&](int part) {
            const auto spread = [&](int at) {
                return load_raw<std::uint8_t>(block + byte + 2 * part + at) * 0x0101010101010101UL;
            };
            const auto flag = bits_as<sixteen>(raw<std::uint64_t, 2>{spread(0), spread(1)} & 0x8040201008040201UL);
            store_raw(codes + 16 * part, load_raw<sixteen>(codes + 16 * part) | (bits_as<sixteen>(flag != 0) & 0x10));
        });
    }

    /// The two least are subnormal.
    PRIMLET_INLINE void exponent(std::uint8_t* field, int byte) const {
        const int biased = load_raw<std::uint8_t>(block + byte);
        store_raw(field, static_cast<std::uint16_t>(biased < 2 ? 0x20 << biased : (biased - 1) << 7));
    }

    const std::byte* block;
};

/// It adds to a block of zeros.
struct writer {
    template <int Count>
    PRIMLET_INLINE void bits(const std::uint8_t* field, int shift, int byte, int first, int width) const {
        for_each_word<Count>([&]<class Word>(int at, Word /*none*/) {
            const Word own = (load_raw<Word>(field + at) >> shift & in_each_byte(width)) << first;
            store_raw(block + byte + at, own | load_raw<Word>(block + byte + at));
        });
    }

    PRIMLET_INLINE void half(const std::uint8_t* field, int byte) const { std::memcpy(block + byte, field, 2); }

    PRIMLET_INLINE void flags(const std::uint8_t* codes, int byte) const {
        std::uint32_t all = 0;
        for (int index = 0; index < 32; ++index)
            all |= (codes[index] >> 4 & 1U) << index;
        store_raw(block + byte, all);
    }

    PRIMLET_INLINE void exponent(const std::uint8_t* field, int byte) const {
        const int half = load_raw<std::uint16_t>(field);
        store_raw(block + byte, static_cast<std::uint8_t>(half < 0x80 ? half >> 6 : (half >> 7) + 1));
    }

    std::byte* block;
};

/// Calls move(place in the parts, place in the fields, bytes) for all that one block of a row has.
template <class Layout, class Move>
PRIMLET_INLINE void for_each_part(const parts& row, std::int64_t block, fields<Layout::elements>& own, Move move) {
    constexpr format facts = format_of(Layout::type);
    move(row.codes + block * Layout::elements, own.codes, Layout::elements);
    if constexpr (facts.has_factors) {
        constexpr int groups = Layout::elements / facts.group;
        for_each_of<groups>([&](int group) {
            move(row.scales + (block * groups + group) * row.stride, own.scales + group, 1);
            if constexpr (facts.has_mins)
                move(row.mins + (block * groups + group) * row.stride, own.mins + group, 1);
        });
        move(row.factors + 2 * block * row.stride, own.factor, 2);
        if constexpr (facts.has_mins)
            move(row.min_factors + 2 * block * row.stride, own.min_factor, 2);
    } else {
        move(row.scales + 2 * block * row.stride, own.scales, 2);
    }
}

/// Calls visit(index, fields) for each block.
template <class Layout, class Visit>
PRIMLET_INLINE void read_blocks(const std::byte* from, std::int64_t count, Visit visit) {
    for (std::int64_t block = 0; block < count / Layout::elements; ++block) {
        fields<Layout::elements> own;
        reader source{from + block * Layout::bytes};
        Layout::visit(source, own);
        visit(block, own);
    }
}

[[gnu::flatten]] void split(primlet_type type, const std::byte* from, std::int64_t count, const parts& given) {
    with_layout(type, [&, to = given]<class Layout>(Layout /*which*/) {
        read_blocks<Layout>(from, count, [&](std::int64_t block, auto& own) {
            for_each_part<Layout>(to, block, own,
                                  [](void* part, const void* field, int bytes) { std::memcpy(part, field, bytes); });
        });
    });
}

[[gnu::flatten]] void join(primlet_type type, const parts& given, std::int64_t count, std::byte* to) {
    with_layout(type, [&, from = given]<class Layout>(Layout /*which*/) {
        for (std::int64_t block = 0; block < count / Layout::elements; ++block) {
            fields<Layout::elements> own;
            for_each_part<Layout>(from, block, own,
                                  [](const void* part, void* field, int bytes) { std::memcpy(field, part, bytes); });
            writer target{to + block * Layout::bytes};
            std::memset(target.block, 0, Layout::bytes);
            Layout::visit(target, own);
        }
    });
}

template <class Format>
PRIMLET_INLINE vfloat in_all_lanes(const std::uint8_t* half) {
    return Format{}.decode(raw<std::uint16_t, lanes>{} + load_raw<std::uint16_t>(half));
}

template <class Layout>
PRIMLET_INLINE void dequantize_block(fields<Layout::elements>& own, float* to) {
    constexpr format facts = format_of(Layout::type);
    if constexpr (facts.table != nullptr)
        for (int at = 0; at < Layout::elements; at += 16)
            store_raw(own.codes + at, look_up_bytes(facts.table, load_raw<raw<std::uint8_t, 16>>(own.codes + at)));
    using half_format = std::conditional_t<facts.scales == PRIMLET_BF16, bf16_format, f16_format>;
    const vfloat factor = in_all_lanes<half_format>(facts.has_factors ? own.factor : own.scales);
    for (int group = 0; group < Layout::elements / facts.group; ++group) {
        vfloat scale = factor;
        if constexpr (facts.has_factors) // Those of six bits read the same as signed ones.
            scale *= static_cast<float>(load_raw<std::int8_t>(own.scales + group));
        for_each_of<facts.group / lanes>([&](int vector) {
            const int at = group * facts.group + vector * lanes;
            vfloat value =
                scale * to_float(extend(load_raw<raw<std::int8_t, lanes>>(own.codes + at)) - facts.zero_point);
            if constexpr (facts.has_mins)
                value -= in_all_lanes<f16_format>(own.min_factor) * static_cast<float>(own.mins[group]);
            store(to + at, value);
        });
    }
}

[[gnu::flatten]] void dequantize(primlet_type type, const std::byte* from, std::int64_t count, float* to) {
    with_layout(type, [&]<class Layout>(Layout /*which*/) {
        read_blocks<Layout>(from, count, [&](std::int64_t block, auto& own) {
            dequantize_block<Layout>(own, to + block * Layout::elements);
        });
    });
}

} // namespace

constinit const kernel_table kernels{split, join, dequantize};

} // namespace primlet::cpu::blocks::PRIMLET_TIER
