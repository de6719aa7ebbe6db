// What becomes of a thread's packs of a vector on their way. Each mover has:
//   columns, of a pack
//   prefetch_from(place) and fetch(place), which start the loads, and give zeros for what is not there
//   store(fetched, place)
#pragma once

#include "gpu/device/pack_run.hpp"
#include "gpu/indexing/launch.hpp"

namespace primlet::gpu {

/// Calls visit(turn, offset) for the single elements that exist.
template <class Visit>
PRIMLET_DEVICE void for_each_element(const run_place& place, Visit visit) {
    for_each_of<indexing_turns>([&](int turn) {
        if (turn * place.spacing < place.left)
            visit(turn, place.offset + turn * place.spacing * place.stride);
    });
}

template <int Bytes>
struct word_copier {
    using word = aligned_words<Bytes>;
    using fetched = pack<word, indexing_turns>;
    static constexpr int columns = 1;

    PRIMLET_DEVICE void prefetch_from(const run_place& place) const {
        for_each_element(place, [&](int /*turn*/, std::int64_t at) { prefetch(words_of(indexing_args::from) + at); });
    }

    [[nodiscard]] PRIMLET_DEVICE fetched fetch(const run_place& place) const {
        auto all = fetched::of({});
        for_each_element(place, [&](int turn, std::int64_t at) { all[turn] = words_of(indexing_args::from)[at]; });
        return all;
    }

    PRIMLET_DEVICE void store(const fetched& all, const run_place& place) const {
        for_each_element(place, [&](int turn, std::int64_t at) { words_of(indexing_args::to)[at] = all[turn]; });
    }

    [[nodiscard]] PRIMLET_DEVICE word* words_of(int role) const {
        return reinterpret_cast<word*>(args.tensors[role].data);
    }

    const indexing_args& args;
};

/// Between f64 and another float type.
struct f64_converter {
    using fetched = pack<double, indexing_turns>;
    static constexpr int columns = 1;

    PRIMLET_DEVICE void prefetch_from(const run_place& /*place*/) const {}

    [[nodiscard]] PRIMLET_DEVICE fetched fetch(const run_place& place) const {
        const typed_pointer from = args.tensors[indexing_args::from];
        auto all = fetched::of(0);
        for_each_element(place, [&](int turn, std::int64_t at) {
            all[turn] =
                from.type == PRIMLET_F64 ? reinterpret_cast<const double*>(from.data)[at] : load_float(from, at);
        });
        return all;
    }

    PRIMLET_DEVICE void store(const fetched& all, const run_place& place) const {
        for_each_element(
            place, [&](int turn, std::int64_t at) { store_real(args.tensors[indexing_args::to], at, all[turn]); });
    }

    const indexing_args& args;
};

template <int Pack>
struct converter {
    using run = pack_run<Pack, indexing_turns>;
    using fetched = typename run::fetched;
    static constexpr int columns = Pack;

    PRIMLET_DEVICE void prefetch_from(const run_place& place) const { source(place).prefetch_all(); }
    [[nodiscard]] PRIMLET_DEVICE fetched fetch(const run_place& place) const { return source(place).fetch(); }

    PRIMLET_DEVICE void store(const fetched& all, const run_place& place) const {
        target(place).store(source({}).decode(all));
    }

    [[nodiscard]] PRIMLET_DEVICE run source(const run_place& place) const {
        return {args.tensors[indexing_args::from], place};
    }

    [[nodiscard]] PRIMLET_DEVICE run target(const run_place& place) const {
        return {args.tensors[indexing_args::to], place};
    }

    const indexing_args& args;
};

/// Rounds to s8 or FP8. Its store also takes a scale.
template <int Pack>
struct quantizer : converter<Pack> {
    using fetched = typename converter<Pack>::fetched;
    using converter<Pack>::args;
    using converter<Pack>::source;

    /// As the bits of an f32, which keep their order and put NaN above all.
    [[nodiscard]] PRIMLET_DEVICE std::int32_t largest_size(const fetched& all, std::int32_t largest) const {
        source({}).decode_each(all, [&](int /*index*/, float x) {
            const std::int32_t size = bits_as<std::int32_t>(x) & INT32_MAX;
            largest = size > largest ? size : largest;
        });
        return largest;
    }

    PRIMLET_DEVICE void store(const fetched& all, const run_place& place, float scale) const {
        const auto x = source({}).decode(all);
        const auto store_with = [&](auto encode_four) {
            this->target(place).template store_as<std::uint8_t>([&](int turn) {
                auto scaled = pack<float, 4>::of(0);
                for_each_of<Pack>([&](int at) { scaled[at] = x[turn * Pack + at] / scale; });
                return bits_as<pack<std::uint8_t, Pack>>(static_cast<word_of<Pack>>(encode_four(scaled)));
            });
        };
        if (args.tensors[indexing_args::to].type != PRIMLET_S8)
            return fp8_format{args.fp8, true}.with_encoder(store_with);
        store_with([](pack<float, 4> four) {
            pack<std::int8_t, 4> codes;
            for_each_of<4>([&](int at) { codes[at] = integer_format<std::int8_t, -128, 127>::encode(four[at]); });
            return bits_as<std::uint32_t>(codes);
        });
    }
};

} // namespace primlet::gpu
